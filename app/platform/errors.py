"""The errors that have an HTTP status of their own. Any other bad input is `core.errors.InputError`."""

from types import MappingProxyType

from core.errors import InputError


class TooLarge(InputError):
    """The input exceeds a limit, which the message names."""


class UnknownFormat(InputError):
    """The file's format is not supported."""


class Refusal(Exception):
    """The service refuses a request. The message is for the caller."""


class NotFound(Refusal):
    """It does not exist, or the caller may not see it."""


class Conflict(Refusal):
    """The request is valid, but conflicts with what is stored."""


class Unauthorized(Refusal):
    """The request has no valid key. `challenge` says how to send one."""

    def __init__(self, message: str, challenge: str) -> None:
        super().__init__(message)
        self.headers = {"WWW-Authenticate": challenge}


class Forbidden(Refusal):
    """The caller may not do this."""


class TooMany(Refusal):
    """The caller is asking for too much at once, and may try again shortly."""

    headers = MappingProxyType({"Retry-After": "1"})


class NotReady(Refusal):
    """The service cannot do all of its work at the moment."""


class SetupError(Exception):
    """The program cannot start as it is configured. The message is for the operator."""
