"""A tenant's token sees and changes nothing of another's, on any route."""

import pytest
from web.serving import Server, eventually, leave_in_doubt

from sayso import Guard
from sayso._web.app import ROUTES


def populate(server, tenant):
    """Something of every kind, each of which holds the tenant's name. Gives their ids."""
    agent, args = server.client(f"{tenant}-bot", tenant=tenant), {"note": f"{tenant}-note"}
    boss = server.client(f"{tenant}-boss", "approver", tenant=tenant)
    call = agent.begin("search", args, session="s").json["id"]
    granted = agent.ask("deploy", args)
    assert boss.submit(f"/requests/{granted}/approve", always="forever").status == 303
    assert boss.submit(f"/calls/{call}/correct", reason=f"{tenant}-reason").status == 303
    leave_in_doubt(server, tenant, f"{tenant}-order")
    guard = Guard(server.policy, server.store)
    # Python agents name their own sessions, so two tenants can share a name.
    with guard.run(tenant=tenant, session="shared"):
        guard.tool(lambda note: 1, name="pay")(f"{tenant}-note")
    with guard.run(tenant=tenant), guard.session(f"{tenant}-session", task=f"{tenant}-task"):
        pass
    return agent, boss, [call, granted, agent.ask("publish", args), server.store.in_doubt()[-1].call]


def state(store):
    calls = [(call.id, call.status) for call in store.calls(tenant="globex")]
    return calls, store.pending(), store.standing(), store.in_doubt(), store.halts(), store.corrections()


@pytest.mark.both_stores
def test_no_route_crosses_tenants(server):
    agent, boss, own = populate(server, "acme")
    _, _, ids = populate(server, "globex")
    server.store.halt("globex-halt", tenant="globex")
    server.store.halt("globex-halt", agent="globex-bot")
    correction = server.store.corrections()[-1].correction_id
    eventually(lambda: "acme 1 of 3" in boss.get("/usage").words)
    before, seen = state(server.store), {}
    queries = [{}, {"id": "shared"}, {"id": "globex/s"}, {"tenant": "globex"}, {"session": "shared"}]
    queries += [{"agent": "globex-bot"}, {"text": "note"}, {"have": f"request-{ids[1]} step-{ids[3]}"}]
    forms = [{"outcome": "afresh", "reason": "x", "id": correction}, {"scope": "all"}]
    forms += [{"scope": "tenant", "name": "globex"}, {"scope": "agent", "name": "globex-bot"}]
    for route in ROUTES:
        if not route.kinds or route.path == "/sign-out":
            continue
        for path in {route.path.replace("{id}", it) for it in (*ids, ids[2][:6])}:
            for client in (boss, agent):
                if route.method == "GET":
                    answers = [client.get(path, **query) for query in queries]
                    seen[path] = seen.get(path, "") + answers[0].text
                elif route.operation:
                    answers = [client.post(path), client.post(path, args={"note": "globex-note"})]
                else:
                    answers = [client.submit(path, **form) for form in forms]
                for answer in answers:
                    assert answer.status < 500, path
                    assert answer.status >= 400 or (route.method == "GET" and "{id}" not in route.path), path
                    # A search repeats its own filters.
                    assert "globex" not in answer.words.replace(f"step-{ids[3]}", ""), path
    assert state(server.store) == before
    for path in ("/", "/sessions", "/record", "/record.csv", "/standing", "/corrections", "/api/v1/calls"):
        assert "acme-" in seen[path], path
    assert "5 calls" in boss.get("/usage").words
    assert boss.submit(f"/calls/{own[0]}/correct", reason="x", scope="all").status == 403
    assert boss.submit(f"/calls/{own[3]}/settle", outcome="afresh").status == 303


def test_a_tenant_halts_itself_and_cannot_lift_the_operators_halt(server):
    agent, boss = server.client("bot", tenant="acme"), server.client("boss", "approver", tenant="acme")
    own = {"scope": "tenant", "name": "acme"}
    boss.submit("/halts", **own)
    assert agent.begin("pay").status == 403
    boss.submit("/halts/resume", **own)
    assert agent.begin("pay").status == 201
    server.store.halt("Unpaid", tenant="acme", by="operator")
    assert (boss.submit("/halts", **own).status, boss.submit("/halts/resume", **own).status) == (403, 403)
    assert agent.begin("pay").status == 403


def test_tenants_that_give_a_session_one_name_do_not_share_it(server):
    for tenant, session in (("a", "b/c"), ("a/b", "c"), ("d", "c")):
        server.client(tenant, tenant=tenant).begin("pay", session=session, run=session)
    calls = list(server.store.calls())
    assert len({call.session for call in calls}) == len({call.run for call in calls}) == 3


def test_calls_outside_any_session_share_no_history_between_tokens(store_url, write_policy):
    policy = write_policy('default = "allow"\n[[rule]]\nmatch = "send"\nafter = "browse"\neffect = "deny"')
    with Server(store_url, policy) as server:
        acme, globex = (server.client(name, tenant=name) for name in ("acme", "globex"))
        acme.begin("browse")
        assert (acme.begin("send").status, globex.begin("send").status) == (403, 201)
