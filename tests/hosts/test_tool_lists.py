"""Every tool that a real client offers its model has been given a meaning, and the preset treats it so."""

import json
import re

import pytest
from hosts.claude_code import ClaudeCode
from hosts.codex import Codex, Responses
from hosts.copilot import Copilot
from hosts.gemini import Gemini

from sayso import Guard
from sayso._hosts import HOSTS

#: For each host, its tools by the built-in tool that they become, or by the `coding` preset's decision.
#: "unhooked" tools reach no hook.
TOOLS = {
    "claude-code": {
        "shell": "Bash Monitor",
        "read": "Read",
        "write": "Edit Write NotebookEdit",
        "fetch": "WebFetch",
        "allow": "Agent Skill ToolSearch TaskStop ListAgents SendMessage ReportFindings ScheduleWakeup "
        "CronCreate CronList CronDelete EnterWorktree ExitWorktree",
        "ask": "WebSearch Workflow",
        "unhooked": "DeferredToolPlaceholder",
    },
    "codex": {
        "shell": "exec_command",
        "read": "view_image",
        "write": "apply_patch",
        "allow": "tool_search list_agent_models message_userrequest_user_input goalscreate_goal "
        "goalsget_goal goalsupdate_goal multi_agent_v1spawn_agent multi_agent_v1wait_agent "
        "multi_agent_v1close_agent multi_agent_v1resume_agent multi_agent_v1send_input",
        "unhooked": "write_stdin",
    },
    "gemini": {
        "shell": "run_shell_command",
        "read": "read_file list_directory glob grep_search",
        "write": "write_file replace",
        "fetch": "web_fetch",
        "allow": "update_topic write_todos enter_plan_mode invoke_agent activate_skill "
        "list_background_processes read_background_output",
        "ask": "google_web_search",
    },
    "copilot": {
        "shell": "bash",
        "read": "view grep rg glob",
        "write": "create edit apply_patch",
        "allow": "read_bash stop_bash list_bash fetch_copilot_cli_documentation skill sql task read_agent "
        "list_agents write_agent",
        "ask": "session_store_sql",
    },
}
ARGUMENTS = dict.fromkeys(("command", "file_path", "notebook_path", "path", "url", "prompt", "input"), "x")


def claude_codes_tools(start):
    claude = start(ClaudeCode)
    claude.run()
    (request,) = claude.requests
    deferred = re.search(r"before calling them:((?:\\n\w+)+)", json.dumps(request))[1]
    return [tool["name"] for tool in request["tools"]] + deferred.split("\\n")[1:]


class SearchesForTools(Responses):
    def events(self, request, turn, call):
        events = super().events(request, turn, call)
        if len(self.requests) == 1:
            query = {"query": "agent spawn wait close send resume goal plan tool", "limit": 50}
            search = {"type": "tool_search_call", "call_id": "s", "execution": "client", "arguments": query}
            events[1]["item"] = search
        return events


def codexs_tools(start):
    codex = start(Codex)
    codex.model = SearchesForTools
    codex.run()
    request = codex.requests[-1]
    (groups,) = [item["tools"] for item in request["input"] if item.get("type") == "tool_search_output"]
    deferred = [group["name"] + tool["name"] for group in groups for tool in group["tools"]]
    return [tool.get("name", tool["type"]) for tool in request["tools"]] + deferred


def geminis_tools(start):
    gemini = start(Gemini)
    gemini.run()
    return [tool["name"] for tool in gemini.requests[0]["tools"][0]["functionDeclarations"]]


def copilots_tools(start):
    copilot, names = start(Copilot), []
    for copilot.model_name in ("gpt-4.1", "gpt-5.5"):
        copilot.run()
        names += [tool[tool["type"]]["name"] for tool in copilot.requests[0]["tools"]]
    return names


OFFERED = dict(zip(TOOLS, (claude_codes_tools, codexs_tools, geminis_tools, copilots_tools), strict=True))


@pytest.mark.parametrize("host", HOSTS)
def test_the_list_is_the_real_clients(host, start):
    assert set(OFFERED[host](start)) == set(" ".join(TOOLS[host].values()).split())


def event_for(host, tool, given, project):
    request = HOSTS[host].write_request("x", "s", "")
    keys = ("toolName", "toolArgs") if host == "copilot" else ("tool_name", "tool_input")
    return HOSTS[host].read({**request, "cwd": str(project), **dict(zip(keys, (tool, given), strict=True))})


@pytest.mark.parametrize("host", HOSTS)
def test_each_tool_has_its_meaning(host, project, make_guard):
    guard = make_guard('extends = "coding"')
    for meaning, tools in TOOLS[host].items():
        for tool in tools.split() if meaning != "unhooked" else ():
            event = event_for(host, tool.replace("exec_command", "Bash"), ARGUMENTS, project)
            with guard.run(agent=host):
                effect = guard.decide(event.tool, event.args).effect
            assert (effect if meaning in ("allow", "ask") else event.tool) == meaning, tool


@pytest.mark.parametrize(
    ("tool", "args", "effect"),
    [
        ("ExitWorktree", {"action": "remove", "discard_changes": True}, "ask"),
        ("ExitWorktree", {"action": "remove", "discard_changes": "true"}, "ask"),
        ("ExitWorktree", {"action": "remove", "discard_changes": False}, "allow"),
        ("CronCreate", {"durable": True}, "ask"),
        ("sql", {"query": "DROP TABLE orders"}, "ask"),
    ],
)
def test_bookkeeping_stops_short_of_lasting_effects_and_of_your_own_tools(
    write_policy, store_url, tool, args, effect
):
    with Guard(write_policy('extends = "coding"'), store_url) as guard:
        assert guard.decide(tool, args).effect == effect
