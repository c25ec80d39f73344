"""The real Gemini CLI, and Google's generateContent API for it."""

import json
import shutil

from hosts.client import Client
from hosts.scripted_model import ScriptedModel

_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "tools": {"useRipgrep": False},
}


class GenerateContent(ScriptedModel):
    path = ":streamGenerateContent"

    def results(self, request):
        for content in request["contents"]:
            for part in content["parts"]:
                if "functionResponse" in part:
                    yield "\n".join(map(str, part["functionResponse"]["response"].values()))

    def events(self, request, turn, call):
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "done"}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        return [{"candidates": [candidate], "usageMetadata": usage}]


class Gemini(Client):
    host = "gemini"
    program_glob = "@google/gemini-cli/bundle/gemini.js"
    model = GenerateContent
    settings_name = ".gemini/settings.json"
    #: Gemini confirms nothing itself, so whatever stops a command is sayso.
    flags = ("--approval-mode", "yolo")
    #: Further settings under "security".
    security = None

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def prepare(self, url):
        file = self.home / ".gemini" / "settings.json"
        file.parent.mkdir(exist_ok=True)
        settings = {**(json.loads(file.read_text()) if file.exists() else {}), **_SETTINGS}
        file.write_text(
            json.dumps({**settings, "security": {**settings["security"], **(self.security or {})}})
        )
        return [
            shutil.which("node"),
            self.program(),
            "-m",
            "gemini-2.5-flash",
            "-p",
            self.prompt,
            *self.flags,
        ], {
            "GEMINI_API_KEY": "not-a-key",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            # As in GitHub Actions, where Gemini hides most variables from its hooks.
            **({"GITHUB_SHA": "0"} if self.unattended else {}),
        }
