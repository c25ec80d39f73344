"""The real Claude Code client, and Anthropic's Messages API for it."""

import json

from hosts.client import Client
from hosts.scripted_model import ScriptedModel, text_of

_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)


class Messages(ScriptedModel):
    path = "/v1/messages"

    def results(self, request):
        for message in request["messages"]:
            for block in message["content"]:
                if isinstance(block, dict) and block["type"] == "tool_result":
                    yield text_of(block.get("content", ""))

    def events(self, request, turn, call):
        if call:
            block = {"type": "tool_use", "id": f"toolu_{turn:04}", "name": call[0], "input": {}}
            delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}, "tool_use"
        else:
            block = {"type": "text", "text": ""}
            delta, stop = {"type": "text_delta", "text": "done"}, "end_turn"
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": request["model"]}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]


class ClaudeCode(Client):
    host = "claude-code"
    program_glob = "@anthropic-ai/claude-code-*/claude"
    model = Messages
    settings_name = ".claude/settings.local.json"
    #: The client's own permissions let the shell run, so whatever stops a command is sayso.
    flags = ("--allowedTools", "Bash")

    def shell(self, command):
        return "Bash", {"command": command}

    def prepare(self, url):
        command = [self.program(), "-p", self.prompt, "--permission-mode", "default", "--strict-mcp-config"]
        return [*command, *self.flags], {
            "CLAUDE_CODE_TMPDIR": str(self.home),
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "not-a-key",
            **dict.fromkeys(_QUIET, "1"),
        }
