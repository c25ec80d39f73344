"""Which limits cover a call, on whose meters, and for how much. Nothing here touches a meter."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, assert_never

from sayso._call.claims import Claim
from sayso._call.control_state import Plan
from sayso._call.run import Run
from sayso._call.state import CallState
from sayso._controls import privacy
from sayso._metering import estimates, prices
from sayso._metering.tally import tokens
from sayso._model.amounts import ONE, amount_of, write
from sayso._model.call import MODEL, Call, Scope
from sayso._model.digest import digest
from sayso._model.errors import InputError
from sayso._model.text import shorten, visible
from sayso._model.usage import Counts
from sayso._model.values import Encoder
from sayso._policy import conditions
from sayso._policy.tables.limits import Limit, Price
from sayso._scan.record import mask_data
from sayso._store.database import Database
from sayso._text.jsontext import canonical

_BROADEST_FIRST = ("global", "tenant", "user", "agent", "session", "run")
_FIRST_ITEMS = 100


def covering(state: CallState) -> list[Limit]:
    """The limits that this call counts towards."""
    found = [limit for limit in state.policy.limits if covers(state, limit, state.call)]
    return [limit for limit in found if limit.unit.counts_repeats or not state.attempts.repeated]


def covers(state: CallState, limit: Limit, call: Call) -> bool:
    if not is_for_caller(state, limit):
        return False
    intent, policy = state.limits.intent, state.policy
    for pattern in limit.match:
        matches = (
            pattern == "*"
            or policy.matches(pattern, call)
            or (intent and policy.matches(pattern, call.replace(tool=intent.capability)))
        )
        if matches and (not limit.selection or policy.meets_when(limit.selection[pattern], call)):
            return True
    return False


def is_for_caller(state: CallState, limit: Limit) -> bool:
    """Whether the limit selects the caller, or a run above it. A sub-agent is no way out of a limit."""
    return not limit.selection or any(map(limit.is_for, (*lineage(state.run), state.call.scope)))


def is_slow(state: CallState, limits: list[Limit]) -> bool:
    """Whether `make` may have to wait for the store's key or the list of prices."""
    return any(
        limit.per_argument or (limit.unit.quantity == "usd" and _calls_a_model(state, limits))
        for limit in limits
    )


def make(state: CallState, limits: list[Limit]) -> Plan:
    plan, call, parents = Plan(), state.call, lineage(state.run)
    if _calls_a_model(state, limits):
        plan.estimate = estimates.estimate(call.args)
    for limit in limits:
        if limit.unit.quantity not in ("depth", "subagents"):
            claims = list(claims_on(state, limit, call, parents))
        elif parents:
            # A sub-agent counts against those above it, and not against itself.
            claims = list(claims_on(state, limit, call.replace(scope=parents[-2]), parents[:-2]))
        else:
            continue
        try:
            amount = _to_reserve(state, limit, plan.estimate)
        except InputError as error:
            message = f"The limit of {limit.name} can't count this call: {error}."
            plan.faults.append((claims[0], claims[0].refusal(message)))
            continue
        extra = _likely_extra(state, limit, plan.estimate)
        for claim in claims:
            claim.amount, claim.likely_extra = amount, extra
        plan.claims += claims
    if state.tool.kind == "host":
        plan.claims += _on_the_hosts_model(state, limits, parents)
    plan.claims.sort(key=breadth)
    return plan


def breadth(claim: Claim) -> int:
    """Sorts the claims with the broadest scope first."""
    per = claim.limit.per
    return _BROADEST_FIRST.index(per) if per in _BROADEST_FIRST else len(_BROADEST_FIRST)


def argument(call: Call, path: str) -> Any:
    """The argument of this name, or else the one at this dotted path."""
    return conditions.argument(dict(call.args), (path,) if path in call.args else tuple(path.split(".")))


def subagents(run: Run) -> list[Run]:
    """The sub-agents that `run` is or lies inside, outermost first."""
    return [it for it in run.outwards() if it.subagent is not None][::-1]


def lineage(run: Run) -> list[Scope]:
    """The scopes whose allowances a sub-agent draws on besides its own, outermost first."""
    return [it.scope for child in subagents(run) for it in (child.parent, child) if it is not None]


def claims_on(state: CallState, limit: Limit, call: Call, parents: list[Scope]) -> Iterator[Claim]:
    """A claim for each holder that the call counts for. Calls that lack the scope share one allowance."""
    scopes = list(filter(limit.is_for, (*parents, call.scope)))
    if not scopes:
        return
    path = limit.per_argument
    names: list[str | None]
    if path is not None:
        names = [] if (value := argument(call, path)) is None else [_spelling(value)]
    elif limit.per == "global":
        names = []
    else:
        named = (getattr(scope, limit.per) for scope in scopes)
        names = [name for name in dict.fromkeys(named) if name is not None]
    for name in names or [None]:
        claim = claim_for(state.database, limit, name, lambda text, key: privacy.masked(state, text, key))
        if path is not None and name is not None and privacy.keeps_only_metadata(state):
            claim.holder = privacy.NOT_RECORDED
        yield claim


def claim_for(
    database: Database, limit: Limit, name: str | None, mask: Callable[[str, str], str] = lambda text, _: text
) -> Claim:
    """An empty claim on the meter of this holder. `mask` hides more of an argument's value, given its key."""
    if name is None:
        return Claim(limit, limit.identity + "0", None)
    # An argument's value may be a secret, so its digest is keyed and its name is masked.
    path = limit.per_argument
    key = b"" if path is None else database.key()
    meter = limit.identity + digest(name.encode("utf-8", "surrogatepass"), key)[:32]
    if path is not None:
        field = path.rpartition(".")[2]
        (masked,) = mask_data({field: name}).values()
        name = _shown(mask(masked, field))
    return Claim(limit, meter, name)


def _shown(holder: str) -> str:
    return visible(shorten(holder, 80))


def holder_names(value: Any) -> Iterator[str]:
    """Each name under which a limit that counts per argument may have stored a part of recorded arguments.

    Only a list's first items are tried. A limit names an item by its number, and a conversation is long.
    """
    if isinstance(value, list):
        value = value[:_FIRST_ITEMS]
    yield _shown(_spelling(value))
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from holder_names(part)


def _spelling(value: Any) -> str:
    """Spell 7, 7.0 and "7" alike. Otherwise an agent could get a new allowance by changing the type."""
    if isinstance(value, str):
        return value
    try:
        return write(amount_of(value, ""))
    except InputError:
        return canonical(Encoder().encode(value)).decode("utf-8", "replace")


def _calls_a_model(state: CallState, limits: list[Limit]) -> bool:
    """True for the tool `model`, and for a tool that a limit on tokens names."""
    if state.tool.kind == "host":
        return False
    named = (limit.unit.quantity == "tokens" and "*" not in limit.match for limit in limits)
    return state.call.tool == MODEL or any(named)


def _on_the_hosts_model(state: CallState, matched: list[Limit], parents: list[Scope]) -> Iterator[Claim]:
    """sayso can't stop a host's model. So when that model's budget is spent, it stops the tools instead."""
    call = Call(MODEL, {}, state.call.scope)
    for limit in state.policy.limits:
        if limit.unit.of_models and limit not in matched and covers(state, limit, call):
            yield from claims_on(state, limit, call, parents)


def price_of(state: CallState, model: str, tier: str | None = None) -> Price | None:
    # Only a hook, which may be a new process for each call, gains from keeping the price on disk.
    folder = state.database.folder if state.tool.kind == "host" else None
    return prices.price_of(model, state.policy, tier, folder)


def model_asked_for(state: CallState) -> str | None:
    intent = state.limits.intent
    return estimates.model_named(state.call.args) or (intent.model if intent else None)


def _to_reserve(state: CallState, limit: Limit, estimate: Counts | None) -> int:
    """How much of a limit the call reserves. Raises InputError if that can't be worked out."""
    unit, figure = limit.unit, limit.estimate
    count = state.limits.intent.count if state.limits.intent else 1
    match unit.quantity:
        case "calls":
            return count * ONE
        case "sum":
            value = argument(state.call, unit.argument)
            return (
                figure if value is None and figure is not None else amount_of(value, f"its {unit.argument}")
            )
        case "bytes":
            return max(figure or 0, estimates.bytes_in(state.call.args) * ONE)
        case "usd":
            return (figure or 0) * count if estimate is None else _cost(state, estimate, figure)
        case "tokens":
            return tokens(estimate or {}, unit) if figure is None else figure * count
        case "seconds":
            return (figure or 0) * count
        case "rate" | "subagents" | "depth":
            return 0
        case unknown:
            assert_never(unknown)


def _cost(state: CallState, estimate: Counts, figure: int | None) -> int:
    model = model_asked_for(state)
    if model is None and figure is not None:
        return figure
    price = price_of(state, model or "", estimates.tier_asked_for(state.call.args))
    if price is None:
        unnamed = "it names no model to price; give the tool a `model` argument, or the limit an `estimate`"
        raise InputError(prices.unpriced(model) if model else unnamed)
    return prices.cost(price, estimate) if figure is None else figure


def _likely_extra(state: CallState, limit: Limit, estimate: Counts | None) -> int:
    """What the call may well use beyond its reservation. 0 if its use is known, or is metered as it flows."""
    unit = limit.unit
    if limit.estimate is not None or state.tool.streams or state.tool.kind == "host":
        return 0
    if not unit.of_models:
        return unit.likely * ONE
    if estimate is None:
        return 0
    if unit.part_of is not None:
        return (estimate[unit.part_of] or unit.likely) * ONE
    if estimate["output_tokens"]:
        return 0
    if unit.quantity != "usd":
        return unit.likely * ONE
    price = price_of(state, model_asked_for(state) or "", estimates.tier_asked_for(state.call.args))
    return prices.cost(price, {"output_tokens": unit.likely}) if price else 0
