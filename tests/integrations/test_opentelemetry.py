import contextlib

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from sayso import Refused
from sayso.integrations.opentelemetry import Telemetry

POLICY = """
allow = ["model", "shell(echo *)"]
ask = ["shell(make *)"]

[[check]]
detect = ["email"]
on = "input"
action = "mask"

[price."house-model"]
input = 1000
output = 2000
"""


class Watched:
    def __init__(self, make_guard, **options):
        self._spans, self._metrics, traces = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
        traces.add_span_processor(SimpleSpanProcessor(self._spans))
        self.tracer = traces.get_tracer("test")
        telemetry = Telemetry(
            tracer_provider=traces, meter_provider=MeterProvider([self._metrics]), **options
        )
        self.guard = make_guard(POLICY, listeners=[telemetry])

    def shell(self, command):
        @self.guard.tool
        def shell(command):
            if "fail" in command:
                raise OSError(command)
            return command

        with contextlib.suppress(Refused, OSError):
            shell(command)

    @property
    def spans(self):
        return self._spans.get_finished_spans()

    @property
    def points(self):
        (scope,) = self._metrics.get_metrics_data().resource_metrics[0].scope_metrics
        return {metric.name: metric.data.data_points for metric in scope.metrics}


@pytest.fixture
def watched(make_guard):
    return Watched(make_guard)


def test_each_call_is_one_span_with_its_outcome_and_none_of_its_text(watched):
    with (
        watched.guard.run(session="s1", agent="support"),
        watched.tracer.start_as_current_span("turn") as turn,
    ):
        for command in ("echo private", "echo fail private", "make private", "curl private"):
            watched.shell(command)
    spans = watched.spans[:-1]
    assert {(it.name, it.parent.span_id) for it in spans} == {("execute_tool shell", turn.context.span_id)}
    names = ("sayso.effect", "sayso.status", "error.type")
    assert [(*map(it.attributes.get, names), it.status.is_ok) for it in spans] == [
        ("allow", "ok", None, True),
        ("allow", "failed", "OSError", False),
        ("ask", "held", None, True),
        ("deny", "refused", "Denied", False),
    ]
    assert [it.attributes["sayso.call.id"] for it in spans] == [it.id for it in watched.guard.store.calls()]
    assert spans[0].attributes["gen_ai.conversation.id"] == "s1"
    assert spans[2].attributes["sayso.request.id"] == watched.guard.store.pending()[0].id
    assert "private" not in "".join(it.to_json() for it in spans) + repr(watched.points)
    assert [point.value for point in watched.points["sayso.calls"]] == [1] * 4
    assert sum(point.count for point in watched.points["gen_ai.execute_tool.duration"]) == 2


def test_arguments_are_there_when_asked_for_and_are_masked(make_guard):
    watched = Watched(make_guard, arguments=True)
    watched.shell("echo to 'ann@example.com' 4111111111111111")
    watched.guard.store.halt()
    watched.shell("echo to ann@example.com")
    assert watched.spans[0].attributes["gen_ai.tool.call.arguments"].startswith('{"command": "echo to')
    assert not any(text in it.to_json() for it in watched.spans for text in ("ann@", "4111111111111111"))
    assert watched.points["sayso.checks"][0].attributes["sayso.check.action"] == "mask"


def test_a_models_tokens_and_cost_are_counted(watched):
    @watched.guard.tool
    def model(model):
        return {"usage": {"input_tokens": 10, "output_tokens": 5}}

    model("house-model")
    tokens = {point.attributes["sayso.token.type"]: point.value for point in watched.points["sayso.tokens"]}
    assert tokens == {"input": 10, "output": 5} and watched.points["sayso.cost"][0].value == 0.02
    assert watched.spans[0].name == "sayso model"


@pytest.mark.parametrize("tenant", [False, True])
def test_cost_says_who_spent_it(make_guard, tenant):
    watched = Watched(make_guard, tenant=tenant)
    model = watched.guard.tool(
        lambda model: {"usage": {"input_tokens": 10, "output_tokens": 5}}, name="model"
    )
    with watched.guard.run(agent="support", tenant="acme", user="u7"):
        model("house-model")
    spender = {"gen_ai.tool.name": "model", "sayso.model": "house-model", "gen_ai.agent.name": "support"}
    spender |= {"sayso.tenant": "acme"} if tenant else {}
    assert [dict(it.attributes) for it in watched.points["sayso.cost"]] == [spender]
    assert dict(watched.points["sayso.tokens"][0].attributes) == {**spender, "sayso.token.type": "input"}


def test_there_is_no_second_execute_tool_span_inside_a_frameworks_own(watched):
    with watched.tracer.start_as_current_span("execute_tool shell"):
        watched.shell("echo hello")
    assert (
        watched.spans[0].name == "sayso shell" and "gen_ai.operation.name" not in watched.spans[0].attributes
    )
