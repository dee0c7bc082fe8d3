"""Host checks: the addresses and names at which a service with no keys may be reached."""

from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

from app.access.keys import has_keys
from app.platform.database import Database
from app.platform.errors import SetupError
from app.platform.settings import Settings


def check_binding(settings: Settings, db: Database, host: str) -> None:
    if settings.allow_open or _is_loopback(host):
        return
    with db.read() as connection:
        if not has_keys(connection):
            raise SetupError(
                f"The service has no keys, so on {host or 'every address'} anyone could use it. Create one "
                "with `treegraft keys create NAME --role admin`, or set TREEGRAFT_ALLOW_OPEN=true."
            )


def is_own_host(settings: Settings, header: str) -> bool:
    """Guard against DNS rebinding, in which a web page points its own host name at this machine."""
    host, is_loopback = _parse_host(header)
    if is_loopback or host in settings.hosts or header.lower() in settings.hosts:
        return True
    return settings.allow_open and _address(host) is not None


@lru_cache(maxsize=64)
def _parse_host(header: str) -> tuple[str, bool]:
    """Return the host without its port, and whether it is loopback."""
    host = (header[1:].partition("]") if header.startswith("[") else header.partition(":"))[0].lower()
    return host, _is_loopback(host)


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" if address is None else address.is_loopback


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
