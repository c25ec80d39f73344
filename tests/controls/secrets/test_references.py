import asyncio
import copy
import json
import sys
import traceback
from dataclasses import dataclass
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

import sayso
from sayso._gateway import BLOCKING, complete

pytestmark = pytest.mark.both_stores

VALUE = 'plain words, a "quote" and é'
MASK = "[masked:secret]"
REF = sayso.secret("api")


def policy(source='env = "API_KEY"', default="allow", more=""):
    return f'default = "{default}"\n[secret.api]\n{source}\ntools = ["use*"]\n{more}'


@pytest.fixture(autouse=True)
def variable(monkeypatch):
    monkeypatch.setenv("API_KEY", VALUE)


def received(guard, argument=REF, name="use"):
    got = []
    guard.tool(lambda key: got.append(key), name=name)(argument)
    return got[0]


@dataclass(frozen=True)
class Login:
    user: str
    password: str


class Model(BaseModel):
    logins: list[Login]


def test_references_are_resolved_at_any_depth_and_the_input_stays_as_it_is(make_guard):
    def shaped(key):
        return {"a": [(1, {"b": key})], "c": Model(logins=[Login("u", key)]), "token": f"Bearer {key}"}

    guard, argument = make_guard(policy()), shaped(REF)
    before = copy.deepcopy(argument)
    assert received(guard, argument) == shaped(VALUE) and argument == before
    (call,) = guard.store.calls()
    assert json.dumps(call.args).count(REF) == 3


def test_a_reference_survives_json(make_guard):
    assert received(make_guard(policy()), json.loads(json.dumps([REF]))) == [VALUE]


@pytest.mark.parametrize(
    "data",
    [f"write {REF} in the file", "<secret:a b>", "<secret:>", {REF: 1}, REF.encode(), {"secret": "api"}],
)
@pytest.mark.parametrize("tool", ["use", "other"])
def test_what_only_looks_like_a_reference_stays_data(make_guard, data, tool):
    assert received(make_guard(policy()), data, tool) == data


def test_rules_approvers_and_middleware_see_only_the_reference(make_guard):
    seen = []

    async def layer(call, next):
        seen.append(call.args["key"])
        return await next()

    guard = make_guard(
        policy(default="ask", more='[[check]]\ndetect = "secrets"\non = "input"'),
        rules=[lambda call: seen.append(call.args["key"])],
        approver=lambda request: seen.append(request.args["key"]) or True,
        middleware=[layer],
    )
    assert received(guard) == VALUE and set(seen) == {REF} and len(seen) >= 3


@pytest.mark.parametrize(
    ("text", "name", "tool", "cause"),
    [
        ('default = "ask"', "api", "use", "unknown"),
        (policy(default="ask"), "nope", "use", "unknown"),
        (policy(default="ask"), "api", "send_email", "may not receive"),
        (policy('env = "UNSET"', "ask"), "api", "use", "UNSET has no value"),
        (policy('file = "gone"', "ask"), "api", "use", "gone is missing"),
        (policy("vault = true", "ask"), "api", "use", "sayso secret set api"),
    ],
)
def test_a_call_that_cannot_have_its_secret_is_denied_before_anyone_is_asked(
    make_guard, text, name, tool, cause
):
    guard = make_guard(text, approver="queue")
    with pytest.raises(sayso.Denied, match=cause):
        received(guard, sayso.secret(name), tool)
    assert not guard.store.pending() and [call.status for call in guard.store.calls()] == ["refused"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n", " \r\n\r\n"])
def test_a_file_as_people_save_it(make_guard, tmp_path, encoding, ending):
    guard = make_guard(policy('file = "key.txt"'))
    (tmp_path / "project" / "key.txt").write_bytes((VALUE + ending).encode(encoding))
    assert received(guard) == VALUE


def test_a_file_is_read_anew_and_a_key_of_several_lines_keeps_its_last_line_feed(make_guard, home):
    guard = make_guard(policy('file = "~/key"'))
    for text in ("first", "-----BEGIN\nabc\n-----END\n"):
        (home / "key").write_text(text)
        assert received(guard) == text


def test_no_agent_may_use_a_secrets_file_or_the_vault(make_guard, tmp_path, store_url):
    guard = make_guard(policy('file = "conf/key.txt"'))
    for tool, args in [
        ("read", {"path": "conf/key.txt"}),
        ("write", {"path": "conf/../conf/key.txt"}),
        ("shell", {"command": "cat conf/key.txt"}),
    ]:
        decision = guard.decide(tool, args, cwd=tmp_path / "project")
        assert decision.effect == "deny" and "secret's file" in decision.reason
    assert guard.decide("read", {"path": "conf/other.txt"}, cwd=tmp_path / "project").effect == "allow"
    assert guard.decide("shell", {"command": "sayso secret set api"}).effect == "deny"
    if "://" not in store_url:
        assert guard.decide("read", {"path": store_url}).effect == "deny"


def test_the_keyring(make_guard, monkeypatch):
    import keyring.backend
    import keyring.core

    class Ring(keyring.backend.KeyringBackend):
        priority = 1
        set_password = None

        def get_password(self, service, user):
            return {("shop", "me"): VALUE}[service, user]

    monkeypatch.setattr(keyring.core, "_keyring_backend", Ring())
    assert received(make_guard(policy('keyring = { service = "shop", user = "me" }'))) == VALUE
    guard = make_guard(policy('keyring = { service = "shop", user = "you" }'))
    with pytest.raises(sayso.Denied, match="keyring raised KeyError"):
        received(guard)
    monkeypatch.setitem(sys.modules, "keyring", None)
    with pytest.raises(sayso.Denied, match=r"pip install .keyring"):
        received(guard)


def sync_resolver(name, scope):
    return f"{name} of {scope.tenant}"


async def async_resolver(name, scope):
    await asyncio.sleep(0)
    return sync_resolver(name, scope)


@pytest.mark.parametrize("resolver", [sync_resolver, async_resolver])
def test_either_kind_of_resolver_serves_either_kind_of_tool(make_guard, resolver):
    guard = make_guard(policy("resolver = true"), resolver=resolver)

    @guard.tool
    async def use(key):
        return key == "api of acme", key

    with guard.run(tenant="acme"):
        assert received(guard) == "api of acme"
        assert asyncio.run(use(REF)) == (True, MASK)


def test_a_resolver_is_not_called_for_a_call_that_is_held(make_guard):
    asked = []
    guard = make_guard(
        policy("resolver = true", "ask"), resolver=lambda *a: asked.append(a), approver="queue"
    )
    with pytest.raises(sayso.ApprovalRequired):
        received(guard)
    assert not asked


def test_a_step_whose_resolver_failed_runs_when_it_is_back(make_guard):
    answers = [OSError(VALUE), VALUE]

    def resolver(name, scope):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    guard = make_guard(policy("resolver = true"), resolver=resolver)
    with guard.run("r", replay=True), pytest.raises(sayso.Denied, match="raised OSError") as caught:
        received(guard)
    assert "plain words" not in "".join(traceback.format_exception(caught.value))
    with guard.run("r", replay=True):
        assert received(guard) == VALUE


def test_a_secret_is_never_the_command_and_goes_only_to_its_hosts(make_guard):
    more = 'hosts = ["api.example.com"]\n[tool.use]\nfetch = "url"\n[tool.use_file]\nread = "key"'
    guard = make_guard(policy(more=more))
    use = guard.tool(lambda url, key: key == VALUE, name="use")
    assert use("https://api.example.com/v1", REF)
    for url in ("https://example.org/", "http://api.example.com/", "https://api.example.com@example.org/"):
        with pytest.raises(sayso.Denied):
            use(url, REF)
    with pytest.raises(sayso.Denied, match="no rule could judge"):
        received(guard, name="use_file")


def test_resolving_outside_a_call(make_guard):
    gateway = make_guard(policy(more='hosts = "api.example.com"'))._gateway
    headers = {"A": f"token {REF}; <secret:", "B": "x"}
    got = complete(gateway.resolve_headers("server", headers, "https://api.example.com/mcp", BLOCKING))
    assert got == {"A": f"token {VALUE}; <secret:", "B": "x"}
    with pytest.raises(sayso.Denied):
        complete(gateway.resolve_headers("server", headers, "https://example.org/", BLOCKING))


def test_a_value_that_comes_back_is_masked_in_every_spelling_and_from_any_tool(make_guard):
    guard = make_guard(policy())
    echo = guard.tool(
        lambda key: [key, json.dumps(key), quote(key), key.encode(), {key: Login("u", key)}], name="use"
    )
    assert echo(REF) == [MASK, f'"{MASK}"', MASK, MASK.encode(), {MASK: Login("u", MASK)}]
    assert guard.tool(lambda: f"API_KEY is {VALUE}", name="printenv")() == f"API_KEY is {MASK}"


def test_a_short_value_is_masked_only_in_the_call_that_had_it(make_guard, monkeypatch):
    monkeypatch.setenv("API_KEY", "4711")
    guard = make_guard(policy())
    assert guard.tool(lambda key: [key, int(key)], name="use")(REF) == [MASK, MASK]
    assert guard.tool(lambda: "order 4711", name="other")() == "order 4711"


def test_a_foreign_object_passes_unless_it_would_print_the_value(make_guard):
    class Connection:
        def __init__(self, shown):
            self.shown = shown

        def __repr__(self):
            return self.shown

    guard = make_guard(policy())
    assert repr(guard.tool(lambda key: Connection("open"), name="use")(REF)) == "open"
    with pytest.raises(sayso.CheckFailed, match="withheld"):
        guard.tool(lambda key: Connection(key), name="use")(REF)


@pytest.mark.parametrize("kind", [KeyError, OSError, StopIteration, SystemExit])
def test_an_error_keeps_its_class_and_loses_the_value(make_guard, kind):
    @make_guard(policy()).tool
    def use(key):
        error = kind(f"bad {key}")
        error.add_note(f"tried {key}")
        raise error from ExceptionGroup("both", [ValueError(key), TypeError({"k": key})])

    with pytest.raises(kind) as caught:
        use(REF)
    shown = "".join(traceback.format_exception(caught.value))
    assert "plain words" not in shown and shown.count(MASK) == 4 and "in use" in shown
    assert caught.value.__context__ is None


def test_any_stream_is_masked_as_its_whole_text_and_keeps_its_number_of_items(make_guard, monkeypatch):
    monkeypatch.setenv("API_KEY", "aéab")
    use = make_guard(policy()).tool(lambda key, items: (yield from items), name="use")

    @given(
        st.lists(st.sampled_from(["a", "é", "b", "aéab", " "]), max_size=9),
        st.sets(st.integers(0, 30)),
        st.booleans(),
    )
    def check(parts, cuts, binary):
        text = "".join(parts)
        whole, masked = text, text.replace("aéab", MASK)
        if binary:
            whole, masked = whole.encode(), masked.encode()
        places = [0, *sorted(cuts), None]
        items = [whole[a:b] for a, b in zip(places, places[1:], strict=False)]  # noqa: RUF007
        got = list(use(REF, items))
        assert whole[:0].join(got) == masked and len(got) == len(items)
        assert got == items or masked != whole

    check()


def test_a_stream_of_objects_and_one_that_fails_inside_the_value(make_guard):
    guard, got = make_guard(policy()), []

    @guard.tool(text="delta")
    async def use(key):
        yield {"delta": "a " + key[:5], "sent": key}
        yield {"usage": 1}
        yield {"delta": key[5:] + " b " + key[:9]}
        raise OSError("cut")

    async def read():
        async for item in use(REF):
            got.append(item)

    with pytest.raises(OSError, match="cut"):
        asyncio.run(read())
    assert got == [{"delta": f"a {MASK}", "sent": MASK}, {"usage": 1}, {"delta": f" b {MASK}"}]


def test_a_stream_flows_at_once_and_can_be_closed(make_guard):
    guard, made = make_guard(policy()), []

    @guard.tool
    def use(key):
        for number in range(9):
            made.append(number)
            yield f"line {number}\n"

    stream = use(REF)
    assert next(stream) == "line 0\n" and made == [0]
    stream.close()
    assert [call.status for call in guard.store.calls()] == ["cancelled"]


def test_a_host_that_runs_the_tool_gets_no_value_and_its_output_is_masked(cli, write_policy):
    path = write_policy(policy().replace('"use*"', '"*"'))
    event = {"session_id": "s", "cwd": str(path.parent), "tool_name": "mcp__shop__use", "tool_use_id": "1"}
    event["tool_input"] = {"key": REF}
    before = cli(
        "hook", "claude-code", "--policy", path, input=json.dumps({**event, "hook_event_name": "PreToolUse"})
    )
    assert '"allow"' in before.stdout and "plain words" not in before.stdout + before.stderr
    event.update(hook_event_name="PostToolUse", tool_response=[{"type": "text", "text": f"{REF} {VALUE}"}])
    after = cli("hook", "claude-code", "--policy", path, input=json.dumps(event))
    assert f"{REF} {MASK}" in after.stdout


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ('tools = "a"', r"toml:1: .*exactly one of"),
        ('env = "A"\nvault = true\ntools = "a"', "exactly one of"),
        ('env = "A"', 'needs "tools"'),
        ('env = "$A"\ntools = "a"', r"toml:2: .*name of a variable"),
        ('env = "A"\ntools = "shell(ls)"', r"toml:3: .*by its name"),
        ('env = "A"\nhosts = "example.com/v1"', r"toml:3: .*a host is like"),
        ('env = "A"\nhosts = "*"', "a host is like"),
        ('result_of = "a"\ntools = "b"', "give both"),
        ('result_of = "a"\nfields = "a..b"\ntools = "b"', "dotted path"),
        ('value = "x"\ntools = "b"', 'unknown key "value"'),
    ],
)
def test_a_bad_table_is_an_error_with_its_line(make_guard, table, fault):
    with pytest.raises(sayso.PolicyError, match=fault):
        make_guard(f"[secret.api]\n{table}")


def test_digests_of_masked_arguments_need_the_outside_key(make_guard, monkeypatch):
    guard = make_guard('default = "ask"', approver="queue")
    pay = guard.tool(lambda card: None, name="pay")

    def request(card, key):
        monkeypatch.setenv("SAYSO_KEY", key * 32)
        with pytest.raises(sayso.ApprovalRequired) as held:
            pay(card)
        return held.value.id

    assert request("none", "a") == request("none", "b")
    card = "4111 1111 1111 1111"
    assert request(card, "a") == request(card, "a") != request(card, "b")


@pytest.mark.parametrize("hidden", ["4111 1111 1111 1111", "ann@example.com"])
def test_a_step_with_masked_arguments_never_runs_again_under_another_key(make_guard, monkeypatch, hidden):
    guard, runs = (
        make_guard('default = "allow"\n[[check]]\ndetect = "email"\non = "input"\naction = "mask"'),
        [],
    )
    pay = guard.tool(lambda card: runs.append(1), name="pay", idempotent=True)
    for key in "aba":
        monkeypatch.setenv("SAYSO_KEY", key * 32)
        with guard.run("r", replay=True):
            if key == "a":
                pay(hidden)
            else:
                with pytest.raises(sayso.Denied, match="another key"):
                    pay(hidden)
    assert runs == [1]
