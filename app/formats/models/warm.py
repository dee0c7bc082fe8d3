"""Imported by the process that parsers are forked from, so that no child has to load the compiled loops."""

from app.formats.tree_document import read_document
from app.platform.limits import Limits

_ONE_LEAF = {
    "format": "treegraft/2",
    "features": [],
    "classes": [0, 1],
    "trees": [{"nodes": [{"counts": [1, 1]}]}],
}
read_document(_ONE_LEAF, Limits())
