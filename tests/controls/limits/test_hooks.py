import json

import pytest

from sayso._controls.limits.observed import unmeasurable
from sayso._hosts import HOSTS
from sayso._policy.load import load_text

pytestmark = pytest.mark.both_stores

TOKENS = '[[limit]]\nmatch = "model"\nper = "session"\ntokens = 1000\n'


@pytest.fixture
def transcript(tmp_path):
    return tmp_path / "s1.jsonl"


@pytest.fixture
def hook(cli, tmp_path, transcript):
    """Sends one of Claude Code's events to a real hook process; gives the decision, and the whole reply."""

    def send(command="ls", event="PreToolUse", env=None, **more):
        payload = {
            "session_id": "s1",
            "transcript_path": str(transcript),
            "cwd": str(tmp_path / "project"),
            "hook_event_name": event,
            "tool_name": "Bash",
            "tool_input": {"command": command},
            "tool_use_id": "toolu_1",
            **more,
        }
        done = cli("hook", "claude-code", "--policy", "sayso.toml", input=json.dumps(payload), env=env or {})
        assert done.returncode == 0, done.stderr
        reply = json.loads(done.stdout or "{}")
        return reply.get("hookSpecificOutput", {}).get("permissionDecision"), {**reply, "stderr": done.stderr}

    return send


def line(id, given, made, model="mine", **more):
    message = {"id": id, "model": model, "usage": {"input_tokens": given, "output_tokens": made}}
    return json.dumps({"type": "assistant", "message": message, **more}) + "\n"


def append(path, *texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write("".join(texts))


def test_a_quota_holds_with_no_second_half_and_stops_only_its_own_commands(limited, hook):
    limited('[[limit]]\nmatch = "shell(git push *)"\nper = "session"\ncalls = 1')
    assert hook("git push")[0] == "allow"
    decision, reply = hook("ls && git -C . push origin x")
    assert (decision, "continue" in reply) == ("deny", False)
    assert (hook("ls")[0], hook("git push", session_id="s2")[0]) == ("allow", "allow")


def test_a_limit_that_asks_goes_to_the_hosts_prompt(limited, hook, used):
    guard = limited('[[limit]]\ncalls = 1\neffect = "ask"')
    assert ([hook()[0], hook()[0]], used(guard)) == (["allow", "ask"], ["2"])


def test_time_and_bytes_are_settled_by_the_second_half(limited, hook, used):
    guard = limited("[[limit]]\nseconds = 60\nestimate = 30\n[[limit]]\nbytes = 100")
    hook()
    assert used(guard) == ["30", "2"]
    hook(event="PostToolUse", tool_response={"stdout": "12345"}, duration_ms=1500)
    assert used(guard) == ["1.5", "7"]


def test_a_spent_token_budget_ends_the_turn(limited, hook, transcript):
    guard = limited(TOKENS)
    assert hook()[0] == "allow"
    append(transcript, line("a", 900, 99))
    assert hook()[0] == "allow"
    append(transcript, line("b", 0, 1))
    decision, reply = hook()
    assert (decision, reply["continue"]) == ("deny", False)
    assert "1000 tokens" in reply["stopReason"]
    bodies = guard.store._database.read(lambda tx: tx.rows("SELECT body FROM entries WHERE kind = 'usage'"))
    assert [json.loads(body)["approximate"] for (body,) in bodies] == [True, True]


def test_each_message_counts_once_however_it_is_written(limited, hook, transcript, used):
    guard = limited(TOKENS)
    unfinished = line("b", 10, 0)
    append(
        transcript, line("a", 100, 1), line("a", 100, 5), '{"usage": broken\n', '["usage"]\n', unfinished[:-9]
    )
    hook()
    assert used(guard) == ["105"]
    append(transcript, unfinished[-9:], line("a", 100, 20))
    append(transcript.with_suffix("") / "subagents" / "agent-1.jsonl", line("c", 200, 0))
    hook()
    assert used(guard) == ["330"]
    transcript.write_text(line("a", 100, 20) + line("d", 1, 0))
    hook()
    assert used(guard) == ["331"]


def test_old_messages_count_when_they_were_written(limited, hook, transcript, used):
    guard = limited(TOKENS + 'window = "1d"', real_time=True)
    append(transcript, line("a", 5000, 0, timestamp="2020-01-01T00:00:00.000Z"), line("b", 7, 0))
    assert (hook()[0], used(guard)) == ("allow", ["7"])


def test_an_unpriced_model_is_refused_until_it_has_a_price(limited, hook, transcript, used, cli):
    limited("[[limit]]\nusd = 5")
    append(transcript, line("a", 1000, 0), line("error", 0, 0, "<synthetic>"))
    assert hook()[0] == "deny"
    assert 'the model "mine" has no price' in cli("usage").stdout
    guard = limited('[price."mine"]\ninput = 1000\noutput = 0\n[[limit]]\nusd = 5')
    assert ("no price" in cli("usage").stdout, used(guard)) == (False, ["1"])
    assert (hook()[0], used(guard)) == ("allow", ["1"])


def test_an_unpriced_model_has_two_replies_to_tell_the_user_before_its_turn_ends(limited, hook, transcript):
    limited("[[limit]]\nusd = 5")
    replies = []
    for id in "aabcd":
        append(transcript, line(id, 1000, 0))
        replies.append(hook()[1])
    assert ["continue" in reply for reply in replies] == [False, False, False, True, False]
    told = replies[0]["hookSpecificOutput"]["permissionDecisionReason"]
    assert '[price."mine"]' in told and "tell the user" in told
    assert '[price."mine"]' in replies[3]["stopReason"]


@pytest.mark.parametrize("padding", [0, 300])
def test_a_transcript_that_is_rewritten_no_shorter_counts_each_message_once(
    limited, hook, transcript, used, padding
):
    guard = limited(TOKENS)
    append(transcript, line("a", 100, 0), line("b", 200, 0))
    hook()
    transcript.write_text(line("c", 400, 0) + line("b", 200, 0) + " " * padding)
    hook()
    assert used(guard) == ["700"]


def test_a_transcript_that_is_rewritten_after_a_prune_counts_only_what_is_new(
    limited, hook, transcript, used
):
    guard = limited(TOKENS, real_time=True)
    append(transcript, old := line("a", 100, 0, timestamp="2026-01-01T00:00:00Z"))
    hook()
    guard.store.prune("2999-01-01")
    transcript.write_text('{"type": "summary"}\n' + old + line("b", 7, 0, timestamp="2026-01-02T00:00:00Z"))
    hook()
    assert used(guard) == ["107"]


def test_a_transcripts_iterations_and_speed_count_at_each_models_price(limited, hook, transcript, used):
    guard = limited('[price."mine"]\ninput = 100\noutput = 0\n[[limit]]\ntokens = 1_000_000\nusd = 50')
    first = {"input_tokens": 1000, "output_tokens": 1, "speed": "fast"}
    iterations = [
        {"type": "compaction", "input_tokens": 100_000, "output_tokens": 0},
        {"type": "advisor_message", "model": "mine", "input_tokens": 20_000, "output_tokens": 0},
        {"type": "message", "input_tokens": 1000, "output_tokens": 100},
    ]
    for usage in (first, *[{**first, "output_tokens": 100, "iterations": iterations}] * 2):
        append(
            transcript, json.dumps({"message": {"id": "a", "model": "claude-opus-5", "usage": usage}}), "\n"
        )
        hook()
    assert used(guard) == ["121100", "3.015"]


def test_a_hook_loads_the_list_of_prices_once_and_nothing_heavy_after(limited, hook, transcript, used):
    guard, imported = limited('[[limit]]\nusd = 5\nwindow = "1d"\nrate = "9/s"', real_time=True), []
    for id in "ab":
        append(transcript, line(id, 1000, 0, "claude-sonnet-4-5"))
        stderr = hook(env={"PYTHONPROFILEIMPORTTIME": "1"})[1]["stderr"]
        imported.append({it.rpartition("|")[2].strip() for it in stderr.splitlines()})
    assert "genai_prices" in imported[0]
    assert "genai_prices" not in imported[1]
    assert used(guard)[0] == "0.006"


@pytest.mark.parametrize(("mode", "expected"), [("enforce", "deny"), ("observe", "allow")])
def test_a_transcript_that_can_not_be_read_fails_closed(limited, hook, mode, expected):
    guard = limited(TOKENS + f'mode = "{mode}"')
    assert hook(transcript_path=None)[0] == expected
    assert [call.effect for call in guard.store.calls()] == [expected]


def test_a_hosts_sub_agents_are_counted(limited, hook):
    limited('[[limit]]\nper = "session"\nsubagents = 1')
    assert [hook(agent_id=id)[0] for id in ("a", "b", "a", None)] == ["allow", "deny", "allow", "allow"]


@pytest.mark.parametrize(
    ("text", "idle_on"),
    [
        ("calls = 5\nseconds = 9", []),
        ("tokens = 5", ["codex"]),
        ("subagents = 5", ["codex"]),
        ("thinking_tokens = 5", ["claude-code", "codex"]),
        ('match = "model"\ncalls = 5', ["claude-code", "codex"]),
        ('match = "fetch"\nusd = 5', ["claude-code", "codex"]),
        ('match = "fetch"\nusd = 5\nestimate = 0.01', []),
    ],
)
def test_a_limit_that_a_host_can_not_measure_is_named(text, idle_on):
    policy = load_text(f"[[limit]]\n{text}")
    assert [host for host in ("claude-code", "codex") if unmeasurable(policy, HOSTS[host])] == idle_on


@pytest.mark.parametrize("limit", [TOKENS, "[[limit]]\ncalls = 1"])
def test_a_spent_budget_ends_the_turn_even_on_a_call_that_a_rule_denies(limited, hook, transcript, limit):
    limited(limit, top='default = "allow"\ndeny = ["shell(curl *)"]')
    assert "continue" not in hook("curl x")[1]
    assert hook("ls")[0] == "allow"
    append(transcript, line("m1", 900, 100))
    decision, reply = hook("curl x")
    assert (decision, reply["continue"]) == ("deny", False)
    assert "is denied by" in reply["stopReason"] and "is used up" in reply["stopReason"]


@pytest.mark.parametrize("lenient", ['mode = "observe"', 'effect = "ask"'])
def test_a_budget_that_refuses_nothing_ends_no_turn(limited, hook, transcript, lenient):
    limited(TOKENS + lenient, top='default = "deny"')
    append(transcript, line("m1", 900, 100))
    decision, reply = hook()
    assert (decision, "continue" in reply) == ("deny", False)


def test_pruning_forgets_old_messages_and_not_what_they_cost(limited, hook, transcript, used):
    guard = limited(TOKENS, real_time=True)
    append(transcript, line("m1", 100, 10), line("m2", 100, 10))
    hook()
    guard.store.prune("2999-01-01")
    assert guard.store._database.read(lambda tx: tx.rows("SELECT count(*) FROM counted")) == [(1,)]
    hook()
    assert used(guard) == ["220"]
