"""The console in headless Chromium."""

import subprocess
import sys

from playwright.sync_api import expect
from web.serving import leave_in_doubt

from sayso._store import record

AGENT = """
import sys, sayso
guard = sayso.Guard(*sys.argv[1:], approver="queue", wait=60)
@guard.tool
def shell(command):
    print("ran", command)
with guard.run(agent="coder"):
    try:
        shell("git push")
    except sayso.Denied as error:
        print(error)
"""


def start_agent(server):
    line = [sys.executable, "-c", AGENT, server.policy, server.location]
    return subprocess.Popen(line, stdout=subprocess.PIPE, text=True)


def test_a_request_appears_one_click_runs_it_once_and_a_second_approver_is_told(server, open_as):
    first, second = open_as("alice"), open_as("bob")
    for page in (first, second):
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        page.evaluate("window.notReloaded = true")
    with start_agent(server) as agent:
        for page in (first, second):
            expect(page.get_by_role("article")).to_contain_text("git push")
            expect(page).to_have_title("(1) Inbox · sayso")
            assert page.evaluate("window.notReloaded")
        first.get_by_role("button", name="Approve once").click()
        assert agent.communicate(timeout=30)[0] == "ran git push\n"
    expect(first.get_by_text("Approved once: shell(git push)")).to_be_visible()
    expect(second.get_by_role("article")).to_contain_text("Approved by alice")
    assert [(call.status, call.approver) for call in server.store.calls()] == [("ok", "alice")]


def test_a_request_is_rejected_by_keyboard_and_an_arrival_disturbs_no_typing(server, agent, open_as):
    page = open_as()
    with start_agent(server) as waiting:
        expect(page.get_by_role("article")).to_be_visible()
        for key in "jr":
            page.keyboard.press(key)
        page.keyboard.type("Open a ")
        agent.ask("deploy")
        expect(page.get_by_role("article")).to_have_count(2)
        page.keyboard.type("pull request\n")
        assert waiting.communicate(timeout=30)[0].endswith(": Open a pull request\n")


def test_a_search_goes_on_through_a_long_record(server, agent, open_as):
    agent.begin("pay", {"to": "needle"})
    hay = {"tool": "pay", "effect": "allow"}
    server.store._database.write(
        lambda tx: [record.append(tx, "call", {}, call=str(n), **hay) for n in range(5000)]
    )
    page = open_as()
    page.goto(f"{server.url}/record?text=needle")
    expect(page.locator("#found li")).to_contain_text("needle")
    expect(page.locator("#rest")).to_be_hidden()


def test_no_page_is_wider_than_a_phone_and_every_field_has_a_name(server, open_as):
    long = "w" * 300
    agent = server.client(long, tenant=long[:100])
    request = agent.ask("shell", {"command": f"ls {long} && frob {long}"}, session=long)
    server.store.approve(agent.ask(long, {long: long}), always="forever")
    call = agent.begin("search", {long: long}).json["id"]
    leave_in_doubt(server)
    server.store.correct(call, reason=long, scope="this_persona")
    server.store.halt(long, agent=long)
    page = open_as(viewport={"width": 340, "height": 700})
    paths = page.locator("header nav a").evaluate_all("links => links.map(link => link.pathname)")
    for path in (*paths, f"/calls/{call}", f"/requests/{request}", f"/session?id={long[:100]}/{long}"):
        assert page.goto(server.url + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 340, path
        unnamed = "fields => fields.filter(it => !it.labels.length && !it.ariaLabel).length"
        assert page.locator("input:not([type=hidden]), select").evaluate_all(unnamed) == 0, path
    page.goto(f"{server.url}/verification")
    expect(page.get_by_text("The record verifies")).to_be_visible()
