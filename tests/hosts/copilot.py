"""The real GitHub Copilot CLI, and OpenAI's Chat Completions API for it."""

import json

from hosts.client import Client
from hosts.scripted_model import ScriptedModel, text_of


class ChatCompletions(ScriptedModel):
    path = "/v1/chat/completions"

    def results(self, request):
        return (text_of(message["content"]) for message in request["messages"] if message["role"] == "tool")

    def events(self, request, turn, call):
        delta, stop = {"role": "assistant", "content": "done"}, "stop"
        if call:
            made = {"type": "function", "function": {"name": call[0], "arguments": json.dumps(call[1])}}
            delta = {"role": "assistant", "tool_calls": [{"index": 0, "id": f"call_{turn}", **made}]}
            stop = "tool_calls"
        chunk = {
            "id": f"chat_{turn}",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": request["model"],
        }
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        return [
            {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
            {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
        ]


class Copilot(Client):
    host = "copilot"
    program_glob = "@github/copilot-*/copilot"
    model = ChatCompletions
    settings_name = ".github/hooks/sayso.json"
    #: Copilot confirms nothing itself, so whatever stops a command is sayso.
    flags = ("--allow-all-tools",)
    model_name = "gpt-4.1"
    trusts_project = True

    def shell(self, command):
        return "bash", {"command": command, "description": "Run it"}

    def prepare(self, url):
        file = self.home / ".copilot" / "config.json"
        file.parent.mkdir(exist_ok=True)
        file.write_text(
            json.dumps({"trustedFolders": [str(self.trusted or self.project)] if self.trusts_project else []})
        )
        return [self.program(), "-p", self.prompt, "--no-auto-update", *self.flags], {
            # The client unpacks 200 MB of itself there, which is worth doing only once.
            "XDG_CACHE_HOME": str(self.program().parents[3] / "cache"),
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_MODEL": self.model_name,
        }
