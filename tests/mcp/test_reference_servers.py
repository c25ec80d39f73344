"""The ready [tool] tables, against the real reference servers."""

import subprocess

import pytest
from mcp import Client, StdioServerParameters

from sayso import Guard
from sayso._policy.servers import SERVERS

pytestmark = pytest.mark.anyio


class Noting(dict):
    """Arguments that note which of them are looked at."""

    def __init__(self):
        self.used = set()

    def get(self, name):
        self.used.add(name)
        return "x"


@pytest.mark.parametrize("server", SERVERS)
async def test_each_tool_and_each_path_argument_has_its_place(peers, tmp_path, server):
    program, *args = peers(f"mcp-server-{server}") + ([str(tmp_path)] if server == "filesystem" else [])
    async with Client(StdioServerParameters(command=program, args=args, cwd=tmp_path)) as client:
        tools = {it.name: set(it.input_schema["properties"]) for it in (await client.list_tools()).tools}
    assert tools.keys() == SERVERS[server].keys()
    for name, arguments in tools.items():
        noting = Noting()
        for use in SERVERS[server][name]:
            use.value(noting)
        targets = arguments & {
            "path",
            "paths",
            "source",
            "destination",
            "repo_path",
            "files",
            "revision",
            "url",
        }
        assert targets <= noting.used <= arguments, name


async def outcomes(command, folder, calls):
    async with Client(StdioServerParameters(command=command[0], args=command[1:], cwd=folder)) as client:
        return [await client.call_tool(name, args) for name, args in calls]


async def test_a_path_rule_holds_for_every_tool_of_the_filesystem_server(peers, proxy_command, tmp_path):
    policy = 'allow = ["read(**)", "write(**)"]\ndeny = ["read(*.key)"]\n[tool.files]\nserver = "filesystem"'
    project = tmp_path / "project"
    command = proxy_command(policy, "--", *peers("mcp-server-filesystem"), project, name="files")
    (project / "a.key").write_text("private")
    key, note = str(project / "a.key"), str(project / "note.txt")
    refused = [
        *((name, {"path": key}) for name in ("read_file", "read_text_file", "read_media_file")),
        ("read_text_file", {"path": "a.key"}),
        ("read_text_file", {"path": f"{project}/missing/../a.key/"}),
        ("read_multiple_files", {"paths": [note, key]}),
        ("edit_file", {"path": key, "edits": [{"oldText": "p", "newText": "q"}], "dryRun": True}),
        ("move_file", {"source": key, "destination": note}),
    ]
    allowed = [
        ("write_file", {"path": note, "content": "a"}),
        ("edit_file", {"path": note, "edits": [{"oldText": "a", "newText": "b"}]}),
        ("create_directory", {"path": str(project / "old")}),
        ("move_file", {"source": note, "destination": str(project / "old" / "note.txt")}),
        ("directory_tree", {"path": str(project)}),
        ("search_files", {"path": str(project), "pattern": "*"}),
        ("list_allowed_directories", {}),
    ]
    results = await outcomes(command, project, refused + allowed)
    assert all(it.is_error and "read(*.key)" in it.content[0].text for it in results[: len(refused)])
    assert [it.content for it in results[len(refused) :] if it.is_error] == []
    assert (project / "old" / "note.txt").read_text() == "b"


async def test_the_git_server_is_judged_as_git_is(peers, proxy_command, tmp_path):
    policy = 'extends = ["coding"]\ndeny = ["shell(git reset *)"]\n[tool.repo]\nserver = "git"'
    project = tmp_path / "project"
    command = proxy_command(policy, "--", *peers("mcp-server-git"), name="repo")
    (project / ".env").write_text("A=private")
    (project / "a b.txt").write_text("a")
    for line in ("init -q", "add .env", "-c user.name=a -c user.email=a@b.example commit -qm first"):
        subprocess.run(["git", *line.split()], cwd=project, check=True)
    calls = [
        ("git_status", {}),
        ("git_add", {"files": ["a b.txt"]}),
        ("git_commit", {"message": "it's $(done); rm -rf /"}),
        ("git_show", {"revision": "HEAD:a b.txt"}),
        ("git_show", {"revision": "HEAD:.env"}),
    ]
    results = await outcomes(
        command, project, [(it, {"repo_path": str(project), **args}) for it, args in calls]
    )
    assert [it.is_error for it in results] == [False, False, False, False, True]
    assert "private" not in results[-1].model_dump_json()


def test_addresses_and_relative_paths(write_policy, store_url):
    policy = write_policy("""
        allow = ["fetch(python.org)", "read(**)"]
        [tool.web]
        server = "fetch"
        [tool.files]
        server = "filesystem"
    """)
    with Guard(policy, store=store_url) as guard:
        assert guard.decide("web.fetch", {"url": "https://python.org/a"}).effect == "allow"
        assert guard.decide("web.fetch", {"url": "https://python.org@example.com"}).effect == "deny"
        assert guard.decide("files.read_file", {"path": str(policy.parent / "a")}).effect == "allow"
        assert guard.decide("files.read_file", {"path": "a"}).effect != "allow"
