"""What the store keeps for a call that a framework can pause, and later start again from the top."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from sayso._call.arguments import Arguments
from sayso._call.io import IO
from sayso._gateway.gateway import Gateway
from sayso._model.call import Call
from sayso._model.digest import digest, new_id
from sayso._model.errors import InputError, StoreError
from sayso._store import record, requests
from sayso._store.database import Transaction
from sayso._store.requests import Request
from sayso._text.jsontext import canonical


class Pause:
    """`key` is for `Options.pause`. It is empty until `find` has been used, and if the call can't pause."""

    def __init__(self, gateway: Gateway, io: IO) -> None:
        self._database, self._io = gateway.settings.database, io
        self.key = ""

    async def find(self, call: Call, label: str | None) -> Request | None:
        """Make this a call that pauses, and look for the request of an earlier pause."""

        def look() -> Request | None:
            whose = (call.scope.session, call.scope.agent, call.scope.user, call.scope.tenant)
            self.key = Arguments(call, self._database).digest("pause", label, *whose)
            return self._database.read(requests.paused, self.key)

        try:
            return await self._io.run(look)
        except (InputError, StoreError):
            self.key = ""  # The pipeline meets the same fault, and deals with it.
            return None

    async def reread(self, request: Request) -> Request:
        return await self._io.run(self._database.read, requests.get, request.id)

    async def annotate(self, request: Request, **notes: Any) -> None:
        """Keep data with the request, for `Request._question` to give back after the pause."""
        await self._io.run(self._database.write, requests.restate, request, {**request._question, **notes})

    async def withdraw(self, request: Request) -> None:
        """Close a request that nobody needs any more. If the store fails, it is left to expire."""
        with suppress(StoreError):
            await self._io.finish(self._database.write, requests.withdraw, request.id)

    async def suspend(self, place: str, notes: dict[str, Any]) -> None:
        """Note that the running tool was interrupted at `place`, and that the framework will start it again.

        If the store fails, that start counts as a new call.
        """
        with suppress(StoreError):
            await self._io.run(self._database.write, record.open_call, new_id(), self._at(place), notes)

    async def take_suspended(self, place: str) -> dict[str, Any] | None:
        """The notes of a call that was suspended at `place`. Only one caller gets them."""

        def take(tx: Transaction) -> dict[str, Any] | None:
            found = record.find_open_call(tx, self._at(place))
            return found[2] if found and record.close_call(tx, found[0]) else None

        def look() -> dict[str, Any] | None:
            is_there = self._database.read(record.find_open_call, self._at(place))
            return self._database.write(take) if is_there else None

        with suppress(StoreError):
            return await self._io.run(look)
        return None

    def _at(self, place: str) -> str:
        return digest(canonical([self.key, place]))
