"""A client for the Treegraft service."""

from treegraft_client.client import Client
from treegraft_client.describing import tree_document
from treegraft_client.errors import (
    BadArgument,
    JobError,
    NoLocalService,
    ServiceError,
    TreegraftError,
    Unreachable,
    UnsupportedModel,
)
from treegraft_client.private import local

__all__ = [
    "BadArgument",
    "Client",
    "JobError",
    "NoLocalService",
    "ServiceError",
    "TreegraftError",
    "Unreachable",
    "UnsupportedModel",
    "local",
    "tree_document",
]
