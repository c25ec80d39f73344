"""The tools of the OpenAI Agents SDK that run in this process.

The SDK asks a tool whether to pause, and only later runs it. The first step is a trial, the second the call.
"""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from agents import (
    AgentsException,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    ToolApprovalItem,
)
from agents.agent_tool_state import (
    get_agent_tool_resume_state,
    get_agent_tool_state_scope,
    peek_agent_tool_run_result,
)
from agents.editor import ApplyPatchResult
from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR

from sayso._api.guard import Guard
from sayso._frameworks import openai_turns
from sayso._frameworks.calls import Paused, Review, ToolCall, with_defaults
from sayso._gateway import Run
from sayso._model.errors import Denied, InDoubt, InputError, Refused
from sayso._model.lookup import field
from sayso._text.jsontext import parse

Args = Mapping[str, Any]


class _RunInDoubt(InDoubt, AgentsException):
    """An InDoubt that the SDK raises from its run as it is."""


def _shell_args(action: Any) -> dict[str, Any]:
    return {"command": "\n".join(field(action, "commands") or ())}


def _patch_args(operation: Any) -> dict[str, Any]:
    return {name: field(operation, name) for name in ("path", "type", "diff")}


def _function_args(text: str) -> dict[str, Any]:
    try:
        args = parse(text or "{}")
    except InputError as error:
        raise Denied(f"The call can't be judged: {error}") from None
    if not isinstance(args, dict):
        raise Denied("The call can't be judged: its arguments are not a JSON object")
    return args


def calls_in(item: Any) -> list[tuple[str, Args, str]]:
    """The tool, arguments and id of each call in an item of the conversation, as a trial sees them."""
    label, name = field(item, "call_id"), field(item, "name")
    match field(item, "type"):
        case "function_call":
            try:
                return [(name, _function_args(field(item, "arguments")), label)]
            except Denied:
                return []
        case "custom_tool_call":
            return [(name, {"input": field(item, "input")}, label)]
        case "shell_call":
            return [("shell", _shell_args(field(item, "action")), label)]
        case "apply_patch_call":
            operations = field(item, "operations") or [field(item, "operation")]
            return [("write", _patch_args(operation), label) for operation in operations]
    return []


async def _awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


def _continues(context: Any) -> bool:
    """Whether an agent that is used as a tool is being resumed, which runs that tool again."""
    made = getattr(context, "tool_call", None)
    inner = made and peek_agent_tool_run_result(made, scope_id=get_agent_tool_state_scope(context))
    return bool(get_agent_tool_resume_state(inner) or getattr(inner, "interruptions", None))


class _Gate:
    """One tool of one agent. `asked` are arguments as the model gave them."""

    def __init__(self, tool: Any, guard: Guard, run: Callable[[], Run], agent: str, name: str) -> None:
        self._tool, self._guard, self._run, self._agent, self._name = tool, guard, run, agent, name
        self._tried: dict[str, ToolCall | Refused] = {}
        #: The tool's name in the policy.
        self._known_as = name
        origin = getattr(tool, "_tool_origin", None)
        if origin is not None and origin.mcp_server_name:
            self._known_as = f"{origin.mcp_server_name}.{name}"
        elif isinstance(tool, FunctionTool):
            self._known_as = tool.qualified_name
        guard._gateway.note_schema(self._known_as, getattr(tool, "params_json_schema", None))

    def _call(self, context: Any, asked: Args, label: str) -> ToolCall:
        call = ToolCall(self._guard, self._run(), self._name, asked, label)
        call.identify(openai_turns.position(context, self._agent, self._run(), label))
        call.tool = self._known_as
        return call

    def _key(self, asked: Args, label: str) -> str:
        return repr((label, asked, vars(self._run().scope)))

    def filled(self, asked: Args) -> dict[str, Any]:
        return with_defaults(asked, getattr(self._tool, "params_json_schema", {}).get("properties", {}))

    async def must_pause(self, context: Any, asked: Args, label: str, shown: Any) -> bool:
        """`shown` is what the tool's own `needs_approval` takes."""
        if pauses := await self._asks(context, asked, label, shown):
            openai_turns.mark_handled(context, self._agent, label)
        return pauses

    async def _asks(self, context: Any, asked: Args, label: str, shown: Any) -> bool:
        call = self._call(context, asked, label)
        if await call.has_started():
            return False
        try:
            await call.find()
            await call.trial(self.filled(asked))
        except Paused:
            return True
        except Refused as refusal:
            self._tried[self._key(asked, label)] = refusal
            return False
        own = self._tool.needs_approval
        if await _awaited(own(context, shown, label)) if callable(own) else own:
            return True
        self._tried[self._key(asked, label)] = call
        return False

    def _is_approved(self, context: Any, label: str) -> bool:
        name, namespace, item = self._tool.name, getattr(context, "tool_namespace", None), None
        if isinstance(self._tool, FunctionTool):
            about = {"tool_name": name, "tool_namespace": namespace}
            item = ToolApprovalItem(context.agent, context.tool_call, **about)
        return bool(
            context.get_approval_status(name, label, tool_namespace=namespace, current_invocation=item)
        )

    async def run(
        self, context: Any, asked: Args, label: str, invoke: Callable[[ToolCall, Args], Any]
    ) -> Any:
        call = self._tried.pop(self._key(asked, label), None) or self._call(context, asked, label)
        openai_turns.mark_handled(context, self._agent, label)
        if _continues(context):
            call = self._call(context, asked, label)
            call.repeated = True
        if isinstance(call, Refused):
            raise call
        if await call.find() is None:
            # It is too late to pause, and the model's next try will have another id.
            call.pause.key = ""
        approved = call.held is not None and self._is_approved(context, label)
        try:
            return await call.resume(
                Review(True) if approved else None,
                lambda: call.run(self.filled(asked), lambda args: _awaited(invoke(call, args))),
            )
        except Paused as paused:
            await call.pause.withdraw(paused.request)
            raise Denied(f"This call is not approved: {call.objection or paused.request.reason}") from None


def guarded_tool(tool: Any, guard: Guard, run: Callable[[], Run], agent: str) -> Any:
    """A guarded copy, or the tool itself if the provider runs it."""
    if isinstance(tool, FunctionTool):
        return _function(tool, _Gate(tool, guard, run, agent, tool.name))
    if isinstance(tool, CustomTool):
        return _custom(tool, _Gate(tool, guard, run, agent, tool.name))
    if isinstance(tool, ShellTool) and tool.executor is not None:
        return _shell(tool, _Gate(tool, guard, run, agent, "shell"))
    if isinstance(tool, ApplyPatchTool):
        return _patch(tool, _Gate(tool, guard, run, agent, "write"))
    if isinstance(tool, LocalShellTool | ComputerTool):
        raise InputError(
            f"sayso can't judge the calls of a {type(tool).__name__}; use a ShellTool or function tools"
        )
    return tool


def _function(tool: FunctionTool, gate: _Gate) -> FunctionTool:
    async def needs_approval(context: Any, asked: dict[str, Any], label: str) -> bool:
        return await gate.must_pause(context, asked, label, gate.filled(asked))

    async def on_invoke_tool(context: Any, text: str) -> Any:
        async def invoke(call: ToolCall, args: Args) -> Any:
            same = args == gate.filled(asked)
            result = await tool.on_invoke_tool(context, text if same else json.dumps(dict(args)))
            if getattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, False):
                call.failed()
            if _continues(context):
                call.guarded.mark_suspended()
            return result

        try:
            asked = _function_args(text)
            return await gate.run(context, asked, context.tool_call_id, invoke)
        except InDoubt as doubt:
            # The model would only try again under a new id.
            raise _RunInDoubt(str(doubt), doubt.id) from None
        except Refused as refusal:
            # As the SDK marks its own errors, which need not fit the tool's output schema.
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
            return str(refusal)

    # With the decorator's own invoker, the SDK would pause unasked whenever the model omits a default.
    guarded = copy.copy(tool)
    guarded.on_invoke_tool, guarded.needs_approval = on_invoke_tool, needs_approval
    return guarded


def _custom(tool: CustomTool, gate: _Gate) -> CustomTool:
    async def on_invoke_tool(context: Any, text: str) -> Any:
        def invoke(call: ToolCall, args: Args) -> Any:
            return tool.on_invoke_tool(context, args["input"])

        try:
            return await gate.run(context, {"input": text}, context.tool_call_id, invoke)
        except Refused as refusal:
            return str(refusal)

    return replace(
        tool,
        on_invoke_tool=on_invoke_tool,
        needs_approval=lambda context, text, label: gate.must_pause(context, {"input": text}, label, text),
    )


def _shell(tool: ShellTool, gate: _Gate) -> ShellTool:
    async def executor(request: Any) -> Any:
        action, asked = request.data.action, _shell_args(request.data.action)

        def invoke(call: ToolCall, args: Args) -> Any:
            assert tool.executor is not None
            judged = action if args == asked else replace(action, commands=[args["command"]])
            return tool.executor(replace(request, data=replace(request.data, action=judged)))

        try:
            return await gate.run(request.ctx_wrapper, asked, request.data.call_id, invoke)
        except Refused as refusal:
            return ShellResult([ShellCommandOutput(stderr=str(refusal), outcome=ShellCallOutcome("exit", 1))])

    return replace(
        tool,
        executor=executor,
        needs_approval=lambda context, it, label: gate.must_pause(context, _shell_args(it), label, it),
    )


class _Editor:
    def __init__(self, editor: Any, gate: _Gate) -> None:
        self._editor, self._gate = editor, gate

    async def _apply(self, operation: Any) -> Any:
        def invoke(call: ToolCall, args: Args) -> Any:
            return getattr(self._editor, operation.type)(
                replace(operation, path=args["path"], diff=args["diff"])
            )

        try:
            if operation.move_to:
                raise Denied("A move can't be judged as one write. Create the new file, and delete the old.")
            return await self._gate.run(
                operation.ctx_wrapper, _patch_args(operation), operation.call_id, invoke
            )
        except Refused as refusal:
            return ApplyPatchResult(status="failed", output=str(refusal))

    create_file = update_file = delete_file = _apply


def _patch(tool: ApplyPatchTool, gate: _Gate) -> ApplyPatchTool:
    return replace(
        tool,
        editor=_Editor(tool.editor, gate),
        needs_approval=lambda context, it, label: gate.must_pause(context, _patch_args(it), label, it),
    )
