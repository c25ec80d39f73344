"""What the pipeline would decide of a call, with nothing run, spent or recorded."""

from __future__ import annotations

from sayso._call.settings import Tool
from sayso._call.state import Flight
from sayso._controls import ceiling
from sayso._controls.decide import judge
from sayso._controls.rewrite import apply_rewrites
from sayso._model.decision import Decision
from sayso._model.errors import Refused, SaysoError, StoreError
from sayso._pipeline.drivers import complete

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.settings import Run, Settings
    from sayso._model.call import Call


def in_full(settings: Settings, call: Call, run: Run, level: str | None) -> Decision:
    """`level` is what the tool declares in code."""
    declared = Tool("host", dict)
    declared.level = level
    decision: Decision = complete(_judge(Flight(settings, declared, call, run)))
    return decision


async def _judge(flight: Flight) -> Decision:
    try:
        await apply_rewrites(flight)
        stored = flight.database.exists()
        decision, _ = await judge(flight, store=stored)
        try:
            if stored and decision.effect != "deny":
                decision = flight.database.read(lambda tx: ceiling.hold(flight, decision, tx))
        except StoreError:
            if not flight.policy.observe:
                raise
        return decision
    except Refused as refusal:
        return Decision("deny", str(refusal))
    except SaysoError as error:
        return Decision("deny", f"The call can't be judged: {error}")
