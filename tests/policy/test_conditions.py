"""Conditions over lists, their opposites and the current branch, and those that could never work."""

import pytest

from sayso._model.errors import PolicyError
from sayso._policy import lint

CORP = '{ glob = "*@corp.example" }'
ANN, EVE = "ann@corp.example", "eve@else.example"
PRICES = "lines = { all = { price = { lte = 5 } } }"


def rule(when, effect, match="t"):
    return f'[[rule]]\nmatch = "{match}"\neffect = "{effect}"\nwhen = {{ {when} }}\n'


@pytest.mark.parametrize(
    ("when", "args", "holds"),
    [
        (f"to = {{ not = {CORP} }}", {"to": EVE}, True),
        (f"to = {{ not = {CORP} }}", {"to": ANN}, False),
        (f"to = {{ not = {CORP} }}", {"to": [EVE]}, None),
        (f"to = {{ not = {CORP} }}", {}, None),
        ('to = { not = ["a", "b"] }', {"to": "c"}, True),
        ('to = { not = "a" }', {"to": 1}, None),
        ("n = { not = { gte = 1, lte = 5 } }", {"n": 6}, True),
        ("n = { not = { gte = 1, lte = 5 } }", {"n": 5}, False),
        (f"to = {{ all = {CORP} }}", {"to": (ANN, ANN)}, True),
        (f"to = {{ all = {CORP} }}", {"to": []}, True),
        (f"to = {{ all = {CORP} }}", {"to": [7, EVE]}, False),
        (f"to = {{ all = {CORP} }}", {"to": [ANN, 7]}, None),
        (f"to = {{ all = {CORP} }}", {"to": f"{EVE}, {ANN}"}, None),
        (f"to = {{ any = {{ not = {CORP} }} }}", {"to": [ANN, None, EVE]}, True),
        (f"to = {{ any = {{ not = {CORP} }} }}", {"to": {ANN}}, False),
        (f"to = {{ any = {{ not = {CORP} }} }}", {"to": []}, False),
        (f"to = {{ not = {{ any = {CORP} }} }}", {"to": [EVE, [ANN]]}, None),
        (PRICES, {"lines": [{"price": 5}, {"price": 1}]}, True),
        (PRICES, {"lines": [{"price": 5}, {"price": 6}]}, False),
        (PRICES, {"lines": [{"price": 5}, {}]}, None),
        ("bcc = { exists = true }", {"bcc": ""}, True),
        ("bcc = { exists = true }", {"bcc": None}, False),
        ('"mail.bcc.0" = { exists = false }', {"mail": {"bcc": []}}, True),
        ('"mail.bcc" = { exists = false }', {}, True),
        ('"mail.bcc" = { exists = false }', {"mail": '{"bcc": "x"}'}, None),
        ('"to.not" = { eq = 1 }', {"to": {"not": 1}}, True),
        ('"to.all.exists" = 1', {"to": {"all": {"exists": 2}}}, False),
        ("all = true, not = { eq = 1 }", {"all": True, "not": 1}, True),
    ],
)
def test_a_condition_that_cannot_be_evaluated_never_loosens(project, when, args, holds):
    # Three rules with one pattern are found through the index of values.
    project.load('default = "ask"\n' + rule(when, "allow") * 3)
    assert project.effect("t", args) == ("allow" if holds else "ask")
    project.load('default = "ask"\n' + rule(when, "deny") * 3)
    assert project.effect("t", args) == ("ask" if holds is False else "deny")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rule(f"to = {{ none = {CORP} }}", "deny"), 'write "to.none"'),
        (rule(f"to = {{ NOT = {CORP} }}", "deny"), "use all, any or not"),
        (rule(f"not = {{ to = {CORP} }}", "deny"), "can't combine arguments"),
        (rule("or = { a = { eq = 1 }, b = { eq = 2 } }", "deny"), "can't combine arguments"),
        (rule(f'"to[*]" = {CORP}', "allow"), "is not a path"),
        (rule(f'"lines.*.to" = {CORP}', "allow"), "is not a path"),
        (rule("to = { all = {} }", "allow"), "incomplete"),
        (rule('to = { exists = "yes" }', "allow"), "true or false"),
        (rule('kind = { not = "psuh" }', "deny", "shell"), 'did you mean "push"'),
        (rule('kind = { is = { eq = "push" } }', "deny", "shell"), "unknown operator"),
        (rule('branch = { any = "main" }', "deny", "shell"), "is a string"),
        (rule('hazard = { not = "wipe" }', "allow", "shell"), "exists = false"),
        *(
            (f"deny = ['{pattern}']", message)
            for pattern, message in {
                "x.resources/read": "[[check]]",
                "*.prompts/*": "[[check]]",
                "!read": "except",
                "^send_.*": "regular expression",
                "github.": 'add "*"',
                "shell:*": "brackets",
                "shell(git push:*)": "colon",
                "shell(git {push,pull} *)": "braces",
                "fetch(.example.org)": "subdomains",
                "fetch(10.0.0.0/8)": "range",
            }.items()
        ),
    ],
)
def test_what_could_never_work_is_an_error(project, text, message):
    with pytest.raises(PolicyError, match=r"sayso\.toml:\d") as caught:
        project.load(text)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('allow = ["x.resources/read"]', "can never match"),
        ('deny = ["mcp__github__merge"]', '"github.merge"'),
        (rule('branches = "main"', "deny", "shell"), 'test "branch"'),
        (rule('kind = "push"', "deny", "run") + '[tool.run]\nshell = "line"', 'match "shell"'),
        (rule("n = { exists = false, gt = 1 }", "allow"), "no value meets"),
    ],
)
def test_what_is_probably_not_meant_is_warned_of(project, text, message):
    (warning,) = lint.warnings(project.load(text))
    assert message in warning


def test_facts_take_not_and_exists(project):
    project.load(rule('kind = { not = ["push", "other"] }, hazard = { exists = false }', "allow", "shell"))
    assert [project.shell(it) for it in ("git status", "git push", "rm -rf ~")] == ["allow", "deny", "deny"]


ON_MAIN = 'branch = "main"'


@pytest.mark.parametrize(
    ("match", "when", "head", "command", "effect"),
    [
        ("shell(git commit *)", ON_MAIN, "main", "git add . && git commit -m x", "deny"),
        ("shell(git commit *)", ON_MAIN, "topic", "git add . && git commit -m x", "allow"),
        ("shell(git commit *)", ON_MAIN, "main", "git switch -c new && git commit -m x", "allow"),
        ("shell(git commit *)", ON_MAIN, "main", "git switch -c new; git commit -m x", "deny"),
        ("shell(git commit *)", ON_MAIN, "topic", "git checkout main && git commit -m x", "deny"),
        ("shell(git commit *)", ON_MAIN, "topic", "git commit -m x && git checkout main", "allow"),
        ("shell(git commit *)", ON_MAIN, "topic", "./script && git commit -m x", "deny"),
        ("shell(git commit *)", ON_MAIN, "topic", "git -C / commit -m x", "deny"),
        ("shell(git merge *)", ON_MAIN, "main", "git merge topic", "deny"),
        ("shell(git merge *)", ON_MAIN, "topic", "git merge main", "allow"),
        ("shell(npm publish *)", 'branch = { not = "main" }', "topic", "npm publish", "deny"),
        ("shell(npm publish *)", 'branch = { not = "main" }', "main", "npm publish", "allow"),
        ("shell", f'kind = ["commit", "push"], {ON_MAIN}', "main", "git commit -m x", "deny"),
        ("shell", f'kind = ["commit", "push"], {ON_MAIN}', "main", "git push origin main:x", "allow"),
        ("shell", ON_MAIN, "main", "ls && git commit -m x", "allow"),
        ("shell(git *)", ON_MAIN, "main", "git status", "allow"),
        ("shell(git *)", ON_MAIN, "main", "git push", "deny"),
    ],
)
def test_a_rule_for_other_commands_than_a_push_tests_the_current_branch(
    project, match, when, head, command, effect
):
    project.file(".git/HEAD", f"ref: refs/heads/{head}\n")
    project.file(".git/refs/heads/main", "0" * 40)
    project.load('default = "allow"\n' + rule(when, "deny", match))
    assert project.shell(command) == effect
