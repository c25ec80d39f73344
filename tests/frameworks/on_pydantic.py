import json
from contextlib import asynccontextmanager

from frameworks.driver import Driver
from pydantic_ai import Agent, DeferredToolRequests, ToolApproved, ToolDenied, models
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from sayso.integrations.pydantic_ai import GuardCapability, from_queue

models.ALLOW_MODEL_REQUESTS = False
USAGE = {"input_tokens": 10, "output_tokens": 5}


class Scripted(FunctionModel):
    @asynccontextmanager
    async def request_stream(self, *args):
        async with super().request_stream(*args) as stream:
            # In place of its guesses.
            stream.__class__ = type("Counted", (type(stream),), {"usage": RequestUsage(**USAGE)})
            yield stream


class PydanticAI(Driver):
    capabilities = ()

    def _calls(self, messages, info):
        for part in (part for message in messages for part in message.parts):
            if isinstance(part, ToolReturnPart):
                self.shown[part.tool_call_id] = str(part.content)
                self.errors |= {part.tool_call_id} if part.outcome != "success" else set()
        return self.next_turn([info.instructions, messages]) or ()

    def _whole(self, messages, info):
        parts = [ToolCallPart(name, args, label) for label, name, args in self._calls(messages, info)]
        return ModelResponse(parts or [TextPart("".join(self.reply))], usage=RequestUsage(**USAGE))

    async def _stream(self, messages, info):
        calls = self._calls(messages, info)
        for number, (label, name, args) in enumerate(calls):
            yield {number: DeltaToolCall(name, json.dumps(args), tool_call_id=label)}
        for piece in () if calls else self.pieces():
            yield piece

    async def _hear(self, context, events):
        async for event in events:
            if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                self.streamed.append(event.part.content)
            elif isinstance(event, PartDeltaEvent):
                self.streamed.append(event.delta.content_delta)

    def agent(self):
        return Agent(
            Scripted(self._whole, stream_function=self._stream, model_name="house-model"),
            instructions=self.instructions,
            tools=self.tools,
            model_settings={"max_tokens": self.max_tokens} if self.max_tokens else None,
            output_type=[str, DeferredToolRequests],
            capabilities=[GuardCapability(self.guard), *self.capabilities],
        )

    async def _go(self, *args, **options):
        result = await self.agent().run(
            *args, event_stream_handler=self._hear if self.streams else None, **options
        )
        self.output, self._history = result.output, result.all_messages_json()
        about = result.output.metadata if isinstance(result.output, DeferredToolRequests) else {}
        self.paused = {label: it["sayso_request"] for label, it in about.items()}

    async def _start(self, prompt):
        await self._go(prompt)

    async def _resume(self, answers):
        results = from_queue(self.output)
        for label, say in answers.items():
            results.approvals[label] = (
                ToolApproved(override_args=say.args) if say.approve else ToolDenied(say.reason)
            )
            results.metadata[label] = {"roles": say.roles}
            results.answered_by.update({label: say.by} if say.by else {})
        history = ModelMessagesTypeAdapter.validate_json(self._history)
        await self._go(message_history=history, deferred_tool_results=results)
