"""An HTTP protocol for uvicorn that sends a response's headers and body in one system call, and not two.

For a small response, the second call and its packet cost as much as predicting a row.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class _PairingTransport:
    """Holds each write until the next one, or until the event loop's next turn."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._held = transport, loop, b""
        self.is_closing = transport.is_closing  # Every request calls it, and `__getattr__` is slow.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            self._flush(data)
        else:
            self._held = data
            self._loop.call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self, *more: bytes) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.writelines((held, *more))


class PairingProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _PairingTransport(transport, self.loop)))
