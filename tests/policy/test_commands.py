import json

import pytest


def test_every_reported_case_of_a_rule_gone_wrong(project, shared_data):
    cases = [json.loads(line) for line in (shared_data / "rule-cases.jsonl").read_text().splitlines()]
    wrong = []
    for case in cases:
        for default in ("", 'default = "ask"\n'):
            project.load(default + "\n".join(f"{k} = {json.dumps(v)}" for k, v in case["policy"].items()))
            effect = project.effect(case["tool"], case["args"])
            if effect not in (("ask", "deny") if case["expect"] == "not-allow" else (case["expect"],)):
                wrong.append((case["kind"], effect))
    assert cases
    assert wrong == []


@pytest.mark.parametrize(
    ("pattern", "command", "matches"),
    [
        ("git push *", "git push", True),
        ("git push *", "git  'push' origin", True),
        ("git push", "git push origin", False),
        ("tr *", "tree", False),
        ("npm run test:*", "npm run test:unit -- -t a", True),
        ("git push * --force *", "git push --force", True),
        ("git push * --force *", "git push origin main --force -q", True),
        ("git push * --force *", "git push --force-with-lease", False),
        ("git commit -m 'a b'", 'git commit -m "a b"', True),
        ("git commit -m a b", 'git commit -m "a b"', False),
        (r"echo \*", "echo '*'", True),
        (r"echo \*", "echo x", False),
        ("ls ~/notes", "ls $HOME/notes", True),
        ("ls $HOME/notes", "ls ~/notes", True),
        ("git status *", "/usr/bin/git status", True),
    ],
)
def test_patterns_match_words(project, pattern, command, matches):
    listed = json.dumps([f"shell({pattern})"])
    project.load(f'default = "ask"\nallow = {listed}')
    assert project.shell(command) == ("allow" if matches else "ask")
    project.load(f'default = "allow"\ndeny = {listed}')
    assert project.shell(command) == ("deny" if matches else "allow")


@pytest.mark.parametrize(
    ("pattern", "command", "effect"),
    [
        ("sudo *", "sudo ls", "deny"),
        ("timeout *", "timeout 5 ls", "deny"),
        ("git push *", "./git push", "deny"),
        ("git push *", "echo 'git push'", "allow"),
        ("git push *", "git $(cat verb) origin", "ask"),
        ("git push *", "echo $(cat verb)", "allow"),
        ("cat * | wc", "cat a|wc", "deny"),
        ("cat * | wc", "ls | cat a | wc -l | sort", "deny"),
        ("cat * | wc", "cat 'a | wc'", "allow"),
        ("cat * | wc", "cat a; ls | wc", "allow"),
        ("* > out", "ls >out", "deny"),
        ("ls * && pwd", "ls -l && pwd", "deny"),
        ("ls * && pwd", "cat <<'E'\nx; ls -l && pwd\nE", "allow"),
    ],
)
def test_deny_patterns_reach_further_than_allows(project, pattern, command, effect):
    project.load(f'default = "allow"\ndeny = ["shell({pattern})"]')
    assert project.shell(command) == effect


def test_the_strictest_part_decides_and_each_is_explained(project):
    project.load('default = "ask"\nallow = ["shell(git *)"]\ndeny = ["shell(rm *)"]')
    decision = project.decide("shell", {"command": "git status; frob; rm x"})
    assert decision.rule.pattern == "shell(rm *)"
    assert [(f.subject, f.effect) for f in decision.findings] == [
        ("git status", "allow"),
        ("frob", "ask"),
        ("rm x", "deny"),
    ]


@pytest.mark.parametrize("command", ["$TOOL x", 'eval "$X"', "echo 'open", ["ls"], None])
def test_what_cannot_be_known_is_at_best_ask(project, command):
    project.load('default = "allow"\nallow = ["*", "shell(*)"]')
    assert [rule.id for rule in project.decide("shell", {"command": command}).asking] == ["unknown"]
    project.load("")
    assert project.shell(command) == "deny"


def test_a_variable_does_not_get_round_named_approvers(project):
    project.load('default = "ask"\n[[rule]]\nmatch = "shell(git push *)"\neffect = "ask"\napprovers = "ann"')
    for command in ("git $(cat verb)", "$GIT push"):
        assert ("ann",) in [rule.approvers for rule in project.decide("shell", {"command": command}).asking]


def test_an_allow_covers_a_commands_own_files_but_no_others(project):
    project.load(
        'default = "ask"\nallow = ["shell(cat *)", "shell(rm *)", "write(out/**)"]\nask = ["write(keep)"]'
    )
    allowed = ["cat /etc/hosts", "rm a", "cat a > out/b", "timeout 5 cat a"]
    asked = ["cat a > b", "rm keep", "cat $(cat list)", "./cat a"]
    assert [project.shell(command) for command in allowed + asked] == ["allow"] * 4 + ["ask"] * 4


def test_an_allow_by_kind_covers_only_running(project):
    project.load(
        'default = "ask"\nallow = ["read(**)"]\n[[rule]]\nmatch = "shell"\n'
        'when = { kind = "read" }\neffect = "allow"'
    )
    assert [project.shell(command) for command in ("cat a", "cat /etc/hosts", "rm a")] == [
        "allow",
        "ask",
        "ask",
    ]
    assert project.effect("shell", {"command": "frob", "kind": "read"}) == "ask"


def test_a_catch_all_deny_under_specific_precedence_spares_an_allowed_commands_wrapper_and_files(project):
    project.load('precedence = "specific"\ndeny = ["*", "read(*.k)"]\nallow = ["shell(cat *)"]')
    commands = ["timeout 5 cat a", "cat a.k", "cat a > b", "ls"]
    assert [project.shell(command) for command in commands] == ["allow", "deny", "deny", "deny"]


@pytest.mark.parametrize(
    "command", ["cat k.pem", "grep x k.pem", "cp k.pem b", "wc < k.pem", "cd d; cat ../k.pem"]
)
def test_path_rules_hold_for_every_command(project, command):
    project.file("d/x")
    project.load('default = "allow"\nallow = ["shell"]\ndeny = ["read(/k.pem)"]')
    assert project.shell(command) == "deny"
    assert project.shell("ls k.pem") == "allow"


def test_rules_for_what_a_folder_holds_stop_its_deletion_and_its_search(project, home):
    project.file("db/migrations/1.sql")
    project.file("secrets/a")
    (home / ".vault").mkdir()
    project.load(
        'default = "allow"\ndeny = ["write(db/migrations/**)", "read(secrets/**)", "read(~/.vault/**)"]'
    )
    denied = ["rm -r db", "rm -r db/migrations", "mv db old", "grep -r x secrets", "grep -r x ~", "cp -r ~ x"]
    assert [command for command in denied if project.shell(command) != "deny"] == []
    assert project.shell("grep -r x .") == project.shell("rm -r dbx") == "allow"


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        ("git push origin main", "deny"),
        ("git push origin topic HEAD:main", "deny"),
        ("git push origin topic", "allow"),
        ("git push", "deny"),
        ("git status", "allow"),
    ],
)
def test_never_push_to_main_holds_for_an_unknown_destination_too(project, command, effect):
    project.load('default = "allow"\n[[rule]]\nmatch = "shell"\nwhen = { branch = "main" }\neffect = "deny"')
    assert project.shell(command) == effect


def test_an_allow_by_branch_needs_every_branch(project):
    project.load(
        '[[rule]]\nmatch = "shell(git push *)"\nwhen = { branch = { glob = "x/*" } }\neffect = "allow"'
    )
    commands = ["git push origin x/1", "git push origin x/1 main", "git push"]
    assert [project.shell(command) for command in commands] == ["allow", "deny", "deny"]


def test_a_standing_approval_covers_its_own_command_and_no_other_part(project):
    project.load('default = "ask"\nallow = ["shell(ls *)"]')
    granted = [("default", "shell(rm *)", "a1")]
    commands = ["ls && rm a", "rm a && frob", "rm a > log"]
    assert [project.shell(command, granted=granted) for command in commands] == ["allow", "ask", "ask"]
    assert project.shell("rm a > log", granted=[("default", "shell", "a1")]) == "allow"


def test_a_declared_tool_is_judged_under_both_names(project):
    project.load(
        'default = "ask"\nallow = ["shell(ls *)", "box.get"]\n'
        'deny = ["shell(rm *)", "read(*.pem)", "old-sh"]\n'
        '[tool.run-command]\nshell = "cmd"\n[tool.old_sh]\nshell = "cmd"\n[tool."box.get"]\nread = "paths"'
    )
    effects = [project.effect("run_command", {"cmd": command}) for command in ("ls", "frob", "rm a")]
    assert effects == ["allow", "ask", "deny"]
    assert project.effect("old_sh", {"cmd": "ls"}) == "deny"
    effects = [project.effect("box.get", {"paths": paths}) for paths in (["a", "b"], ["a", "k.pem"], 7)]
    assert effects == ["allow", "deny", "ask"]


def test_matches_needs_any_part_and_covers_needs_all(project):
    policy = project.load("")
    call = project.call("shell", {"command": "git -C x push && curl https://example.com/a"})
    assert all(
        policy.matches(pattern, call) for pattern in ("shell", "shell(git push *)", "fetch(example.com)")
    )
    assert not any(policy.matches(pattern, call) for pattern in ("refund", "shell(rm *)", "fetch(x.test)"))
    assert not policy.covers("shell(git *)", call)
    assert policy.covers("shell(git *)", project.call("shell", {"command": "git status; git log"}))
    assert not policy.covers("shell(git *)", project.call("shell", {"command": "git log > out"}))
