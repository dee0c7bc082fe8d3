"""The files of model versions, stored as compressed chunks that each owner's models share.

A file is cut at the edges of its large arrays, and each chunk is stored under its hash. So the sources'
trees, which retraining does not change, are stored once. A chunk is deleted with the last file that has it.
"""

import hashlib
import zlib
from collections.abc import Mapping
from itertools import pairwise
from typing import Literal

import orjson
import sqlalchemy as sa

from app.platform.database import batches, lock_too
from app.platform.tables import chunks, model_chunks

File = Literal["predictor", "profile", "row_numbers"]

_MIN_BYTES = 4096  # Sharing a smaller array would save less than its records take.
_ZLIB_LEVEL = 1  # The fastest level already shrinks trees to a quarter.
_MAX_BYTES = 1 << 20  # An array that only grows at its end shares all but its last chunk.


def read_file(connection: sa.Connection, model_id: int, file: File) -> bytes:
    """Return no bytes if the model has no such file, or has been deleted."""
    query = sa.select(chunks.c.content).join(model_chunks).filter_by(model_id=model_id, file=file)
    return b"".join(map(zlib.decompress, connection.scalars(query.order_by(model_chunks.c.position))))


def write_files(connection: sa.Connection, owner: str, model_id: int, files: Mapping[File, bytes]) -> None:
    """Store a new model's files, which are in the safetensors format."""
    contents, links = {}, []
    for file, content in files.items():
        for position, (start, end) in enumerate(pairwise(_cuts(content))):
            digest = hashlib.sha256(owner.encode() + b"\0" + content[start:end]).digest()
            contents[digest] = content[start:end]
            links.append({"model_id": model_id, "file": file, "position": position, "digest": digest})
    lock_too(connection, ("chunks", owner))
    for batch in batches(list(contents)):
        known = set(connection.scalars(sa.select(chunks.c.digest).where(chunks.c.digest.in_(batch))))
        if new := [key for key in batch if key not in known]:
            packed = [{"digest": key, "content": zlib.compress(contents[key], _ZLIB_LEVEL)} for key in new]
            connection.execute(chunks.insert(), packed)
    connection.execute(model_chunks.insert(), links)


def delete_files(connection: sa.Connection, owner: str, model_id: int) -> None:
    """Delete a model's files, and the chunks that no other file has."""
    lock_too(connection, ("chunks", owner))
    links = model_chunks.delete().filter_by(model_id=model_id).returning(model_chunks.c.digest)
    unused = ~sa.exists().where(model_chunks.c.digest == chunks.c.digest)
    for batch in batches(connection.scalars(links).all()):
        connection.execute(chunks.delete().where(chunks.c.digest.in_(batch), unused))


def _cuts(content: bytes) -> list[int]:
    """A safetensors file is the length of a header, the header as JSON, and the arrays that it lists."""
    body = 8 + int.from_bytes(content[:8], "little")
    cuts = {0, len(content)}
    for array in orjson.loads(content[8:body]).values():
        start, end = (body + offset for offset in array["data_offsets"])
        if end - start >= _MIN_BYTES:
            cuts.update(range(start, end, _MAX_BYTES), [end])
    return sorted(cuts)
