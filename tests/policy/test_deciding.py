import dataclasses
import datetime
from decimal import Decimal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso._model.call import Call
from sayso._model.decision import Rule
from sayso._policy.load import load_text


def rule(match, effect, more=""):
    return f'\n[[rule]]\nmatch = "{match}"\neffect = "{effect}"\n{more}\n'


def at(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def test_a_decision_reports_the_deciding_rule_and_all_that_match(project):
    project.load('allow = ["*"]\ndeny = [\n  "drop_*",\n  "drop_table",\n]')
    decision = project.decide("drop_table")
    assert decision.effect == "deny"
    assert decision.reason == "`drop_table` is denied by the rule `drop_table` (sayso.toml:4)"
    assert decision.rule == decision.rules[0]
    assert [(r.pattern, r.effect, r.origin, r.specificity) for r in decision.rules] == [
        ("drop_table", "deny", "sayso.toml:4", 1010),
        ("drop_*", "deny", "sayso.toml:3", 5),
        ("*", "allow", "sayso.toml:1", 0),
    ]


@pytest.mark.parametrize("default", ["allow", "ask", "deny"])
def test_the_default_applies_where_no_rule_matches(project, default):
    project.load(f'default = "{default}"')
    decision = project.decide("anything")
    assert (decision.effect, decision.rule) == (default, None)
    assert [r.id for r in decision.asking] == (["default"] if default == "ask" else [])


def test_with_no_default_the_call_is_denied(project):
    project.load("")
    decision = project.decide("anything")
    assert decision.effect == "deny"
    assert decision.reason.startswith("No rule matches")


def test_deny_beats_ask_beats_allow(project):
    project.load('allow = ["abc", "ab", "a"]\nask = ["ab*"]\ndeny = ["*c"]')
    assert [project.effect(tool) for tool in ("a", "ab", "abc")] == ["allow", "ask", "deny"]


def test_under_specific_precedence_the_most_specific_wins_and_ties_go_to_the_stricter(project):
    project.load('precedence = "specific"\nallow = ["bash", "x*", "y*"]\nask = ["*x"]\ndeny = ["*", "*y"]')
    effects = [project.effect(tool) for tool in ("bash", "zsh", "xa", "xx", "yy")]
    assert effects == ["allow", "deny", "allow", "ask", "deny"]


@pytest.mark.parametrize("base", ["", 'precedence = "specific"\n'])
def test_a_file_cannot_loosen_a_deny_that_it_extends(project, base):
    project.file("base.toml", base + 'deny = ["drop_*"]')
    project.load('extends = ["base.toml"]\nprecedence = "specific"\nallow = ["drop_a"]\nask = ["drop_b"]')
    assert project.decide("drop_a").rule.origin.startswith("base.toml:")
    assert project.effect("drop_a") == project.effect("drop_b") == "deny"
    assert project.effect("drop_c", scope={"allow": ("drop_c",)}) == "deny"


@pytest.mark.parametrize(("base", "effect"), [("", "deny"), ('precedence = "specific"\n', "allow")])
def test_an_extended_file_keeps_only_the_exceptions_that_it_made_itself(project, base, effect):
    project.file("base.toml", base + 'deny = ["*"]\nallow = ["bash"]')
    project.load('extends = "base.toml"\nprecedence = "specific"')
    assert project.effect("bash") == effect


def test_a_star_is_any_text_or_none_and_never_overlaps(project):
    project.load('allow = ["ab*ba", "get-user"]')
    effects = [project.effect(tool) for tool in ("abba", "ab.x.ba", "aba", "get_user", "get-user")]
    assert effects == ["allow", "allow", "deny", "allow", "allow"]


def test_a_users_allow_lifts_a_presets_prompt(project):
    project.load('extends = ["coding"]')
    assert project.shell("git push") == "ask"
    project.load('extends = ["coding"]\nallow = ["shell(git push *)"]')
    assert project.shell("git push") == "allow"


def test_a_users_narrow_rule_beats_a_presets_allow_under_specific_precedence(project):
    project.load('extends = "coding"\nprecedence = "specific"\ndeny = ["*", "shell(ls *)", "read(*.c)"]')
    assert (project.shell("ls"), project.read("a.c"), project.read("a.h")) == ("deny", "deny", "allow")


def test_a_runs_allow_list_ranks_as_any_allow(project):
    project.load('ask = ["b"]\ndeny = ["c"]')
    assert [project.effect(tool, scope={"allow": ("*",)}) for tool in "abc"] == ["allow", "ask", "deny"]


@pytest.mark.parametrize("precedence", ["strict", "specific"])
def test_an_after_rule_beats_an_allow_once_the_session_has_made_such_a_call(project, precedence):
    policy = project.load(
        f'precedence = "{precedence}"\nallow = ["send_mail"]' + rule("send_*", "ask", 'after = "fetch"')
    )
    assert policy.after == ("fetch",)
    assert project.effect("send_mail") == "allow"
    assert project.effect("send_mail", seen={"fetch"}) == "ask"


@pytest.mark.parametrize("key", ["agent", "user", "tenant", "role"])
def test_a_rule_can_be_limited_to_a_scope(project, key):
    project.load(rule("t", "allow", f'{key} = ["ann", "ops-*"]'))
    scopes = [{"roles": ("x", name)} if key == "role" else {key: name} for name in ("ann", "ops-1", "bob")]
    assert [project.effect("t", scope=scope) for scope in [*scopes, {}]] == ["allow", "allow", "deny", "deny"]


@pytest.mark.parametrize(
    ("hours", "moment", "effect"),
    [
        ("00:00-06:00 UTC", "2030-01-01T00:30Z", "allow"),
        ("00:00-06:00 UTC", "2030-01-01T00:00Z", "allow"),
        ("00:00-06:00 UTC", "2030-01-01T06:00Z", "deny"),
        ("22:00-06:00 UTC", "2030-01-01T23:59Z", "allow"),
        ("22:00-06:00 UTC", "2030-01-01T05:59Z", "allow"),
        ("22:00-06:00 UTC", "2030-01-01T12:00Z", "deny"),
        ("9:00 \u2013 17:00 europe/berlin", "2030-01-01T07:30Z", "deny"),
        ("09:00-17:00 Europe/Berlin", "2030-07-01T07:30Z", "allow"),
        ("18:00-24:00 UTC", "2030-07-01T23:59Z", "allow"),
    ],
)
def test_a_rule_can_be_limited_to_hours(project, hours, moment, effect):
    project.load(rule("t", "allow", f'hours = "{hours}"'))
    assert project.effect("t", now=at(moment)) == effect


@pytest.mark.parametrize("expires", ["2030-01-02", '"2030-01-02"', "2030-01-02T01:00:00+01:00"])
def test_a_rule_can_expire(project, expires):
    project.load(rule("t", "allow", f"expires = {expires}"))
    assert project.effect("t", now=at("2030-01-01T23:59Z")) == "allow"
    assert project.effect("t", now=at("2030-01-02T00:00Z")) == "deny"


@pytest.mark.parametrize(
    ("test", "value", "holds"),
    [
        ("{ gt = 100 }", 250, True),
        ("{ gt = 100 }", 100, False),
        ("{ gte = 100, lt = 101 }", 100.5, True),
        ("{ gt = 100 }", 10**400, True),
        ("{ gt = 100 }", "250", None),
        ("{ gt = 100 }", None, None),
        ("{ gt = 100 }", [250], None),
        ("{ lte = 50 }", True, None),
        ("{ lte = 50 }", float("nan"), None),
        ("{ lte = 50 }", float("-inf"), None),
        ("{ lte = 50 }", Decimal("sNaN"), None),
        ("{ lte = 0.1 }", Decimal("0.1"), True),
        ("{ lte = 0.1 }", Decimal("0.1000000000000000001"), False),
        ("{ eq = 19.99 }", Decimal("19.990"), True),
        ("{ eq = 1 }", 1.0, True),
        ("{ eq = 1 }", True, None),
        ("{ eq = true }", 1, None),
        ("true", False, False),
        ('["eu", "us"]', "eu", True),
        ('{ in = ["eu", "us"] }', "EU", False),
        ('{ in = ["eu", "us"] }', 7, None),
        ('{ glob = "*@example.com" }', "a@example.com", True),
        ('{ glob = "*@example.com" }', "a@example.com.test", False),
        ('{ glob = "*" }', b"bytes", None),
        ("{ regex = '(?i)drop\\s+table' }", "x; DROP  table y\ud800", True),
        ("{ regex = '^(a+)+$' }", "a" * 10_000 + "b", False),
        ("{ lt = 2030-01-01 }", datetime.date(2029, 1, 1), True),
        ("{ lt = 2030-01-01T00:00:00Z }", datetime.datetime(2029, 1, 1), None),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_condition_that_cannot_be_evaluated_never_makes_a_call_more_allowed(project, test, value, holds):
    when = f"when = {{ x = {test} }}"
    project.load('default = "deny"' + rule("t", "allow", when))
    assert project.effect("t", {"x": value}) == ("allow" if holds else "deny")
    for effect in ("ask", "deny"):
        project.load('default = "allow"' + rule("t", effect, when))
        assert project.effect("t", {"x": value}) == ("allow" if holds is False else effect)


def test_one_false_condition_settles_a_rule_whatever_the_others(project):
    project.load('default = "allow"' + rule("t", "deny", 'when = { a = { gt = 1 }, b = "x" }'))
    assert project.effect("t", {"b": "y"}) == "allow"
    assert project.effect("t", {"b": "x"}) == "deny"


@pytest.mark.parametrize("key", ['"order.lines.0.price"', "order.lines.0.price"])
def test_dotted_paths_see_into_dataclasses_models_and_lists(project, key):
    class Line(pydantic.BaseModel):
        price: Decimal

    @dataclasses.dataclass
    class Order:
        lines: tuple

    project.load(rule("t", "allow", f"when = {{ {key} = {{ lte = 5 }} }}"))
    assert project.effect("t", {"order": Order((Line(price=5),))}) == "allow"
    assert project.effect("t", {"order": Order((Line(price=6),))}) == "deny"
    assert project.effect("t", {"order": Order(()), "order.lines.0.price": 1}) == "deny"


def test_except_takes_calls_out_of_a_rule(project):
    project.load('default = "allow"' + rule("db.*", "deny", 'except = ["db.get_*", "db.ping"]'))
    assert [project.effect(tool) for tool in ("db.get_a", "db.ping", "db.drop")] == ["allow", "allow", "deny"]


def test_python_rules_rank_as_rules_over_the_whole_call(project):
    def says(effect):
        return [(Rule("check", "*", effect, "check()"), "because")]

    project.load('precedence = "specific"\nallow = ["a"]\ndeny = ["c"]')
    assert project.effect("b", extra=says("allow")) == "allow"
    assert project.effect("c", extra=says("allow")) == "deny"
    assert project.effect("a", extra=says("ask")) == "ask"
    assert project.decide("a", extra=says("deny")).reason == "because"
    assert project.shell("date > out", extra=says("allow")) == "allow"
    assert project.shell("$TOOL", extra=says("allow")) == "ask"


def test_a_standing_approval_answers_only_the_rule_that_asked(project):
    project.load(
        'deny = ["pay_all"]' + rule("pay_*", "ask", 'id = "pay"') + rule("*_big", "ask", 'id = "big"')
    )
    granted = [("pay", "pay_*", "a1")]
    assert project.decide("pay_one", granted=granted).rule.origin == "approval a1"
    assert project.effect("pay_one", granted=granted) == "allow"
    assert [r.id for r in project.decide("pay_big", granted=granted).asking] == ["big"]
    assert project.effect("pay_all", granted=granted) == "deny"
    assert project.effect("pay_one", granted=[("pay", "pay_two", "a1")]) == "ask"


def test_an_ask_carries_every_rules_approvers(project):
    project.load('ask = ["pay"]' + rule("p*", "ask", 'approvers = ["ann", "role:cfo"]\nself_approve = false'))
    asking = project.decide("pay").asking
    assert [(r.approvers, r.self_approve) for r in asking] == [((), True), (("ann", "role:cfo"), False)]


def test_a_rules_id_follows_its_meaning_and_not_its_line():
    def rule_id(text):
        return load_text(text).decide(Call("t", {"x": 1, "y": 1})).rule.id

    first = rule_id(rule("t", "ask", "when = { x = [1, 2], y = 1 }"))
    assert first == rule_id(
        '\nallow = ["u"]' + rule("t", "ask", 'when = { y = 1, x = [2, 1] }\nreason = "r"')
    )
    assert first != rule_id(rule("t", "ask", "when = { x = [1, 3], y = 1 }"))
    assert rule_id('ask = ["u", "t"]') == rule_id(rule("t", "ask"))
    # Standing approvals in users' stores hold these.
    assert (first, rule_id('ask = ["t"]')) == ("fd6acabff0763a33", "8693e84d29722c3a")


def test_an_observing_policy_lets_the_call_run_and_says_what_it_would_have_done(project):
    policy = project.load('mode = "observe"\nallow = ["a"]\ndeny = ["b"]')
    assert policy.observe
    assert project.decide("a").observed is None
    decision = project.decide("b")
    assert (decision.effect, decision.observed.effect, decision.observed.rule.pattern) == (
        "allow",
        "deny",
        "b",
    )
    assert project.write("sayso.toml") == "deny"


def test_an_observing_rule_leaves_the_others_in_force(project):
    project.load('allow = ["a"]\nask = ["b"]' + rule("*", "deny", 'mode = "observe"'))
    outcomes = [(d.effect, d.observed and d.observed.effect) for d in map(project.decide, "abc")]
    assert outcomes == [("allow", "deny"), ("ask", "deny"), ("deny", None)]


def test_an_extended_file_observes_only_its_own_rules(project):
    project.file("trial.toml", 'mode = "observe"\nallow = ["*"]\ndeny = ["a"]')
    project.load('extends = "trial.toml"\ndeny = ["b"]')
    assert (project.effect("a"), project.effect("b")) == ("allow", "deny")


def test_text_from_the_agent_is_escaped_in_reasons(project):
    project.load("")
    assert project.decide("a\x1b[2J" + "b" * 5000).reason.isprintable()


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=5,
)
KEYS = st.sampled_from(["command", "path", "url", "glob", "search", "list", "limit", "x"])


@given(st.sampled_from(["shell", "read", "write", "fetch", "t"]), st.dictionaries(KEYS, ANYTHING) | ANYTHING)
def test_no_arguments_raise_or_get_past_a_deny(tool, args):
    assert load_text('default = "allow"\ndeny = ["*"]').decide(Call(tool, args)).effect == "deny"


def test_an_argument_that_raises_when_read_denies_the_call(project):
    class Broken:
        def __fspath__(self):
            raise OSError("gone")

    project.load('default = "allow"')
    decision = project.decide("read", {"path": Broken()})
    assert (decision.effect, decision.reason[:13]) == ("deny", "Policy error:")


def test_levels_are_declared_built_in_or_parsed(project):
    policy = project.load(
        '[tool.look-up]\nlevel = "none"\n[tool.sh]\nshell = "cmd"\n[tool.save]\nwrite = "to"'
    )
    calls = {
        "none": ("look_up", {}),
        "read_only": ("sh", {"cmd": "ls | wc -l"}),
        "workspace_write": ("shell", {"command": "ls > out"}),
        "network": ("fetch", {"url": "https://example.com"}),
        None: ("shell", {"command": "ls; frobnicate"}),
    }
    assert [policy.level(project.call(*call)) for call in calls.values()] == list(calls)
    assert policy.level(project.call("save")) == "workspace_write"
    assert policy.level(project.call("undeclared")) is None


def test_a_tool_is_hidden_only_if_every_call_of_it_is_denied(project):
    policy = project.load(
        'allow = ["s.*", "read(docs/**)"]\ndeny = ["s.drop"]\n[tool.fs.get]\nread = "path"\n'
        '[tool.fs.put]\nwrite = "path"'
        + rule("s.pay", "deny", "when = { x = { gt = 1 } }")
        + rule("s.admin", "deny", 'agent = "intern"')
        + rule("other.some", "ask", "when = { x = 1 }")
    )
    tools = ["s.get", "s.drop", "s.pay", "s.admin", "other.some", "other.none", "fs.get", "fs.put"]
    hidden = [tool for tool in tools if policy.hides(tool, project.call("t").scope)]
    assert hidden == ["s.drop", "other.none", "fs.put"]
    assert policy.hides("s.admin", project.call("t", agent="intern").scope)
