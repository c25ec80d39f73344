import pytest

from sayso._policy.lint import run_tests, warnings


def rule(match, effect, more=""):
    return f'[[rule]]\nmatch = "{match}"\neffect = "{effect}"\n{more}\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'allow = ["drop_a"]\ndeny = ["drop_*"]',
            'allow "drop_a" can never decide: deny "drop_*" (sayso.toml:2)',
        ),
        ('allow = ["shell(git push o *)"]\nask = ["shell(git *)"]', "can never decide"),
        ('ask = ["shell(git *)"]\ndeny = ["shell"]', "can never decide"),
        ('allow = ["read(a/**/k*.pem)"]\ndeny = ["read(*.pem)"]', "can never decide"),
        ('allow = ["fetch(a.b.test/x)"]\ndeny = ["fetch(*.b.test)"]', "can never decide"),
        ('deny = ["shell(rm *)"]\nallow = ["shell"]\nprecedence = "specific"', 'write "shell(*)"'),
        ('allow = ["read(.env)"]\nextends = "base.toml"\nprecedence = "specific"', "base.toml:1"),
        (rule("t", "allow", "when = { x = 1 }") + rule("t", "deny", "when = { x = 1 }"), "can never decide"),
        ('allow = ["t", "t"]', "repeats"),
        (rule("t", "allow", "expires = 2020-01-01"), "has expired"),
        (rule("t", "allow", 'mode = "observe"'), "allows nothing"),
        (rule("t_*", "deny", 'except = "t*"'), "can never match"),
        (rule("t", "allow", "when = { x = { gt = 5, lte = 5 } }"), "no value meets"),
        (rule("t", "allow", "when = { x = { in = [1, 2], gt = 2 } }"), "no value meets"),
        ('deny = ["Bash"]', 'did you mean "shell"?'),
        ('deny = ["read(/etc/shadow)"]', '"//"'),
    ],
)
def test_a_rule_that_can_never_decide_is_warned_of(project, text, message):
    project.file("base.toml", 'deny = ["read(.*)"]')
    (warning,) = warnings(project.load(text))
    assert warning.startswith("sayso.toml:1: ")
    assert message in warning


@pytest.mark.parametrize(
    "text",
    [
        'extends = "coding"\nallow = ["shell(make docs *)"]\nask = ["shell(git push *)"]',
        'allow = ["drop_*"]\ndeny = ["drop_a"]',
        'precedence = "specific"\nallow = ["bash"]\ndeny = ["*"]',
        'allow = ["read(a/**/b)", "read(x*)"]\ndeny = ["read(a/*/b)", "read(x?)"]',
        'allow = ["fetch(a.test)"]\ndeny = ["fetch(a.test/x)", "fetch(https://a.test:1)"]',
        'allow = ["t"]\n' + rule("t", "deny", "when = { x = { gte = 5, lte = 5 } }"),
        'allow = ["t"]\n' + rule("t", "deny", 'mode = "observe"'),
    ],
)
def test_a_sound_policy_has_no_warnings(project, text):
    assert warnings(project.load(text)) == []


def test_a_policys_tests_run_with_their_scope_and_history(project):
    policy = project.load(
        'mode = "observe"\n'
        + rule("send", "allow", 'role = "staff"')
        + rule("send", "ask", 'after = "read_*"')
        + '[[test]]\ntool = "send"\nroles = ["staff"]\nexpect = "allow"\n'
        + '[[test]]\ntool = "send"\nroles = ["staff"]\nafter = "read_mail"\nexpect = "ask"\n'
        + '[[test]]\ntool = "send"\nargs = { on = 2030-01-01 }\nexpect = "allow"\n'
    )
    assert [(r.origin, r.expected, r.decision.effect, r.passed) for r in run_tests(policy)] == [
        ("sayso.toml:10", "allow", "allow", True),
        ("sayso.toml:14", "ask", "ask", True),
        ("sayso.toml:19", "allow", "deny", False),
    ]
