"""How each integration is made to run a list of commands, with only the model scripted.

`run(commands, answers)` gives what the model was told of each. `answers` says, for each call that asks, in
order, True to approve it or the reason for rejecting it. Frameworks are imported only when they are used.
"""

import asyncio
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from frameworks.driver import Death, Say
from hosts.claude_code import ClaudeCode
from hosts.client import make_project
from hosts.codex import Codex
from hosts.copilot import Copilot
from hosts.gemini import Gemini

from sayso import ApprovalRequired, Guard, InDoubt, Refused, Store

ACT_SERVER = [sys.executable, str(Path(__file__).with_name("act_server.py"))]


class Integration:
    #: For the manual's table: the host, and where the suite answers an `ask`.
    title = answered_in = None
    #: For one that can resume: a context manager, which makes a call in a process that is then killed. It
    #: gives a function that resumes, and returns what the model was told of that call.
    killed = None

    def __init__(self, home, missing):
        self.project = make_project(home)
        self.policy = self.project / "sayso.toml"

    def govern(self, policy):
        self.policy.write_text(policy)

    def act(self):
        def act(command: str) -> str:
            """Run a command."""
            return subprocess.run(command.split(), cwd=self.project, capture_output=True, text=True).stdout

        return act


def next_request():
    """Wherever it is answered, an `ask` must be in the queue too."""
    deadline = time.monotonic() + 90
    with Store() as store:
        while not (pending := store.pending()):
            assert time.monotonic() < deadline, "no call was held"
            time.sleep(0.05)
    (request,) = pending
    return request.id


def answer_in_the_queue(answer):
    with Store() as store:
        store.approve(next_request()) if answer is True else store.reject(next_request(), answer)


class Python(Integration):
    title, answered_in = "[Python functions](python.md)", "The queue"

    def run(self, commands, answers):
        def attempt(command):
            try:
                return act(command)
            except ApprovalRequired:
                answer_in_the_queue(answers.pop(0))
                return attempt(command)
            except Refused as refusal:
                return str(refusal)

        with Guard(self.policy, approver="queue") as guard:
            act = guard.tool(self.act())
            return [attempt(command) for command in commands]

    @contextmanager
    def killed(self, command, moment):
        def go():
            try:
                with guard.run(moment, replay=True):
                    return guard.tool(self.act())(command)
            except InDoubt as doubt:
                return str(doubt)

        death = Death()
        with Guard(self.policy, approver=lambda request: True, **death.options) as guard:
            death.kill(moment, go)
            yield go


class CodingAgent(Integration):
    answered_in = "The queue"

    def __init__(self, home, missing):
        if not self.client.program():
            missing(self.client.how_to_get())
        self._client = self.client(home)
        self.project = self._client.project

    def govern(self, policy):
        self._client.govern(policy, "--ask", "queue")

    def run(self, commands, answers):
        def answer():
            for one in answers:
                answer_in_the_queue(one)

        return self._client.run(*commands, meanwhile=answer, finishes=False).shown


class OnClaudeCode(CodingAgent):
    title, client = "[Claude Code](coding-agents.md)", ClaudeCode


class OnCodex(CodingAgent):
    title, client = "[Codex](coding-agents.md)", Codex


class OnGemini(CodingAgent):
    title, client = "[Gemini CLI](coding-agents.md)", Gemini


class OnCopilot(CodingAgent):
    title, client = "[GitHub Copilot CLI](coding-agents.md)", Copilot


class McpProxy(Integration):
    title, answered_in = "[MCP servers](mcp.md)", "The client's dialog"

    def run(self, commands, answers):
        from mcp import Client, StdioServerParameters
        from mcp.types import ElicitResult

        async def dialog(context, params):
            next_request()
            answer = answers.pop(0)
            content = {"approve": True} if answer is True else {"approve": False, "reason": answer}
            return ElicitResult(action="accept", content=content)

        async def session():
            args = ["-m", "sayso", "mcp", "--name", "shop", "--", *ACT_SERVER]
            proxy = StdioServerParameters(command=sys.executable, args=args, cwd=self.project)
            async with Client(proxy, elicitation_callback=dialog) as client:
                return [(await client.call_tool("act", {"command": it})).content[0].text for it in commands]

        return asyncio.run(session())


class Framework(Integration):
    def agent(self, guard, commands):
        module, name = self.driver
        turns = [[("act", {"command": command})] for command in commands]
        return getattr(import_module(f"frameworks.{module}"), name)(guard, [self.act()], *turns)

    @contextmanager
    def killed(self, command, moment):
        def resume():
            try:
                return agent.resume().shown["c0"]
            except InDoubt as doubt:
                return str(doubt)

        death = Death()
        with Guard(self.policy, **death.options) as guard:
            agent = self.agent(guard, [command]).start()
            death.kill(moment, lambda: agent.resume(c0=Say()))
            yield resume

    def run(self, commands, answers):
        with Guard(self.policy) as guard, suppress(Refused):  # A refusal of the model ends the run.
            agent = self.agent(guard, commands)
            agent.start()
            for answer in answers:
                ((label, request),) = agent.paused.items()
                assert request == next_request()
                agent.resume(**{label: Say() if answer is True else Say(False, reason=answer)})
        return list(agent.shown.values())


class OnOpenAIAgents(Framework):
    title, answered_in = "[OpenAI Agents SDK](frameworks.md#openai-agents-sdk)", "`RunState`"
    driver = "on_openai", "OpenAIAgents"


class OnLangChain(Framework):
    title, answered_in = "[LangChain](frameworks.md#langchain-and-langgraph)", "`Command(resume=...)`"
    driver = "on_langchain", "LangChain"


class OnLangGraph(OnLangChain):
    title = "[LangGraph](frameworks.md#a-graph-of-your-own)"
    driver = "on_langchain", "LangGraph"


class OnPydanticAI(Framework):
    title, answered_in = "[Pydantic AI](frameworks.md#pydantic-ai)", "`DeferredToolResults`"
    driver = "on_pydantic", "PydanticAI"


class OnClaudeAgent(Integration):
    title, answered_in = "[Claude Agent SDK](frameworks.md#claude-agent-sdk)", "`can_use_tool`"

    def __init__(self, home, missing):
        from frameworks.on_claude import ClaudeAgent

        self._client = ClaudeAgent(home)
        self.project = self._client.project
        self.policy = self.project / "sayso.toml"

    def run(self, commands, answers):
        from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

        async def can_use_tool(name, given, context):
            assert next_request() in context.decision_reason
            answer = answers.pop(0)
            return PermissionResultAllow() if answer is True else PermissionResultDeny(message=answer)

        with Guard(self.policy) as guard:
            return self._client.converse(guard, *commands, can_use_tool=can_use_tool).shown

    @contextmanager
    def killed(self, command, moment):
        from frameworks.on_claude import Insistent

        def resume():
            return self._client.converse(guard, command, model=Insistent, resume=session).shown[-1]

        death, session = Death(), str(uuid.uuid4())
        with Guard(self.policy, approver=lambda request: True, **death.options) as guard:
            self._client.converse(guard, session_id=session)
            death.kill(moment, resume)
            yield resume


INTEGRATIONS = [
    Python,
    OnClaudeCode,
    OnCodex,
    OnGemini,
    OnCopilot,
    McpProxy,
    OnOpenAIAgents,
    OnLangChain,
    OnLangGraph,
    OnPydanticAI,
    OnClaudeAgent,
]
