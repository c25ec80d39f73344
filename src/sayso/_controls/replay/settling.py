"""Recording a person's verdict on a step in doubt."""

from __future__ import annotations

from typing import Any

from sayso._controls.entries import stored_form
from sayso._controls.replay.copies import Draft
from sayso._controls.replay.exact import Unfit
from sayso._model.errors import Denied, InputError
from sayso._scan.record import mask_text
from sayso._store import steps
from sayso._store.database import Database


def settle(database: Database, id: str, outcome: str, result: Any, reason: str, by: str) -> steps.StepInDoubt:
    if outcome not in ("done", "afresh", "failed"):
        raise InputError(f'a step is settled as "done", "afresh" or "failed", not {outcome!r}')
    if result is not None and outcome != "done":
        raise InputError('only a step that is settled as "done" has a result')
    step, reason = steps.find(database, id), mask_text(reason)
    why = f": {reason}" if reason else "."
    draft = Draft(given=True)
    ending: dict[str, Any]
    if outcome == "done":
        draft.succeed(result)
        ending = {"status": "ok", "result": stored_form(result)}
    elif outcome == "failed":
        draft.fail(Denied(text := f"This call failed, as {by} found{why}"))
        ending = {"status": "failed", "error": text}
    else:
        ending = {"status": "cancelled", "error": f"To be run afresh, as {by} decided{why}"}
    try:
        copy = None if outcome == "afresh" else draft.close(step.call)
    except Unfit as fault:
        raise InputError(f"the result can't be kept: {fault}") from fault
    answer = {"outcome": outcome, "by": by, "reason": reason, "result": ending.get("result")}
    database.write(steps.settle, step, copy, answer, {**ending, "settled_by": by}, durable=True)
    return step
