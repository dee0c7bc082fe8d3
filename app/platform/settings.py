"""Settings. Each is read from the environment variable TREEGRAFT_ plus its name."""

import json
import re
from functools import cached_property
from typing import Annotated, Literal
from urllib.parse import urlsplit

import platformdirs
import psutil
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.platform.errors import SetupError
from app.platform.limits import Limits
from core.numerics.threads import usable_cores

MEGABYTE = 1 << 20


def _split(value: object) -> object:
    """A list is JSON or comma-separated. One that starts with an address like [::1] is not JSON."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if re.match(r'\s*\[\s*["\]]', value) else value.replace(",", " ").split()


_List = Annotated[list[str] | None, NoDecode, BeforeValidator(_split)]


def _public_url(text: str) -> str:
    """Normalise the URL as a browser does: in lower case, and without a default port."""
    url = HttpUrl(text)
    if url.username or url.query or url.fragment or not re.fullmatch(r"(/[\w.~-]+)*/?", url.path or ""):
        raise ValueError(
            "Give a scheme, a host and perhaps a plain path, such as https://example.org/treegraft"
        )
    return str(url).rstrip("/")


def _default_database() -> str:
    return f"sqlite:///{platformdirs.user_data_path('treegraft', appauthor=False) / 'treegraft.db'}"


class Settings(BaseSettings, Limits):
    """Every setting. docs/settings.md says what each means."""

    model_config = SettingsConfigDict(env_prefix="TREEGRAFT_", env_ignore_empty=True, frozen=True)

    database_url: str = Field(default_factory=_default_database, repr=False)
    max_body_bytes: PositiveInt = 256 * MEGABYTE

    public_url: Annotated[str, AfterValidator(_public_url)] | None = None
    allow_open: bool = False
    allowed_hosts: _List = None
    allowed_origins: _List = None
    max_requests_per_second: PositiveInt = 100_000
    max_queued_jobs: PositiveInt = 1_000
    idempotency_seconds: float = Field(default=86_400, gt=0, le=1e9)

    retrain_quiet_seconds: float = Field(default=2, ge=0, le=1e6)
    webhook_hosts: _List = None
    webhook_timeout_seconds: float = Field(default=15, gt=0, le=1e6)
    max_webhooks: PositiveInt = 20

    source_cache_bytes: PositiveInt = 1024 * MEGABYTE
    model_cache_bytes: PositiveInt = 2048 * MEGABYTE

    worker_jobs: PositiveInt = 1
    worker_threads: PositiveInt = Field(default_factory=usable_cores)
    worker_timeout_seconds: PositiveFloat = 10
    worker_idle_seconds: float = Field(default=30, ge=0)
    drain_seconds: NonNegativeInt = 20

    job_timeout_seconds: PositiveFloat = 6 * 3600
    job_memory_bytes: PositiveInt | None = None
    job_niceness: int = Field(default=10, ge=0, le=19)

    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    @cached_property
    def hosts(self) -> set[str]:
        """The names, besides localhost, that a service with no keys answers to."""
        public = urlsplit(self.public_url or "").hostname
        return {name.lower() for name in (*(self.allowed_hosts or ()), public) if name}

    @cached_property
    def origins(self) -> set[str]:
        """The origins, besides the request's own, whose pages may write."""
        public = urlsplit(self.public_url or "")._replace(path="").geturl()
        return {origin for origin in (*(self.allowed_origins or ()), public) if origin}

    @property
    def job_memory_limit(self) -> int:
        return self.job_memory_bytes or psutil.virtual_memory().total * 3 // 4 // self.worker_jobs


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = [f"TREEGRAFT_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors()]
        raise SetupError(" ".join(faults)) from None
