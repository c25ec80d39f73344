"""The official conformance scenarios, and the reference filesystem server."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters

SERVER = [sys.executable, str(Path(__file__).parent / "servers" / "conformant.py")]
POLICY = 'default = "allow"\n[[check]]\ndetect = ["secrets"]\naction = "mask"'


def verdicts(command, url, folder):
    """Each scenario's checks. Those marked INFO only narrate."""
    arguments = ["server", "--url", url, "--suite", "all", "--output-dir", str(folder)]
    subprocess.run([*command, *arguments], capture_output=True, timeout=900, check=False)
    return {
        re.sub(r"-\d{4}-\d\d-\d\dT.*", "", path.parent.name): sorted(
            (check["id"], check["status"])
            for check in json.loads(path.read_text())
            if check["status"] != "INFO"
        )
        for path in folder.rglob("checks.json")
    }


def test_the_conformance_results_are_the_same_through_the_proxy(peers, serving, proxy_command, tmp_path):
    command, url = peers("conformance"), serving(*SERVER, "http")
    direct = verdicts(command, url, tmp_path / "direct")
    assert len(direct) == 32
    assert {status for checks in direct.values() for _, status in checks} <= {"SUCCESS", "WARNING"}
    proxied = serving(*proxy_command(POLICY, "--listen", "0", "--url", url))
    assert verdicts(command, proxied, tmp_path / "proxied") == direct


@pytest.mark.anyio
async def test_the_reference_filesystem_server_works_through_it(peers, proxy_command, tmp_path):
    policy = """
        allow = ["read(**)", "write(notes/**)", "files.list_allowed_directories"]
        deny = ["read(*.pem)", "files.move_file"]
        [tool."files.read_text_file"]
        read = "path"
        [tool."files.read_multiple_files"]
        read = "paths"
        [tool."files.write_file"]
        write = "path"
        [[check]]
        detect = ["email"]
        action = "mask"
    """
    project = tmp_path / "project"
    program, *args = proxy_command(policy, "--", *peers("mcp-server-filesystem"), project, name="files")
    (project / "notes").mkdir()
    (project / "key.pem").write_text("private")
    note, key = str(project / "notes" / "a.txt"), str(project / "key.pem")
    async with Client(StdioServerParameters(command=program, args=args, cwd=project)) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {
            "read_text_file",
            "read_multiple_files",
            "write_file",
            "list_allowed_directories",
        }
        wrote = await client.call_tool("write_file", {"path": note, "content": "ask ann@example.com"})
        read = await client.call_tool("read_text_file", {"path": note})
        both = await client.call_tool("read_multiple_files", {"paths": [note, key]})
        outside = await client.call_tool("write_file", {"path": str(project / "b.txt"), "content": ""})
        with pytest.raises(MCPError):
            await client.call_tool("move_file", {"source": note, "destination": key})
    assert not wrote.is_error and Path(note).read_text() == "ask ann@example.com"
    assert read.structured_content["content"].startswith("ask ") and "ann@" not in read.model_dump_json()
    assert both.is_error and "*.pem" in both.content[0].text
    assert outside.is_error and not (project / "b.txt").exists()
