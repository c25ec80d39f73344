"""The stage that gives a tool the values of its secrets, and masks them in all that comes out."""

from __future__ import annotations

from typing import Any

from sayso._call.signals import Thrown, ToolStopped, own_error
from sayso._call.state import CallState, Next
from sayso._call.submission import MarkedField
from sayso._controls import halt
from sayso._controls.checks.streams import MOST_ITEMS
from sayso._controls.secrets import fields
from sayso._controls.secrets.masking import HiddenItems, Hider, texts_of
from sayso._controls.secrets.resolving import Supply, replaced
from sayso._model.errors import Denied, InputError, StoreError
from sayso._model.references import name_in
from sayso._model.values import Encoder, plain
from sayso._store.sealing import seal


def _names_in(data: Any, found: list[str]) -> list[str]:
    """Add the names of the references in encoded data to `found`, and return it."""
    for item in data.values() if type(data) is dict else data:
        kind = type(item)
        if kind is str:
            if item[-1:] == ">" and (name := name_in(item)) is not None and name not in found:
                found.append(name)
        elif kind is dict or kind is list:
            _names_in(item, found)
    return found


def _wanted(state: CallState) -> list[str]:
    """The secrets that the call refers to. A host's tool is given no values, so there a reference is text."""
    if state.tool.kind in ("host", "report") or state.tool.takes_conversation:
        return []
    arguments = state.arguments
    if arguments.secret_names is None:
        arguments.secret_names = _names_in(arguments.encoded(), [])
    return arguments.secret_names


def _supply(state: CallState) -> Supply:
    """Return the call's source of secrets. Deny a secret that is a command, a path or an address."""
    urls = []
    for kind, argument in state.policy.targets(state.call):
        if _names_in([Encoder().encode(argument)], []):
            raise Denied(
                f"A secret can't be what a call runs or reaches ({kind}), since no rule could judge it."
            )
        if kind == "fetch":
            urls += many if type(many := plain(argument)) is list else [many]
    return Supply(state.settings, state.policy, state.call.tool, state.call.scope, state.io, urls)


async def vet(state: CallState) -> None:
    """Refuse a call that could not be given its secrets, before anyone is asked or anything is spent."""
    if state.tool.kind == "host":
        return
    if names := _wanted(state):
        source = _supply(state)
        for name in names:
            await source.value(name, quietly=True)
    if fields.marks_of(state):
        try:
            await state.io.run(seal, b"", "")
        except StoreError as error:
            raise Denied(
                f"The call was not run, since its marked fields could not be kept: {error}"
            ) from None


async def supply(state: CallState, next: Next) -> Any:
    """Run the tool with its references resolved, and mask secrets in its result, stream or error."""
    names, marks = _wanted(state), fields.marks_of(state)
    if not (names or marks or state.policy.secrets):
        return await next(state)
    if names:
        await _resolve(state, names)
    hider = Hider(state)
    stream = _Stream(state, hider, marks) if state.tool.streams else None
    try:
        result = await (next(state) if stream is None else stream.run(next))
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
            (result,) = await _move_to_vault(state, hider, marks, [result], "result")
        return await state.io.run(hider.result, result) if hider.values.needles else result
    # This is outside the handler, where it would carry the unmasked error as its context.
    raise error


def mask_side_output(state: CallState, value: Any) -> Any:
    """Mask secrets in what a tool says besides its result, such as a log line."""
    return Hider(state).result(value) if state.secret_values or state.policy.secrets else value


async def _resolve(state: CallState, names: list[str]) -> None:
    step = state.step if not state.attempts.started else None
    try:
        source = _supply(state)
        values = {name: await source.value(name) for name in names}
        args = replaced(dict(state.call.args), values)
    except Denied:
        # The tool hasn't run, so a replay must neither serve this nor doubt it.
        state.attempts.interrupted = True
        if step is not None:
            step.failed = True
        raise
    if step is not None:
        step.failed = False
    _remember(state, list(values.values()))
    invoke = state.invoke
    state.invoke = lambda _: invoke(args)


def _remember(state: CallState, values: list[Any], whole: bool = True) -> None:
    state.secret_values = (
        *state.secret_values,
        *(text for value in values for text in texts_of(value, whole)),
    )


async def _move_to_vault(
    state: CallState, hider: Hider, marks: list[MarkedField], values: list[Any], part: str
) -> list[Any]:
    vaulting = fields.Vaulting(state, marks, part)
    try:
        taken = await state.io.run(vaulting.apply, values)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"it raised {type(error).__name__}"
    else:
        _remember(state, vaulting.values, whole=False)
        return taken
    raise hider.withheld(cause)


class _Stream:
    """Stands between a tool's stream and its consumer.

    If the items have marked fields, it buffers them all.
    """

    def __init__(self, state: CallState, hider: Hider, marks: list[MarkedField]) -> None:
        self._state, self._hider, self._marks = state, hider, marks
        self._deliver = state.emit
        self._items = HiddenItems(hider, state.tool.text)
        self._buffer: list[Any] = []
        self._count = 0
        self._halts = halt.Poller(state)
        #: Whether the consumer's side has raised, so that nothing more may be sent to it.
        self._closed = False

    async def run(self, next: Next) -> Any:
        state = self._state
        state.emit = self._emit
        try:
            try:
                result = await next(state)
            except Exception as raised:
                if self._closed:
                    raise
                error = raised
            else:
                ready = []
                if self._marks:
                    state.ending["buffered"] = True
                    for item in await _move_to_vault(state, self._hider, self._marks, self._buffer, "item"):
                        ready += self._items.feed(item)
                if type(sent := await self._send(ready + self._items.finish())) is Thrown:
                    raise sent.error
                return result
            await self._send(self._items.finish(failed=True))
            raise error
        finally:
            state.emit = self._deliver

    async def _emit(self, item: Any) -> Any:
        if self._marks:
            self._buffer.append(item)
        ready = [] if self._marks else self._items.feed(item)
        self._count += 1 - len(ready)
        if self._count > MOST_ITEMS:
            self._closed = True
            raise self._hider.withheld(f"more than {MOST_ITEMS:,} of its items would have to wait")
        if not ready:
            # The halt stage looks only around delivered items, and this one isn't delivered.
            await self._halts.look_if_due()
        return await self._send(ready)

    async def _send(self, items: list[Any]) -> Any:
        sent, self._closed = None, True
        for item in items:
            if type(sent := await self._deliver(item)) is Thrown:
                return sent
        self._closed = False
        return sent
