"""Writes the data that later versions must go on understanding: write_pins.py FOLDER.

A store holds more than its tables' layout. It holds the paths of classes, the ids of rules and limits,
and the state of calls that are half done. Hosts hold the hook lines that `sayso install` wrote. This
script was run with the release of format 1, and test_pins.py reads what it wrote. Never run it again
to make a test pass.
"""

import base64
import contextlib
import decimal
import gzip
import json
import os
import pickle
import sqlite3
import subprocess
import sys
from pathlib import Path

import sayso
from sayso import Guard, Refused

NOW = 1_800_000_000.0
KEY = "the key of the fixture, which guards nothing"
HOSTS = {
    "claude-code": ".claude/settings.local.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
#: For each unit of limit: its key in the policy, and what one call reports in order to use it up.
UNITS = {
    "calls": ("calls = 1", {}),
    "rate": ('rate = "1/d"', {}),
    "tokens": ("tokens = 500", {"input_tokens": 500}),
    "input_tokens": ("input_tokens = 500", {"input_tokens": 500}),
    "output_tokens": ("output_tokens = 500", {"output_tokens": 500}),
    "cache_read_tokens": ("cache_read_tokens = 500", {"input_tokens": 500, "cache_read_tokens": 500}),
    "cache_write_tokens": ("cache_write_tokens = 500", {"input_tokens": 500, "cache_write_tokens": 500}),
    "thinking_tokens": ("thinking_tokens = 500", {"output_tokens": 500, "thinking_tokens": 500}),
    "usd": ("usd = 1", {"usd": 1}),
    "seconds": ("seconds = 0.000001", {}),
    "bytes": ("bytes = 30", {}),
    "sum": ("sum = { amount = 5 }", {}),
    "by_argument": ('calls = 1\nper = "args.amount"', {}),
    "named": ('calls = 1\nid = "named"', {}),
}
POLICY = """
extends = ["coding"]
allow = ["use_*", "echo", "fail", "notes.add", "fetch(*.example.org)"]
ask = ["publish", "shell(make deploy *)", "write(docs/**)"]
[[rule]]
match = "refund"
when = { amount = { gt = 50 } }
tenant = "acme"
approvers = ["role:finance"]
effect = "ask"
[[limit]]
match = "notes.add"
per = "session"
bytes = 10000
[[limit]]
match = "subtask"
per = "global"
subagents = 1
[[rule]]
match = "subtask"
effect = "allow"
""" + "".join(
    f'[[limit]]\nmatch = "use_{unit}"\n{key}\n' + 'per = "tenant"\n' * ("per =" not in key)
    for unit, (key, _) in UNITS.items()
)
RULE = sayso.Rule("r1", "refund", "deny", "sayso.toml:3", 1006, ("ana",), False)
DECISION = sayso.Decision("deny", "Too much", rule=RULE, rules=(RULE,))
VALUES = [
    RULE,
    DECISION,
    sayso.Call("refund", {"amount": 1}, sayso.Scope(tenant="acme", roles=("a",)), cwd="/srv"),
    sayso.Usage(input_tokens=3, usd=decimal.Decimal("0.5"), sums={"pages": 2}),
    sayso.Retry(3, delay=1),
]
ERRORS = [
    sayso.Denied("No", DECISION),
    sayso.BudgetExceeded("Spent", "plan", "tenant", "acme"),
    sayso.CheckFailed("Blocked", "pii", "personal", "output"),
    sayso.PolicyError("sayso.toml:1: broken"),
    sayso.StoreError("Away"),
    sayso.NotAllowed("Not yours"),
]
#: These are never kept in a replay copy, but are pickled like the others.
INTERRUPTIONS = [
    sayso.ApprovalRequired("Wait", "abcd"),
    sayso.Halted("Stop"),
    sayso.RateLimited("Slow", "r", "run", None, 1.5),
    sayso.InDoubt("Unsure", "abcd"),
]
ASKED = [
    ("publish", {}),
    ("refund", {"amount": 80}),
    ("shell", {"command": "make deploy now"}),
    ("shell", {"command": "$EDITOR notes"}),
    ("write", {"path": "docs/a.md"}),
    ("fetch", {"url": "https://www.example.org/"}),
    ("read", {"path": ".env"}),
    ("unlisted", {}),
    ("by_function", {}),
]


def careful(call):
    return "ask" if call.tool == "by_function" else None


def open_guard(folder):
    """A guard whose clock stands still, its tools, and the list of those that ran."""
    (folder / "sayso.toml").write_text(POLICY)
    guard, ran = Guard(folder / "sayso.toml", folder / "store.db", approver="queue", rules=[careful]), []
    guard.store._database.clock = lambda: NOW

    def using(unit):
        def use(amount):
            sayso.report_usage(sayso.Usage(**UNITS[unit][1], model="m"))
            return "x" * 30

        return use

    def echo(n):
        ran.append("echo")
        return VALUES[n]

    def fail(n):
        ran.append("fail")
        raise ERRORS[n]

    tools = {f"use_{unit}": using(unit) for unit in UNITS}
    tools |= {"echo": echo, "fail": fail, "publish": lambda page: page, "subtask": lambda: "done"}
    return guard, {name: guard.tool(tool, name=name) for name, tool in tools.items()}, ran


def rule_ids(guard, folder):
    with guard.run(tenant="acme"):
        decisions = [guard.decide(tool, args, cwd=folder) for tool, args in ASKED]
    return [[rule.id for rule in it.asking or [it.rule]] for it in decisions]


def hook(folder, event, tool, label, *flags, **more):
    """Send one of Claude Code's events to a hook process."""
    payload = {"session_id": "s1", "cwd": "/", "hook_event_name": event, "tool_name": tool}
    payload |= {"tool_input": {"command": "ls"}, "tool_use_id": label, **more}
    options = ["--policy", folder / "sayso.toml", "--store", folder / "store.db", *flags]
    command = [sys.executable, "-m", "sayso", "hook", "claude-code", *options]
    return subprocess.run(command, input=json.dumps(payload), capture_output=True, text=True, check=True)


def carried_keys(folder):
    """The keys of the state that the newest open call has left for its second half."""
    with contextlib.closing(sqlite3.connect(folder / "store.db")) as database:
        (text,) = database.execute("SELECT carried FROM open_calls ORDER BY id DESC").fetchone()
    return {
        key: sorted(value) if isinstance(value, dict) else None for key, value in json.loads(text).items()
    }


def installed_settings(folder):
    """Each host's settings as `install` writes them, with placeholders for this machine's paths."""
    found = {}
    for host, file in HOSTS.items():
        command = [sys.executable, "-m", "sayso", "install", host, "--store", folder / "store.db"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        text = (folder / file).read_text().replace(sys.executable, "{python}")
        found[host] = text.replace(str(folder), "{project}")
    return found


def write(folder):
    os.environ["SAYSO_KEY"] = KEY
    guard, tools, _ = open_guard(folder)
    store = guard.store
    with guard.run(tenant="acme"):
        for unit in UNITS:
            tools[f"use_{unit}"](5)
    with guard.run("parent"), guard.run("child", agent="first"):
        tools["subtask"]()
    with guard.run("run-1", replay=True):
        for n in range(len(VALUES)):
            tools["echo"](n)
        for n in range(len(ERRORS)):
            with contextlib.suppress(sayso.SaysoError):
                tools["fail"](n)
    with guard.run(tenant="acme"), contextlib.suppress(Refused):
        tools["publish"]("home")
    store.approve(store.pending()[0].id, by="operator", always="forever")
    store.halt("Under review", agent="halted", by="operator")
    store.correct(next(store.calls()).id, reason="Too bold", applied_by="operator")
    store.add_token("viewer-1", kind="viewer", user="operator", by="operator")
    with guard.session("session-1", task="Write", cwd="/srv"):
        pass
    hook(folder, "PreToolUse", "PowerShell", "doubted", "--ask", "queue", "--wait", "0")
    store._database.clock = None
    (doubted,) = store.pending()
    hook(folder, "PreToolUse", "mcp__notes__add", "half-done")
    reports = [doubted, next(store.calls()), store.verify(), store.usage(folder / "sayso.toml")[0]]
    reports += [it[0] for it in (store.standing(), store.halts(), store.corrections(), store.tokens())]
    reports += [store.session("session-1"), store.profile()[0]]
    pickled = pickle.dumps({"values": VALUES, "errors": ERRORS + INTERRUPTIONS, "reports": reports})
    pins = {
        "rule_ids": rule_ids(guard, folder),
        "doubt_rule_ids": [rule["id"] for rule in doubted.rules],
        "carried": carried_keys(folder),
        "settings": installed_settings(folder),
        "pickle": base64.b64encode(pickled).decode(),
    }
    guard.close()
    with contextlib.closing(sqlite3.connect(folder / "store.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    here = Path(__file__).parent
    (here / "pins-1.db.gz").write_bytes(gzip.compress((folder / "store.db").read_bytes(), mtime=0))
    (here / "pins-1.json").write_text(json.dumps(pins, indent=1) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
