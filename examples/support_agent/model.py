"""A stand-in for a chat model, so that the example needs no API key. Any LangChain model can replace it."""

import re
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Clerk(BaseChatModel):
    """Understands "refund 80 on A1" and "where is A1", and repeats what its tools say."""

    _llm_type = "clerk"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages[-1]))])

    def _reply(self, last):
        if isinstance(last, ToolMessage):
            return AIMessage(last.content)
        if wish := re.search(r"refund (\d+) on (\w+)", last.content):
            name, args = "refund", {"order": wish[2], "amount": int(wish[1])}
        elif wish := re.search(r"where is (\w+)", last.content):
            name, args = "look_up_order", {"order": wish[1]}
        else:
            return AIMessage("I can find an order, or refund it.")
        return AIMessage("", tool_calls=[{"id": uuid4().hex, "name": name, "args": args}])
