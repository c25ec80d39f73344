import json
from typing import Any

from frameworks.driver import Driver
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from sayso.integrations.langchain import GuardMiddleware, tools_condition

USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
CONFIG = {"configurable": {"thread_id": "thread-1"}}


class Scripted(BaseChatModel):
    driver: Any
    model_name: str = "house-model"
    max_tokens: int | None = None
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _calls(self, messages):
        for message in messages:
            if isinstance(message, ToolMessage):
                self.driver.shown[message.tool_call_id] = str(message.content)
                self.driver.errors |= {message.tool_call_id} if message.status == "error" else set()
        turn = self.driver.next_turn(messages) or ()
        return [{"id": label, "name": name, "args": args} for label, name, args in turn]

    def _generate(self, messages, stop=None, run_manager=None):
        calls = self._calls(messages)
        reply = AIMessage("" if calls else "".join(self.driver.reply), tool_calls=calls, usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, stop=None, run_manager=None):
        calls = self._calls(messages)
        for piece in () if calls else self.driver.pieces():
            yield ChatGenerationChunk(message=AIMessageChunk(piece))
        chunks = [{**call, "args": json.dumps(call["args"]), "index": n} for n, call in enumerate(calls)]
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=chunks, usage_metadata=USAGE))


def decision(say):
    if say.args:
        said = {"type": "edit", "edited_action": {"args": say.args}}
    else:
        said = {"type": "approve"} if say.approve else {"type": "reject", "message": say.reason}
    return {"decisions": [said], "by": say.by, "roles": list(say.roles)}


class LangChain(Driver):
    """`create_agent`, run with `ainvoke` or `astream`."""

    def __init__(self, *args):
        super().__init__(*args)
        self.saver = InMemorySaver()

    def chat(self):
        return Scripted(driver=self, max_tokens=self.max_tokens)

    def agent(self):
        options = {"system_prompt": self.instructions, "checkpointer": self.saver}
        return create_agent(self.chat(), self.tools, middleware=[GuardMiddleware(self.guard)], **options)

    async def _run(self, agent, given):
        if not self.streams:
            return await agent.ainvoke(given, CONFIG)
        return [
            self._hear(message) async for message, _ in agent.astream(given, CONFIG, stream_mode="messages")
        ]

    def _hear(self, message):
        if isinstance(message, AIMessage):
            self.streamed.append(str(message.text))

    async def go(self, given):
        agent = self.agent()
        await self._run(agent, given)
        state = agent.get_state(CONFIG)
        waiting = [task.interrupts[-1] for task in state.tasks if task.interrupts and not task.result]
        self.interrupts = {it.value["tool_call_id"]: it for it in waiting}
        self.paused = {label: it.value["request"] for label, it in self.interrupts.items()}
        self.output = state.values["messages"][-1].content

    async def _start(self, prompt):
        await self.go({"messages": [("user", prompt)]})

    async def _resume(self, answers):
        values = {self.interrupts[label].id: decision(say) for label, say in answers.items()}
        await self.go(Command(resume=values) if values else None)


class LangGraph(LangChain):
    """A graph of the user's own, run with `invoke` or `stream`."""

    route = staticmethod(tools_condition)

    def agent(self):
        guarded = GuardMiddleware(self.guard)
        chat = guarded.model(self.chat()).bind_tools(self.tools)

        def model(state):
            return {"messages": [chat.invoke([SystemMessage(self.instructions), *state["messages"]])]}

        graph = StateGraph(MessagesState).add_node(model)
        graph.add_node("tools", ToolNode(self.tools, wrap_tool_call=guarded.wrap_tool_call))
        graph.add_edge(START, "model").add_conditional_edges("model", self.route).add_edge("tools", "model")
        return graph.compile(self.saver)

    async def _run(self, agent, given):
        if not self.streams:
            return agent.invoke(given, CONFIG)
        return [self._hear(message) for message, _ in agent.stream(given, CONFIG, stream_mode="messages")]
