"""One decision through `Guard.decide`, among 10 to 10,000 rules, beside three policy engines.

Every engine gets the same rules and calls, parsed beforehand, and each verdict is checked. Half of the
calls are allowed, a quarter denied by a rule, and a quarter match none. sayso is timed twice: with a
store, in which it looks for corrections, as users have it, and before its store exists. Times are CPU time,
and the ratio is to the faster of pycasbin's FastEnforcer and cedarpy.
"""

import json
import random
import tempfile
import time
from pathlib import Path

import cedarpy
from agent_os.policies import PolicyDocument, PolicyEvaluator
from casbin import FastEnforcer
from casbin.model import FastModel, Model
from measure import Result, in_turns, report

from sayso import Guard

SIZES = (10, 1_000, 10_000)
ROUNDS, CALLS = 9, 4_000
#: Peers get the first of the calls: a tenth or, if they try every rule, about this many rules in all.
RULES_A_ROUND = 20_000
NO_STORE = "sayso before its store exists"
CASBIN_MODEL = """
[request_definition]
r = tool, key, amount
[policy_definition]
p = tool, key, cap, eft
[policy_effect]
e = some(where (p.eft == allow)) && !some(where (p.eft == deny))
[matchers]
m = {}
"""


def allows(number):
    return number % 2 == 0


class Names:
    """Rule n names the tool `tool_n`."""

    title = "exact names"
    casbin_matcher, casbin_keys = "r.tool == p.tool", (0, 1)

    def call(self, n):
        return f"tool_{n}", {"account": "any", "amount": 5}

    def sayso(self, n):
        return f'match = "tool_{n}"'

    def casbin(self, n):
        return [f"tool_{n}", "any", "0"]

    def cedar(self, n):
        return f'(principal, action == Action::"tool_{n}", resource)'

    def toolkit(self, n):
        return {"field": "tool", "operator": "eq", "value": f"tool_{n}"}


class Wildcards:
    """Rule n covers `server_n.*`. FastEnforcer's index takes only exact values."""

    title = "wildcards"
    casbin_matcher, casbin_keys = "keyMatch(r.tool, p.tool)", None
    toolkit = None

    def call(self, n):
        return f"server_{n}.search", {"account": "any", "amount": 5}

    def sayso(self, n):
        return f'match = "server_{n}.*"'

    def casbin(self, n):
        return [f"server_{n}.*", "any", "0"]

    def cedar(self, n):
        return f'(principal, action, resource) when {{ context.tool like "server_{n}.*" }}'


class Arguments:
    """Every rule is for `refund`, and tests two arguments. A rule of the toolkit can test only one."""

    title = "argument tests"
    casbin_matcher, casbin_keys = "r.tool == p.tool && r.key == p.key && r.amount <= number(p.cap)", (0, 1)
    toolkit = None

    def call(self, n):
        return "refund", {"account": f"a{n}", "amount": 5}

    def sayso(self, n):
        return f'match = "refund"\nwhen = {{ account = {{ eq = "a{n}" }}, amount = {{ lte = 100 }} }}'

    def casbin(self, n):
        return ["refund", f"a{n}", "100"]

    def cedar(self, n):
        tests = f'context.account == "a{n}" && context.amount <= 100'
        return f'(principal, action == Action::"refund", resource) when {{ {tests} }}'


def with_sayso(rules, size, folder, stored):
    effects = ("deny", "allow")
    tables = (f'[[rule]]\n{rules.sayso(n)}\neffect = "{effects[allows(n)]}"\n' for n in range(size))
    (folder / "sayso.toml").write_text("".join(tables))
    guard = Guard(folder / "sayso.toml", folder / f"{stored}.db")
    if stored:
        guard.store.pending()
    return lambda tool, args: guard.decide(tool, args).effect == "allow"


def with_casbin(rules, size):
    model = FastModel(rules.casbin_keys) if rules.casbin_keys else Model()
    model.load_model_from_text(CASBIN_MODEL.format(rules.casbin_matcher))
    enforcer = FastEnforcer(model, cache_key_order=rules.casbin_keys)
    enforcer.add_function("number", int)
    for n in range(size):
        model["p"]["p"].policy.append([*rules.casbin(n), "allow" if allows(n) else "deny"])
    return lambda tool, args: enforcer.enforce(tool, args["account"], args["amount"])


def with_cedar(rules, size):
    text = "".join(f"{'permit' if allows(n) else 'forbid'} {rules.cedar(n)};" for n in range(size))
    policies, entities = cedarpy.PolicySet.from_str(text), cedarpy.Entities.from_json_str("[]")

    def decide(tool, args):
        request = {"principal": 'Agent::"a"', "action": f'Action::"{tool}"', "resource": 'Tool::"t"'}
        request["context"] = json.dumps({"tool": tool, **args})
        return cedarpy.is_authorized(request, policies, entities).allowed

    return decide


def with_toolkit(rules, size):
    listed = [
        {"name": f"r{n}", "condition": rules.toolkit(n), "action": "allow" if allows(n) else "deny"}
        for n in range(size)
    ]
    evaluator = PolicyEvaluator([PolicyDocument(rules=listed, defaults={"action": "deny"})])
    return lambda tool, args: evaluator.evaluate({"tool": tool, **args}).allowed


def batch(decide, calls):
    def run():
        for tool, args, expected in calls:
            assert decide(tool, args) == expected, (tool, args)

    return run


def compare(rules, size, folder):
    chance, calls = random.Random(size), []
    for index in range(CALLS):
        even = chance.randrange(0, size, 2)
        n = (even, even + 1, even, even + size)[index % 4]
        calls.append((*rules.call(n), n < size and allows(n)))
    some = calls[: CALLS // 10]
    few = some[: max(4, RULES_A_ROUND // size // 4 * 4)]
    engines = {
        "sayso": (with_sayso(rules, size, folder, True), calls),
        NO_STORE: (with_sayso(rules, size, folder, False), calls),
        "pycasbin": (with_casbin(rules, size), some if rules.casbin_keys else few),
        "cedarpy": (with_cedar(rules, size), few),
    }
    if rules.toolkit:
        engines["Microsoft's toolkit"] = with_toolkit(rules, size), few
    batches = {name: batch(*engine) for name, engine in engines.items()}
    times = in_turns(batches, ROUNDS if size < 10_000 else 5, time.process_time)
    return {name: times[name] / len(given) for name, (_, given) in engines.items()}


def measure():
    for rules in (Names(), Wildcards(), Arguments()):
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                seconds = compare(rules, size, Path(folder))
            fastest = min(("pycasbin", "cedarpy"), key=seconds.get)
            work = f"A decision among {size:,} rules with {rules.title}"
            yield Result(work, seconds, fastest)


if __name__ == "__main__":
    report(measure())
