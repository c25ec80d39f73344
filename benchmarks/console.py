"""Each page of the console at 1,000,000 recorded calls against 10,000, and a hook over HTTP.

    python benchmarks/console.py [FOLDER [CALLS] | --inbox]

The two stores take a few minutes and about 2 GB. They are kept in FOLDER, if one is given, for the next run.
CALLS is the size of the larger one.
Both span 30 days, with a session for each 100 calls and a limit per session. Both have the same number of
waiting requests, standing approvals and corrections, so that their pages show as much. The inbox is also
measured with 5,000 requests waiting against 50, which fill its first page as well. `--inbox` runs only that.
"""

import http.client
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from measure import in_turns

from sayso import ApprovalRequired, Guard, Store
from sayso._model.call import Scope
from sayso._model.digest import new_id
from sayso._model.system import user_name
from sayso._store import record, requests, rollups

SIZES = (10_000, int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
PAGE_TARGET, HOOK_TARGET = 2, 0.3
WAITING = (50, 5_000)
SESSION, SPAN, SHOWN = 100, 30 * 86400, 10
POLICY = """
extends = ["coding"]
default = "ask"
allow = ["lookup"]
[[limit]]
per = "session"
calls = 100000
[[limit]]
per = "tenant"
calls = 100000000
"""
COMMAND = "git status --short && grep -rn TODO src | head -20"


def fill(folder, size):
    """Each session starts with real calls. The rest copy their entries, in bulk and with true hashes."""
    guard = Guard(folder / "sayso.toml", folder / f"{size}.db", approver="queue")
    database, chance, began = guard.store._database, random.Random(size), time.time() - SPAN
    shell = guard.tool(lambda command: "ok", name="shell")

    def ask(command):
        try:
            shell(command)
        except ApprovalRequired as held:
            return held.id

    def copies(tx, scope, model, count, step):
        for _ in range(count):
            tx.now += step
            call, effect = new_id(), chance.choices(("allow", "ask", "deny"), (90, 8, 2))[0]
            body = {"args": {"command": f"{COMMAND}{chance.randrange(10**6)}"}, "policy": model.policy}
            body.update(reason=model.reason, rules=model.rules, rule=model.rule)
            if effect == "deny":
                body.update(status="refused", error="Denied: no")
            tool = chance.choice(("shell", "shell", "lookup", "read"))
            record.append(tx, "call", body, call=call, tool=tool, scope=scope, effect=effect)
            if effect != "deny":
                record.append(tx, "end", {"result": "ok", "status": "ok", "seconds": 0.01}, call=call)

    sessions = size // SESSION
    for n in range(sessions):
        database.clock = lambda n=n: began + SPAN * n / sessions
        # The first session's agent and tenant are never seen again: a search must reach back to them.
        whose = (
            {"agent": f"agent-{n % 7}", "tenant": f"tenant-{n % 5}"}
            if n
            else {"agent": "old", "tenant": "old"}
        )
        scope = Scope(session=f"session-{n}", run=f"run-{n}", user=f"user-{n % 11}", **whose)
        with guard.run(scope.run, session=scope.session, user=scope.user, **whose):
            shell(COMMAND)
            # Store.approve would read the policy's files again for each answer, to see whom to notify.
            always = "session" if n < SHOWN else None
            database.write(requests.answer, ask("git push"), True, user_name(), (), "", always)
            shell("git push")
        if not n:
            model = next(guard.store.calls())
        database.write(copies, scope, model, SESSION - 3, SPAN / size)
    database.clock = None
    for n in range(SHOWN):
        ask(f"npm test && npm install package-{n}")
        guard.store.correct(model.id, reason="Not this one")
    started = time.perf_counter()
    while not rollups.fold(database):
        pass
    print(f"indexed {size:,} calls in {time.perf_counter() - started:.1f} s")
    guard.close()


@contextmanager
def serving(store, policy):
    """Gives a function that, for a token's terms, gives one that makes requests on one connection."""
    line = [sys.executable, "-m", "sayso", "serve", "--port", "0", "--store", store, "--policy", policy]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process, Store(store) as opened:
        port = urlsplit(process.stdout.readline().split()[-1]).port

        def client(**terms):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            headers = {"Authorization": f"Bearer {opened.add_token(new_id(), **terms)}"}

            def send(path, body=None, expected="", anew=False):
                if anew:
                    connection.close()
                connection.request("POST" if body else "GET", path, body, headers)
                response = connection.getresponse()
                text = response.read().decode()
                assert response.status == 200 and expected in text, (path, response.status, text[-300:])
                assert "still being indexed" not in text
                return text

            return send

        try:
            yield client
        finally:
            process.terminate()


def pages(client, store):
    """Each page's name, and a function that loads it and sees that it has what it should."""
    send, tenant = client(kind="approver"), client(kind="approver", tenant="old")
    with Store(store) as opened:
        call, request = next(opened.calls(tool="shell", limit=1)).id, opened.pending()[0].id
    loads = {
        "inbox": (send, "/", "package-9"),
        "inbox's poll": (send, "/inbox/changes", "package-9"),
        "request": (send, f"/requests/{request}", "package-0"),
        "sessions": (send, "/sessions", "session-"),
        "sessions: absent text": (send, "/sessions?text=nowhere", "matches"),
        "session's review": (send, "/session?id=session-50", "Refused"),
        "timeline's start": (send, "/session?id=session-50&after=0", "TODO"),
        "record": (send, "/record", "TODO"),
        "record: denied": (send, "/record?effect=deny", "TODO"),
        "record: by status": (send, "/record?status=denied", "TODO"),
        "record: by approver": (send, f"/record?approver={user_name()}", "git push"),
        "record: waiting": (send, "/record?status=waiting", "package-9"),
        "record: an old agent": (send, "/record?agent=old", "TODO"),
        "record: three filters": (send, "/record?tool=lookup&tenant=tenant-1&effect=allow", "TODO"),
        "record: no match": (send, "/record?agent=agent-1&user=nobody", "No recorded call"),
        "record: weeks ago": (send, "/record?until=20d", "TODO"),
        "record: common text": (send, "/record?text=todo", "TODO"),
        "record: absent text": (send, "/record?text=nowhere", "Search older"),
        "record: an old tenant's": (tenant, "/record", "TODO"),
        "call": (send, f"/calls/{call}", "package-9"),
        "usage: 24 hours": (send, "/usage", "holders"),
        "usage: 30 days": (send, "/usage?span=30d", "holders"),
        "usage: all holders": (send, "/usage/holders?limit=0", "session-"),
        "usage: a tenant's": (tenant, "/usage?span=30d", "per tenant"),
        "standing": (send, "/standing", "git push"),
        "corrections": (send, "/corrections", "Not this one"),
        "halt": (send, "/halts", "Nothing is halted"),
        "verification": (send, "/verification", "The record verifies"),
    }
    started = time.perf_counter()
    while "The record verifies" not in (text := send("/verification")) or "Counting" in send("/usage"):
        assert "damaged" not in text and "could not" not in text, text[-1500:]
        time.sleep(0.2)
    print(f"verified {Path(store).stem} calls in the background in {time.perf_counter() - started:.1f} s")
    return {name: lambda it=it: it[0](it[1], expected=it[2], anew=True) for name, it in loads.items()}


def measure_pages(folder):
    with ExitStack() as stack:
        stores = [str(folder / f"{size}.db") for size in SIZES]
        small, large = (pages(stack.enter_context(serving(it, folder / "sayso.toml")), it) for it in stores)
        return compare(small, large)


def compare(small, large):
    ratios = []
    for name in small:
        times = in_turns({"small": small[name], "large": large[name]}, 60)
        ratios.append(times["large"] / times["small"])
        both = " ".join(f"{seconds * 1000:6.1f} ms" for seconds in times.values())
        print(f"{name:<26} {both}  {ratios[-1]:.2f}x")
    return max(ratios) <= PAGE_TARGET


def inbox_loads(client, guard, waiting):
    """Fill an inbox with copies of a real request. The last 45 are the only ones for anyone to decide."""
    with suppress(ApprovalRequired):
        guard.tool(lambda command: "ok", name="shell")("npm test && git push")
    question, database = guard.store.pending()[0]._question, guard.store._database
    restricted = [{**rule, "approvers": ["role:finance"]} for rule in question["rules"]]

    def add(tx, n):
        whose = {"agent": f"agent-{n % 7}", "tenant": f"tenant-{n}", "rules": restricted}
        tx.now += 1e-4
        requests.create(tx, new_id(), question | (whose if 40 <= n < waiting - 45 else {"agent": "ci"}))

    database.write(lambda tx: [add(tx, n) for n in range(1, waiting)])
    send = client(kind="approver")
    have = "+".join(map(".".join, re.findall(r'id="(request-\w+)" data-version="(\w+)"', send("/"))))

    def after_a_change():
        # The newest is answered and another comes, so that as many wait.
        sql = "SELECT id FROM requests WHERE status = 'pending' ORDER BY expires DESC LIMIT 1"
        database.write(lambda tx: (requests.retire(tx, tx.row(sql)[0]), add(tx, 0)))
        send("/", expected="git push")

    paths = {
        "first page": "/",
        "last page": f"/?skip={waiting - 40}",
        "mine to decide": "/?mine=1",
        "one agent": "/?agent=ci",
    }
    loads = {name: lambda path=path: send(path, expected="git push") for name, path in paths.items()}
    poll = partial(send, f"/inbox/changes?have={have}", expected='"changed":{}')
    return {**loads, "poll": poll, "after a change": after_a_change}


def measure_inbox(scratch):
    policy = scratch / "inbox.toml"
    policy.write_text(POLICY)
    with ExitStack() as stack:
        loads = []
        for waiting in WAITING:
            store = str(scratch / f"waiting-{waiting}.db")
            guard = stack.enter_context(Guard(policy, store, approver="queue"))
            loads.append(inbox_loads(stack.enter_context(serving(store, policy)), guard, waiting))
        return compare(*({f"inbox: {name}": load for name, load in it.items()} for it in loads))


def measure_hook(scratch):
    """Against an interpreter with nothing installed, on the policy that `sayso init` writes."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", scratch / "venv"], check=True)
    subprocess.run([sys.executable, "-m", "sayso", "init"], cwd=scratch, check=True, capture_output=True)
    bare = [scratch / "venv" / "bin" / "python", "-c", "pass"]
    with serving(str(scratch / "state" / "hook.db"), scratch / "sayso.toml") as client:
        send = client(kind="agent")

        def hook(event, tool, given, expected, anew=False):
            payload = {"session_id": "s", "cwd": str(scratch), "hook_event_name": event, "tool_name": tool}
            payload.update(tool_input=given, tool_response={"stdout": "src/app.py:12: # TODO: retry\n" * 20})
            body = json.dumps(payload).encode()
            return lambda: send(f"/hooks/claude-code?project={scratch}", body, expected, anew)

        edit = {"file_path": "app.py", "old_string": "a", "new_string": "b"}
        rivals = {
            "shell command": hook("PreToolUse", "Bash", {"command": COMMAND}, '"allow"'),
            "its output": hook("PostToolUse", "Bash", {"command": COMMAND}, "{}"),
            "file edit": hook("PreToolUse", "Edit", edit, '"allow"'),
            "command that asks": hook("PreToolUse", "Bash", {"command": "npm install left-pad"}, '"ask"'),
            "on a new connection": hook("PreToolUse", "Bash", {"command": COMMAND}, '"allow"', anew=True),
            "python -c pass": lambda: subprocess.run(bare, check=True),
        }
        times = in_turns(rivals, 300)
    floor = times["python -c pass"]
    for name, seconds in times.items():
        print(f"{name:<26} {seconds * 1000:6.2f} ms  {seconds / floor:.2f}x")
    return all(seconds / floor < HOOK_TARGET for name, seconds in times.items() if name != "python -c pass")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["--inbox"]:
            return measure_inbox(Path(scratch))
        folder = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/stores").resolve()
        folder.mkdir(exist_ok=True)
        (folder / "sayso.toml").write_text(POLICY)
        for size in SIZES:
            if not (folder / f"{size}.db").exists():
                fill(folder, size)
        return all([measure_pages(folder), measure_inbox(Path(scratch)), measure_hook(Path(scratch))])


if __name__ == "__main__":
    sys.exit(
        0 if main() else f"slower than the targets: {PAGE_TARGET}x for pages, {HOOK_TARGET}x for the hook"
    )
