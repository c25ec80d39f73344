"""Learning from tools' results and from the user's words."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sayso._call.io import IO
from sayso._call.phases import Phase
from sayso._call.run import Run
from sayso._call.settings import Settings
from sayso._call.state import CallState, Next, running
from sayso._controls.origins import histories
from sayso._controls.origins.histories import Digests
from sayso._controls.origins.lookup import histories_of
from sayso._model.call import MODEL
from sayso._model.errors import StoreError
from sayso._model.text import warn
from sayso._model.values import Encoder, decode
from sayso._policy.origins import facts, results
from sayso._policy.origins.facts import USER, Fact, TooMuch
from sayso._scan.record import mask_data, mask_text
from sayso._store import origins
from sayso._store.database import Database, Transaction


async def from_result(state: CallState, next: Next) -> Any:
    """The stage that learns from a result, as its checks have left it."""
    return await _learn(state, next, Phase.ADMITTED)


async def from_replay(state: CallState, next: Next) -> Any:
    """The stage that learns from a step that is served from the record, as its first run did."""
    if state.run.journal is None:
        return await next(state)
    result = await _learn(state, next, Phase.SERVED)
    if state.phase is Phase.SERVED and state.origins.lessons:
        try:
            await state.io.run(state.database.write, lambda tx: keep(state, tx))
        except StoreError as error:
            warn(f"what the result of {state.call.tool} says of origins could not be kept: {error}")
    return result


async def _learn(state: CallState, next: Next, phase: Phase) -> Any:
    # A model's reply is what the model made of all it has read, so it is never a source.
    if not state.policy.origins or state.call.tool == MODEL:
        return await next(state)
    items = _gather(state) if state.tool.streams else None
    result = taught = await next(state)
    if state.phase is phase:
        if items is not None:
            taught = "".join(items) if all(isinstance(item, str) for item in items) else items
        await state.io.finish(_prepare, state, taught)
    return result


def _gather(state: CallState) -> list[Any]:
    """Return a list that fills with the stream's items, until they are too many to learn from."""
    deliver, items, size = state.emit, list[Any](), 0

    async def emit(item: Any) -> Any:
        nonlocal size
        if size <= results.MOST_CHARACTERS:
            items.append(item)
            # Counted like this, either limit is passed by the time that the gathering stops.
            size += len(item) if isinstance(item, str) else results.MOST_CHARACTERS // results.MOST_VALUES
        return await deliver(item)

    state.emit = emit
    return items


def _prepare(state: CallState, result: Any) -> None:
    """Work out the lessons that settlement will store. Whatever goes wrong, the caller gets its result."""
    tool, args, failed = state.call.tool, dict(state.call.args), "error" in state.ending
    try:
        found = public = results.of_result(result, args, failed=failed)
        data = Encoder().encode(result)
        if (masked := mask_data(data)) is not data:
            public = found & results.of_result(decode(masked), args, failed=failed)
        if state.arguments.are_masked():
            public = {fact for fact in public if fact.place != facts.MENTIONED}
        digests, secret = Digests(state.database), found - public
        state.origins.lessons = [
            digests.lesson(history, digests.name(history, state.id), tool, public, secret)
            for history in (histories_of(state, writing=True) if found else ())
        ]
    except Exception as error:
        why = f"it {error}" if isinstance(error, TooMuch) else f"reading it raised {type(error).__name__}"
        state.ending["not_learned"] = why
        warn(f"no value in the result of {tool} counts as an origin, because {why}")
        return
    if state.run.journal is not None:
        state.run.journal.learned.learn(tool, found, call=state.id)


def keep(state: CallState, tx: Transaction) -> None:
    """At settlement, store what was learned from the result."""
    origins.add(tx, state.origins.lessons, state.call.scope, state.id)


def is_from_a_person(run: Run) -> bool:
    """Whether a prompt that is given now, in this run, can be the user's. A sub-agent's is a model's."""
    return running.get() is None and not any(it.subagent for it in run.outwards())


async def from_user(
    settings: Settings, run: Run, contents: Iterable[Any], io: IO, history: str | None
) -> None:
    """Keep the user's words, given the content of each message. If that fails, their values will ask."""
    messages = [said for content in contents if (said := facts.typed_text(content).strip())]
    if messages and is_from_a_person(run):
        try:
            await io.run(_keep_words, settings.database, run, messages, history or settings.id)
        except StoreError as error:
            warn(f"the user's words could not be kept, so they count as no origin: {error}")


def _keep_words(database: Database, run: Run, messages: list[str], guard: str) -> None:
    digests, written = Digests(database), histories.to_write(run.scope, run, guard)
    # The name is made of the masked text, since anyone who reads the store can test guesses at it.
    masked = {message: mask_text(message) for message in messages}
    ids = {
        (message, history): digests.name(history, masked[message])
        for message in messages
        for history in written
    }
    known = database.read(origins.learned, ids.values())
    for message in masked:
        is_new = masked[message] != message or any(ids[message, it] not in known for it in written)
        if not (is_new or run.journal) or _is_a_result(database, digests, run, guard, message):
            continue
        found = _facts_in(message)
        public = found if masked[message] == message else found & _facts_in(masked[message])
        if run.journal is not None:
            run.journal.learned.learn(USER, found)
        if is_new:
            lessons = [digests.lesson(it, ids[message, it], USER, public, found - public) for it in written]
            database.write(origins.add, lessons, run.scope, None)


def _facts_in(message: str) -> set[Fact]:
    try:
        return facts.of_words(message)
    except TooMuch as error:
        warn(f"no value in a message of the user's counts as an origin, because it {error}")
        return set()


def _is_a_result(database: Database, digests: Digests, run: Run, guard: str, message: str) -> bool:
    """Whether a message is, word for word, a text that a tool has returned or a model has written for one."""
    if not facts.is_sentence(message):
        return False
    sought = digests.sought(histories.to_read(run.scope, run, guard), [facts.value_key(message)])
    return bool(database.read(origins.find, sought))
