import json
import random

import pytest

from sayso._model.call import Call, Scope
from sayso._model.decision import STRICTNESS
from sayso._policy import ceilings, lint
from sayso._policy.host_default import may_be_left_to_host
from sayso._policy.load import load_policy

CODING = 'extends = ["coding"]\n'


@pytest.fixture(params=["layer", "extends"])
def under(request, desk):
    """Call with a locked text and a text to put under it; gives the policy."""

    def make(locked, lower):
        if request.param == "extends":
            desk.file("base.toml", f"locked = true\n{locked}")
            return load_policy(desk.file("top.toml", f'extends = "base.toml"\n{lower}'))
        desk.write(managed=f"locked = true\n{locked}", project=lower)
        desk.trust()
        return desk.policy()

    return make


def effect(policy, tool, **args):
    return policy.decide(Call(tool, args, cwd=policy.root)).effect


def test_looser_settings_are_ignored_with_a_warning(under):
    policy = under(
        'default = "ask"\nask = ["a*"]\n[[limit]]\nusd = 1',
        'mode = "observe"\ndefault = "allow"\nprecedence = "specific"\nworkspace = ".."\n'
        'allow = ["ab", "b"]\n[tool.shell]\nshell = "other"\n[price.m]\ninput = 0\noutput = 0',
    )
    assert [effect(policy, tool) for tool in ("ab", "b", "c")] == ["ask", "allow", "ask"]
    assert not (policy.observe or policy.tools or policy.prices)
    warnings = "\n".join(lint.warnings(policy))
    for key in ("mode", "default", "workspace", "tool", "price"):
        assert f'"{key}" is ignored' in warnings
    assert 'allow "ab" can never decide' in warnings


def test_a_default_of_deny_leaves_nothing_to_allow_or_ask(under):
    policy = under('default = "deny"\nallow = ["a", "b"]', 'allow = ["c"]\nask = ["b", "d"]')
    assert [effect(policy, tool) for tool in "abcd"] == ["allow", "ask", "deny", "deny"]
    assert "this allow is ignored" in policy.ignored[0]


def test_a_lock_with_no_default_leaves_it_open(under):
    assert effect(under('deny = ["a"]', 'default = "allow"'), "b") == "allow"


def test_its_tests_run_and_its_limits_keep_their_meters(under):
    limit = '[[limit]]\nid = "x"\ncalls = 1\n'
    policy = under(f'{limit}[[test]]\ntool = "a"\nexpect = "deny"', f'allow = ["a"]\n{limit}effect = "ask"')
    assert [result.passed for result in lint.run_tests(policy)] == [False]
    assert len({it.identity for it in policy.limits}) == len({it.name for it in policy.limits}) == 2


@pytest.mark.parametrize(
    ("allow", "path", "expected"),
    [
        ("read(.env.test)", ".env.test", "allow"),
        ("read(.env.test)", ".env", "deny"),
        ("read(tests/certs/*.pem)", "tests/certs/a.pem", "allow"),
        ("read(~/.ssh/id_rsa)", "~/.ssh/id_rsa", "allow"),
        ("read(src)", "src/.env", "deny"),
        ("read(src/**)", "src/.env", "deny"),
        ("read(*.pem)", "a.pem", "deny"),
        ("read(~/.ssh/*)", "~/.ssh/work", "deny"),
        ("read", ".env", "deny"),
    ],
)
def test_naming_a_path_lifts_a_presets_deny(desk, allow, path, expected):
    policy = load_policy(desk.file("own.toml", f'{CODING}allow = ["{allow}"]'))
    assert effect(policy, "read", path=path) == effect(policy, "shell", command=f"cat {path}") == expected


def test_only_the_locked_file_itself_lifts_its_presets_deny(under):
    policy = under(f'{CODING}allow = ["read(.env.a)"]', 'allow = ["read(.env.b)"]')
    assert [effect(policy, "read", path=name) for name in (".env.a", ".env.b")] == ["allow", "deny"]


PATTERNS = [
    *("*", "pay", "p*", "copy", "shell", "read", "write", "shell(*)", "shell(cat *)", "shell(git *)"),
    *("shell(git push *)", "shell(rm *)", "read(**)", "read(.env)", "read(src/**)", "read(**/up/*.txt)"),
    *("write(src/a.py)", "write(**)", "fetch(*.example)", "fetch(a.example)"),
]
CALLS = [
    *(("pay", {"path": "src/a.py", "other": "ls"}), ("copy", {"path": ".env"}), ("post", {})),
    *(("read", {"path": path}) for path in (".env", "src/a.py", "../up/a.txt")),
    *(("write", {"path": path}) for path in ("src/a.py", "../up/a.txt")),
    ("fetch", {"url": "https://a.example/"}),
    *(
        ("shell", {"command": command, "other": "ls"})
        for command in (
            *("cat .env", "cat src/a.py > out", "git push origin x", "git $X", "rm -r src", "ls | wc"),
            *("curl https://a.example", "frob .env", "cat ../up/a.txt"),
        )
    ),
]
TABLES = [
    '[tool.pay]\nread = "path"',
    '[tool.pay]\nshell = "other"',
    '[tool.copy]\nread = "path"\nlevel = "none"',
    '[tool.shell]\nshell = "other"',
    '[agent.bot]\nceiling = "read_only"',
    '[[origin]]\nmatch = "pay"\nargs = ["path"]\nfrom = ["user"]\neffect = "deny"',
    '[[origin]]\nmatch = "pay"\nargs = ["path"]\nfrom = ["user"]\nexcept = ["*"]',
]


def random_policy(rng):
    settings = {
        "extends": ["coding", "read-only"],
        "default": ["allow", "host", "host", "ask", "deny"],
        "precedence": ["strict", "specific", "specific"],
        "workspace": ["../up", "/"],
        "mode": ["observe", "enforce"],
    }
    lines = [f'{key} = "{rng.choice(values)}"' for key, values in settings.items() if rng.random() < 0.4]
    lines += [f"{key} = {json.dumps(rng.sample(PATTERNS, rng.randrange(4)))}" for key in STRICTNESS]
    for number in range(rng.randrange(3)):
        effect = rng.choice(list(STRICTNESS))
        more = [f'except = "{rng.choice(PATTERNS)}"', 'mode = "observe"', f'id = "r{number}"']
        more += ['when = { folder = "outside" }', *[f'approvers = "u{rng.randrange(9)}"'] * (effect == "ask")]
        lines += [
            "[[rule]]",
            f'match = "{rng.choice(PATTERNS)}"',
            f'effect = "{effect}"',
            *rng.sample(more, 2),
        ]
    return "\n".join([*lines, *rng.sample(TABLES, rng.randrange(2))])


def decisions(policy, desk):
    calls = [
        Call(tool, args, Scope(agent="bot"), cwd=str(desk.root), workspace=str(desk.root))
        for tool, args in CALLS
    ]
    return [ceilings.apply(policy, call, policy.decide(call)) for call in calls]


def assert_no_looser(new, old, left_open=lambda decision: False):
    for call, now, before in zip(CALLS, new, old, strict=True):
        if not left_open(before):
            assert STRICTNESS[now.effect] >= STRICTNESS[before.effect], (call, now, before)
            if now.effect == before.effect == "ask":
                assert may_be_left_to_host(before) or not may_be_left_to_host(now), (call, now, before)
                assert {it.approvers for it in before.asking if it.approvers} <= {
                    it.approvers for it in now.asking
                }


@pytest.mark.parametrize("seed", range(6))
def test_no_lower_or_unaccepted_layer_loosens_a_decision(desk, seed):
    rng = random.Random(seed)
    for _ in range(25):
        locked = random_policy(rng).replace('mode = "observe"\nallow', "allow")
        desk.write(managed=f"locked = true\n{locked}")
        alone = load_policy(desk.paths["managed"])
        desk.write(user=random_policy(rng), project=random_policy(rng), local=random_policy(rng))
        desk.trust()
        trusted = decisions(desk.policy(), desk)

        def left_to_default(decision, default=alone.default):
            if decision.effect == "ask":
                return all(rule.id == "default" for rule in decision.asking)
            return decision.rule is None and default is None

        assert_no_looser(trusted, decisions(alone, desk), left_to_default)
        desk.write(project=random_policy(rng), local=random_policy(rng))
        assert desk.policy().layers.errors == []
        assert_no_looser(decisions(desk.policy(), desk), trusted)
        if seed % 2:
            # The same holds under no lock at all.
            desk.write(managed=locked, project="", local="")
            desk.trust()
            trusted = decisions(desk.policy(), desk)
            desk.write(project=random_policy(rng), local=random_policy(rng))
            assert_no_looser(decisions(desk.policy(), desk), trusted)
