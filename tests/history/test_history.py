import contextlib
import json
import random

import pytest

from sayso import ApprovalRequired, Call, Refused
from sayso._policy.load import load_policy

CODING = '# Our rules.\nextends = ["coding"]  # the preset\n'
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def make(guard, tool, answer=None, **args):
    call = guard.tool(lambda **args: None, name=tool)
    with contextlib.suppress(Refused):
        try:
            call(**args)
        except ApprovalRequired as held:
            if answer is not None:
                (guard.store.approve if answer else guard.store.reject)(held.id)
            if answer:
                call(**args)


def lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def transcript(path, commands, cwd, rejected=()):
    entries = []
    for n, command in enumerate(commands):
        common = {"cwd": str(cwd), "sessionId": "s", "timestamp": "2026-03-01T09:00:00.000Z"}
        use = {"type": "tool_use", "id": f"t{n}", "name": "Bash", "input": {"command": command}}
        said = "The user doesn't want to proceed with this tool use." if command in rejected else "ok"
        result = {
            "type": "tool_result",
            "tool_use_id": f"t{n}",
            "content": said,
            "is_error": command in rejected,
        }
        entries.append({**common, "type": "assistant", "message": {"content": [use]}})
        entries.append({**common, "type": "user", "message": {"content": [result]}})
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return path


def test_backtest_puts_the_newly_allowed_first_and_names_what_it_cannot_judge(make_guard, cli, tmp_path):
    guard = make_guard('allow = ["get", "same", "post"]\ndeny = ["wipe"]')
    for tool in ("get", "get", "same", "wipe"):
        make(guard, tool)
    make(guard, "post", token=TOKEN)
    (tmp_path / "new.toml").write_text('allow = ["wipe", "same"]\nask = ["get"]')
    changes = lines(cli("backtest", tmp_path / "new.toml", "--json"))
    assert [(it["tool"], it["was"], it["effect"]) for it in changes] == [
        ("get", "allow", "ask"),
        ("get", "allow", "ask"),
        ("wipe", "deny", "allow"),
    ]
    shown = cli("backtest", tmp_path / "new.toml").stdout
    assert shown.startswith("Newly allowed: 1") and "Newly asking: 2" in shown
    assert "3 of 4 calls change" in shown and "1 can't be judged, as their arguments are masked" in shown
    guard.store.prune("1ms")
    assert "pruned entries can't be judged" in cli("backtest", tmp_path / "new.toml").stdout


def test_the_same_policy_changes_nothing_and_after_rules_follow_each_session(make_guard, cli, tmp_path):
    guard = make_guard('default = "allow"\nask = ["pay"]')
    for session, tools in (("a", ["send", "look", "send", "pay"]), ("b", ["send"])):
        with guard.run(session=session):
            for tool in tools:
                make(guard, tool, True)
    assert lines(cli("backtest", "sayso.toml", "--json")) == []
    rule = '[[rule]]\nmatch = "send"\nafter = "look"\neffect = "deny"'
    (tmp_path / "new.toml").write_text(f'extends = ["project/sayso.toml"]\n{rule}')
    assert [it["effect"] for it in lines(cli("backtest", tmp_path / "new.toml", "--json"))] == ["deny"]


def test_transcripts_are_judged_and_strange_lines_counted(cli, write_policy, tmp_path, home):
    project = write_policy(CODING).parent
    folder = home / ".claude" / "projects" / "".join(c if c.isalnum() else "-" for c in str(project))
    folder.mkdir(parents=True)
    file = transcript(folder / "s.jsonl", ["ls", f"curl -u me:{TOKEN} a.example", "cat .env"], project)
    file.write_text(file.read_text() + '{"type": "summary"}\n\n{"type": "novel"}\n[1]\n{"type": "assi')
    shown = cli("backtest", "sayso.toml", "--transcripts").stdout
    assert "allow 1, ask 1, deny 1" in shown and "3 not understood (first: s.jsonl:9)" in shown
    assert TOKEN not in shown + cli("backtest", "sayso.toml", "--transcripts", file, "--json").stdout


def test_a_new_user_is_led_to_the_transcripts_from_anywhere_in_the_project(
    make_guard, cli, write_policy, home
):
    guard, project = make_guard(CODING), write_policy(CODING).parent
    for command in (["backtest", "sayso.toml"], ["suggest"]):
        assert "add --transcripts" in cli(*command).stdout
    make(guard, "shell", True, command="./once.sh")
    for command in (["backtest", "sayso.toml"], ["suggest"]):
        assert "--transcripts" not in cli(*command).stdout
    folder = home / ".claude" / "projects" / "".join(c if c.isalnum() else "-" for c in str(project))
    folder.mkdir(parents=True)
    transcript(folder / "s.jsonl", ["frob"], project)
    (project / "src").mkdir()
    shown = cli("backtest", "../sayso.toml", "--transcripts", cwd=project / "src").stdout
    assert "no rule for frob" in shown


@pytest.mark.parametrize(
    ("error", "was"),
    [
        ("Exit code 1\nPermission denied", ["allow"] * 2),
        ("<tool_use_error>InputValidationError: Bash failed</tool_use_error>", []),
        ("Permission to use Bash with command frob has been denied.", ["deny"] * 2),
        ([{"type": "text", "text": "[Request interrupted by user for tool use]"}], ["deny"] * 2),
    ],
)
def test_only_a_call_that_ran_counts_as_approved(cli, write_policy, tmp_path, error, was):
    file = transcript(tmp_path / "t.jsonl", ["frob"] * 2, write_policy(CODING).parent)
    file.write_text(
        file.read_text().replace('"ok", "is_error": false', f'{json.dumps(error)}, "is_error": true')
    )
    assert [it["was"] for it in lines(cli("backtest", "sayso.toml", "--transcripts", file, "--json"))] == was
    assert bool(lines(cli("suggest", "--transcripts", file, "--json"))) == ("allow" in was)


def test_suggestions_are_narrow_and_applying_them_keeps_the_file(make_guard, cli, write_policy):
    guard = make_guard(CODING)
    for command in ("./deploy.sh staging --fast", "./deploy.sh staging", "./once.sh"):
        make(guard, "shell", True, command=command)
    for amount in (20, 70):
        make(guard, "refund", True, order=f"A{amount}", amount=amount)
    make(guard, "shell", False, command="npm publish")
    policy = write_policy("")
    policy.write_bytes(b"\xef\xbb\xbf" + CODING.replace("\n", "\r\n").encode())
    assert lines(cli("suggest", "--json")) == [
        {"match": "refund", "when": {"amount": {"gte": 0, "lte": 70}}, "effect": "allow", "saved": 2},
        {"match": "shell(./deploy.sh staging *)", "effect": "allow", "saved": 2},
        {"match": "shell(npm publish)", "effect": "deny", "saved": 1},
    ]
    before = policy.read_bytes()
    assert "5 of 6 prompts" in cli("suggest", "--apply").stdout
    assert policy.read_bytes().startswith(before) and b"\n" not in policy.read_bytes().replace(b"\r\n", b"")
    assert cli("check", "--shell", "./deploy.sh staging -v").stdout.startswith("allow")
    assert cli("check", "--shell", "./deploy.sh production").stdout.startswith("ask")
    assert lines(cli("suggest", "--json")) == []


def test_no_allow_covers_a_rejected_call_and_no_deny_an_approved_one(make_guard, cli):
    guard = make_guard(CODING)
    for flag, answer in (("--a", True), ("--b", True), ("--drop", False), ("--a", False)):
        make(guard, "shell", answer, command=f"./db.sh migrate {flag}")
    assert lines(cli("suggest", "--json")) == []


@pytest.mark.parametrize(
    "commands",
    [
        ["python -c 'print(1)'", "python -c 'print(1)'", "python -c 'print(2)'"],
        ["python a.py", "python b.py"],
        ["bash", "bash", "node", "node", "echo 1 | python3 -", "echo 2 | python3 -"],
        ["npx a", "npx b", "uv run python a.py", "uv run python b.py"],
        ["sudo ./a", "sudo ./b", "ssh host ./a", "ssh host ./b"],
        ["git push origin a", "git push origin b", "npm install a", "npm install b"],
        ["docker run a", "docker run b", "xargs ./a", "xargs ./b"],
        ["docker exec app a", "docker exec app b", "psql db -c a", "psql db -c b"],
        ["docker compose up", "docker compose ps", "aws s3 ls", "aws s3 mb b", "aws s3 presign b"],
        ["docker compose -f a.yml run app ls", "docker compose -f a.yml run app pwd"],
        ["docker compose -f a.yml up", "docker compose -f a.yml ps"],
        ["kubectl get pods", "kubectl get svc", "kubectl get -n a pods", "kubectl get -n a svc"],
    ],
)
def test_nothing_is_proposed_that_would_run_any_code(cli, write_policy, tmp_path, commands):
    file = transcript(tmp_path / "t.jsonl", commands, write_policy(CODING).parent)
    assert lines(cli("suggest", "--transcripts", file, "--json")) == []


@pytest.mark.parametrize(
    "commands",
    [
        ["gh api graphql -f 'query=mutation {a}'", "gh api graphql -f 'query=mutation {b}'"],
        ["gh api repos/a/b/pulls/1/merge -X PUT", "gh api repos/a/b/pulls/2/merge -X PUT"],
        ["gh secret set A -b 1", "gh secret set B -b 2", "gh workflow run a.yml", "gh workflow run b.yml"],
        ["gh pr merge 1", "gh pr merge 2", "gh issue close 1", "gh issue close 2"],
        ["rtk test bun a.ts", "rtk test bun b.ts", "quietly test node a.js", "quietly test node b.js"],
        ["aws s3 cp a s3://b", "aws s3 cp c s3://d", "fly deploy -a a", "fly deploy -a b"],
        ["make docs site A=1", "make docs site A=2", "./gradlew site a", "./gradlew site b"],
        ["vault kv get a", "vault kv get b", "kubectl get secret a", "kubectl get secret b"],
        ["git show --textconv a", "git show --textconv b"],
        ["frob twiddle 1", "frob twiddle 2", "bun run cli.ts task set 1", "bun run cli.ts task set 2"],
    ],
)
def test_other_arguments_are_another_decision_unless_known_not_to_be(cli, write_policy, tmp_path, commands):
    file = transcript(tmp_path / "t.jsonl", commands, write_policy(CODING).parent)
    assert lines(cli("suggest", "--transcripts", file, "--json")) == []


def test_nothing_destructive_is_proposed_however_often_it_was_approved(make_guard, cli):
    guard = make_guard(CODING)
    commands = ["docker compose down -v", "git reset --hard", "git push -f", "git branch -D a", "rm -r src"]
    commands += ["terraform destroy", "kubectl delete pod a", "npm run db:reset", "./wipe.sh", "pkill node"]
    commands += [
        "gh api repos/a/b -X DELETE",
        "docker system prune",
        "git checkout gone.py",
        "git read-tree HEAD",
        "rm ../notes.txt",
        "gh workflow run a.yml",
    ]
    for _ in range(2):
        make(guard, "github.deleteRepo", True, repo="a")
        for command in commands:
            make(guard, "shell", True, command=command)
    assert [it["match"] for it in lines(cli("suggest", "--json"))] == ["shell(gh workflow run a.yml)"]


def test_a_rule_for_posting_comments_allows_nothing_else(cli, write_policy, tmp_path):
    commands = [f"gh api repos/a/b/pulls/{n}/comments/{n}/replies -f body=Done{n}" for n in (1, 2)]
    commands += ["gh pr comment 1 -b a", "gh pr comment 2 -b b"]
    policy = write_policy(CODING)
    cli("suggest", "--apply", "--transcripts", transcript(tmp_path / "t.jsonl", commands, policy.parent))
    expected = {
        "gh api repos/a/b/pulls/3/comments/4/replies -f body=Fixed": "allow",
        "gh pr comment 3 -b c": "allow",
        "gh api repos/a/b/pulls/3/merge -X PUT -f a=/comments/4/replies -f b=c": "ask",
        "gh api repos/a/other/pulls/3/comments/4/replies -f body=Fixed": "ask",
        "gh api repos/a/b/pulls/3/reviews -f a=/comments/4/replies -f event=APPROVE": "ask",
        "gh api 'repos/a/b/pulls/3/reviews?/comments/4/replies' -f event=APPROVE": "ask",
        "gh api repos/a/b/pulls/3/comments/4/replies -f body=a --hostname example.com": "ask",
        "gh pr comment 3 --repo=a/other -b c": "ask",
        "gh pr comment 3 --delete-last": "ask",
    }
    loaded = load_policy(policy)
    calls = {it: Call("shell", {"command": it}, cwd=str(policy.parent)) for it in expected}
    assert {it: loaded.decide(call).effect for it, call in calls.items()} == expected


def test_a_subagents_calls_are_read_from_progress_lines(cli, write_policy, tmp_path):
    project = write_policy(CODING).parent
    file = transcript(tmp_path / "t.jsonl", ["frob", "frob", "cat .env"], project, rejected=["frob"])
    wrapped = [{"type": "progress", "data": {"type": "bash_progress", "output": "1"}}]
    for entry in map(json.loads, file.read_text().splitlines()):
        inner = {key: entry.pop(key) for key in ("type", "message")}
        wrapped.append({**entry, "type": "progress", "data": {"type": "agent_progress", "message": inner}})
    # The subagent's own transcript repeats its calls.
    (tmp_path / "parent.jsonl").write_text("\n".join(map(json.dumps, wrapped)))
    for files in ([tmp_path / "parent.jsonl"], [tmp_path / "parent.jsonl", file]):
        shown = cli("backtest", "sayso.toml", "--transcripts", *files).stdout
        assert "allow 0, ask 2, deny 1" in shown and "0 not understood" in shown
        assert [it["effect"] for it in lines(cli("suggest", "--json", "--transcripts", *files))] == ["deny"]


def test_a_rule_names_the_whole_subcommand(cli, write_policy, tmp_path):
    commands = ["docker compose up -d", "docker compose up web", "docker compose down"]
    commands += ["gcloud compute instances list", "gcloud compute instances list --zone a"]
    commands += ["kubectl get pods", "kubectl get pods -n a", "fly logs web", "fly logs db"]
    commands += ["git fetch origin main", "git fetch origin main", "git fetch origin a/b", "git fetch origin"]
    file = transcript(tmp_path / "t.jsonl", commands, write_policy(CODING).parent)
    assert [it["match"] for it in lines(cli("suggest", "--transcripts", file, "--json"))] == [
        "shell(git fetch origin *)",
        "shell(docker compose up *)",
        "shell(fly logs *)",
        "shell(gcloud compute instances list *)",
        "shell(kubectl get pods *)",
    ]


def test_no_allow_of_a_tool_leaves_open_what_it_runs_or_where_it_goes(make_guard, cli):
    guard = make_guard(CODING)
    for n in (1, 2):
        make(guard, "ide.executeCode", True, text=f"print({n})")
        make(guard, "db.run_sql", True, query=f"select {n}")
        make(guard, "job", True, options={"command": f"ls {n}"})
        make(guard, "invite", True, recipients=[f"{n}@a.example"])
        make(guard, "mail", True, to=f"{n}@a.example", body=f"Hello {n}")
        make(guard, "pay", True, payment={"amount": 10 * n}, **{"tip": 5} if n == 2 else {})
        make(guard, "github.search_code", True, query=f"word {n}")
    assert {it["match"]: it.get("when") for it in lines(cli("suggest", "--json"))} == {
        "mail": {"to": {"in": ["1@a.example", "2@a.example"]}},
        "pay": {"payment.amount": {"gte": 0, "lte": 20}, "tip": {"gte": 0, "lte": 5}},
        "github.search_code": None,
    }


def test_a_correction_becomes_a_deny_rule(make_guard, cli):
    guard = make_guard(CODING)
    make(guard, "shell", command="ls && rm notes.txt")
    guard.store.correct(next(guard.store.calls()).id, reason="I needed that")
    assert lines(cli("suggest", "--json")) == [{"match": "shell(rm notes.txt)", "effect": "deny", "saved": 0}]


def test_rules_from_half_of_real_history_remove_a_third_of_the_other_halfs_prompts(
    shared_data, cli, write_policy, tmp_path, monkeypatch
):
    rows = [json.loads(line) for line in (shared_data / "agent-commands.jsonl").read_text().splitlines()]
    random.Random(1).shuffle(rows)
    commands, cwd, path = [row["args"]["command"] for row in rows], rows[0]["cwd"], write_policy(CODING)
    half = len(commands) // 2

    def prompts():
        policy = load_policy(path)
        calls = (Call("shell", {"command": it}, cwd=cwd, workspace=cwd) for it in commands[half:])
        return sum(policy.decide(call).effect == "ask" for call in calls)

    before = prompts()
    applied = cli(
        "suggest", "--apply", "--transcripts", transcript(tmp_path / "t.jsonl", commands[:half], cwd)
    )
    assert applied.returncode == 0 and prompts() <= before * 2 / 3
