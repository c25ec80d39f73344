"""`Guard.decide` without the pipeline, and without importing it."""

from __future__ import annotations

from sayso._model.errors import SaysoError
from sayso._model.values import Encoder
from sayso._store import corrections

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.settings import Run, Settings
    from sayso._model.call import Call
    from sayso._model.decision import Decision

_SCALARS = frozenset({str, int, float, bool, type(None)})


def by_policy_alone(settings: Settings, call: Call, run: Run | None) -> Decision | None:
    """The decision, in the usual case that nothing but the policy has a say in it. Else None."""
    policy, database = settings.policy(False), settings.database
    if settings.rules or settings.rewrites or policy.after or policy.sections.get("agent"):
        return None
    agents = []
    while run is not None:
        if run.ceiling is not None:
            return None
        agents.append(run.scope.agent)
        run = run.parent
    try:
        for value in call.args.values():
            if type(value) not in _SCALARS:
                # What can't be recorded is refused.
                Encoder().encode(dict(call.args))
                break
        now = database.clock and database.clock()
        decision = policy.decide(call, protected=settings.protected_files(), now=now)
        if decision.effect == "deny" or not database.exists():
            return decision
        if decision.effect == "allow" and not database.read(corrections.holding, agents):
            return decision
    except SaysoError:
        pass
    return None
