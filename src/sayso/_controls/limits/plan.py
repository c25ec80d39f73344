"""Which limits bear on a call, on whose meters, and for how much. Nothing here touches a meter."""

from __future__ import annotations

from sayso._model.amounts import ONE, amount_of, write
from sayso._model.call import MODEL, Call
from sayso._model.digest import digest
from sayso._model.errors import BudgetExceeded, InputError
from sayso._model.text import shorten, visible
from sayso._model.usage import MODEL_UNITS, TOKEN_UNITS
from sayso._model.values import Encoder
from sayso._policy import conditions
from sayso._text.jsontext import canonical

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from sayso._call.settings import Run
    from sayso._call.state import Flight
    from sayso._metering.prices import Price
    from sayso._model.call import Scope
    from sayso._model.usage import Counts
    from sayso._policy.policy import Policy
    from sayso._policy.tables.limits import Limit

#: Units whose amount is only known once the call has run.
MEASURED_UNITS = (*MODEL_UNITS, "seconds", "bytes")
_BROADEST_FIRST = ("global", "tenant", "user", "agent", "session", "run")


class Claim:
    """A call's claim on one limit, for one holder. Limits of one identity share the meter `id`."""

    __slots__ = ("limit", "id", "holder", "amount", "least")

    def __init__(self, limit: Limit, id: str, holder: str | None) -> None:
        self.limit, self.id, self.holder, self.amount = limit, id, holder, 0
        #: For a call of unknown size, what it may well use beyond `amount`.
        self.least = 0

    def __str__(self) -> str:
        per = self.limit["per"]
        if per == "global":
            return self.limit["name"]
        whose = f"calls with no {per}" if self.holder is None else f"{per} {self.holder}"
        return f"{self.limit['name']} ({whose})"

    def refusal(self, message: str, *, spent: bool = False) -> BudgetExceeded:
        limit = self.limit
        error = BudgetExceeded(message, limit["id"] or limit["name"], limit["per"], self.holder)
        error._ends_turn = spent and (limit["unit"] in MEASURED_UNITS or limit["match"] == ("*",))
        return error


class Plan:
    """claims   In the order in which breaches are named: the broadest scope first.
    faults   Claims that can't be measured, each with its refusal.
    request  What a call to a model may come to in tokens, or None for any other call.
    waived   The names of the limits that a person is asked about.
    patient  Whether the call can wait for running ones of unknown size.
    """

    def __init__(self) -> None:
        self.claims: list[Claim] = []
        self.faults: list[tuple[Claim, BudgetExceeded]] = []
        self.request: Counts | None = None
        self.waived: set[str] = set()
        self.wait_ends: float | None = None
        self.patient = False


def limits_of(policy: Policy) -> list[Limit]:
    limits: list[Limit] = []
    rates: dict[str, int] = {}
    for table in policy.sections["limit"]:
        for limit in table:
            if limit["unit"] == "rate":
                # Rates can't share a bucket as windows share a meter, so like ones go by their order.
                identity = limit["identity"]
                rates[identity] = rates.get(identity, -1) + 1
                if rates[identity]:
                    limit = {**limit, "identity": digest(f"{identity} {rates[identity]}".encode())[:24]}
            limits.append(limit)
    return limits


def argument(call: Call, path: str) -> Any:
    return conditions.argument(dict(call.args), (path,) if path in call.args else tuple(path.split(".")))


def subagents(run: Run | None) -> list[Run]:
    """The sub-agents that `run` is or is inside, outermost first."""
    found = []
    while run is not None:
        if run.subagent is not None:
            found.append(run)
        run = run.parent
    return found[::-1]


def lineage(run: Run) -> list[Scope]:
    """The scopes whose allowances a sub-agent draws on besides its own, outermost first."""
    return [it.scope for child in subagents(run) for it in (child.parent, child) if it is not None]


def _spelling(value: Any) -> str:
    """Order 7, 7.0 and "7" are one order, or a change of type would open a new allowance."""
    if isinstance(value, str):
        return value
    try:
        return write(amount_of(value, ""))
    except InputError:
        return canonical(Encoder().encode(value)).decode("utf-8", "replace")


def key_for(flight: Flight, limit: Limit) -> bytes:
    """The store's key, for a limit by an argument, whose value may be a secret."""
    return flight.database.key() if limit["per"].startswith("args.") else b""


def claims_on(limit: Limit, call: Call, parents: list[Scope], key: bytes = b"") -> Iterator[Claim]:
    """`key` is from `key_for`. Calls that lack the scope share one allowance."""
    per = limit["per"]
    names: list[str | None]
    if per.startswith("args."):
        value = argument(call, per[5:])
        names = [None if value is None else _spelling(value)]
    elif per == "global":
        names = [None]
    else:
        named = (getattr(scope, per) for scope in (*parents, call.scope))
        names = [name for name in dict.fromkeys(named) if name is not None] or [None]
    for name in names:
        if name is None:
            yield Claim(limit, limit["identity"] + "0", None)
            continue
        by_argument = per.startswith("args.")
        whose = digest(name.encode("utf-8", "surrogatepass"), key if by_argument else b"")[:32]
        if by_argument:
            from sayso._scan.record import mask_data

            (masked,) = mask_data({per.rpartition(".")[2]: name}).values()
            name = visible(shorten(masked, 80))
        yield Claim(limit, limit["identity"] + whose, name)


def covers(flight: Flight, limit: Limit, call: Call) -> bool:
    for pattern in limit["match"]:
        if pattern == "*" or flight.policy.matches(pattern, call):
            return True
        if flight.intent and flight.policy.matches(pattern, call.replace(tool=flight.intent.capability)):
            return True
    return False


def matching(flight: Flight) -> list[Limit]:
    found = [limit for limit in limits_of(flight.policy) if covers(flight, limit, flight.call)]
    # A repeated step is still one call for one sum, though it takes its own time and tokens.
    return [it for it in found if not it["unit"].startswith(("calls", "sum:"))] if flight.repeated else found


def is_slow(flight: Flight, limits: list[Limit]) -> bool:
    """Whether planning may have to wait for the store's key or the list of prices."""
    return any(
        limit["per"].startswith("args.") or (limit["unit"] == "usd" and _calls_a_model(flight, limits))
        for limit in limits
    )


def _calls_a_model(flight: Flight, limits: list[Limit]) -> bool:
    """The tool `model` does, and so does a tool that a limit in tokens picks out."""
    if flight.tool.kind == "host":
        return False
    picked = (limit["unit"] in TOKEN_UNITS and "*" not in limit["match"] for limit in limits)
    return flight.call.tool == MODEL or any(picked)


def make(flight: Flight, limits: list[Limit]) -> Plan:
    plan, call, parents = Plan(), flight.call, lineage(flight.run)
    if _calls_a_model(flight, limits):
        from sayso._metering.estimates import estimate

        plan.request = estimate(call.args)
    for limit in limits:
        key = key_for(flight, limit)
        if limit["unit"] in ("depth", "subagents"):
            if not parents:
                continue
            # A sub-agent counts against those above it, not against itself.
            claims = list(claims_on(limit, call.replace(scope=parents[-2]), parents[:-2], key))
        else:
            claims = list(claims_on(limit, call, parents, key))
        try:
            amount = _amount(flight, plan, limit)
        except InputError as error:
            message = f"The limit of {limit['name']} can't count this call: {error}."
            plan.faults.append((claims[0], claims[0].refusal(message)))
            continue
        least = 0
        if limit["unit"] in MEASURED_UNITS and flight.tool.kind != "host":
            from sayso._controls.limits import unknown_cost

            least = unknown_cost.least(flight, plan, limit)
        for claim in claims:
            claim.amount, claim.least = amount, least
        plan.claims += claims
    if flight.tool.kind == "host":
        plan.claims += _on_the_hosts_model(flight, limits, parents)
    plan.claims.sort(key=breadth)
    return plan


def breadth(claim: Claim) -> int:
    per = claim.limit["per"]
    return _BROADEST_FIRST.index(per) if per in _BROADEST_FIRST else len(_BROADEST_FIRST)


def _on_the_hosts_model(flight: Flight, matched: list[Limit], parents: list[Scope]) -> Iterator[Claim]:
    """A host's model can't be stopped, so its spent budget stops the tools instead."""
    call = Call(MODEL, {}, flight.call.scope)
    for limit in limits_of(flight.policy):
        if limit["of_models"] and limit not in matched and covers(flight, limit, call):
            yield from claims_on(limit, call, parents)


def tokens(counts: Counts, unit: str) -> int:
    kinds = ("input_tokens", "output_tokens") if unit == "tokens" else (unit,)
    return sum(counts.get(kind, 0) for kind in kinds) * ONE


def price_of(flight: Flight, model: str) -> Price | None:
    from sayso._metering import prices

    # Only a hook, being a new process each time, gains from a price kept on disk.
    folder = flight.database.folder if flight.tool.kind == "host" else None
    return prices.own_price(model, flight.policy) or (prices.listed_price(model, folder) if model else None)


def model_asked_for(flight: Flight) -> str | None:
    from sayso._metering.estimates import model_named

    return model_named(flight.call.args) or (flight.intent.model if flight.intent else None)


def _amount(flight: Flight, plan: Plan, limit: Limit) -> int:
    """What the call reserves."""
    unit, figure = limit["unit"], limit["estimate"]
    if unit == "calls":
        return ONE * (flight.intent.count if flight.intent else 1)
    if unit.startswith("sum:"):
        value = argument(flight.call, unit[4:])
        return figure if value is None and figure is not None else amount_of(value, f"its {unit[4:]}")
    if unit == "bytes":
        from sayso._metering.estimates import bytes_in

        return max(figure or 0, bytes_in(flight.call.args) * ONE)
    if unit == "usd" and plan.request is not None:
        return _cost(flight, plan.request, figure)
    if figure is not None:
        return figure * (flight.intent.count if flight.intent else 1)
    return tokens(plan.request, unit) if plan.request is not None and unit in TOKEN_UNITS else 0


def _cost(flight: Flight, request: Counts, figure: int | None) -> int:
    from sayso._metering import prices

    model = model_asked_for(flight)
    if model is None and figure is not None:
        return figure
    price = price_of(flight, model or "")
    if price is None:
        unnamed = "it names no model to price; give the tool a `model` argument, or the limit an `estimate`"
        raise InputError(prices.unpriced(model) if model else unnamed)
    return prices.cost(price, request) if figure is None else figure
