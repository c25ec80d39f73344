import json

from agents import (
    Agent,
    Model,
    ModelResponse,
    ModelSettings,
    Runner,
    RunState,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from agents.testing import assistant_message, function_call
from frameworks.driver import Driver
from openai.types.responses import Response, ResponseCompletedEvent, ResponseTextDeltaEvent, ResponseUsage

from sayso.integrations.openai_agents import from_queue, guard_agent, request_of

set_tracing_disabled(True)


class Scripted(Model):
    model = "house-model"

    def __init__(self, driver):
        self.driver = driver

    def _calls(self, system_instructions, input):
        for item in [] if isinstance(input, str) else input:
            if item.get("type") == "function_call_output":
                self.driver.shown[item["call_id"]] = str(item["output"])
        turn = self.driver.next_turn([system_instructions, input]) or ()
        return [function_call(name, args, call_id=label) for label, name, args in turn]

    async def get_response(self, system_instructions, input, *_, **__):
        output = self._calls(system_instructions, input) or [assistant_message("".join(self.driver.reply))]
        return ModelResponse(output, Usage(1, input_tokens=10, output_tokens=5, total_tokens=15), None)

    async def stream_response(self, system_instructions, input, *_, **__):
        output = self._calls(system_instructions, input)
        for piece in () if output else self.driver.pieces():
            yield ResponseTextDeltaEvent.model_construct(type="response.output_text.delta", delta=piece)
        usage = ResponseUsage.construct(input_tokens=10, output_tokens=5, total_tokens=15)
        output = output or [assistant_message("".join(self.driver.reply))]
        response = Response.model_construct(id="r", output=output, usage=usage, status="completed")
        yield ResponseCompletedEvent.model_construct(type="response.completed", response=response)


class OpenAIAgents(Driver):
    def agent(self):
        agent = Agent(
            name="support",
            instructions=self.instructions,
            model=Scripted(self),
            model_settings=ModelSettings(max_tokens=self.max_tokens),
            tools=[function_tool(tool, strict_mode=False) for tool in self.tools],
        )
        return guard_agent(agent, self.guard)

    async def _go(self, agent, given):
        if self.streams:
            result = Runner.run_streamed(agent, given)
            async for event in result.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    self.streamed.append(event.data.delta)
        else:
            result = await Runner.run(agent, given)
        self.paused = {item.call_id: request_of(item).id for item in result.interruptions}
        self.output, self._state = result.final_output, result.to_state().to_string()

    async def _start(self, prompt):
        await self._go(self.agent(), prompt)

    async def _resume(self, answers):
        saved = self._state
        # The SDK has no edit of its own, so a user would change the saved state.
        for label, _, args in (call for turn in self.turns for call in turn):
            if label in answers and answers[label].args:
                old, new = (json.dumps(it, separators=(",", ":")) for it in (args, answers[label].args))
                assert json.dumps(old) in saved
                saved = saved.replace(json.dumps(old), json.dumps(new))
        agent = self.agent()
        state = await RunState.from_string(agent, saved)
        from_queue(state)
        for item in state.get_interruptions():
            say = answers.get(item.call_id)
            if say and say.by and say.approve:
                self.guard.store.approve(request_of(item).id, by=say.by, roles=say.roles)
                from_queue(state)
            elif say and say.approve:
                state.approve(item)
            elif say:
                state.reject(item, rejection_message=say.reason)
        await self._go(agent, state)
