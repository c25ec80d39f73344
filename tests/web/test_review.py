"""A session of the real Claude Code client, reviewed in Chromium."""

import subprocess

from hosts.claude_code import ClaudeCode
from playwright.sync_api import expect
from web.serving import ForkedServer

POLICY = """
extends = ["coding"]
allow = ["shell(./act *)", "shell(git commit *)", "shell(git add *)"]
deny = ["shell(curl *)"]

[undo]
enabled = true
"""
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


def test_a_session_is_listed_by_its_task_and_opens_with_its_review(home, missing, chromium):
    if not ClaudeCode.program():
        missing(ClaudeCode.how_to_get())
    if chromium is None:
        missing("Chromium")
    claude = ClaudeCode(home.resolve())
    claude.flags += ("--model", "claude-sonnet-4-5")
    claude.prompt, project = "Make the greeting louder", claude.project
    (project / "app.py").write_text("def greet():\n    return 'hello'\n")
    (project / "old.txt").write_text("obsolete\n")
    (project / ".env").write_text("PIN=1234\n")
    with (project / "act").open("a") as act:
        act.write(
            f'[ "$1" != keys ] || {{ echo PIN=hunter2 > .env; echo {TOKEN} > notes.md; rm old.txt; }}\n'
        )
    (home / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
    claude.govern(POLICY)
    for command in ("init -q", "add app.py", "commit -qm Start"):
        subprocess.run(["git", *command.split()], cwd=project, env=claude.environment(), check=True)
    app = str(project / "app.py")
    claude.run(
        ("Read", {"file_path": app}),
        ("Edit", {"file_path": app, "old_string": "'hello'", "new_string": "'HELLO!'"}),
        "./act keys",
        "ls missing",
        "curl http://127.0.0.1:9/up",
        "git commit -qm 'Shout the greeting' app.py",
    )
    calls = claude.listing("log")
    session = calls[0]["session"]
    store = home / ".local/state/sayso/store.db"
    with ForkedServer(store, project / "sayso.toml") as server, chromium.new_page() as page:
        page.goto(server.link)
        page.goto(f"{server.url}/sessions?text=LOUDER")
        expect(page.get_by_role("heading", level=2)).to_have_text(["project"])
        page.get_by_role("link", name="Make the greeting louder").click()
        review = page.locator("#review")
        edited = review.locator("li", has=page.locator(".file", has_text="app.py"))
        expect(edited.locator("del")).to_have_text("return 'hello'")
        expect(edited.locator("ins")).to_have_text("return 'HELLO!'")
        expect(review.locator("li", has_text="old.txt")).to_contain_text("deleted")
        expect(review.locator("li", has_text="may hold secrets")).to_contain_text(".env")
        assert not any(secret in page.content() for secret in ("hunter2", TOKEN))
        expect(review.locator(".figures")).to_contain_text("Cost$0.0")
        of_the_cost = review.locator("#cost").get_by_role("link", name="the session's calls")
        expect(of_the_cost).to_have_attribute("href", f"/record?session={session}")
        expect(review.locator(".undo")).to_contain_text(f"sayso undo {session}")
        expect(review).not_to_contain_text("HostFailure")
        for text, call in (("HELLO!", 1), ("ls missing", 3), ("curl http", 4), ("Shout the greeting", 5)):
            link = review.locator("li", has_text=text).get_by_role("link")
            expect(link).to_have_attribute("href", f"/calls/{calls[call]['id']}")
        review.get_by_role("link", name="127.0.0.1", exact=True).click()
        expect(page.locator("#found li")).to_contain_text(["curl"])

        seen = server.client("vera", "viewer").get(f"/session?id={session}&path=old.txt").words
        assert "deleted old.txt" in seen and "obsolete" not in seen
        assert server.client("acme", "approver", tenant="acme").get("/session", id=session).status == 404
