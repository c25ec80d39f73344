"""Serving one client on standard input and output."""

from __future__ import annotations

import asyncio
import os
import signal
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from sayso._mcp import wire
from sayso._mcp.proxy import Caller, Proxy
from sayso._mcp.relay import Relay
from sayso._mcp.wire import Deliver, Message, ProtocolError
from sayso._model.digest import new_id

#: Seconds that running requests have to finish once the client's input has ended.
DRAIN_TIMEOUT = 10.0
#: Seconds for which requests are answered with the reason after the server has ended. Then the proxy
#: ends too, so that the client can start both again.
LINGER = 1.0


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


class _Input(asyncio.StreamReader):
    """Standard input. It calls `closed` once the client has closed it, even if some is still unread."""

    def __init__(self, closed: Callable[[], object]) -> None:
        super().__init__(wire.LONGEST_FROM_CLIENT)
        self._closed = closed

    def feed_eof(self) -> None:
        super().feed_eof()
        self._closed()


async def _input(closed: Callable[[], object]) -> asyncio.StreamReader:
    loop, reader = asyncio.get_running_loop(), _Input(closed)

    def feed() -> None:
        with suppress(OSError, RuntimeError):
            while data := os.read(0, 1 << 16):
                # Wait for the loop after each piece, so that a large file isn't all read into memory.
                loop.call_soon_threadsafe(reader.feed_data, data)
                asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(reader.feed_eof)

    if _is_pipe(0):
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin.buffer)
    else:
        threading.Thread(target=feed, daemon=True).start()
    return reader


class _Output(asyncio.BaseProtocol):
    """Standard output. If the client stops reading, only the tasks that are sending to it block."""

    _pipe: asyncio.WriteTransport | None = None

    def __init__(self) -> None:
        self._writable = asyncio.Event()
        self._writable.set()

    async def open(self) -> None:
        if _is_pipe(1):
            own = os.fdopen(os.dup(1), "wb", buffering=0)
            self._pipe, _ = await asyncio.get_running_loop().connect_write_pipe(lambda: self, own)
            # With no buffer, nothing is left unwritten once `send` has returned.
            self._pipe.set_write_buffer_limits(0)

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def connection_lost(self, error: Exception | None) -> None:
        self._writable.set()

    async def send(self, message: Message) -> None:
        line = wire.encode(message) + b"\n"
        if self._pipe is None:
            with suppress(OSError):
                sys.stdout.buffer.write(line)
                sys.stdout.buffer.flush()
        elif not self._pipe.is_closing():
            self._pipe.write(line)
            await self._writable.wait()


async def _read_messages(reader: asyncio.StreamReader, relay: Relay, deliver: Deliver) -> None:
    async for line in wire.lines(reader):
        try:
            if isinstance(line, wire.Overlong):
                why = f"the message is past the limit of {wire.LONGEST_FROM_CLIENT:,} bytes"
                raise ProtocolError(wire.INVALID_REQUEST, why, line.request)
            message = wire.decode(line)
            if wire.is_request(message):
                relay.begin(message, deliver)
                # Yield, so that this request reaches the server before the next message does.
                await asyncio.sleep(0)
            else:
                await relay.take(message)
        except ProtocolError as error:
            await deliver(wire.response(error.id, error.body()))
    await relay.drain(DRAIN_TIMEOUT)


async def serve(proxy: Proxy) -> str | None:
    """Serve until the client or the server leaves. If it was the server, return the reason."""
    loop, output, stop = asyncio.get_running_loop(), _Output(), asyncio.Event()
    await output.open()
    failure: list[str | None] = []

    def ended() -> None:
        failure.append(relay.server.gone)
        loop.call_later(LINGER, stop.set)

    scope = proxy.scope.replace(run=new_id(), session=proxy.scope.session or f"mcp-{new_id()}")
    relay = Relay(proxy, Caller(scope, proxy.dialogs), output.send, ended)
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, stop.set)
    await relay.server.start()
    # Passing a message on can be slow, so the time runs from when the client leaves, not from the last line.
    reader = await _input(lambda: loop.call_later(DRAIN_TIMEOUT, stop.set))
    reading = asyncio.ensure_future(_read_messages(reader, relay, output.send))
    reading.add_done_callback(lambda _: stop.set())
    try:
        await stop.wait()
        reading.cancel()
        with suppress(asyncio.CancelledError):
            await reading
    finally:
        await relay.close()
    return failure[0] if failure else None
