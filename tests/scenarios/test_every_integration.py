"""One policy gives the same outcomes on every integration, and the manual's table says so."""

import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from scenarios.drivers import INTEGRATIONS

from sayso import Store

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
POLICY = """
default = "deny"
allow = ["model", "shell(./act fine*)"]
ask = ["shell(./act risky*)"]
deny = ["shell(./act banned)"]

[tool.act]
shell = "command"

[tool."shop.act"]
shell = "command"

[[limit]]
match = "shell(./act *)"
per = "global"
calls = 3

[[check]]
detect = ["secrets"]
on = "output"
action = "mask"
"""
#: Keeps each notice as a file in the project.
KEEP = "import sys, uuid; open(f'{uuid.uuid4()}.notice', 'w').write(sys.stdin.read())"
NOTIFY = f"[[notify]]\ncommand = {json.dumps([sys.executable, '-c', KEEP])}\n"


class Scenario(NamedTuple):
    title: str
    #: The call is `./act WHAT`.
    what: str
    #: Its effect and status in the record.
    recorded: tuple
    #: Text that the model is told.
    told: str
    answer: object = None
    #: Whether a host may end the turn in place of telling the model.
    final: bool = False


#: Starting a real client is slow, so these share a session. The budget is for the three that run.
SESSION = [
    Scenario("Allow", "fine", ("allow", "ok"), "did fine"),
    Scenario("Deny", "banned", ("deny", "refused"), "shell(./act banned)"),
    Scenario("Ask, approve", "risky1", ("ask", "ok"), "did risky1", answer=True),
    Scenario("Ask, reject", "risky2", ("ask", "refused"), "not on a Friday", answer="not on a Friday"),
    Scenario("Mask", "fine-secret", ("allow", "ok"), "after"),
    Scenario("Budget", "fine-extra", ("deny", "refused"), "3 calls", final=True),
]
HALT = Scenario("Halt", "fine-halted", ("deny", "refused"), "fire drill", final=True)


def play(host, store, scenarios):
    (host.project / "ran").write_text("")
    answers = [it.answer for it in scenarios if it.answer is not None]
    shown = host.run([f"./act {it.what}" for it in scenarios], answers)
    ran = (host.project / "ran").read_text().split()
    assert ran == [it.what for it in scenarios if it.recorded[1] == "ok"]
    for number, scenario in enumerate(scenarios):
        command = f"./act {scenario.what}"
        (call,) = [it for it in store.calls() if it.args.get("command") == command and it.status != "held"]
        assert (call.effect, call.status) == scenario.recorded, scenario.title
        told = call.error if scenario.final and number == len(shown) else shown[number]
        assert scenario.told in told, scenario.title
    assert TOKEN[4:] not in f"{shown} {list(store.calls())}"


def notices(host, count):
    """They are sent in the background."""
    deadline = time.monotonic() + 30
    while True:
        texts = [text for file in host.project.glob("*.notice") if (text := file.read_text())]
        if len(texts) >= count or time.monotonic() > deadline:
            return sorted((it["request"]["args"]["command"], it["event"]) for it in map(json.loads, texts))
        time.sleep(0.05)


@pytest.mark.parametrize("integration", INTEGRATIONS, ids=lambda kind: kind.__name__)
def test_the_scenarios(integration, home, missing):
    host = integration(home.resolve(), missing)
    (host.project / "fine-secret.txt").write_text(f"before {TOKEN} after\n")
    host.govern(POLICY + NOTIFY)
    with Store() as store:
        play(host, store, SESSION)
        assert notices(host, 4) == [
            (f"./act {what}", event) for what in ("risky1", "risky2") for event in ("decided", "waiting")
        ]
        # Not the model, which would end a framework's run before any tool is called.
        store.halt("fire drill", tool="shell(./act *)")
        play(host, store, [HALT])
        assert store.pending() == [] and store.verify().ok


@pytest.mark.parametrize("integration", [it for it in INTEGRATIONS if it.killed], ids=lambda it: it.__name__)
@pytest.mark.parametrize("moment", ["after", "during"])
def test_a_call_runs_at_most_once_across_a_kill(integration, home, missing, moment):
    host = integration(home.resolve(), missing)
    host.govern(POLICY)
    with host.killed("./act risky1", moment) as resume, Store() as store:
        if moment == "during":
            assert "in doubt" in resume()
            (step,) = store.in_doubt()
            store.settle(step.id, "done", "did risky1, as the bank says")
        assert "did risky1" in resume()
        assert (host.project / "ran").read_text().split() == ["risky1"]
        assert store.in_doubt() == store.pending() == [] and store.verify().ok


def test_the_manuals_table_is_the_suites_matrix():
    titles = [scenario.title for scenario in (*SESSION, HALT)] + ["Notices"]
    rows = [["Host", *titles, "At most once", "The suite answers in"], ["---"] * (len(titles) + 3)]
    for kind in INTEGRATIONS:
        rows.append([kind.title, *["yes"] * len(titles), "yes" if kind.killed else "no", kind.answered_in])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    assert f"\n\n{table}\n" in (Path(__file__).parents[2] / "docs" / "hosts.md").read_text("utf-8"), table
