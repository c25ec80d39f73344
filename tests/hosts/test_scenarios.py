"""The same policy gives the same outcome on each real client."""

import time

POLICY = """
default = "deny"
allow = ["shell(./act fine*)"]
ask = ["shell(./act risky*)"]
deny = ["shell(./act banned)"]
"""


def next_request(client):
    deadline = time.monotonic() + 60
    while not (pending := client.listing("pending")):
        assert time.monotonic() < deadline, "no call was held"
    return pending[0]["id"]


def record(client):
    return [(call["args"]["command"], call["effect"], call["status"]) for call in client.listing("log")]


def test_allow_and_deny(client):
    client.govern(POLICY)
    ran, shown = client.run("./act fine", "./act fine && ./act banned")
    assert ran == ["fine"]
    assert "did fine" in shown[0] and "shell(./act banned)" in shown[1]
    assert record(client) == [
        ("./act fine", "allow", "ok"),
        ("./act fine && ./act banned", "deny", "refused"),
    ]
    client.sayso("verify")


def test_ask_then_approve_and_ask_then_reject(client):
    def answer():
        client.sayso("approve", next_request(client))
        client.sayso("reject", next_request(client), "--reason", "not on a Friday")

    client.govern(POLICY, "--ask", "queue")
    ran, shown = client.run("./act risky1", "./act risky2", meanwhile=answer)
    assert ran == ["risky1"]
    assert "did risky1" in shown[0] and "not on a Friday" in shown[1]
    assert record(client) == [("./act risky1", "ask", "ok"), ("./act risky2", "ask", "refused")]


def test_budget(client):
    client.govern(POLICY + '[[limit]]\nmatch = "shell"\nper = "session"\ncalls = 2')
    ran, shown = client.run("./act fine1", "./act fine2", "./act fine3", finishes=False)
    assert ran == ["fine1", "fine2"] and "did fine2" in shown[1]
    assert "2 calls" in client.listing("log")[2]["error"]


def test_mask(client):
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    (client.project / "fine.txt").write_text(f"before {token} after\n")
    client.govern(POLICY + '[[check]]\ndetect = ["secrets"]\non = "output"\naction = "mask"')
    ran, (shown,) = client.run("./act fine")
    assert ran == ["fine"] and "before" in shown and "after" in shown
    assert token[4:] not in shown + client.sayso("log", "--json")


def test_halt(client):
    client.govern(POLICY)
    client.sayso("halt", "--reason", "fire drill")
    assert client.run("./act fine", finishes=False).ran == []
    assert "fire drill" in client.listing("log")[0]["error"]


def test_a_broken_hook_stops_the_call(client):
    client.govern(POLICY)
    (client.project / "sayso.toml").write_text("allow = [")
    ran, shown = client.run("./act fine")
    assert ran == [] and "sayso.toml" in shown[0]

    (client.project / "sayso.toml").write_text(POLICY)
    client.settings.write_text(client.settings.read_text().replace(" -EP ", "-gone -EP "))
    ran, shown = client.run("./act fine")
    assert ran == [] and "sayso doctor" in shown[0]
