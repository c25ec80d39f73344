"""The index against a reference that tries every rule, and shares no code with it."""

import json
import random
import re
from fnmatch import fnmatchcase

import pytest

from sayso._model.call import Call, Scope
from sayso._policy import conditions
from sayso._policy.load import load_text
from sayso._policy.match import globs
from sayso._policy.match.index import RuleIndex

EFFECTS = ["allow", "ask", "deny"]
VALUES = [0, 1, 2, 3, 2.5, 7, "a", "ab", "ba", "abc", "", True, False, None, [1]]


def text(rng, letters, longest=5):
    return "".join(rng.choices(letters, k=rng.randint(1, longest)))


def some_test(rng):
    low = rng.randint(0, 4)
    return rng.choice(
        [
            {"eq": rng.choice(VALUES[:-2])},
            {"in": rng.sample(VALUES[:-2], 3)},
            {rng.choice(["gt", "gte", "lt", "lte"]): rng.choice([1, 2.5, 3])},
            {rng.choice(["gt", "gte"]): low, rng.choice(["lt", "lte"]): low + rng.randint(-1, 4)},
            {"glob": text(rng, "ab*", 3)},
            {"regex": rng.choice(["^a", "^ab?", "ab*c", "b$", "a|c", "^ab{0}", "ba", "^a.c", "ab+"])},
        ]
    )


def some_rule(rng, number):
    rule = {"id": f"r{number}", "effect": rng.choice(EFFECTS)}
    rule["match"] = rng.choice(["a*", "ab", text(rng, "abc*"), text(rng, "abc**", 7)])
    if rng.random() < 0.8:
        rule["when"] = {name: some_test(rng) for name in rng.sample("xy", rng.randint(1, 2))}
    for key, value in (("tenant", rng.choice("st")), ("except", text(rng, "abc*")), ("after", "f")):
        if rng.random() < 0.2:
            rule[key] = value
    return rule


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return "[" + ",\n".join(map(toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def sort(value):
    return float if type(value) is int else type(value)


def naive_test(operator, operand, value):
    choices = operand if operator == "in" else [operand]
    alike = [choice for choice in choices if sort(choice) is sort(value)]
    if not alike:
        return None
    return {
        "eq": lambda: value in alike,
        "in": lambda: value in alike,
        "gt": lambda: value > operand,
        "gte": lambda: value >= operand,
        "lt": lambda: value < operand,
        "lte": lambda: value <= operand,
        "glob": lambda: fnmatchcase(value, operand),
        "regex": lambda: bool(re.search(operand, value)),
    }[operator]()


def naive_match(rule, call, seen):
    results = [
        naive_test(operator, operand, call.args.get(name))
        for name, test in rule.get("when", {}).items()
        for operator, operand in test.items()
    ]
    return (
        fnmatchcase(call.tool, rule["match"])
        and not fnmatchcase(call.tool, rule.get("except", ""))
        and rule.get("tenant", call.scope.tenant) == call.scope.tenant
        and ("after" not in rule or rule["after"] in seen)
        and False not in results
        and (None not in results or rule["effect"] != "allow")
    )


def naive_effect(matching, precedence):
    def strictness(rule):
        return EFFECTS.index(rule["effect"])

    def specificity(rule):
        return len(rule["match"].replace("*", "")) + 1000 * ("*" not in rule["match"]), strictness(rule)

    if not matching:
        return "ask"
    best = max(matching, key=specificity if precedence == "specific" else strictness)
    if best["effect"] == "allow":
        best = max([best, *(rule for rule in matching if "after" in rule)], key=strictness)
    return best["effect"]


@pytest.mark.parametrize("seed", range(60))
def test_the_index_agrees_with_the_reference_in_any_order_of_rules(seed):
    rng = random.Random(seed)
    rules = [some_rule(rng, number) for number in range(rng.choice([3, 20, 120]))]
    precedence = rng.choice(["strict", "specific"])
    policy, shuffled = (
        load_text(f'default = "ask"\nprecedence = "{precedence}"\nrule = {toml(order)}')
        for order in (rules, rng.sample(rules, len(rules)))
    )
    for _ in range(150):
        args = {name: rng.choice(VALUES) for name in "xy" if rng.random() < 0.9}
        call = Call(rng.choice(["ab", text(rng, "abc", 7)]), args, Scope(tenant=rng.choice(["s", "t", None])))
        seen = rng.choice([set(), {"f"}])
        matching = [rule for rule in rules if naive_match(rule, call, seen)]
        decision = policy.decide(call, seen=seen)
        assert sorted(rule.id for rule in decision.rules) == sorted(rule["id"] for rule in matching)
        assert decision.effect == naive_effect(matching, precedence)
        assert summary(shuffled.decide(call, seen=seen)) == summary(decision)
        # An approval that answers nothing changes nothing.
        assert policy.decide(call, seen=seen, granted=[("none", "*", "a")]) == decision


def summary(decision):
    ids = [[rule.id for rule in rules] for rules in (decision.rules, decision.asking)]
    return decision.effect, decision.rule and decision.rule.id, ids


def joined(rng, glue, pieces):
    return glue.join(rng.choices(pieces, k=rng.randint(1, 3)))


def some_pattern(rng):
    path = rng.choice(["", "/", "~/", "//"]) + joined(rng, "/", ["a", "B", "*", "**", "*.b", "a?", "[ab]"])
    page = rng.choice(["", "/a", "/a/", "/A/*", "/*b", "/a?q"])
    return rng.choice(
        [
            f"shell({joined(rng, ' ', ['cat', 'rm', 'a', '*', 'a*', '-r', '*b'])})",
            f"read({path}{rng.choice(['', '/'])})",
            f"write({path})",
            f"fetch({joined(rng, '.', ['a', 'b', '*'])}{page})",
        ]
    )


def some_call(rng):
    path = rng.choice(["", "~/", "/"]) + joined(rng, "/", ["a", "B", "ab", "a.b"])
    url = f"https://{joined(rng, '.', 'ab')}/{joined(rng, '/', ['a', 'A', 'ab', '', '%61', 'a?q'])}"
    program = rng.choice(["cat", "rm -r", "rm", "curl"])
    command = f"{program} {rng.choice([path, url, 'a', 'a $X', '$X b'])}"
    tool = rng.choice(["shell", "read", "write", "fetch"])
    return Call(tool, {"command": command, "path": path, "url": url}, cwd="/nowhere")


@pytest.mark.parametrize("seed", range(20))
def test_commands_paths_and_addresses_match_as_with_no_index_and_in_any_order(seed, monkeypatch):
    rng = random.Random(seed)
    rules = [{"id": f"r{n}", "match": some_pattern(rng), "effect": rng.choice(EFFECTS)} for n in range(80)]
    start = f'precedence = "{rng.choice(["strict", "specific"])}"\nrule = '
    policy, shuffled = (
        load_text(start + toml(order), "/nowhere/sayso.toml")
        for order in (rules, rng.sample(rules, len(rules)))
    )
    calls = [some_call(rng) for _ in range(60)]
    indexed = [policy.decide(call) for call in calls]
    assert not [decision for decision in indexed if decision.reason.startswith("Policy error")]
    assert [summary(shuffled.decide(call)) for call in calls] == list(map(summary, indexed))
    monkeypatch.setattr(RuleIndex, "_candidates", lambda self, subject: range(len(self._groups)))
    assert [policy.decide(call) for call in calls] == indexed


@pytest.mark.parametrize(
    ("terms", "tool", "value"),
    [
        ('match = "svc{n}_*"', "svc77_get", None),
        ('match = "svc_*_op{n}"', "svc_a_op77", None),
        ('match = "*_op{n}_*"', "a_op77_b", None),
        ('match = "t", when = {{ kind = "same", x = "k{n}" }}', "t", "k77"),
        ('match = "t", when = {{ x = {{ gte = {n}, lt = {n}.5 }} }}', "t", 77),
        ('match = "t", when = {{ x = {{ glob = "*@d{n}.test" }} }}', "t", "a@d77.test"),
        ('match = "t", when = {{ x = {{ regex = "^u{n}-.+" }} }}', "t", "u77-a"),
    ],
)
def test_a_decision_tries_few_of_many_rules(terms, tool, value, monkeypatch):
    rules = ",\n".join(f'{{ effect = "allow", {terms.format(n=n)} }}' for n in range(1000))
    policy = load_text(f"rule = [{rules}]")
    tried = []
    fits, holds = globs.fits, conditions.holds
    monkeypatch.setattr(globs, "fits", lambda *args: tried.append(args) or fits(*args))
    monkeypatch.setattr(conditions, "holds", lambda *args: tried.append(args) or holds(*args))
    assert policy.decide(Call(tool, {"x": value, "kind": "same"})).effect == "allow"
    assert 0 < len(tried) < 10
