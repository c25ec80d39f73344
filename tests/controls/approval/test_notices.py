import http.server
import json
import queue
import sys
import threading
import time
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook

from sayso import ApprovalRequired, PolicyError
from sayso.testing import Trial

pytestmark = pytest.mark.both_stores

KEY = "whsec_" + "c2lnbmluZyBrZXkgZm9yIHRlc3Rz"


@pytest.fixture
def inbox(monkeypatch):
    received = queue.Queue()
    received.busy, received.times = [], []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.put((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
            received.times.append(time.time())
            if received.busy:
                status, wait = received.busy.pop(0)
                self.send_response(status)
                self.send_header("retry-after", wait)
            else:
                self.send_response(307 if self.path == "/moved" else 204)
            self.send_header("location", "/")
            self.end_headers()

        def log_message(self, *words):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        received.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NOTICE_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield received
        server.shutdown()


def hold(guard, note="fine"):
    with pytest.raises(ApprovalRequired) as held:
        guard.tool(lambda note: "ran", name="pay")(note)
    return held.value.id


def settle_threads():
    for thread in threading.enumerate():
        if thread.name == "sayso-notice":
            thread.join()


def test_one_signed_notice_tells_of_the_wait_and_one_of_the_answer(make_guard, inbox, cli):
    guard = make_guard(f'ask = ["pay"]\n[[notify]]\nurl = "{inbox.url}"\nkey_env = "NOTICE_KEY"')
    request = hold(guard)
    hold(guard)
    settle_threads()
    cli("reject", request, "--reason", "no", "--as", "ann", "--policy", "sayso.toml")
    waiting, decided = (Webhook(KEY).verify(*inbox.get_nowait()) for _ in range(2))
    assert (waiting["event"], waiting["request"]["id"]) == ("waiting", request) and inbox.empty()
    assert (decided["event"], decided["request"]["answer"]["by"]) == ("decided", "ann")


def test_a_busy_webhook_is_tried_again_when_it_says(make_guard, inbox, caplog):
    guard = make_guard(f'ask = ["pay"]\n[[notify]]\nurl = "{inbox.url}"\nkey_env = "NOTICE_KEY"')
    due = int(time.time()) + 3
    inbox.busy += [(429, "1"), (503, formatdate(due, usegmt=True)), (429, "0")]
    hold(guard)
    settle_threads()
    first, second, third, _ = inbox.times
    assert second - first >= 1 and third >= due and "not delivered" not in caplog.text
    tries = [inbox.get_nowait() for _ in inbox.times]
    assert all(Webhook(KEY).verify(*one) for one in tries)
    assert len({headers["Webhook-Id"] for _, headers in tries}) == 1


def test_a_wait_that_is_too_long_drops_the_notice_and_holds_up_no_exit(make_guard, inbox, caplog, cli):
    guard = make_guard(f'ask = ["pay"]\n[[notify]]\nurl = "{inbox.url}"\nformat = "slack"')
    inbox.busy += [(429, "86400"), (429, "200")]
    request = hold(guard)
    settle_threads()
    assert "a wait of 86400 seconds" in caplog.text
    assert "a wait of 200 seconds" in cli("approve", request, "--policy", "sayso.toml").stderr
    assert len(inbox.times) == 2


def test_an_agents_text_stays_text_in_slack(make_guard, inbox):
    hold(
        make_guard(f'ask = ["pay"]\n[[notify]]\nurl = "{inbox.url}"\nformat = "slack"'), "<!channel>\u202e\nx"
    )
    body = json.loads(inbox.get(timeout=30)[0])
    assert "&lt;!channel&gt;\\u202e\\nx" in body["text"] and body["mrkdwn"] is False


def test_a_notice_shows_a_command_as_typed_and_any_script_as_written(make_guard, inbox):
    guard = make_guard(f'default = "ask"\n[[notify]]\nurl = "{inbox.url}"\nformat = "slack"')
    for tool, args, shown in (
        ("shell", {"command": 'frob "é"\nls'}, 'shell frob "é"\\nls\n'),
        ("mail", {"to": "山田"}, 'mail {"to": "山田"}\n'),
    ):
        with pytest.raises(ApprovalRequired):
            guard.tool(lambda **args: None, name=tool)(**args)
        assert shown in json.loads(inbox.get(timeout=30)[0])["text"]


def test_a_users_own_tests_tell_nobody(make_guard, inbox):
    guard = make_guard(f'ask = ["pay"]\n[[notify]]\nurl = "{inbox.url}"\nformat = "slack"')
    with Trial(guard) as trial:
        trial.store.approve(hold(guard))
    settle_threads()
    assert inbox.empty()


def test_a_hook_runs_a_command_before_it_ends(write_policy, cli):
    command = json.dumps(
        [sys.executable, "-c", "import sys; open('told', 'w').write(sys.stdin.read()); print(1)"]
    )
    policy = write_policy(f'default = "ask"\n[[notify]]\ncommand = {command}\non = "waiting"')
    event = {
        "session_id": "s",
        "cwd": "/",
        "hook_event_name": "PreToolUse",
        "tool_name": "X",
        "tool_input": {},
    }
    flags = ["--policy", policy, "--ask", "queue", "--wait", "0"]
    assert json.loads(cli("hook", "claude-code", *flags, input=json.dumps(event)).stdout)
    assert json.loads(policy.with_name("told").read_text())["request"]["tool"] == "X"


@pytest.mark.parametrize("way", ['url = "{}/moved"\nformat = "slack"', 'command = ["absent-program"]'])
def test_a_failed_notice_changes_no_decision(make_guard, inbox, caplog, way):
    guard = make_guard('ask = ["pay"]\n[[notify]]\n' + way.format(inbox.url))
    guard.store.approve(hold(guard))
    assert guard.tool(lambda note: "ran", name="pay")("fine") == "ran"
    settle_threads()
    assert caplog.text.count("was not delivered") == 2 and "/moved" not in caplog.text


@pytest.mark.parametrize(
    "table", ["", 'url = "https://a.example"', 'url = "file:///x"', 'command = ["a"]\non = "x"']
)
def test_a_bad_table_is_an_error_at_load(make_guard, table):
    with pytest.raises(PolicyError, match=r"sayso\.toml:\d"):
        make_guard(f"[[notify]]\n{table}")


def slack(inbox, *lines):
    return "\n".join(["\n[[notify]]", f'url = "{inbox.url}"', 'format = "slack"', *lines])


def test_notices_are_routed_by_match_and_link_to_the_request(make_guard, inbox, cli):
    finance = slack(inbox, 'match = ["pa*"]', 'console = "https://finance.example/"')
    guard = make_guard('ask = ["pay"]' + finance + slack(inbox, 'match = "shell(git push *)"'))
    request = hold(guard)
    cli("approve", request, "--policy", "sayso.toml")
    settle_threads()
    texts = [json.loads(inbox.get_nowait()[0])["text"] for _ in range(2)]
    assert inbox.empty() and all(it.endswith(f"\nhttps://finance.example/requests/{request}") for it in texts)


def test_a_budgets_warning_is_sent_once_to_those_who_ask_for_it(make_guard, inbox):
    limit = 'default = "allow"\n[[limit]]\nid = "plan"\nper = "tenant"\ncalls = 4\nwarn = 0.5\n'
    table = f'[[notify]]\nurl = "{inbox.url}"\nkey_env = "NOTICE_KEY"\non = "warning"\nconsole = "http://c"'
    guard = make_guard(limit + table + slack(inbox) + slack(inbox, 'on = "warning"', 'match = "other"'))
    with guard.run(tenant="acme"):
        for _ in range(4):
            guard.tool(lambda: "ran", name="pay")()
    settle_threads()
    assert Webhook(KEY).verify(*inbox.get_nowait()) == {
        "event": "warning",
        "text": "Nearing the limit plan for tenant acme: 2 of 4 used\nhttp://c/usage",
        "link": "http://c/usage",
        "warning": {"limit": "plan", "scope": "tenant", "key": "acme", "used": "2", "amount": "4"},
    }
    assert inbox.empty()


@pytest.mark.parametrize("line", ["match = []", 'match = "shell("', 'console = "sayso.example"'])
def test_a_bad_route_or_link_is_an_error_at_its_line(make_guard, inbox, line):
    with pytest.raises(PolicyError, match=":5: "):
        make_guard('ask = ["pay"]' + slack(inbox, line))
