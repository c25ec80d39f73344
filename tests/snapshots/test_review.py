"""What `sayso review` shows."""

import json

import pytest
from snapshots.workspace import POLICY, SESSION

from sayso import ApprovalRequired, Usage, report_usage

PRICES = '[price."m-1"]\ninput = 2\noutput = 10\n'


@pytest.fixture
def night(make_workspace, tmp_path):
    rules = 'deny = ["fetch(bad.example)"]\nask = ["shell(deploy *)"]\n'
    work = make_workspace(rules + POLICY + PRICES)
    work.write({"app.py": "one\n"})
    work.commit()
    work.shell(f"git init -q --bare {tmp_path}/remote; git remote add origin {tmp_path}/remote")
    usage = {"input_tokens": 1_000_000, "output_tokens": 100_000}
    lines = [
        {"type": "user", "isMeta": True, "message": {"content": "A caveat"}},
        {"type": "user", "message": {"content": [{"type": "text", "text": "Fix the \x1b[31mlogin"}]}},
        *[{"type": "assistant", "message": {"id": "m", "model": "m-1", "usage": usage}}] * 2,
    ]
    (transcript := tmp_path / "transcript.jsonl").write_text("".join(json.dumps(it) + "\n" for it in lines))
    work.begin("WebFetch", url="https://docs.example/a", extra={"transcript_path": str(transcript)})()
    work.begin("WebFetch", url="https://bad.example/", expect="deny")
    work.begin(command="curl https://api.example/x")("PostToolUseFailure", error="Exit code 6")
    with work.call():
        work.write({"app.py": "two\ntoken = ghp_" + "aB3dE6gH9" * 4, "line\nbreak": b"\0"})
        work.shell("git commit -qam 'Fix it'")
    with work.call("git push origin main"):
        work.shell("git push -q origin main")
    work.begin(command="deploy now", expect="ask")
    work.send("SessionEnd", reason="other")
    return work


@pytest.mark.both_stores
def test_the_review_is_one_object(night):
    review = night.review(SESSION[:6], "--policy", night.policy)
    assert (review["project"], review["task"], review["calls"]) == (
        str(night.root),
        "Fix the \x1b[31mlogin",
        6,
    )
    assert review["ended"] > review["began"] and review["status"] == "complete"
    assert review["changed"] == [
        {"path": "app.py", "change": "modified"},
        {"path": "line\nbreak", "change": "added"},
    ]
    assert [it["subject"] for it in review["commits"]] == ["Fix it"]
    assert ([it["gist"] for it in review["pushes"]], review["pushed"]) == (
        ["git push origin main"],
        ["origin/main"],
    )
    assert {it["host"]: (it["calls"], it["refused"]) for it in review["hosts"]} == {
        "docs.example": (1, 0),
        "api.example": (1, 0),
        "bad.example": (0, 1),
    }
    assert [[it["gist"] for it in review[name]] for name in ("refused", "failed", "unanswered")] == [
        ["https://bad.example/"],
        ["curl https://api.example/x"],
        ["deploy now"],
    ]
    assert [review["usage"][name] for name in ("input_tokens", "output_tokens", "usd")] == [
        1_000_000,
        100_000,
        "3",
    ]


def test_it_fits_a_screen_and_shows_others_text_as_text(night):
    screen = night.sayso("review")
    assert "\x1b" not in screen and "line\\nbreak" in screen and "$3.00" in screen
    assert len(screen.splitlines()) < 40
    night.agent("touch {1..500}")
    assert (
        len(night.sayso("review").splitlines()) < 50 < 500 < len(night.sayso("review", "--all").splitlines())
    )


def test_diffs_come_on_request_with_secrets_masked(night):
    diffs = night.review(SESSION, "--diff")["diffs"]
    assert "-one\n+two\n" in diffs["app.py"] and "aB3dE6gH9" not in diffs["app.py"]
    assert "Binary: 0 bytes became 1" in diffs["line\nbreak"]
    screen = night.sayso("review", "--path", "app.py")
    assert "+two" in screen and "Binary" not in screen


def test_diffs_are_offered_only_where_they_are_not_shown(night):
    assert "Add --diff" in night.sayso("review")
    screen = night.sayso("review", "--diff")
    assert "Add --diff" not in screen and "sayso undo" in screen


def test_a_python_sessions_queue_and_cost_need_no_limit(make_guard, cli):
    guard = make_guard('default = "ask"\nallow = ["think"]\n' + PRICES, approver="queue")
    with guard.session("job", task="Tidy up"):
        guard.tool(lambda: report_usage(Usage(input_tokens=500_000, model="m-1")), name="think")()
        with pytest.raises(ApprovalRequired) as held:
            guard.tool(lambda: None, name="publish")()
    review = json.loads(cli("review", "--json").stdout)
    assert (review["task"], review["ended"], review["usage"]["usd"]) == ("Tidy up", None, "1")
    assert ([it["id"] for it in review["waiting"]], review["refused"]) == ([held.value.id], [])


def test_a_diff_of_a_long_file_is_one_that_git_applies(work):
    lines = [f"line {number % 7000}\n" if number % 3 else "}\n" for number in range(30_000)]
    old = {"long.txt": "".join(lines), "short.txt": "one\n", "gone.txt": "a\nb"}
    work.write(old)
    lines[10:12], lines[-1:] = ["new\n"], ["no end"]
    new = {"long.txt": "first\n" + "".join(lines), "short.txt": "two\n", "new.txt": "a\n"}
    with work.call():
        work.write(new)
        (work.root / "gone.txt").unlink()
    changed = work.tree()
    (work.policy.parent / "patch").write_text("".join(work.review(SESSION, "--diff")["diffs"].values()))
    work.undo()
    work.shell("git apply ../patch")
    assert work.tree() == changed
