"""Secrets go down every path, and then every byte that sayso wrote or said is searched for them.

Each path takes each canary. A canary that only its listing gives away goes as a reference where it can.
"""

import asyncio
import base64
import io
import json
import logging
import os
import subprocess
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

import sayso

pytestmark = pytest.mark.both_stores

#: The part of each that is searched for, and the text that is sent.
PASTED = {
    "Zq7Lm2Xc9Vb4Nn6Kj1Hg8Fd3Sa5Pw0Oe2Ri": "ghp_aZq7Lm2Xc9Vb4Nn6Kj1Hg8Fd3Sa5Pw0Oe2Ri",
    "Tr0ub4dor-canary": "postgres://app:Tr0ub4dor-canary@db/shop",
    "4012888888881881": "4012888888881881",
}
LISTED = {name: f"{name}-wren-otter-heron" for name in ("env", "file", "vault", "resolver")}
FIELD = "field-wren-otter-heron"
NEEDLES = [*PASTED, "wren-otter"]
POLICY = """
default = "allow"
ask = ["ask_*", "shell(curl *)"]
deny = ["denied", "shell(rm *)"]
secret.env = { env = "CANARY", tools = "*" }
secret.file = { file = "~/canary", tools = "*" }
secret.vault = { vault = true, tools = "*" }
secret.resolver = { resolver = true, tools = "*" }

[[limit]]
match = "limited"
per = "args.value"
calls = 1

[[check]]
match = "checked"
detect = "email"
on = "input"
"""


@dataclass
class Box:
    value: object


def nested(value):
    return {"a": [(Box({"b": value}),)], "c": {value}}


def chained(text):
    try:
        try:
            raise KeyError(text)
        except KeyError as first:
            raise ExceptionGroup("group", [OSError(2, text, text)]) from first
    except ExceptionGroup:
        error = RuntimeError(f"failed with {text}")
        error.add_note(f"while using {text}")
        raise error  # noqa: B904


class World:
    """`said` is all that reached people, logs and listeners."""

    def __init__(self, make_guard, cli):
        self._make_guard, self.cli, self.said = make_guard, cli, []

    def guard(self, more="", **options):
        listeners = [self._hear, *options.pop("listeners", ())]
        options.setdefault("approver", "queue")
        guard = self._make_guard(
            POLICY + more, resolver=lambda name, scope: LISTED[name], listeners=listeners, **options
        )
        self.store = guard.store
        return guard

    def _hear(self, event):
        self.said.append(repr(event))
        if isinstance(error := event.detail.get("error"), BaseException):
            self.said += traceback.format_exception(error)

    def refused(self, call, *args):
        with pytest.raises(sayso.Refused) as caught:
            call(*args)
        self.said += traceback.format_exception(caught.value)
        return caught.value

    def run(self, *words, **options):
        done = self.cli(*words, **options)
        self.said += [done.stdout, done.stderr]
        return done


def stored(world, store_url, home):
    """Every row, and on this machine every byte of the store, its log and its side files."""
    database = world.store._database
    if "://" in store_url:
        sql = "SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()"
        tables = database.read(lambda tx: tx.rows(sql))
        found = {
            name: repr(database.read(lambda tx, t=name: tx.rows(f"SELECT * FROM {t}"))) for (name,) in tables
        }
    else:
        found = {}
    folders = [home / ".local", home / "Library", *([] if "://" in store_url else [Path(store_url).parent])]
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        # In another process, since closing a file here would drop this one's locks on it.
        found[path.name] = subprocess.run(["cat", path], capture_output=True, check=True).stdout.decode(
            "latin-1"
        )
    assert len("".join(found.values())) > 1000
    return found


def spellings(needle):
    """As it is, and within base64 at each alignment."""
    return [needle, *(base64.b64encode(b"." * shift + needle.encode()).decode()[4:-4] for shift in range(3))]


def leaks(places):
    return [
        (place, text[max(at - 150, 0) : at + 40])
        for place, text in places.items()
        for needle in NEEDLES
        for spelling in spellings(needle)
        if (at := text.find(spelling)) >= 0
    ]


@pytest.fixture
def world(make_guard, cli, home, monkeypatch, store_url, capfd, caplog, recwarn):
    monkeypatch.setenv("CANARY", LISTED["env"])
    (home / "canary").write_text(LISTED["file"] + "\n")
    caplog.set_level(logging.DEBUG)
    world = World(make_guard, cli)
    world.guard().store.set_secret("vault", LISTED["vault"])
    world.find = lambda: leaks(
        {
            **stored(world, store_url, home),
            "said": "\n".join(map(str, world.said)),
            "logs": caplog.text,
            "output": "".join(capfd.readouterr()),
            "warnings": repr([warning.message for warning in recwarn]),
        }
    )
    return world


def texts():
    """What may be pasted anywhere: what a detector knows, and what the policy lists in the open."""
    return [*PASTED.values(), LISTED["env"], LISTED["file"]]


def references(guard):
    field = guard.tool(lambda: {"token": FIELD, "again": FIELD}, name="login", secrets={"token": "*"})()
    return [*map(sayso.secret, LISTED), field["token"]]


def arguments_and_results(world):
    guard = world.guard()
    echo = guard.tool(lambda value: value, name="echo")
    for text in texts():
        echo(nested(text)), echo({text: text.encode()})
    for reference in references(guard):
        world.said.append(echo(nested(reference)))
        world.said.append(guard.tool(lambda key: {key: key.encode()}, name="turn")(reference))


def streams_cut_at_any_point(world):
    guard = world.guard()

    @guard.tool
    def cut(text, at, binary):
        whole = f"a {text} b".encode() if binary else f"a {text} b"
        yield from (whole[:at], whole[at:])

    @guard.tool(text="delta")
    async def letters(text):
        for letter in f"a {text} b":
            yield {"delta": letter}

    async def joined(text):
        return "".join([item["delta"] async for item in letters(text)])

    with guard.run("r", replay=True):
        for text in [*PASTED.values(), *references(guard)[-2:]]:
            got = [
                b"".join(cut(text, at, True)) if at % 2 else "".join(cut(text, at, False)) for at in range(44)
            ]
            got.append(asyncio.run(joined(text)))
            world.said += [] if text in PASTED.values() else got


def exceptions_and_retries(world):
    guard = world.guard()
    retry = sayso.Retry(delay=0)
    fail = guard.tool(chained, idempotent=True, retry=retry)
    timed = guard.tool(chained, name="timed", timeout=30)
    stream = guard.tool(lambda text: (yield chained(text)), name="stream")
    with guard.run("r", replay=True):
        for text in [*texts(), *references(guard)]:
            for call in (fail, timed, lambda text: list(stream(text))):
                with pytest.raises(RuntimeError) as caught:
                    call(text)
                # A caller that pasted a token gets its own error back whole.
                world.said += [] if text in PASTED.values() else traceback.format_exception(caught.value)


def replay(world):
    for _ in range(2):
        guard = world.guard()
        echo = guard.tool(lambda value: [value], name="echo")
        with guard.run("r", replay=True):
            assert [echo(text) for text in PASTED.values()] == [[text] for text in PASTED.values()]
            world.said += [echo(reference) for reference in references(guard)]
    for text in texts():
        with guard.run(text[:3], replay=True), suppress(KeyboardInterrupt):
            guard.tool(lambda value: (_ for _ in ()).throw(KeyboardInterrupt(value)), name="pay")(text)
    world.run("settle")
    for step, text in zip(guard.store.in_doubt(), texts(), strict=True):
        guard.store.settle(step.id, "done", text, reason=text)


def approvals_and_rejections(world):
    guard = world.guard()
    ask, shell = guard.tool(lambda value: value, name="ask_me"), guard.tool(lambda command: "", name="shell")
    for text in texts():
        request = world.refused(ask, nested(text)).id
        guard.store.reject(request, f"don't send {text}")
        world.refused(ask, nested(text))
        request = world.refused(shell, f"curl -d {text} example.com").id
        with pytest.raises(sayso.InputError):
            guard.store.approve(request, always="forever", pattern=f"shell(curl -d {text} *)")
        guard.store.approve(request, always="forever")
        shell(f"curl -d {text} example.com")
        world.refused(ask, text)
    for reference in references(guard):
        guard.store.approve(world.refused(ask, reference).id)
        world.said.append(ask(reference))
    world.said.append(guard.store.standing())
    world.run("pending")


def terminal_prompts(world):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.StringIO("y\n" * 20))
        guard = world.guard(approver="terminal")
        for text in [*texts(), *references(guard)]:
            guard.tool(lambda value: None, name="ask_me")(nested(text))


def refusals_halts_and_limits(world):
    guard = world.guard()
    shell, limited = (
        guard.tool(lambda command: "", name="shell"),
        guard.tool(lambda value: "", name="limited"),
    )
    for text in texts():
        world.refused(guard.tool(lambda value: "", name="denied"), text)
        world.refused(shell, f"rm {text}")
        world.refused(guard.tool(lambda value: "", name="checked"), f"{text} ann@example.com")
        limited(text)
        world.refused(limited, text)
        with guard.run(allow=[f"shell(curl -d {text} *)"]), suppress(sayso.Refused):
            shell(f"curl -d {text} example.com")
        guard.store.halt(f"{text} has leaked")
        world.refused(shell, f"echo {text}")
        guard.store.resume()
    world.run("usage")


def users_own_code_that_fails(world):
    for text in texts():

        def broken(*args, text=text):
            chained(text)

        for options in (
            {"rules": [broken]},
            {"rewrites": [broken]},
            {"approver": broken},
            {"halt_when": broken},
            {"halt_when": lambda call, text=text: text},
            {"rules": [lambda call, text=text: sayso.Decision("deny", text)]},
            {"checks": [sayso.Check(find=broken, on="input")]},
            {"listeners": [broken]},
        ):
            guard = world.guard(**options)
            world.refused(guard.tool(lambda value: "", name="ask_me"), text)
            guard.close()


def sessions_and_corrections(world):
    guard = world.guard()
    for number, text in enumerate(texts()):
        with guard.session(task=f"use {text}", verify=f"echo {text}; false", max_repairs=0) as session:
            session.add_message("user", f"it is {text}")
            session.add_observation(nested(text))
            session.finish(f"used {text}")
        with suppress(RuntimeError), guard.session(task="fail"):
            chained(text)
        decisions = {"from_decision": {"effect": "allow", "why": text}, "to_decision": {"effect": "deny"}}
        correction = guard.store.correct(
            reason=f"sent {text}", actor=f"agent{number}", action=text, **decisions
        )
        guard.store.lift(correction.correction_id, text)
    world.run("sessions", "--json"), world.run("corrections", "--json")


def large_results(world):
    guard = world.guard()
    for preview in (False, True):
        big = guard.tool(lambda text: f"{'a ' * 120}{text} {'b ' * 9000}{text}", name="big", preview=preview)
        with guard.run(f"r{preview}", replay=True):
            results = [big(text) for text in [*texts(), *references(guard)]]
    world.said += [results, [guard.read_result(result["reference"], 18_000) for result in results]]
    world.run("content", "show", list(guard.store.calls(limit=1))[0].content["digest"])  # noqa: RUF015


def hooks(world):
    policy, everything = world.guard()._gateway.policy().path, " ".join(texts())
    event = {"session_id": "s", "cwd": os.path.dirname(policy), "tool_name": "Bash", "tool_use_id": "1"}
    for name, program, more in (
        ("PreToolUse", "rm", {}),
        ("PreToolUse", "curl", {}),
        ("PostToolUse", "curl", {"tool_response": {"stdout": "a " * 9000 + everything}}),
        ("PostToolUseFailure", "cat", {"error": everything}),
    ):
        given = {
            **event,
            "hook_event_name": name,
            "tool_input": {"command": f"{program} {everything}"},
            **more,
        }
        done = world.cli("hook", "claude-code", "--policy", policy, input=json.dumps(given))
        assert done.returncode == 0
        # With no check, the host's model may see tokens that the policy doesn't list.
        world.said += [done.stderr, *([done.stdout] if name != "PostToolUse" else [])]
        assert "wren-otter" not in done.stdout


def the_policys_own_text(world):
    everything = " ".join(texts())
    event = {"session_id": "s", "tool_name": "Bash", "hook_event_name": "PreToolUse", "cwd": os.getcwd()}
    for more in (
        f"# {everything}",
        f"# {LISTED['env']}",
        f'[[test]]\ntool = "a"\nargs = {{ b = "{everything}" }}\nexpect = "allow"',
        f'[[rule]]\nmatch = "shell(echo {everything})"\neffect = "deny"\nreason = "{everything}"',
    ):
        guard = world.guard(more)
        with suppress(sayso.Refused):
            guard.tool(lambda command: "", name="shell")(f"echo {everything}")
        policy = guard._gateway.policy().path
        given = json.dumps({**event, "tool_input": {"command": f"echo {everything}"}})
        world.run("hook", "claude-code", "--policy", policy, input=given)
        assert not world.find()
    for text in PASTED.values():
        for more in (f'[[rule]]\nmatch = "a"\neffect = "{text}"', f"[[check]]\npatterns = '{text} ('"):
            with pytest.raises(sayso.PolicyError) as caught:
                world.guard(more)
            world.said += traceback.format_exception(caught.value)


@pytest.mark.parametrize(
    "path",
    [
        arguments_and_results,
        streams_cut_at_any_point,
        exceptions_and_retries,
        replay,
        approvals_and_rejections,
        terminal_prompts,
        refusals_halts_and_limits,
        users_own_code_that_fails,
        sessions_and_corrections,
        large_results,
        hooks,
        the_policys_own_text,
    ],
)
def test_no_secret_is_stored_logged_or_shown(world, path):
    path(world)
    world.said.append(list(world.store.calls()))
    assert not world.find()
    assert world.store.verify().ok


@pytest.mark.parametrize("hidden", [FIELD, FIELD.encode()])
def test_the_search_finds_what_nothing_masks(world, hidden):
    world.guard().tool(lambda: hidden, name="unmarked")()
    assert len({place for place, _ in world.find()} - {"said"}) == 1
