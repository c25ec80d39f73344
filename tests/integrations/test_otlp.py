"""Hooks, the MCP proxy and `serve` as real processes, and a collector on loopback."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hosts.hook import Hook
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from web.serving import Server, eventually

from sayso._hook import running

POLICY = """
allow = ["shell(echo *)", "shop.act", "lookup"]
deny = ["shell(rm *)"]

[[limit]]
per = "global"
usd = 100

[price."house-model"]
input = 1000
output = 2000
"""


def named(attributes):
    return {it.key: it.value.string_value for it in attributes}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += [named(it.attributes) for it in resource.scope_spans[0].spans]
        else:
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                for metric in resource.scope_metrics[0].metrics:
                    points = [
                        (named(it.attributes), it.as_double or it.as_int) for it in metric.sum.data_points
                    ]
                    self.server.sums.setdefault(metric.name, []).extend(points)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans, server.sums = [], {}
        endpoint = f"http://127.0.0.1:{server.server_port}"
        server.variables = {"SAYSO_TELEMETRY": "tenant", "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hook(tmp_path):
    (project := tmp_path / "project").mkdir()
    usage = {"input_tokens": 10, "output_tokens": 5}
    reply = {"type": "assistant", "message": {"id": "m1", "model": "house-model", "usage": usage}}
    (transcript := tmp_path / "s1.jsonl").write_text(json.dumps(reply) + "\n")
    process = Hook("claude-code", project, POLICY).process

    def send(command, event="PreToolUse", **variables):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": command}
        payload = {
            **call,
            "hook_event_name": event,
            "transcript_path": str(transcript),
            "tool_response": "ok",
        }
        return process(payload, **variables)

    return send


def outcomes(collector):
    return [(it["gen_ai.tool.name"], it["sayso.status"]) for it in collector.spans]


def test_a_hook_sends_its_calls_and_its_models_cost(collector, hook):
    for command, event in (("echo hi", "PreToolUse"), ("echo hi", "PostToolUse"), ("rm x", "PreToolUse")):
        assert hook(command, event, **collector.variables).stderr == ""
    assert outcomes(collector) == [("shell", "ok"), ("shell", "refused")]
    spender = {"gen_ai.tool.name": "model", "sayso.model": "house-model", "gen_ai.agent.name": "claude-code"}
    assert collector.sums["sayso.cost"] == [(spender, 0.02)]


def test_the_daemons_workers_send_each_call_once(collector, hook, home):
    folder = home / ".local/state/sayso/daemon"
    variables = {**collector.variables, "SAYSO_DAEMON": "1"}
    hook("rm 0", **variables)
    eventually(lambda: any(path.is_socket() for path in folder.iterdir()))
    hook("rm 1", **variables), hook("rm 2", **variables)
    running.stop(str(folder))
    eventually(lambda: sum(count for _, count in collector.sums["sayso.calls"]) >= 3 <= len(collector.spans))
    assert outcomes(collector) == [("shell", "refused")] * 3
    assert [count for _, count in collector.sums["sayso.calls"]] == [1, 2]


def test_a_fault_in_telemetry_changes_no_answer(collector, hook):
    unset = hook("echo 0", OTEL_EXPORTER_OTLP_ENDPOINT=collector.variables["OTEL_EXPORTER_OTLP_ENDPOINT"])
    mistyped = hook("echo 1", **{**collector.variables, "SAYSO_TELEMETRY": "tennant"})
    assert "no telemetry is sent" in mistyped.stderr and collector.sums == {}
    collector.shutdown()  # It still takes connections, and never answers.
    unanswered = hook("rm x", **collector.variables)
    answers = [json.loads(it.stdout)["hookSpecificOutput"] for it in (unset, mistyped, unanswered)]
    assert [it["permissionDecision"] for it in answers] == ["allow", "allow", "deny"]


def test_the_proxy_sends_its_calls(collector, write_policy, store_url, tmp_path):
    (tmp_path / "tools.json").write_text('[{"name": "act"}]')
    server = [sys.executable, Path(__file__).parents[1] / "mcp/servers/puppet.py", tmp_path]
    proxy = ["mcp", "--name", "shop", "--policy", write_policy(POLICY), "--store", store_url, "--", *server]
    with subprocess.Popen([sys.executable, "-m", "sayso", *proxy], stdin=-1, stdout=-1, text=True) as process:
        for method, params in (("initialize", {"capabilities": {}}), ("tools/call", {"name": "act"})):
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=process.stdin, flush=True)
            assert "result" in json.loads(process.stdout.readline())
    assert outcomes(collector) == [("shop.act", "ok")]


def test_serve_sends_its_calls_before_it_is_terminated(collector, write_policy, store_url):
    with Server(store_url, write_policy(POLICY)) as server:
        server.client("bot", tenant="acme").begin("shell", {"command": "rm x"})
        server.process.terminate()
        server.process.wait(30)
    assert outcomes(collector) == [("shell", "refused")] and collector.spans[0]["sayso.tenant"] == "acme"
