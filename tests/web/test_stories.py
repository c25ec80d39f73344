"""A call reads as one story on every page, in exports and in `sayso log`. These run in Chromium."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect
from web.serving import ForkedServer, eventually

from sayso import ApprovalRequired, Guard, Refused, Usage, report_usage
from sayso._model.call import Scope
from sayso._store import record

pytestmark = pytest.mark.both_stores

POLICY = """
default = "ask"
allow = ["pay", "read", "spend"]
deny = ["drop_table"]

[[limit]]
match = "refund"
calls = 2

[[limit]]
match = "pay"
per = "user"
calls = 1

[[limit]]
id = "plan"
match = "spend"
per = "tenant"
window = "1d"
usd = 1
estimate = 0.1
"""


@pytest.fixture
def server(store_url, write_policy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Kolkata")
        running = ForkedServer(store_url, write_policy(POLICY))
    with running:
        yield running


class Agent:
    def __init__(self, server):
        self.guard = Guard(server.policy, server.store, approver="queue")

    def __call__(self, tool, gives=None, scope=None, **args):
        """Make a call, and return its request's id if it is held."""

        def run(**args):
            if isinstance(gives, Exception):
                raise gives
            return gives

        with self.guard.run(**{"session": "s", "agent": "Bot", **(scope or {})}), suppress(Refused, KeyError):
            try:
                self.guard.tool(run, name=tool)(**args)
            except ApprovalRequired as held:
                return held.id


@pytest.fixture
def call(server):
    return Agent(server)


def found(page, server, query):
    page.goto(f"{server.url}/record?{query}")
    return page.locator("#found li")


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("button", name=name).click()
    text = Path(started.value.path()).read_text("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)) if name == "CSV" else map(json.loads, text.splitlines()))


def test_a_request_its_answer_and_its_call_are_one_thing(server, call, open_as, cli):
    store, page = server.store, open_as()
    first, late = call("refund", order="A1"), call("refund", order="A3")
    call("refund", order="A1")
    # The summaries are made now, and must take back what they have counted.
    expect(found(page, server, "status=waiting")).to_have_count(2)
    store.approve(first, by="maria")
    store.approve(late, by="maria")
    call("refund", order="A1")
    store.approve(call("refund", order="A2"), by="maria")
    call("refund", KeyError("no such order"), order="A2")
    call("refund", order="A3")
    store.reject(call("deploy", to="prod"), "Not on Friday", by="omar")
    store.approve(call("mail", to="ann"), always="forever", by="omar")
    call("mail", to="ann")
    store.approve(call("mail", to="bob"), by="omar")
    call("mail", to="eve")
    for _ in range(2):
        call("pay", scope={"user": "ann"})
    outcomes = ["ok", "failed", "limited", "rejected", "ok", "approved", "waiting", "ok", "limited"]

    rows = found(page, server, "")
    expect(page.locator("#total")).to_have_text("9 calls")
    expect(rows.locator(".approver")).to_have_text(
        ["", "", "", *["Approved by omar"] * 2, "Rejected by omar", *["Approved by maria"] * 3]
    )
    table, lines = download(page, "CSV")[::-1], download(page, "JSON Lines")[::-1]
    assert [it["outcome"] for it in table] == [it["outcome"] for it in lines] == outcomes
    assert "2 calls of refund" in table[2]["reason"] and "1 calls of pay" in table[8]["reason"]
    assert (table[3]["status"], table[3]["error"]) == ("refused", "Rejected by omar: Not on Friday")

    expect(found(page, server, "effect=deny")).to_contain_text(["pay", "Not on Friday", "2 calls of refund"])
    expect(page.locator("#total")).to_have_text("3 calls")
    expect(found(page, server, "status=waiting")).to_contain_text(["eve"])
    expect(found(page, server, "approver=MARIA&status=failed")).to_contain_text(["KeyError: 'no such order'"])
    page.goto(f"{server.url}/usage")
    expect(page.locator(".legend span")).to_have_text(["1 allowed", "5 asked", "3 denied"])

    page.goto(f"{server.url}/session?id=s")
    expect(page.locator(".lead")).to_contain_text("1 allowed · 5 asked · 3 denied")
    moments = page.locator(".timeline li")
    expect(moments).to_have_count(9)
    expect(moments.nth(1)).to_contain_text("failed Approved by maria. KeyError")
    expect(moments.nth(1)).to_have_class("deny")
    expect(moments.nth(2)).to_contain_text("over a limit Approved by maria.")
    moments.last.get_by_role("link").click()
    expect(page.locator(".why")).to_contain_text("1 calls of pay per user")
    page.goto(f"{server.url}/calls/{next(store.calls()).id}")
    expect(page.locator("article .badge")).to_have_text("ran")
    expect(page.get_by_text("Held for approval")).to_have_count(2)

    logged = [
        json.loads(line) for line in cli("log", "--json", "--store", server.location).stdout.splitlines()
    ]
    assert [it["outcome"] for it in logged if not it["superseded_by"]] == outcomes
    assert (logged[0]["status"], logged[0]["superseded_by"]) == ("held", lines[0]["id"])
    text = cli("log", "--limit", "9", "--store", server.location).stdout
    assert [line.split()[4] for line in text.splitlines() if not line.startswith(" ")] == outcomes


def test_a_wait_that_always_ends_is_one_story_and_an_open_review_follows_it(server, call, open_as):
    store, page = server.store, open_as()
    call("read", path="/a")
    call.guard = Guard(server.policy, store, approver="queue", wait=30)
    with ThreadPoolExecutor() as pool:
        for to in ("ann", "bob"):
            pool.submit(call, "mail", to=to)
        first, second = eventually(lambda: len(waiting := store.pending()) == 2 and waiting)
        page.goto(f"{server.url}/session?id=s")
        expect(page.locator("#review")).to_contain_text("Waiting for an answer 2")
        store.approve(first.id, always="session", pattern="mail", by="omar")
    expect(page.locator("#review")).not_to_contain_text("Waiting")
    assert {it.details["request"] for it in store.calls(tool="mail")} == {first.id, second.id}
    page.reload()
    moments = page.locator(".timeline li")
    expect(moments.locator("small")).to_have_text(["ran", *["ran Approved by omar."] * 2])
    moments.last.get_by_role("link").click()
    expect(page.locator(".why")).to_have_text("Approved by omar.")
    expect(page.locator("#happened")).to_contain_text("as request")


def test_a_cost_leads_to_its_calls_and_a_long_review_waits_to_be_asked_for(server, call, open_as):
    spend = call.guard.tool(lambda usd: report_usage(Usage(usd=usd)), name="spend")
    with call.guard.run(session="s"):
        for cents in range(1, 23):
            spend(cents / 1000)
    call("read", path="/free")
    outside = {"usd": "0.5", "input_tokens": 7}
    server.store._database.write(lambda tx: record.append(tx, "usage", outside, scope=Scope(session="s")))
    page = open_as()
    page.goto(f"{server.url}/session?id=s")
    page.get_by_role("link", name="$0.753").click()
    expect(page.locator("#cost")).to_be_in_viewport()
    expect(page.locator("#cost li > b")).to_contain_text(["$0.50", "$0.022", "$0.021", "$0.003"])
    expect(page.locator("#cost li").first).to_contain_text("did not go through sayso")
    costliest = page.locator("#cost li").nth(1).get_by_role("link")
    expect(costliest).to_have_attribute("href", f"/calls/{list(server.store.calls())[-2].id}")
    page.get_by_role("link", name="And 2 cheaper").click()
    expect(page.locator("#total")).to_have_text("22 calls")
    expect(page.locator("#found li").last).to_contain_text("$0.001")

    hay = {"tool": "hay", "effect": "allow", "scope": Scope(session="s")}
    server.store._database.write(
        lambda tx: [record.append(tx, "call", {}, call=str(n), **hay) for n in range(1980)]
    )
    page.goto(f"{server.url}/session?id=s")
    expect(page.locator("#review")).to_have_count(0)
    page.get_by_role("link", name="Review all 2,003 calls").click()
    expect(page.locator(".figures")).to_contain_text("2,003")


def test_a_line_break_in_a_reason_is_told_from_a_backslash_and_an_n(server, call, open_as):
    request = call("shell", command="frob 'one\ntwo\\nthree'")
    page, shown = open_as(), "frob 'one ⏎ two\\nthree'"
    expect(page.locator(".why code").first).to_have_text(shown)
    page.goto(f"{server.url}/session?id=s")
    expect(page.locator(".notes small code")).to_have_text(shown)
    server.store.reject(request)
    page.goto(f"{server.url}/calls/{next(server.store.calls()).id}")
    expect(page.locator("#happened code").first).to_have_text(shown)


def test_a_search_finds_what_the_list_shows_and_exports_follow_the_form(server, call, open_as):
    path = "/srv/" + "folder/" * 40 + "Report.txt"
    call("read", "x" * 300_000, path=path)
    call("pay", scope={"agent": "other"}, to="no\xa0break\nCafé", amount=80)
    page = open_as()
    rows = found(page, server, "")
    expect(rows).to_contain_text(["amount=80", "/Report.txt"])
    row, search = rows.last, page.get_by_role("searchbox")
    when, short = row.locator("time").inner_text(), row.locator(".when code").inner_text()
    shown = [it.inner_text() for it in (row.locator(".call"), rows.first.locator(".call"))]
    for text, tool in ((shown[0], "read"), (shown[1], "pay"), (short.upper(), "read"), ("BOT", "read")):
        search.fill(text)
        with page.expect_navigation():
            search.press("Enter")
        expect(rows.locator("b")).to_have_text([tool])
    for query in (f"text={when}&tool=READ", f"since={when}&until={when}&agent=bot", "tool=R*d"):
        expect(found(page, server, query)).to_contain_text(["Report.txt"])
    expect(found(page, server, f"project={server.policy.parent.name}")).to_have_count(2)
    expect(found(page, server, f"project={server.policy.parent}x")).to_have_count(0)

    today = next(server.store.calls()).time.astimezone(ZoneInfo("Asia/Kolkata")).date()
    expect(found(page, server, f"until={today - timedelta(1)}")).to_have_count(0)
    expect(found(page, server, f"until={today}&tool=read")).to_have_count(1)
    (large,) = download(page, "CSV")
    assert large["result"].startswith("xxx") and "sayso content show" in large["result"]
    page.get_by_label("Tool", exact=True).fill("pay")
    assert [json.loads(it["args"])["to"] for it in download(page, "CSV")] == ["no\xa0break\nCafé"]

    page.get_by_label("Until").fill("last tuesday")
    page.get_by_label("Until").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("is not a time")
    expect(page.get_by_label("Until")).to_have_value("last tuesday")


def test_long_lists_are_counted_and_a_timeline_jumps_to_its_start(server, call, open_as):
    call("drop_table", name="first")
    for n in range(60):
        call("read", path=f"/n{n}")
    hay = {"tool": "hay", "effect": "allow"}
    server.store._database.write(
        lambda tx: [record.append(tx, "call", {}, call=str(n), **hay) for n in range(2500)]
    )
    page = open_as()
    for query, total in (("", "2,561 calls"), ("text=/n", "60 calls"), ("session=s", "61 calls")):
        found(page, server, query)
        expect(page.locator("#total")).to_have_text(total)
    page.goto(f"{server.url}/session?id=s")
    page.get_by_role("link", name="Start", exact=True).click()
    expect(page.locator(".timeline li").first).to_contain_text("drop_table")
    page.get_by_role("link", name="Later").click()
    expect(page.locator(".timeline li")).to_have_count(11)


def test_usage_is_exact_has_every_holder_and_sets_an_amount(server, call, open_as):
    guard, zone = call.guard, ZoneInfo("Asia/Kolkata")
    yesterday = datetime.now(zone).replace(hour=23, minute=45) - timedelta(1)
    server.store._database.clock = yesterday.timestamp
    call("drop_table")
    server.store._database.clock = None
    spend = guard.tool(lambda usd: report_usage(Usage(usd=usd)), name="spend")
    for n in range(12):
        with guard.run(tenant=f"tenant-{n}"):
            spend(0.996 if n else 0.0004)
    page = open_as()
    page.goto(f"{server.url}/usage?span=7d")
    expect(page.locator("tbody tr").nth(-2).locator("td")).to_have_text(["0", "0", "1"])
    plan = page.locator("section", has_text='("plan")')
    expect(plan).to_contain_text("Counts US dollars for each tenant, in the window 1d.")
    expect(plan.locator(".meter").first).to_contain_text("$0.996 of $1.00")
    plan.get_by_role("link", name="All 12 holders").click()
    expect(plan.locator(".meter").last).to_contain_text("tenant-0 $0.0004 of $1.00")

    plan.get_by_text("Set a holder's amount").click()
    plan.get_by_label("Tenant").fill("tenant-3")
    plan.get_by_label("Amount").fill("lots")
    plan.get_by_role("button", name="Set", exact=True).click()
    expect(plan.get_by_role("alert")).to_contain_text("is a number")
    plan.get_by_label("Amount").fill("$2.5")
    plan.get_by_role("button", name="Set", exact=True).dblclick()
    expect(plan.locator(".meter", has_text="tenant-3")).to_contain_text("of $2.50 The policy gives $1.00.")
    for token in (server.client("v", "viewer"), server.client("t", "approver", tenant="tenant-3")):
        assert "amount" not in token.get("/usage").words
        assert token.submit("/usage/amount", limit="plan", holder="tenant-3", amount="9").status == 403


def test_a_changed_entry_is_linked_and_flagged_and_cuts_nothing_short(server, call, open_as):
    for name in ("first", "second", "third", "fourth"):
        call("drop_table", name=name)
    first, second, third, _ = server.store.calls()
    edit = "UPDATE entries SET body = {} WHERE seq = ?"
    server.store._database.write(lambda tx: tx.run(edit.format("replace(body, 'second', 'x')"), second.seq))
    server.store._database.write(lambda tx: tx.run(edit.format("'no JSON'"), third.seq))
    page = open_as()
    page.goto(f"{server.url}/verification")
    page.get_by_role("link", name="See its call").click()
    expect(page.get_by_role("alert")).to_contain_text(f"changed after it was written, at seq {second.seq}.")
    page.goto(f"{server.url}/calls/{first.id}")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.goto(f"{server.url}/calls/{third.id}")
    expect(page.get_by_role("alert")).to_contain_text("was changed")
    expect(found(page, server, "text=first")).to_contain_text(["is damaged", "first"])
    found(page, server, "")
    assert [it["outcome"] for it in download(page, "CSV")] == ["denied", "damaged", "denied", "denied"]
    page.goto(f"{server.url}/session?id=s")
    expect(page.get_by_text("can't be reviewed")).to_be_visible()
    expect(page.locator(".timeline li")).to_have_count(4)
