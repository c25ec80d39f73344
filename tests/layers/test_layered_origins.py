"""Origins across layers: each is judged by itself, so a lower file can only add to them."""

from sayso._model.call import Call
from sayso._policy import host_default

ORIGIN = '[[origin]]\nmatch = "send"\nargs = "to"\nid = "known"\nfrom = "user"\n'


def test_an_unaccepted_origin_tightens_and_allows_nothing(desk):
    desk.write(user='default = "deny"\nallow = ["send"]')
    desk.write(project=ORIGIN.replace('"send"', '["send", "other"]'))
    assert (desk.effect("send", to="eve"), desk.effect("other", to="eve")) == ("ask", "deny")


def test_nothing_lifts_a_locked_files_origin(desk):
    lower = f'precedence = "specific"\nallow = ["send"]\n{ORIGIN}except = "*"\nmode = "observe"'
    desk.write(managed=f'locked = true\ndefault = "allow"\n{ORIGIN}', project=f'mode = "observe"\n{lower}')
    desk.trust()
    assert desk.effect("send", to="eve") == "ask"


def test_a_standing_approval_of_a_lower_origin_does_not_answer_a_higher_one(desk):
    desk.write(user=f'default = "allow"\n{ORIGIN}', project=ORIGIN)
    desk.trust()
    policy, call = desk.policy(), Call("send", {"to": "eve"})
    lower = policy.origins[1].rules[0].id
    assert policy.decide(call, granted=[(lower, "*", "1")]).effect == "ask"
    assert policy.decide(call, granted=[(lower, "*", "1"), ("known", "*", "2")]).effect == "allow"


def test_a_doubt_is_never_left_to_the_host(desk):
    desk.write(user=f'default = "host"\n{ORIGIN}')
    assert host_default.may_be_left_to_host(desk.decide("send", {}))
    assert not host_default.may_be_left_to_host(desk.decide("send", {"to": "eve"}))
