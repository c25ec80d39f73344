"""What the HTTP listener keeps between requests: sessions, and the streams that carry their messages."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable

from sayso._mcp.proxy import Caller, Proxy
from sayso._mcp.relay import Relay
from sayso._mcp.wire import Message

#: How many messages a stream keeps for a slow or absent client, and how many finished streams a session
#: keeps.
BACKLOG = 256
KEPT_STREAMS = 64
#: These notifications are about the server as a whole, not about whichever request happens to be open.
_GENERAL = ("list_changed", "resources/updated")


class Stream:
    """Messages for one HTTP response. They are numbered, so that a client can resume after a break."""

    done = False
    #: Whether it has carried a result.
    succeeded = False

    def __init__(self, name: str) -> None:
        self.name = name
        #: The exchange that is sending this stream now. A client that resumes takes it over.
        self.reader: object | None = None
        self.count = 0
        self.read = 0
        self._kept: deque[tuple[int, Message]] = deque(maxlen=BACKLOG)
        self._changed = asyncio.Event()

    async def put(self, message: Message) -> None:
        """Add a message. If a connected reader is a whole backlog behind, wait for it first."""
        while self.reader is not None and self.count - self.read >= BACKLOG:
            await self.wait_for_change()
        self.count += 1
        self.succeeded = self.succeeded or "result" in message
        self._kept.append((self.count, message))
        self.notify()

    def after(self, number: int) -> list[tuple[int, Message]]:
        return [event for event in self._kept if event[0] > number]

    def finish(self) -> None:
        self.done = True
        self.notify()

    def notify(self) -> None:
        """Wake everything that is in `wait_for_change`."""
        self._changed.set()
        self._changed = asyncio.Event()

    async def wait_for_change(self) -> None:
        await self._changed.wait()


class Session:
    """A handshake session, or all the stateless requests of one caller. `owner` is its token."""

    def __init__(self, proxy: Proxy, caller: Caller, owner: object, ended: Callable[[], None]) -> None:
        self.owner = owner
        self.relay = Relay(proxy, caller, self._deliver_unsolicited, ended)
        self.started = asyncio.ensure_future(self.relay.server.start())
        self.used = time.monotonic()
        self.general = Stream("0")
        self.streams = {"0": self.general}
        self._names = itertools.count(1)
        #: The streams of requests that the server is working on.
        self.working: list[Stream] = []

    @property
    def idle(self) -> bool:
        return not self.relay.busy and self.general.reader is None

    def new_stream(self) -> Stream:
        unread = [name for name, stream in self.streams.items() if stream.done and stream.reader is None]
        for name in unread[:-KEPT_STREAMS]:
            del self.streams[name]
        stream = Stream(str(next(self._names)))
        self.streams[stream.name] = stream
        return stream

    async def _deliver_unsolicited(self, message: Message) -> None:
        """Put a server's own message on a stream that the client is reading.

        A child process doesn't say which request caused a message, so any open stream may carry it.
        """
        general = self.general.reader is not None and message["method"].endswith(_GENERAL)
        listening = [stream for stream in self.working if stream.reader is not None]
        await (self.general if general or not listening else listening[-1]).put(message)

    async def close(self) -> None:
        await self.started
        await self.relay.close(0.1)
        self.general.finish()
