"""The listener that turns events into OpenTelemetry spans and metrics."""

from __future__ import annotations

import json
import time
from typing import Any

from opentelemetry import metrics, trace

from sayso import __version__
from sayso._gateway import stored_form
from sayso._model.call import MODEL
from sayso._model.errors import ApprovalRequired
from sayso._model.event import Event
from sayso._model.text import shorten
from sayso._model.usage import TOKENS
from sayso._model.values import decode, readable

_SECONDS = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92)
_LONGEST_ARGUMENTS = 16 * 1024


class Telemetry:
    """A listener that makes one span of each call, and counts calls, checks, tokens and money.

    The providers default to the global ones. With `arguments`, spans carry them, masked as in the record.
    With `tenant`, the counts of tokens and money carry the tenant.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        arguments: bool = False,
        tenant: bool = False,
    ) -> None:
        self._arguments, self._tenant = arguments, tenant
        self._tracer = trace.get_tracer("sayso", __version__, tracer_provider)
        meter = metrics.get_meter("sayso", __version__, meter_provider)
        self._calls = meter.create_counter("sayso.calls", "{call}", "Calls, by decision and outcome.")
        self._checks = meter.create_counter("sayso.checks", "{finding}", "Findings of content checks.")
        self._tokens = meter.create_counter("sayso.tokens", "{token}", "Tokens that calls used.")
        self._cost = meter.create_counter("sayso.cost", "{USD}", "Money that calls cost.")
        self._duration = meter.create_histogram(
            "gen_ai.execute_tool.duration",
            "s",
            "How long tools ran.",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )

    def __call__(self, event: Event) -> None:
        if event.kind == "check":
            found = {f"sayso.check.{name}": event.detail[name] for name in ("id", "action", "phase")}
            self._checks.add(1, {"gen_ai.tool.name": event.call.tool, **found})
        elif event.kind == "usage":
            self._count_usage(event)
        elif event.kind in ("ended", "refused", "replayed"):
            outcome = _outcome(event)
            self._count(event, outcome)
            self._span(event, outcome)

    def _count(self, event: Event, outcome: dict[str, str]) -> None:
        self._calls.add(1, outcome)
        tool = {"gen_ai.tool.name": event.call.tool}
        if event.detail.get("seconds") is not None and event.call.tool != MODEL:
            error = {name: outcome[name] for name in ("error.type",) if name in outcome}
            self._duration.record(event.detail["seconds"], {**tool, **error})
        self._count_usage(event)

    def _count_usage(self, event: Event) -> None:
        call, usage = event.call, event.detail.get("usage", {})
        asked_for = call.args.get("model") if call.tool == MODEL else None
        named = {
            "gen_ai.tool.name": call.tool,
            "sayso.model": usage.get("model") or asked_for,
            "gen_ai.agent.name": call.scope.agent,
            "sayso.tenant": call.scope.tenant if self._tenant else None,
        }
        spender = {key: value for key, value in named.items() if isinstance(value, str)}
        for kind in TOKENS:
            if usage.get(kind):
                self._tokens.add(usage[kind], {**spender, "sayso.token.type": kind.removesuffix("_tokens")})
        if "usd" in usage:
            self._cost.add(float(usage["usd"]), spender)

    def _span(self, event: Event, outcome: dict[str, str]) -> None:
        """Make a finished call's span. Started earlier, it would stay open if a host never reported back."""
        call, scope, decision = event.call, event.call.scope, event.decision
        attributes: dict[str, Any] = {
            **outcome,
            "gen_ai.agent.name": scope.agent,
            "gen_ai.conversation.id": scope.session,
            "sayso.call.id": event.id,
            "sayso.rule": decision and decision.rule and decision.rule.origin,
            "sayso.run": scope.run,
            "sayso.tenant": scope.tenant,
            **{
                f"sayso.usage.{name}": it
                for name, it in event.detail.get("usage", {}).items()
                if name != "sums"
            },
        }
        if isinstance(event.detail.get("error"), ApprovalRequired):
            attributes["sayso.request.id"] = event.detail["error"].id
        # A call that was stopped before its decision may not have passed its input checks.
        if self._arguments and decision is not None:
            shown = json.dumps(readable(decode(stored_form(dict(call.args)))), ensure_ascii=False)
            attributes["gen_ai.tool.call.arguments"] = shorten(shown, _LONGEST_ARGUMENTS)
        name = f"execute_tool {call.tool}"
        # A framework may have its own span for this call, and backends would count two.
        if call.tool == MODEL or getattr(trace.get_current_span(), "name", None) == name:
            name = f"sayso {call.tool}"
        else:
            attributes["gen_ai.operation.name"] = "execute_tool"
        end = time.time_ns()
        span = self._tracer.start_span(
            name,
            attributes={key: value for key, value in attributes.items() if value is not None},
            start_time=end - round((event.detail.get("seconds") or 0) * 1e9),
        )
        if "error.type" in outcome:
            span.set_status(trace.StatusCode.ERROR)
        span.end(end)


def _outcome(event: Event) -> dict[str, str]:
    """Attributes with few values. Reasons and errors' texts stay out, since they quote arguments."""
    error = event.detail.get("error")
    status = "held" if isinstance(error, ApprovalRequired) else event.detail.get("status", event.kind)
    outcome = {"gen_ai.tool.name": event.call.tool, "sayso.status": status}
    if event.decision is not None:
        outcome["sayso.effect"] = event.decision.effect
    if error is not None and status != "held":
        kind = error.partition(":")[0] if isinstance(error, str) else type(error).__name__
        outcome["error.type"] = kind if kind.isidentifier() else "_OTHER"
    return outcome
