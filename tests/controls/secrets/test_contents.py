import json
import subprocess
import sys
from pathlib import Path

import pytest

import sayso

pytestmark = pytest.mark.both_stores

ALLOW = 'default = "allow"'
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
LARGE = "é\0 filler " * 2000 + "the private ending"


def last(guard):
    return list(guard.store.calls())[-1]


def rows(guard):
    return guard.store._database.read(lambda tx: tx.rows("SELECT count(*) FROM contents"))[0][0]


@pytest.mark.parametrize("unit", ["a", "é", "😀", b"\xff"])
def test_a_result_leaves_the_record_once_it_is_over_16_kib(make_guard, unit):
    guard = make_guard(ALLOW)
    echo = guard.tool(lambda count: unit * count, name="echo")
    fits = 16384 // len(unit.encode() if isinstance(unit, str) else unit)
    assert echo(fits) == last(guard).result and last(guard).content is None
    result, call = echo(fits + 1), last(guard)
    assert (
        call.result is None and len(call.content["preview"]) == 256 and 16384 < call.content["size"] < 16389
    )
    assert guard.store.content(call.content["digest"]).value == result == unit * (fits + 1)


def test_content_is_masked_before_it_is_cut_and_kept_once(make_guard):
    guard = make_guard(ALLOW)
    given = {"text": "x " * 115 + TOKEN + " " + LARGE}
    tool = guard.tool(lambda: given, name="tool")
    assert tool() is given is tool()
    content = last(guard).content
    assert "ghp_" not in content["preview"] and rows(guard) == 1
    assert guard.store.content(content["digest"][:12]).value == {
        "text": given["text"].replace(TOKEN, "[masked:secret]")
    }


def test_a_long_stream_is_kept_as_content(make_guard):
    guard = make_guard(ALLOW)
    list(guard.tool(lambda: (yield from [LARGE, "!"]), name="stream")())
    assert guard.store.content(last(guard).content["digest"]).value == LARGE + "!"


def test_data_that_looks_like_a_reference_stays_data(make_guard):
    guard = make_guard(ALLOW)
    shown = guard.tool(lambda: LARGE, name="big", preview=True)()
    content, echo = last(guard).content, guard.tool(lambda value: value, name="echo", preview=True)
    for value in (shown, shown["reference"], content, {"content": content}, {"$content": content}):
        assert echo(value) == value == last(guard).result and last(guard).content is None


def test_an_agent_reads_on_from_a_preview_and_another_tenant_cannot(make_guard):
    guard = make_guard(ALLOW)
    read = guard.tool(guard.read_result)
    with guard.run(tenant="acme"):
        page = shown = guard.tool(lambda: LARGE, name="big", preview=True)()
        text = shown["preview"]
        while page["next_offset"] is not None:
            page = read(shown["reference"], page["next_offset"])
            text += page["text"]
        assert text == LARGE and shown["size"] == len(LARGE.encode())
        for bad in ({"offset": -1}, {"length": 0}, {"reference": "<content:ab>"}):
            with pytest.raises(sayso.InputError):
                read(**{"reference": shown["reference"], **bad})
    for tenant in ("other", None):
        with guard.run(tenant=tenant), pytest.raises(sayso.Denied, match="no result"):
            read(shown["reference"])


def test_erasing_takes_every_copy_and_the_record_still_verifies(make_guard, cli, store_url):
    guard = make_guard(ALLOW)
    big, read = guard.tool(lambda: LARGE, name="big"), guard.tool(guard.read_result)
    with guard.run("r", replay=True):
        big()
        digest = last(guard).content["digest"]
        assert "private ending" in read(f"<content:{digest}>", len(LARGE) - 30)["text"]
    assert digest[:12] in cli("log").stdout
    assert cli("content", "show", digest, input=b"").stdout == LARGE.encode()
    assert "2 calls" in cli("content", "erase", digest[:12], "--reason", "asked for").stdout
    content = guard.store.content(digest)
    assert content.erased and content.value is None and read(f"<content:{digest}>")["erased"]
    shown = cli("content", "show", digest)
    assert shown.returncode == 1 and "erased" in shown.stderr
    with guard.run("r", replay=True), pytest.raises(sayso.InDoubt, match="erased"):
        big()
    ((body,),) = guard.store._database.read(
        lambda tx: tx.rows("SELECT body FROM entries WHERE kind = 'erase'")
    )
    assert json.loads(body)["reason"] == "asked for" and guard.store.verify().ok
    assert guard.store.erase(digest) == 0
    if "://" not in store_url:
        files = [path for path in Path(store_url).parent.rglob("*") if path.is_file()]
        assert not any(b"private ending" in path.read_bytes() for path in files)


def test_what_was_erased_for_a_tenant_stays_so_when_another_gets_the_same(make_guard):
    guard = make_guard(ALLOW)
    big = guard.tool(lambda: LARGE, name="big", preview=True)
    with guard.run(tenant="a"):
        reference = big()["reference"]
        guard.store.erase(last(guard).content["digest"])
        with guard.run(tenant="b"):
            assert not guard.read_result(big()["reference"])["erased"]
        assert guard.read_result(reference)["erased"]


def test_changed_content_is_not_served(make_guard):
    guard = make_guard(ALLOW)
    guard.tool(lambda: LARGE, name="big")()
    guard.store._database.write(lambda tx: tx.run("UPDATE contents SET body = '1'"))
    with pytest.raises(sayso.StoreError, match="was changed"):
        guard.store.content(last(guard).content["digest"])


def test_pruning_drops_only_contents_that_nothing_refers_to(make_guard):
    guard = make_guard(ALLOW)
    big = guard.tool(lambda ending: LARGE + ending, name="big")
    guard.store._database.clock = lambda: 1000.0
    big("old"), big("both")
    guard.store._database.clock = None
    big("both")
    guard.store.prune("2000-01-01")
    assert rows(guard) == 1 and guard.store.content(last(guard).content["digest"]).value == LARGE + "both"


def test_contents_and_the_vault_move_with_the_store(write_policy, tmp_path, postgres_url):
    policy = write_policy(ALLOW + '\n[secret.api]\nvault = true\ntools = "use"')
    with sayso.Guard(policy, tmp_path / "old.db") as guard:
        guard.tool(lambda: LARGE, name="big")()
        guard.store.set_secret("api", "abc")
        guard.store.move(postgres_url)
    with sayso.Guard(policy, postgres_url) as guard:
        assert guard.store.content(last(guard).content["digest"]).value == LARGE
        assert guard.tool(lambda key: key == "abc", name="use")(sayso.secret("api"))


@pytest.mark.parametrize("started", [True, False])
def test_a_hook_keeps_a_large_result(write_policy, tmp_path, monkeypatch, started):
    monkeypatch.setenv("API_KEY", "correct-horse")
    policy, store = write_policy(ALLOW + '\n[secret.api]\nenv = "API_KEY"\ntools = "use"'), tmp_path / "s.db"
    event = {"session_id": "s", "cwd": str(policy.parent), "tool_name": "Bash", "tool_use_id": "1"}

    def hook(name, command, **more):
        line = [sys.executable, "-m", "sayso", "hook", "claude-code", "--policy", policy]
        given = json.dumps({**event, "hook_event_name": name, "tool_input": {"command": command}, **more})
        subprocess.run([*line, "--store", store], input=given, capture_output=True, text=True, check=True)

    if started:
        hook("PreToolUse", "ls")
    hook("PostToolUse", "ls", tool_response={"stdout": LARGE})
    with sayso.Store(store) as opened:
        (content,) = [call.content for call in opened.calls() if call.content]
        assert opened.content(content["digest"]).value == {"stdout": LARGE}
