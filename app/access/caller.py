"""The caller: who a request comes from, and in which role."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["predict", "upload", "train", "admin"]


@dataclass(frozen=True)
class IdempotencyKey:
    """An `Idempotency-Key`, with a digest of its request and how long to keep its receipt."""

    key: str
    request: bytes
    seconds: float


@dataclass(frozen=True)
class Caller:
    """Who makes a request. `name` owns whatever it creates, and `key` is the id of the key it used."""

    name: str
    role: Role
    key: str | None = None
    idempotency: IdempotencyKey | None = None

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"


LOCAL = Caller("local", "admin")
"""Every caller, on a service that has no keys."""

OPERATOR = Caller("operator", "admin")
"""Whoever runs `treegraft keys`."""
