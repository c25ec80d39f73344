import dataclasses
import pickle

import pytest

import sayso
from sayso import ApprovalRequired, Call, Decision, Rule, Scope, Usage
from sayso._model.values import Encoder, readable

RULE = Rule("r1", "refund", "deny", "sayso.toml:3")


@pytest.mark.parametrize(
    ("value", "change"),
    [
        (Scope(tenant="acme"), {"user": "ana"}),
        (Call("refund", {"amount": 1}, cwd="/srv"), {"tool": "pay"}),
        (RULE, {"effect": "ask"}),
        (Decision("deny", "Too much", rule=RULE), {"reason": "No"}),
        (Usage(input_tokens=3, sums={"pages": 2}), {"output_tokens": 1}),
    ],
)
def test_a_value_is_a_frozen_dataclass(value, change):
    assert value.replace(**change) == dataclasses.replace(value, **change) != value
    assert pickle.loads(pickle.dumps(value)) == eval(
        repr(value), {n: getattr(sayso, n) for n in sayso.__all__}
    )
    with pytest.raises(AttributeError):
        setattr(value, *next(iter(change.items())))


def test_a_copy_is_validated():
    with pytest.raises(ValueError, match="an effect is"):
        Decision("allow").replace(effect="maybe")
    with pytest.raises(ValueError, match="must include"):
        Usage().replace(thinking_tokens=1)


def test_a_value_among_arguments_is_stored_by_its_type_alone():
    assert Encoder().encode(RULE) == {"$opaque": "sayso._model.decision.Rule"}


def test_private_fields_are_not_shown_or_compared(make_guard):
    guard = make_guard('default = "ask"')

    @guard.tool
    def publish():
        pass

    with pytest.raises(ApprovalRequired):
        publish()
    (request,) = guard.store.pending()
    assert request._question and request.replace() == request
    assert "_question" not in repr(request) and "_question" not in readable(request)
