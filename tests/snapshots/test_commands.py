"""Snapshots around the commands that sayso runs itself, and in the policies that it writes."""

import http.server
import json
import threading
import tomllib

import pytest

UNDO = "[undo]\nenabled = true\n"


@pytest.fixture(params=["unconfined", "confined"])
def policy(request):
    return 'extends = ["coding"]\n' + UNDO + "[sandbox]\nenabled = true\n" * (request.param == "confined")


def test_exec_and_guard_shell_are_reviewed_and_undone(policy, make_guard, cli, tmp_path):
    guard, project = make_guard('default = "allow"\n' + policy), tmp_path / "project"
    (project / "notes.md").write_text("b\na\n")
    (project / "script.sh").write_text("echo made > by-script")
    assert (
        cli("exec", "--shell", "sort notes.md > notes.md; sh script.sh", "--session", "night").returncode == 0
    )
    with guard.run(session="night"):
        assert guard.shell("rm script.sh", cwd=project).returncode == 0
    assert json.loads(cli("review", "--json").stdout)["changed"] == [
        {"path": "by-script", "change": "added"},
        {"path": "notes.md", "change": "modified"},
        {"path": "script.sh", "change": "deleted"},
    ]
    assert cli("undo", "night", "--yes").returncode == 0
    assert sorted(path.name for path in project.iterdir()) == ["notes.md", "sayso.toml", "script.sh"]
    assert (project / "notes.md").read_text() == "b\na\n"


def test_an_exec_with_no_session_is_one_of_its_own(policy, write_policy, cli, tmp_path):
    write_policy('default = "allow"\n' + policy)
    assert cli("exec", "--shell", "echo a > new.txt").returncode == 0
    review = json.loads(cli("review", "--json").stdout)
    assert review["changed"] == [{"path": "new.txt", "change": "added"}] and review["ended"]
    assert "no change to undo at that path" in cli("undo", review["session"], "--path", "other").stdout
    assert cli("undo", review["session"], "--yes").returncode == 0
    assert not (tmp_path / "project" / "new.txt").exists()
    assert "give the project's path" in cli("log", "--project", "project").stderr


def test_the_review_has_the_hosts_that_confined_code_asked_for(make_guard, cli, tmp_path, missing):
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    allow = f'allow = ["fetch(localhost:{server.server_port})"]\n'
    guard = make_guard(f'extends = ["coding"]\n{allow}{UNDO}[sandbox]\nenabled = true\n')
    (tmp_path / "project" / "get.sh").write_text(f"curl -s http://localhost:{server.server_port}/")
    try:
        if not json.loads(cli("check", "--shell", "sh get.sh", "--json").stdout)["confined"]:
            missing("a working bubblewrap")
        with guard.run(session="night"):
            guard.shell("sh get.sh", cwd=tmp_path / "project")
    finally:
        server.shutdown()
        server.server_close()
    assert json.loads(cli("review", "--json").stdout)["hosts"] == [
        {"host": "localhost", "calls": 1, "refused": 0}
    ]


def test_init_turns_undo_on(cli, tmp_path):
    assert cli("init").returncode == 0
    assert tomllib.loads((tmp_path / "project" / "sayso.toml").read_text())["undo"] == {"enabled": True}
