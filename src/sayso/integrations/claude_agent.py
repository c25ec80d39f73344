"""The Claude Agent SDK: `ClaudeSDKClient(guard_options(options, guard))`.

Calls are judged in a PreToolUse hook, since `can_use_tool` is not told of pre-approved tools. The hook
itself puts an `ask` to that callback, so that no permission mode or other hook can answer in its place.
"""

from __future__ import annotations

import asyncio
import copy
import json
import os
import time
import weakref
from dataclasses import replace
from typing import Any

from claude_agent_sdk import (
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)

from sayso._api.guard import Guard
from sayso._frameworks.calls import Paused, Review, ToolCall, edit_note
from sayso._frameworks.host_steps import OpenSteps
from sayso._gateway import LIFETIME, NO_RUN, Held, Run, error_text
from sayso._gateway.event_loop import ASYNC, prompt_of
from sayso._hook.answer import Responder, refusal
from sayso._hosts.claude_code import HOST
from sayso._hosts.hook_event import HookEvent
from sayso._hosts.prompts import read_prompt
from sayso._model.errors import Denied, Halted, Refused
from sayso._model.system import user_name
from sayso._model.text import visible

__all__ = ["guard_options"]

_Reply = dict[str, Any]
#: The most seconds to wait for the client to write down its last reply.
_TRANSCRIPT_LAG = 3.0


def guard_options(options: ClaudeAgentOptions, guard: Guard) -> ClaudeAgentOptions:
    """A copy of `options` whose agent's calls are judged. An `ask` goes to its `can_use_tool`, if any."""
    hooks = _Hooks(options, guard)
    # Without `on_failure`, a callback that raises would let the tool run.
    before = HookMatcher(hooks=[hooks.before], timeout=LIFETIME + 60, on_failure="block")  # type: ignore[list-item]
    after, stop = HookMatcher(hooks=[hooks.after]), HookMatcher(hooks=[hooks.stop])  # type: ignore[list-item]
    ours = {"PreToolUse": before, "PostToolUse": after, "PostToolUseFailure": after, "Stop": stop}
    ours["SubagentStop"] = HookMatcher(hooks=[hooks.subagent_stop])  # type: ignore[list-item]
    ours["UserPromptSubmit"] = HookMatcher(hooks=[hooks.prompt])  # type: ignore[list-item]
    merged: dict[Any, list[HookMatcher]] = dict(options.hooks or {})
    merged["PreToolUse"] = [
        replace(theirs, hooks=list(map(hooks.watched, theirs.hooks)))
        for theirs in merged.get("PreToolUse", ())
    ]
    for event, matcher in ours.items():
        merged[event] = [*merged.get(event, ()), matcher]
    return replace(options, hooks=merged, can_use_tool=options.can_use_tool and hooks.can_use_tool)


class _Hooks:
    def __init__(self, options: ClaudeAgentOptions, guard: Guard) -> None:
        self._guard, self._ask = guard, options.can_use_tool
        self._project = os.path.abspath(options.cwd or os.getcwd())
        self._made_in = guard._current.get()
        #: The events of calls that have been let through and have not ended, by their ids.
        self._open: dict[str | None, _Reply] = {}
        #: The ids of those that an approver has edited.
        self._edited: set[str | None] = set()
        self._steps = OpenSteps(resumed=bool(options.resume or options.continue_conversation))
        weakref.finalize(self, self._steps.abandon)

    def _run(self, session: str) -> Run:
        current = self._guard._current.get()
        run = self._made_in if current is NO_RUN else current
        return run.named(
            session=run.scope.session or session,
            agent=run.scope.agent or HOST.name,
            user=run.scope.user or user_name(),
        )

    def _read(self, payload: _Reply) -> tuple[HookEvent, Run]:
        event = HOST.read(payload)
        assert event is not None
        run = self._run(event.session)
        event.session = run.scope.session or event.session
        return event, run

    def _call(self, payload: _Reply) -> tuple[HookEvent, ToolCall]:
        event, run = self._read(payload)
        return event, ToolCall(self._guard, run, event.tool, event.args, event.label)

    async def _put(self, payload: _Reply, call: ToolCall) -> _Reply:
        """The reply that a coding agent's hook would give to the same event. Raises Paused."""
        event, run = self._read(payload)
        # The wait for an approval is done on the event loop, where it can be cancelled.
        options = replace(call.options(), wait=0)
        hook = Responder(
            HOST, self._guard._gateway, self._project, options, scope=run.scope, run=run, is_hook=False
        )
        reply = await ASYNC.run(hook.answer_unless_held, event)
        if isinstance(reply, Held):
            raise Paused(reply)
        return reply or {}

    async def before(self, event: _Reply, label: str | None, context: Any) -> _Reply:
        hook_event, call = self._call(event)
        step = await self._steps.open(call, event["session_id"], event.get("agent_id"))
        try:
            return await self._decide(event, hook_event, call, label)
        finally:
            self._steps.forget_unless_admitted(step)

    async def _decide(
        self, event: _Reply, hook_event: HookEvent, call: ToolCall, label: str | None
    ) -> _Reply:
        if self._ask is not None:
            await call.find()
        given, said = event["tool_input"], None
        try:
            while True:
                try:
                    reply = await call.resume(said, lambda: self._put(event, call))  # noqa: B023
                    break
                except Paused as paused:
                    # After an answer that doesn't count, only the queue is left.
                    again = call.held is not None and call.held.id == paused.request.id
                    call.held = paused.request
                    said, edited = await self._wait(call, paused, None if again else event)
                    event = event if edited is None else {**event, "tool_input": edited}
        except Refused as error:
            reply = refusal(HOST, hook_event, error) or {}
        if _denies(reply) and event["tool_input"] is not given:
            reply["hookSpecificOutput"]["permissionDecisionReason"] += "\n" + edit_note(event["tool_input"])
        if not _denies(reply):
            self._open[label] = event
            if event["tool_input"] is not given:
                verdict = reply.setdefault("hookSpecificOutput", {"hookEventName": "PreToolUse"})
                verdict["updatedInput"] = event["tool_input"]
                self._edited.add(label)
        return reply

    def watched(self, hook: Any) -> Any:
        """The client runs hooks side by side, so `before` never sees another's `updatedInput`."""

        async def judged(event: _Reply, label: str | None, context: Any) -> Any:
            reply = await hook(copy.deepcopy(event), label, context)
            theirs = (reply or {}).get("hookSpecificOutput") or {}
            changed = theirs.get("updatedInput")
            if changed in (None, event["tool_input"]) or _denies(reply):
                return reply
            ours = await self.before({**event, "tool_input": changed}, label, context)
            if _denies(ours):
                return ours
            changed = ours.get("hookSpecificOutput", {}).get("updatedInput", changed)
            return {**reply, "hookSpecificOutput": {**theirs, "updatedInput": changed}}

        return judged

    async def _wait(
        self, call: ToolCall, paused: Paused, event: _Reply | None
    ) -> tuple[Review | None, _Reply | None]:
        """The callback's answer and edited input, or nothing if the store or a halt has the answer first."""
        request, waiting = paused.request, call.submit()
        try:
            if self._ask is None or event is None:
                call.held = await waiting.wait_for_answer(request)
                if call.held.status == "pending":
                    raise await self._unanswered(call, paused)
                return None, None
            about = ToolPermissionContext(
                tool_use_id=event.get("tool_use_id"),
                agent_id=event.get("agent_id"),
                decision_reason=f"sayso request {request.id}: {visible(request._prompt)}",
            )
            given = event["tool_input"]
            asking = asyncio.ensure_future(self._ask(event["tool_name"], copy.deepcopy(given), about))
            try:
                call.held = await waiting.wait_for_answer(request, prompt_of(asking))
                return _review(asking.result(), given) if asking.done() else (None, None)
            finally:
                asking.cancel()
        except Halted:
            return None, None  # The next try meets the halt, and records it.

    async def _unanswered(self, call: ToolCall, paused: Paused) -> Refused:
        if not call.pause.key:
            return paused.error  # The request stays, for when the model tries again.
        await call.pause.withdraw(paused.request)
        return Denied(f"This call is not approved: {call.objection or paused.request.reason}")

    async def can_use_tool(self, name: str, given: _Reply, context: ToolPermissionContext) -> Any:
        """The client's own prompts. What they let through with other input is a new call."""
        assert self._ask is not None
        result = await self._ask(name, copy.deepcopy(given), context)
        event = self._open.get(context.tool_use_id)
        if not isinstance(result, PermissionResultAllow):
            await self._steps.close_call(context.tool_use_id)
        if event is None or not isinstance(result, PermissionResultAllow):
            return result
        if result.updated_input is None or result.updated_input == given:
            return result
        reply = await self.before({**event, "tool_input": result.updated_input}, context.tool_use_id, None)
        if _denies(reply):
            return PermissionResultDeny(message=reply["hookSpecificOutput"]["permissionDecisionReason"])
        self._edited.add(context.tool_use_id)
        return replace(result, updated_input=self._open[context.tool_use_id]["tool_input"])

    async def after(self, event: _Reply, label: str | None, context: Any) -> _Reply:
        self._open.pop(label, None)
        reply = await self._settle(event)
        self._steps.mark_reported(label)
        if label in self._edited:
            self._edited.remove(label)
            said = reply.setdefault("hookSpecificOutput", {"hookEventName": event["hook_event_name"]})
            said["additionalContext"] = edit_note(event["tool_input"])
        return reply

    async def _settle(self, event: _Reply) -> _Reply:
        hook_event, call = self._call(event)
        try:
            return await self._put(event, call)
        except Exception as error:
            # The client would show the model the output as it is.
            return (
                HOST.withhold_output(hook_event, f"sayso: the output can't be checked: {error_text(error)}")
                or {}
            )

    async def prompt(self, event: _Reply, label: str | None, context: Any) -> _Reply:
        prompt = read_prompt(event, "session_id")
        await self._guard._gateway.hear(self._run(prompt.session), [prompt.words], ASYNC)
        return {}

    async def subagent_stop(self, event: _Reply, label: str | None, context: Any) -> _Reply:
        await self._steps.close_thread(event["session_id"], event.get("agent_id"))
        return {}

    async def stop(self, event: _Reply, label: str | None, context: Any) -> _Reply:
        """No tool's hook follows the last reply, whose usage counts too."""
        await self._steps.close_thread(event["session_id"], None)
        gateway, path = self._guard._gateway, event.get("transcript_path") or ""
        if gateway.counts_model_usage():
            deadline, reply = time.monotonic() + _TRANSCRIPT_LAG, event.get("last_assistant_message") or ""
            while time.monotonic() < deadline and not await ASYNC.run(_ends_with, path, reply):
                await asyncio.sleep(0.03)
            await ASYNC.finish(gateway.charge_transcript, self._run(event["session_id"]), path)
        return {}


def _ends_with(transcript: str, reply: str) -> bool:
    said = json.dumps(reply.strip()[-20:].rpartition("\n")[2], ensure_ascii=False)[1:-1].encode(
        errors="ignore"
    )
    try:
        with open(transcript, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - 256 * 1024))
            tail = file.read()
    except OSError:
        return False
    turns = (line for line in reversed(tail.splitlines()) if b'"role":' in line)
    last = next(turns, b"")
    return b'"role":"assistant"' in last and b'"tool_use"' not in last and said in last


def _denies(reply: _Reply) -> bool:
    return bool(reply.get("hookSpecificOutput", {}).get("permissionDecision") == "deny")


def _review(result: Any, given: _Reply) -> tuple[Review, _Reply | None]:
    if not isinstance(result, PermissionResultAllow):
        return Review(False, reason=getattr(result, "message", "")), None
    edited = None if result.updated_input in (None, given) else result.updated_input
    return Review(True, edited=edited is not None), edited
