"""examples/support_agent, through its HTTP API."""

from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from sayso import Store

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "support_agent"


@pytest.fixture
def client(monkeypatch, store_url):
    monkeypatch.syspath_prepend(EXAMPLE)
    from app import create_app

    with TestClient(create_app(store_url)) as opened:
        yield opened


def test_refunds_are_approved_and_limited_within_each_tenant(client, store_url, cli):
    def post(who, path, **body):
        return client.post(path, json=body, headers={"Authorization": f"Bearer {who}"})

    def say(who, text, ticket=1):
        return post(who, f"/tickets/{ticket}", text=text).json()

    def listed(who):
        return [
            it["id"] for it in client.get("/approvals", headers={"Authorization": f"Bearer {who}"}).json()
        ]

    assert post("nobody", "/tickets/1", text="hello").status_code == 401
    found = say("acme-ann", "where is A1")["reply"]
    assert found.startswith("sent to") and "jo@" not in found
    assert say("globex-gil", "where is A1") == {"reply": "There is no such order"}
    assert say("acme-ann", "refund 20 on A1") == {"reply": "Refunded 20 on A1"}

    (large,) = say("acme-ann", "refund 250 on A1")["waiting_for"]
    assert (listed("acme-max"), listed("globex-mia")) == ([large], [])
    assert post("acme-ann", "/tickets/1", text="well?").status_code == 409
    assert post("globex-mia", f"/approvals/{large}", approve=True).status_code == 404
    assert post("acme-ann", f"/approvals/{large}", approve=True).status_code == 403
    assert post("acme-max", f"/approvals/{large}", approve=True).json() == {"reply": "Refunded 250 on A1"}
    assert post("acme-max", f"/approvals/{large}", approve=True).status_code == 403

    assert "300" in say("acme-ann", "refund 40 on A1")["reply"]
    (other,) = say("globex-gil", "refund 90 on G1")["waiting_for"]
    told = post("globex-mia", f"/approvals/{other}", approve=False, reason="It was delivered").json()
    assert told == {"reply": "Rejected by mia: It was delivered"}

    with Store(store_url) as store:
        store.halt("unpaid bill", tenant="acme")
        assert post("acme-ann", "/tickets/2", text="hello").status_code == 429
        assert say("globex-gil", "refund 40 on G1") == {"reply": "Refunded 40 on G1"}
        assert store.verify().ok
    assert client.app.state.paid == [("acme", "A1", 20), ("acme", "A1", 250), ("globex", "G1", 40)]
    assert cli("test", "--policy", EXAMPLE / "sayso.toml").returncode == 0
