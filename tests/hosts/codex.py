"""The real Codex client, and OpenAI's Responses API for it."""

import json

import tomlkit
from hosts.client import Client
from hosts.scripted_model import ScriptedModel, text_of

_ONLINE = (
    "plugins",
    "remote_plugin",
    "apps",
    "daemon_auto_start",
    "daemon_updates",
    "unbounded_connection_retries",
)


class Responses(ScriptedModel):
    path = "/v1/responses"

    def results(self, request):
        for item in request["input"]:
            if item.get("type") in ("function_call_output", "custom_tool_call_output"):
                yield text_of(item["output"])

    def events(self, request, turn, call):
        if call is None:
            content = [{"type": "output_text", "text": "done"}]
            item = {"type": "message", "role": "assistant", "content": content}
        elif isinstance(call[1], str):
            item = {"type": "custom_tool_call", "call_id": f"call_{turn}", "name": call[0], "input": call[1]}
        else:
            item = {"type": "function_call", "call_id": f"call_{turn}", "name": call[0]}
            item["arguments"] = json.dumps(call[1])
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return [
            {"type": "response.created", "response": {"id": f"resp_{turn}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{turn}", "usage": usage}},
        ]


class Codex(Client):
    host = "codex"
    program_glob = "@openai/codex-*/vendor/*/*/codex"
    model = Responses
    settings_name = ".codex/hooks.json"
    #: Without Codex's sandbox, which a container may not permit, whatever stops a command is sayso.
    flags = ("-s", "danger-full-access", "--dangerously-bypass-hook-trust")
    approval_policy = "never"

    def shell(self, command):
        return "exec_command", {"cmd": command}

    def prepare(self, url):
        file = self.home / ".codex" / "config.toml"
        file.parent.mkdir(exist_ok=True)
        config = tomlkit.parse(file.read_text()).unwrap() if file.exists() else {}
        provider = {"name": "scripted", "base_url": f"{url}/v1", "wire_api": "responses", "env_key": "KEY"}
        config.update(
            model="gpt-5.5",  # A model that Codex doesn't know gets no apply_patch.
            model_provider="scripted",
            model_providers={"scripted": provider},
            approval_policy=self.approval_policy,
            check_for_update_on_startup=False,
            web_search="disabled",
            analytics={"enabled": False},
            feedback={"enabled": False},
            otel={"metrics_exporter": "none"},
            features=dict.fromkeys(_ONLINE, False),
            projects={str(self.trusted or self.project): {"trust_level": "trusted"}},
        )
        file.write_text(tomlkit.dumps(config))
        return [self.program(), "exec", "--skip-git-repo-check", *self.flags, self.prompt], {
            "KEY": "not-a-key"
        }
