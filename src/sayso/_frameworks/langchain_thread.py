"""What a LangGraph thread holds of a tool call, and will hold after a crash."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.prebuilt.tool_node import ToolCallRequest

from sayso._api.guard import Guard
from sayso._frameworks.conversation import ModelsCall, Position, position_in
from sayso._frameworks.langchain_model import current_run
from sayso._gateway import IO
from sayso._model.text import warn
from sayso._model.user_input import Role, user_contents

#: The most seconds to wait for a checkpoint.
_PATIENCE = 10.0


def messages_in(state: Any) -> list[Any]:
    if not isinstance(state, list):
        state = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    return state or []


async def hear_user(guard: Guard, state: Any, io: IO) -> None:
    """Take the thread's human messages as the user's words, unless this graph runs inside a tool."""
    *outer, _ = str(ensure_config()["configurable"].get("checkpoint_ns", "")).split("|")
    if not any(node.startswith("tools:") for node in outer):
        said = ((_role(it), getattr(it, "content", None)) for it in messages_in(state))
        await guard._gateway.hear(current_run(guard), user_contents(said), io)


def _role(message: Any) -> Role:
    if isinstance(message, ToolMessage) or getattr(message, "tool_calls", None):
        return "tool"
    # LangChain's own middleware marks what it writes in the user's role, such as a summary.
    is_human = isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs
    return "user" if is_human else "other"


def locate(request: ToolCallRequest) -> tuple[Position | None, Mapping[str, Any]]:
    """The call's position if it has a thread and an id, and its arguments before any middleware's changes."""
    thread = request.runtime.config.get("configurable", {}).get("thread_id")
    label, args = request.tool_call["id"], request.tool_call["args"]
    if thread is None or not label:
        return None, args
    answered: list[ModelsCall] = []
    turn: list[ModelsCall] = []
    results: set[str] = set()
    previous = follows = None
    for message in messages_in(request.state):
        if isinstance(message, ToolMessage):
            results.add(message.tool_call_id)
        elif calls := getattr(message, "tool_calls", None):
            answered += [call for call in turn if call.label in results]
            turn, results = [ModelsCall(call["name"], call["args"], call["id"]) for call in calls], set()
            follows = previous
        previous = getattr(message, "id", None)
    asked = next((call.args for call in turn if call.label == label), args)
    return position_in(str(thread), answered, turn, label, follows), asked


async def wait_for_checkpoint(config: RunnableConfig, io: IO) -> None:
    """Wait until the checkpoint that holds the model's call has been saved.

    By default LangGraph saves it while the tool already runs. If the process died in between, a resume
    would ask the model again, and the same payment would come back under a new id.
    """
    given = config.get("configurable", {})
    saver = given.get("__pregel_checkpointer")
    if not saver or given.get("__pregel_durability", "async") != "async":
        return
    deadline, delay = time.monotonic() + _PATIENCE, 0.002
    for namespace, checkpoint in given.get("checkpoint_map", {}).items():
        place = {"thread_id": given["thread_id"], "checkpoint_ns": namespace, "checkpoint_id": checkpoint}
        wanted = {"configurable": {**given, **place}}
        while (await saver.aget_tuple(wanted) if io.is_async else saver.get_tuple(wanted)) is None:
            if time.monotonic() > deadline:
                warn("LangGraph has not saved its checkpoint, so a crash now could repeat a tool call")
                return
            await io.sleep(delay)
            delay = min(delay * 2, 0.1)
