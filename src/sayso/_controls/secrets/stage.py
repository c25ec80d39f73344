"""Around the tool: values go in with its arguments, and none comes out."""

from __future__ import annotations

import time

from sayso._call.state import Thrown, ToolStopped, own_error
from sayso._controls import halt
from sayso._controls.secrets import fields, names_in
from sayso._controls.secrets.masking import HiddenItems, Hider, texts_of
from sayso._controls.secrets.resolving import Supply, replaced
from sayso._model.errors import Denied, InputError, StoreError
from sayso._model.values import Encoder, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next


def _supply(flight: Flight) -> Supply:
    """A value is never a command, a path or an address, since the rules would not have judged it."""
    urls = []
    for kind, argument in flight.policy.targets(flight.call):
        if names_in([Encoder().encode(argument)], []):
            raise Denied(
                f"A secret can't be what a call runs or reaches ({kind}), since no rule could judge it."
            )
        if kind == "fetch":
            urls += many if type(many := plain(argument)) is list else [many]
    return Supply(flight.settings, flight.policy, flight.call.tool, flight.call.scope, flight.io, urls)


async def vet(flight: Flight, names: list[str]) -> None:
    if names:
        source = _supply(flight)
        for name in names:
            await source.value(name, quietly=True)
    if fields.marks_of(flight):
        from sayso._store.sealing import seal

        try:
            await flight.io.run(seal, b"", "")
        except StoreError as error:
            raise Denied(
                f"The call was not run, since its marked fields could not be kept: {error}"
            ) from None


async def supply(flight: Flight, next: Next, names: list[str]) -> Any:
    if names:
        await _resolve(flight, names)
    hider, marks = Hider(flight), fields.marks_of(flight)
    stream = _Stream(flight, hider, marks) if flight.tool.streams else None
    try:
        result = await (next(flight) if stream is None else stream.run(next))
    except GeneratorExit:
        raise
    except BaseException as raised:
        error = own_error(raised)
        try:
            masked = hider.result(error)
        except Exception as refusal:
            masked, refusal.__context__ = refusal, None
        if masked is error:
            raise
        error = ToolStopped(masked) if isinstance(raised, ToolStopped) else masked
    else:
        if marks:
            (result,) = await _harvest(flight, hider, marks, [result], "result")
        return await flight.io.run(hider.result, result) if hider.values.needles else result
    # Outside the handler, or it would carry the unmasked error as its context.
    raise error


async def _resolve(flight: Flight, names: list[str]) -> None:
    step = flight.step if not flight.metered else None
    try:
        source = _supply(flight)
        values = {name: await source.value(name) for name in names}
        args = replaced(dict(flight.call.args), values)
    except Denied:
        # The tool hasn't run, so a replay must neither serve this nor doubt it.
        flight.cut_short = True
        if step is not None:
            step.failed = True
        raise
    if step is not None:
        step.failed = False
    _hold(flight, list(values.values()))
    invoke = flight.tool.invoke
    flight.tool.invoke = lambda _: invoke(args)


def _hold(flight: Flight, values: list[Any], whole: bool = True) -> None:
    flight.secrets = (*flight.secrets, *(text for value in values for text in texts_of(value, whole)))


async def _harvest(
    flight: Flight, hider: Hider, marks: list[fields.Mark], values: list[Any], part: str
) -> list[Any]:
    harvest = fields.Harvest(flight, marks, part)
    try:
        taken = await flight.io.run(harvest.take, values)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"it raised {type(error).__name__}"
    else:
        _hold(flight, harvest.values, whole=False)
        return taken
    raise hider.withheld(cause)


class _Stream:
    """Stands between a tool's stream and its consumer. With marked fields it buffers."""

    def __init__(self, flight: Flight, hider: Hider, marks: list[fields.Mark]) -> None:
        self._flight, self._hider, self._marks = flight, hider, marks
        self._deliver = flight.emit
        self._items = HiddenItems(hider, flight.tool.text)
        self._buffer: list[Any] = []
        self._count = 0
        self._due = time.monotonic() + halt.PULSE
        #: Whether the consumer's side has raised, so that nothing more may be sent to it.
        self._closed = False

    async def run(self, next: Next) -> Any:
        flight = self._flight
        flight.emit = self._emit
        try:
            try:
                result = await next(flight)
            except Exception as raised:
                if self._closed:
                    raise
                error = raised
            else:
                ready = []
                if self._marks:
                    flight.ending["buffered"] = True
                    for item in await _harvest(flight, self._hider, self._marks, self._buffer, "item"):
                        ready += self._items.feed(item)
                if type(sent := await self._send(ready + self._items.finish())) is Thrown:
                    raise sent.error
                return result
            await self._send(self._items.finish(failed=True))
            raise error
        finally:
            flight.emit = self._deliver

    async def _emit(self, item: Any) -> Any:
        from sayso._controls.checks.streams import MOST_ITEMS

        if self._marks:
            self._buffer.append(item)
        ready = [] if self._marks else self._items.feed(item)
        self._count += 1 - len(ready)
        if self._count > MOST_ITEMS:
            self._closed = True
            raise self._hider.withheld(f"more than {MOST_ITEMS:,} of its items would have to wait")
        if not ready and time.monotonic() >= self._due:
            # Halts are looked for around delivered items, and this one isn't.
            await halt.look(self._flight)
            self._due = time.monotonic() + halt.PULSE
        return await self._send(ready)

    async def _send(self, items: list[Any]) -> Any:
        sent, self._closed = None, True
        for item in items:
            if type(sent := await self._deliver(item)) is Thrown:
                return sent
        self._closed = False
        return sent
