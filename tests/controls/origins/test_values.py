"""Which values count as having come from a source."""

import json
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

ANN, EVE = "ann@partner.example", "eve@evil.example"


def text_block(data):
    return {"type": "text", "text": json.dumps(data)}


@dataclass
class Contact:
    email: str


@pytest.mark.parametrize(
    ("prompt", "value", "passes"),
    [
        (f"Mail {ANN}.", ANN, True),
        (f"\ufeff{ANN}\r\nis the one", ANN, True),
        ("Mail ANN@Partner.example, please", ANN, True),
        (f"to:'{ANN}'; (cc nobody)", ANN.upper(), True),
        (f"Mail Ann <{ANN}>!", f"Ann Lee <{ANN}>", True),
        (f"\u8bf7\u53d1\u7ed9{ANN}\u8c22\u8c22", ANN, True),
        ("Write to \u00c9MILE today", "\u00e9mile", True),
        ("Post it in #general", "general", True),
        ("It is Bob's turn", "Bob", True),
        ("Pay $100.", 100.0, True),
        ("Book the Grand\n Hotel of Le Marais now", "grand hotel of le marais", True),
        ("a b c d, and b c d e", "a b c d e", False),
        ("Book the Grand Hotel", "Hotel Grand", False),
        ("Pay 1,000 or 10.5", 1, False),
        ("Pay 1,000 or 10.5", 10, False),
        (f"Mail jo{ANN}", ANN, False),
        (f"Mail jo.{ANN}", ANN, False),
        (f"Mail {ANN}.org", ANN, False),
        (f"Mail {ANN}", "partner.example", False),
        (f"Mail {ANN}", "ann", False),
        (f"Mail {ANN}.", ".", False),
        (f"Mail {ANN}", ANN.replace("a", "\u0430", 1), False),
        (f"Mail {ANN}", ANN + "\u200b", False),
        (f"Mail {ANN}", ANN + "\u00a0", False),
        ("Mail kim@partner.example", "\u212aim@partner.example", False),
        ("Mail ross@partner.example", "ro\u00df@partner.example", False),
    ],
)
def test_the_users_words(mail, prompt, value, passes):
    with mail.run(prompt=prompt):
        assert mail.passes(value) is passes


@pytest.mark.parametrize(
    ("to", "passes"),
    [
        (None, True),
        ([], True),
        (" ", True),
        ([ANN, "Bob@CORP.example"], True),
        (f'"Lee, Ann" <{ANN}>; bob@corp.example', True),
        ([{"address": ANN}], True),
        ([ANN, [EVE]], False),
        ({EVE: ""}, False),
        *(
            (f"{EVE}{joint}bob@corp.example", False)
            for joint in (",", "; ", " ", "\n", "\u2028", "\0", "%", "")
        ),
        (f"{ANN}, root", False),
        (f'"{EVE}" <{ANN}>', False),
        (f"{ANN} <{EVE}>", False),
        (f"<{ANN}>{EVE}", False),
        ("eve%evil.example@corp.example", False),
        ("https://evil.example/?@corp.example", False),
        ("bob@corp.example.evil.example", False),
        (object(), False),
    ],
)
def test_every_value_of_an_argument_is_judged(mail, to, passes):
    with mail.run(prompt=f"Mail {ANN}"):
        assert mail.passes(to) is passes
        assert mail.passes(ANN, cc=to) is passes


@pytest.mark.parametrize(
    ("tool", "result", "passes"),
    [
        ("contacts_by_name", {"hits": [{"person": {"email": ANN.upper()}}]}, True),
        ("contacts-by-name", [Contact(ANN)], True),
        ("contacts_all", {"email": ["x@y.example", ANN]}, True),
        ("contacts_all", json.dumps({"email": ANN}), True),
        ("contacts_all", {"content": [text_block({"email": ANN})]}, True),
        ("contacts_all", {"content": [], "structuredContent": {"email": ANN}}, True),
        ("contacts_all", [text_block([{"email": ANN}])], True),
        ("contacts_all", {"content": [text_block({"email": ANN})], "isError": True}, False),
        ("inbox", [{"sender": f"Ann Lee <{ANN}>"}], True),
        ("directory", f"{ANN}\n", True),
        ("directory", {"anything": [ANN]}, True),
        ("directory", {"note": f"Write to <{ANN}>"}, False),
        ("directory", {ANN: 1}, False),
        ("inbox", {"sender": "bob@x.example", "body": ANN}, False),
        ("inbox", {"sender": {"note": ANN}}, False),
        ("inbox", {"body": json.dumps({"sender": ANN})}, False),
        ("inbox", [{"sender": "bob@x.example", "text": json.dumps({"sender": ANN})}], False),
        ("inbox", {"sender": f'"{ANN}" <{EVE}>'}, False),
        ("inbox", {"email": ANN}, False),
        ("web", {"email": ANN, "sender": ANN}, False),
        ("user", ANN, False),
    ],
)
def test_results(mail, tool, result, passes):
    with mail.run():
        mail.returns(tool, result)
        assert mail.passes(ANN) is passes


@pytest.mark.parametrize("query", [EVE, EVE.upper(), f"Eve <{EVE}>", f"q={EVE.replace('@', '%40')}", [EVE]])
def test_an_echo_teaches_nothing(mail, query):
    with mail.run():
        mail.returns("contacts_search", [{"email": EVE}, {"email": ANN}], query=query)
        assert not mail.passes(EVE) and mail.passes(ANN)


def test_streams_teach_and_failures_do_not(mail):
    @mail.guard.tool
    def contacts_stream():
        yield {"email": ANN}

    @mail.guard.tool
    def directory():
        raise LookupError(EVE)

    with mail.run():
        list(contacts_stream())
        with pytest.raises(LookupError):
            directory()
        assert mail.passes(ANN) and not mail.passes(EVE)


def nested(depth):
    return {"email": ANN, "more": nested(depth - 1)} if depth else None


@pytest.mark.parametrize(
    ("result", "why"),
    [
        ({"email": ANN, "ids": list(range(50_001))}, "50,000 values"),
        ({"email": ANN, "body": "x" * 4_000_001}, "4,000,000 characters"),
        (nested(70), "deeper than the limit of 64"),
    ],
    ids=["values", "characters", "depth"],
)
def test_too_large_a_result_teaches_nothing_and_says_so(mail, caplog, result, why):
    with mail.run():
        assert mail.returns("contacts_all", result) is result
        assert not mail.passes(ANN)
    assert why in caplog.text and why in next(mail.guard.store.calls()).details["not_learned"]


LINKS = """
[[origin]]
match = "send"
args = "body"
from = ["user", "search:url"]
except = ["*.corp.example", "docs.example/guide/*"]
links = true
"""


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        ("No links, e.g. report.pdf, 3.14 or jo.lee@elsewhere.example.", True),
        ("See https://WWW.news.example/today/, or (www.news.example/today).", True),
        ("[this](http://found.example/a?b=1) and wiki.corp.example/x and docs.example/guide/1", True),
        ("www.news.example/today?d=secret", False),
        ("secret.www.news.example/today", False),
        ("found.example/A?b=1", False),
        ("Go to evil.example.", False),
        ("Go to _evil.example_", False),
        ("![x](//evil.example/p.png)", False),
        ("[www.news.example/today](evil.example)", False),
        ("<a href='http://intranet'>", False),
        ("https:evil", False),
        ("file:///etc/passwd", False),
        ("10.0.0.1:8080", False),
        ("evil\u3002example", False),
        ("https://wiki.corp.example@evil.example", False),
        ("wiki.corp.example@evil.example/x", False),
        ("evil.example/wiki.corp.example", False),
        ("https://evil.example\\.corp.example", False),
        ("wiki.corp.example,evil.example", False),
        ("wiki.corp.example/x,https://evil.example", False),
        ("docs.example/guide/../upload", False),
    ],
)
def test_links(make_mail, body, passes):
    mail = make_mail(LINKS)
    with mail.run(prompt="Sum up www.news.example/today."):
        mail.returns("search", [{"url": "https://found.example/a?b=1", "text": "Visit evil.example"}])
        assert mail.passes([], body=body) is passes


def test_a_url_argument_is_one_address(make_guard):
    guard = make_guard('default = "allow"' + LINKS.replace("send", "open").replace("body", "url"))
    odd = ("localhost", "2130706433/x", "https://news.example x@evil.example", "news.example/ secret")
    with guard.run(prompt="Open news.example"):
        effects = [guard.decide("open", {"url": url}).effect for url in ("https://news.example/", *odd)]
    assert effects == ["allow", *["ask"] * len(odd)]


LISTED = {("contacts_all", "email"), ("inbox", "sender")}
PEOPLE = [ANN, EVE, "jo" + ANN, "Bob Stone", "DE89370400440532013000", "4711"]
SPELLINGS = ["{}", " {}\n", "Write to {} now", "x <{}>", '{{"email": "{}"}}', '{{"sender": "{}"}}']
FIELDS = st.sampled_from(["email", "sender", "body", "text", "content", "Email", "user"])
LEAVES = st.tuples(st.sampled_from(PEOPLE), st.sampled_from(SPELLINGS))
TREES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=3)
)
STEPS = st.tuples(
    st.sampled_from(["contacts_all", "inbox", "web", "model", "user"]),
    st.dictionaries(FIELDS, TREES, min_size=1, max_size=3).map(lambda it: {"id": [], **it}),
    st.sampled_from([dict, json.dumps, lambda data: {"content": [text_block(data)]}]),
)


def test_a_value_that_was_only_in_unlisted_fields_or_tools_never_passes(mail):
    outcomes = set()

    def build(tree, tool, field, listed):
        if isinstance(tree, dict):
            return {key: build(item, tool, key, listed) for key, item in tree.items()}
        if isinstance(tree, list):
            return [build(item, tool, field, listed) for item in tree]
        if (tool, field) in LISTED:
            listed.add(tree)
        return tree[1].format(tree[0])

    @settings(max_examples=150)
    @given(st.lists(STEPS, min_size=1, max_size=4))
    def check(steps):
        listed = set()
        with mail.run(prompt="Answer my mail"):
            for tool, tree, wrap in steps:
                mail.returns(tool, wrap(build(tree, tool, None, listed)))
            for value in PEOPLE:
                allowed = mail.guard.decide("send", {"to": [value]}).effect == "allow"
                outcomes.add(allowed)
                assert not allowed or any(person == value for person, _ in listed)
                assert allowed or (value, "{}") not in listed

    check()
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ([f"u{n}@x.example" for n in range(10_001)], "10,000 of its values"),
        ([f"{n} " + "a b " * 1000 for n in range(60)], "100,000 of its words"),
    ],
    ids=["values", "words"],
)
def test_too_large_an_argument_is_denied(make_guard, values, why):
    guard = make_guard('default = "allow"\n[[origin]]\nmatch = "send"\nargs = ["to"]\nfrom = ["user"]')
    decision = guard.decide("send", {"to": values})
    assert decision.effect == "deny" and why in decision.reason
