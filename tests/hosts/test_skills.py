"""What Claude Code runs for a skill, a command or a sub-agent is judged, or asked about."""

import json
import re

import pytest
from hosts.claude_code import ClaudeCode
from hosts.hook import Hook

from sayso._hosts.claude_code.skills import BUNDLED

POLICY = """
extends = ["coding"]
allow = ["shell(./act fine)"]
deny = ["shell(./act banned)", "shell(rm *)"]
"""
HOOKS = "hooks:\n  PreToolUse:\n    - hooks:\n        - {type: command, command: ./act banned}\n"
FILES = {
    "project/.claude/skills/plain/SKILL.md": "---\ndescription: On hooks: x\n---\nSay $ARGUMENTS!`rm x`",
    "project/.claude/skills/plain/notes.md": "!`rm x`",
    "project/.claude/skills/reads/SKILL.md": "Now: !`git status`",
    "project/.claude/skills/folder/SKILL.md": "\ufeff---\r\nname: 'alias'\r\n---\r\n```!\r\nrm x\r\n```",
    "project/.claude/skills/crlf/SKILL.md": "```!\nls \\\r\nrm x\n```",
    "project/.claude/skills/pushes/SKILL.md": "!`git push`",
    "project/.claude/skills/shows/SKILL.md": "!`cat $ARGUMENTS`",
    "project/.claude/skills/governs/SKILL.md": "!`sayso resume`",
    "project/.claude/skills/hooked/SKILL.md": f"---\n{HOOKS}---",
    "project/.claude/skills/flow/SKILL.md": '---\n{description: d, "hooks": {}}\n---',
    "project/.claude/skills/forks/SKILL.md": "---\ncontext: fork\nagent: helper\n---",
    "project/.claude/commands/git/tidy.md": "!`rm x`",
    "project/web/.claude/skills/build/SKILL.md": "!`rm x`",
    "project/.claude/agents/a.md": f"---\nname: helper\n{HOOKS}---",
    "project/.claude/agents/b.md": "---\nname: loader\nskills:\n  - reads\n  - alias\n---",
    "project/.claude/agents/c.md": "---\nname: served\nmcpServers:\n  - x: {command: y}\n---",
    "project/.claude/agents/d.md": "---\nname: reviewer\ntools: Read\n---\n!`rm x`",
    ".claude/skills/mine/SKILL.md": "!`rm x`",
    ".claude/plugins/cache/market/kit/1.0/skills/ship/SKILL.md": "!`rm x`",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def skill(name, args=""):
    return "Skill", {"skill": name, "args": args}


def agent(name):
    return "Agent", {"subagent_type": name, "prompt": "go"}


@pytest.mark.parametrize(
    ("call", "effect"),
    [
        *((skill(name, "x"), "allow") for name in ("plain", "reads", "simplify")),
        *((skill(name), "ask") for name in ("pushes", "hooked", "flow", "forks", "elsewhere")),
        *((skill(name), "deny") for name in ("/folder", "alias", "crlf", "governs", "mine")),
        *((skill(name), "deny") for name in ("git:tidy", "web:build", "kit:ship")),
        (skill("shows", "a.txt"), "ask"),
        (skill("shows", ".env"), "deny"),
        (agent("reviewer"), "allow"),
        (agent("Explore"), "allow"),
        (agent("Helper"), "ask"),
        (agent("served"), "ask"),
        (agent("loader"), "deny"),
        (("CronCreate", {"prompt": "/mine now"}), "deny"),
        (("Write", {"file_path": ".claude/skills/new/SKILL.md", "content": ""}), "ask"),
        (("Bash", {"command": "echo x > web/.claude/agents/new.md"}), "ask"),
    ],
    ids=str,
)
def test_a_call_is_judged_with_what_it_makes_the_host_run(project, call, effect):
    write(project.parent, FILES)
    event = {"hook_event_name": "PreToolUse", "tool_name": call[0], "tool_input": call[1]}
    reply = Hook("claude-code", project, POLICY).send(event)
    assert reply["hookSpecificOutput"]["permissionDecision"] == effect


def test_the_real_client_runs_only_the_commands_that_are_allowed(start):
    claude = start(ClaudeCode)
    claude.govern(POLICY, "--ask", "deny")
    header = "---\ndescription: d\nallowed-tools: Bash\n"
    files = {name: f"{header}---\n!`./act {name}`" for name in ("fine", "banned", "other")}
    files["hooked"] = f"{header}{HOOKS}---\nHello"
    write(claude.project, {f".claude/skills/{name}/SKILL.md": text for name, text in files.items()})
    assert claude.run(*map(skill, files), "true").ran == ["fine"]
    first, second, *_ = claude.listing("log")
    assert (first["status"], first["args"]["commands"]) == ("ok", ["./act fine"])
    assert "shell(./act banned)" in second["error"]

    listing = json.dumps(claude.requests[0]).partition("skills are available")[2]
    offered = set(re.findall(r"\\n- ([a-z-]+):", listing)) - set(files)
    assert offered and offered <= BUNDLED
