"""A call of an MCP tool that both a host's hook and the proxy see is asked about and charged once.

The hook admits it and records its end. The proxy, in between, only carries it out.
"""

from __future__ import annotations

from sayso._controls import halt
from sayso._controls.decide import judge
from sayso._model.digest import digest
from sayso._model.errors import SaysoError
from sayso._policy.patterns import tool_name
from sayso._text.jsontext import canonical

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.state import Flight

#: Seconds that may pass between the two, such as in the host's prompt: with the host's id, and without.
_LABELLED, _UNLABELLED = 24 * 3600.0, 600.0


def _key(flight: Flight, label: str | None) -> str:
    """The id is only the client's word, so all else that both know must agree too."""
    scope = flight.call.scope
    terms = [tool_name(flight.call.tool), flight.encoded(), label, flight.policy.path]
    return digest(canonical([*terms, scope.user, scope.tenant, sorted(scope.roles)]), flight.digest_key())


def offer(flight: Flight, label: str | None) -> None:
    """For a hook's flight, before it starts."""
    scope = flight.call.scope
    flight.carried["handover"] = {"key": _key(flight, label), "session": scope.session, "agent": scope.agent}


async def take_over(flight: Flight, *, prompts_count: bool, asks_anew: bool) -> bool:
    """True if only the second half is left to do. Otherwise the call is to be judged, but `counted` once.

    `prompts_count` is whether this client may approve, and `asks_anew` whether the proxy has a question
    that the hook knew nothing of.
    """
    from sayso._store.handovers import take

    try:
        key = await flight.io.run(_key, flight, flight.label)
        within = _UNLABELLED if flight.label is None else _LABELLED
        found = await flight.io.run(flight.database.write, take, key, within, prompts_count)
        # Since the hook answered, a rule may have come to deny it.
        if found is None or (await judge(flight))[0].effect == "deny":
            return False
        await halt.look(flight)
    except SaysoError:
        return False  # The whole pipeline meets the same fault, and records it.
    scope = flight.call.scope.replace(session=found["session"], agent=found["agent"])
    flight.change(flight.call.replace(scope=scope))
    if asks_anew or (found["prompted"] and not prompts_count):
        flight.counted, flight.approver = True, None
        return False
    await halt.look(flight)
    flight.ran = True
    return True
