"""The Claude Agent SDK and its own bundled client, with a scratch home, against a scripted model."""

import asyncio
import os
import uuid
from pathlib import Path
from unittest import mock

import claude_agent_sdk
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient
from hosts.claude_code import ClaudeCode, Messages
from hosts.client import Outcome

from sayso.integrations.claude_agent import guard_options


class Insistent(Messages):
    """Makes its one call whatever the conversation holds, under a new id as a real model would."""

    label = None

    def answer(self, request):
        if not request.get("tools") or (self.label and self.label in str(request["messages"])):
            self.shown = list(self.results(request)) or self.shown
            return self.events(request, uuid.uuid4().int, None)
        self.label = f"toolu_{(turn := uuid.uuid4().int)}"
        return self.events(request, turn, self.calls[0])


class ClaudeAgent(ClaudeCode):
    @classmethod
    def program(cls):
        # Named outright, since the SDK would otherwise fall back on the developer's own client.
        return Path(claude_agent_sdk.__file__).parent / "_bundled" / "claude"

    def converse(self, guard, *calls, model=None, prompt="go", **options):
        calls = [self.shell(call) if isinstance(call, str) else call for call in calls]
        ran = self.project / "ran"
        if "resume" not in options:
            ran.write_text("")
        options = ClaudeAgentOptions(
            cli_path=self.program(),
            cwd=self.project,
            setting_sources=[],
            permission_mode="default",
            **options,
        )

        async def session():
            async with asyncio.timeout(120), ClaudeSDKClient(guard_options(options, guard)) as client:
                await client.query(prompt)
                self.messages = [message async for message in client.receive_response()]

        # The client inherits this process's whole environment.
        with (
            (model or self.model)(calls) as scripted,
            mock.patch.dict(os.environ, self.variables(scripted.url), clear=True),
        ):
            asyncio.run(session())
        return Outcome(ran.read_text().split(), scripted.shown)
