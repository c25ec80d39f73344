"""A server that runs as a child process, with one message a line on its stdin and stdout."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sayso._mcp import server_messages, wire
from sayso._mcp.server import Server, Unreachable
from sayso._mcp.wire import Body, Deliver, Message, ProtocolError
from sayso._model.text import shorten, warn

#: Seconds that the server has to end after its input is closed, and again after SIGTERM.
GRACE = 1.0
#: Once the server has left this many bytes unread, notifications and responses for it are dropped.
MOST_UNREAD = 64 << 20


@dataclass
class _PendingRequest:
    """A request that the server has not answered yet."""

    answer: asyncio.Future[Body]
    related: Deliver
    subscription: bool
    #: The client's own progress token.
    token: Any


class Child(Server):
    """A server that the proxy starts from a command line, and ends when it closes."""

    _process: asyncio.subprocess.Process | None = None

    def __init__(
        self,
        command: Sequence[str],
        environment: dict[str, str] | None,
        unsolicited: Deliver,
        ended: Callable[[], None],
    ) -> None:
        super().__init__(unsolicited, ended)
        self._command, self._environment = command, environment
        self._waiting: dict[Any, _PendingRequest] = {}
        self._by_token: dict[Any, _PendingRequest] = {}

    async def start(self) -> None:
        program, *arguments = self._command
        try:
            self._process = await asyncio.create_subprocess_exec(
                shutil.which(os.path.expanduser(program)) or program,
                *arguments,
                env=self._environment,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=wire.LONGEST_FROM_SERVER,
                # Launchers such as npx leave the real server behind unless the whole group is ended.
                start_new_session=sys.platform != "win32",
            )
        except OSError as error:
            self._end(f"the server can't be started: {program}: {error.strerror}")
        else:
            self._reader = asyncio.ensure_future(self._read(self._process))
            self._watcher = asyncio.ensure_future(self._watch(self._process))

    async def _exchange(self, message: Message, related: Deliver, schema: Any) -> Body:
        id, token = message["id"], wire.meta(message).get("progressToken")
        subscription = message["method"] == "subscriptions/listen"
        waiting = _PendingRequest(asyncio.get_running_loop().create_future(), related, subscription, token)
        if not wire.is_id(token):
            token = None
        elif token in self._by_token:
            # Stateless clients share a server, so two of them may choose the same progress token.
            token = f"sayso-{id}"
            meta = {**wire.meta(message), "progressToken": token}
            message = {**message, "params": {**message["params"], "_meta": meta}}
        self._waiting[id] = waiting
        if token is not None:
            self._by_token[token] = waiting
        try:
            await self._send_request(message, waiting)
            return await waiting.answer
        except asyncio.CancelledError:
            self._write(wire.notification(wire.CANCELLED, {"requestId": id}))
            raise
        finally:
            del self._waiting[id]
            self._by_token.pop(token, None)

    def _write(self, message: Message) -> asyncio.StreamWriter | None:
        pipe = self._process.stdin if self._process else None
        if pipe is None or pipe.is_closing():
            return None
        pipe.write(wire.encode(message) + b"\n")
        return pipe

    async def send(self, message: Message) -> None:
        """This never waits, or a server that has stopped reading would stop the client being read too."""
        pipe = self._process.stdin if self._process else None
        if (
            pipe is not None
            and not pipe.is_closing()
            and pipe.transport.get_write_buffer_size() > MOST_UNREAD
        ):
            warn("a message did not reach the server: it has stopped reading")
        else:
            self._write(message)

    async def _send_request(self, message: Message, waiting: _PendingRequest) -> None:
        pipe = self._write(message)
        try:
            if pipe is None:
                raise BrokenPipeError
            await pipe.drain()
        except OSError:
            if not waiting.answer.done():
                raise Unreachable(self.gone or "the server has stopped reading") from None

    async def _read(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout is not None
        try:
            async for line in wire.lines(process.stdout):
                if isinstance(line, wire.Overlong):
                    limit = wire.LONGEST_FROM_SERVER
                    self._fail(line.answers, f"the server sent a message past the limit of {limit:,} bytes")
                    continue
                try:
                    message = server_messages.read(line)
                except ProtocolError as error:
                    self._fail(error.id, f"the server's answer can't be read: {error}")
                    continue
                if message is None:
                    warn(f"the server wrote a line that is no message, of {len(line):,} bytes")
                else:
                    await self._route(message)
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 0.2)
        finally:
            self._mark_ended(process)

    async def _watch(self, process: asyncio.subprocess.Process) -> None:
        """Poll for the server's exit.

        A process that it left behind can keep its output open, and then neither `_read` nor `wait` would
        return.
        """
        while process.returncode is None:
            await asyncio.sleep(GRACE)
        await asyncio.sleep(GRACE)
        self._mark_ended(process)

    def _mark_ended(self, process: asyncio.subprocess.Process) -> None:
        code = process.returncode
        why = "the server has ended" + ("" if code is None else f", with exit code {code}")
        for waiting in self._waiting.values():
            if not waiting.answer.done():
                waiting.answer.set_exception(Unreachable(f"{why}; it may or may not have acted"))
        self._end(why)

    def _fail(self, id: Any, why: str) -> None:
        """Fail the request whose answer was lost.

        With no id it could be any, so fail all but subscriptions.
        """
        warn(why)
        for other, waiting in self._waiting.items():
            if (other == id or (id is None and not waiting.subscription)) and not waiting.answer.done():
                waiting.answer.set_exception(Unreachable(shorten(why, 300)))

    async def _route(self, message: Message) -> None:
        """Hand a server's message to the request that it belongs to, or else to `unsolicited`."""
        if "method" not in message:
            waiting = self._waiting.get(message.get("id"))
            # Some servers answer a notification that they don't know with an error, which loses no request.
            unread = wire.part(message, "error").get("code") in (wire.PARSE_ERROR, wire.INVALID_REQUEST)
            if message.get("id") is None and unread:
                self._fail(None, "the server could not read a message")
            elif waiting is not None and not waiting.answer.done():
                waiting.answer.set_result(wire.body_of(message))
            return
        params = wire.part(message, "params")
        token = params.get("progressToken") if message["method"] == wire.PROGRESS else None
        if wire.is_id(token) and (waiting := self._by_token.get(token)):
            params["progressToken"] = waiting.token
            await waiting.related(message)
            return
        owner = wire.meta(message).get(wire.SUBSCRIPTION)
        subscribed = params.get("requestId") if message["method"] == wire.CANCELLED else owner
        waiting = self._waiting.get(subscribed) if wire.is_id(subscribed) else None
        if waiting is not None and waiting.subscription:
            await waiting.related(message)
        elif owner is None:
            await self._unsolicited(message)

    async def close(self) -> None:
        self.gone = self.gone or "the proxy is closing"
        process, self._process = self._process, None
        if process is None:
            return
        assert process.stdin is not None
        process.stdin.close()
        for force in (False, True):
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), GRACE)
                break
            with suppress(ProcessLookupError, PermissionError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL if force else signal.SIGTERM)
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), GRACE)
        self._reader.cancel()
        self._watcher.cancel()
