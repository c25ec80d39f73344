"""Finding or making the request of a call that asks, and putting it to the approver."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from sayso._call.obstacles import JudgeAgain, Obstacle
from sayso._call.settings import Approver
from sayso._call.state import CallState
from sayso._controls import events, notices, privacy
from sayso._controls.approval import answers, binding, file_changes, terminal
from sayso._controls.approval.answers import Answer
from sayso._controls.entries import masked_args, shown_args
from sayso._model.call import scope_names
from sayso._model.decision import Decision
from sayso._model.errors import ApprovalRequired, Denied, NotAllowed
from sayso._model.system import user_name
from sayso._model.unattended import is_unattended
from sayso._model.values import decode
from sayso._policy.host_default import may_be_left_to_host
from sayso._policy.prompt import prompt_for
from sayso._scan.record import mask_text
from sayso._store import requests
from sayso._store.database import Transaction
from sayso._store.requests import Request

#: The fields of a question that go out of date if the policy, or a file that the call changes, is edited.
_CHANGEABLE = ("rules", "always", "policy_name", "changes")


async def obtain(state: CallState, rehearse: Callable[[CallState], Obstacle | None]) -> Obstacle | None:
    """None if the call needs no approval or has one. Otherwise refuse it, or return the wait for one.

    `rehearse` tries the admission and rolls it back, so that nobody is asked about a call that can't run.
    """
    decision, approver = state.decision, _approver(state)
    assert decision is not None
    state.approval.request = None
    # A limit may have added its own question since the call was last left to the host.
    state.carried.pop("left_to_host", None)
    # A repeated step was approved the first time. But a limit asks about this attempt's own usage.
    if decision.effect != "ask" or (state.attempts.repeated and "over" not in state.carried):
        return None
    state.approval.approver = None
    if _is_left_to_host(state, decision):
        state.carried["left_to_host"] = True
        return None
    if approver == "deny-all":
        prompt = prompt_for(state.policy, state.call, decision)
        raise Denied(f"This needs approval, and there is nobody to ask. {prompt}", decision)
    # Over a network, the person at the host is the call's user, and not this process's account.
    # A host's dialog may offer to remember the answer, which sayso can neither see nor prevent.
    host_may_ask = approver == "host" and not binding.forbids_always(decision)
    if host_may_ask and binding.may_approve(state, decision, state.call.scope.user or user_name()):
        state.carried["host_asks"] = True
        return None
    if state.arguments.opaque:
        raise Denied(
            "This needs approval, but an approver can't be shown its argument of type"
            f" {state.arguments.opaque}. Pass data instead, or name that parameter in"
            " @guard.tool(context=[...]).",
            decision,
        )
    request = await state.io.run(_open_request, state, decision, rehearse)
    if not isinstance(request, Request):
        return request
    state.approval.request = request
    state.notes.pop("request", None)
    if request.status == "pending":
        if is_unattended():
            return JudgeAgain(partial(_refuse_unattended, state, request))
        return JudgeAgain(partial(_hold, state, decision, request, approver))
    _raise_if_rejected(state, request)
    assert request.answer is not None
    state.approval.approver = request.answer["by"]
    return None


async def require_current_policy(state: CallState) -> Obstacle | None:
    """Have a call that rests on an approval judged again, if the policy's files have changed.

    Other calls may use a policy that is half a second old. But whoever tightens the policy and then lets
    a waiting call go on expects the new rules to hold.
    """
    if state.approval.approver is None and not state.attempts.repeated:
        return None
    current = await state.io.run(state.settings.policy, True)
    return None if current.digest == state.policy.digest else JudgeAgain()


def use(state: CallState, tx: Transaction) -> Obstacle | None:
    """An admission step that uses up the approval. If another caller was first, this one asks anew."""
    request = state.approval.request
    if request is not None and state.approval.approver is not None and not requests.use(tx, request.id):
        return JudgeAgain()
    return None


def _approver(state: CallState) -> Approver | None:
    chosen = (
        state.options.approver or state.settings.approver or (None if state.options.terminal else "queue")
    )
    return "queue" if chosen == "host" and is_unattended() else chosen


def _is_left_to_host(state: CallState, decision: Decision) -> bool:
    """In an unattended run nothing is, since the host might open a prompt and wait there for ever."""
    host_reviews = state.options.host_reviews
    return bool(host_reviews and may_be_left_to_host(decision) and not is_unattended() and host_reviews())


async def _refuse_unattended(state: CallState, request: Request) -> None:
    state.notes["unattended"] = True
    events.tell(state, "held", request=request.id)
    raise ApprovalRequired(
        f"This needs a person's approval, and the run is unattended. {request._prompt}"
        f"\nIt is kept for them as request {request.id}. Don't try it again or work around it."
        " Go on with other work, and say at the end what is left undone.",
        request.id,
    )


def _open_request(
    state: CallState, decision: Decision, rehearse: Callable[[CallState], Obstacle | None]
) -> Request | Obstacle:
    """The call's answered request if it has one, and otherwise a pending one."""
    arguments = binding.of_arguments(state)
    key, question = binding.of_call(state, arguments), _question(state, decision, arguments)

    def usable(tx: Transaction) -> Request | None:
        request = requests.live(tx, key)
        if request is None or request.answer is None:
            return request
        if request.status == "rejected":
            requests.retire(tx, request.id)
        elif "standing" in request.answer or not binding.may_approve(
            state, decision, request.answer["by"], request.answer["roles"]
        ):
            # The standing approval that released it doesn't cover the call after all, or the policy has
            # named other approvers since.
            requests.retire(tx, request.id)
            return None
        return request

    def find_or_create(tx: Transaction) -> tuple[Request, bool]:
        request = usable(tx)
        if request is None:
            return requests.create(tx, key, question), True
        outdated = request.answer is None and any(
            request._question.get(it) != question[it] for it in _CHANGEABLE
        )
        return requests.restate(tx, request, question) if outdated else request, False

    found = state.database.write(usable)
    if found is not None and found.answer is not None:
        return found
    if (obstacle := rehearse(state)) is not None:
        return obstacle
    request, is_new = state.database.write(find_or_create)
    if is_new:
        notices.send(state.database, state.policy, "waiting", request)
    return request


def _question(state: CallState, decision: Decision, arguments: str) -> dict[str, Any]:
    """What a request stores and shows of its call."""
    quoting = {
        "reason": mask_text(decision.reason),
        "prompt": mask_text(prompt_for(state.policy, state.call, decision)),
        "parts": [
            {"text": mask_text(part.subject), "effect": part.effect, "reason": mask_text(part.reason)}
            for part in decision.findings
        ],
        "origins": state.notes.get("origins", []),
    }
    return {
        "tool": state.call.tool,
        "args": shown_args(state),
        **privacy.for_question(state, decision, quoting),
        "cwd": binding.folder(state),
        "rules": binding.asking_rules(decision),
        "always": not binding.is_once_only(state, decision),
        "confined": decision.confined,
        "policy": state.policy.path,
        **({"layers": state.policy.layers.start} if state.policy.layers else {}),
        "exact": arguments,
        "changes": file_changes.of_call(state),
        "workspace": state.call.workspace or state.policy.root,
        "policy_name": state.policy.name,
        "routes": notices.routes(state),
        **scope_names(state.call.scope),
    }


async def _hold(state: CallState, decision: Decision, request: Request, approver: Approver | None) -> None:
    """Put a pending request to the approver and wait. Return only once it is approved or has lapsed."""
    state.approval.waited = True
    if state.options.on_hold:
        state.options.on_hold()
    events.tell(state, "held", request=request.id)
    at_terminal = approver == "terminal" or (approver is None and terminal.is_present())
    answer = None
    if privacy.keeps_only_metadata(state):
        # An approver in this process can be shown what the store doesn't have.
        request = request.replace(args=decode(masked_args(state)), reason=mask_text(decision.reason))
    if callable(approver):
        answer = await _ask_function(state, approver, request)
    elif at_terminal and binding.may_approve(state, decision, user_name()):
        answer = await terminal.ask(state, request)
    if answer is not None:
        # If someone else was first, or this person may not answer, the wait below finds what stands.
        with suppress(NotAllowed):
            await state.io.run(answers.record, state.database, request.id, answer, lambda _: state.policy)
    request = state.approval.request = await answers.wait(state, request.id)
    # After an answer of "always" the call runs without using its request. Its entry names that all the same.
    state.notes["request"] = request.id
    if request.status == "rejected":
        await state.io.finish(state.database.write, requests.retire, request.id)
    _raise_if_rejected(state, request)
    if request.status == "pending":
        raise ApprovalRequired(
            f"This call waits for a person's approval, as request {request.id}. {request._prompt}"
            f"\nOnce they have run `sayso approve {request.id}`, make the same call again.",
            request.id,
        )


async def _ask_function(state: CallState, approver: Callable[..., Any], request: Request) -> Answer | None:
    try:
        approve = await state.io.call(approver, request)
        if not isinstance(approve, bool | None):
            raise TypeError(f"an approver returns True, False or None, not {approve!r:.60}")
    except Exception as error:
        raise Denied(f"The approver raised {type(error).__name__}: {error}", state.decision) from error
    return None if approve is None else Answer(approve, user_name())


def _raise_if_rejected(state: CallState, request: Request) -> None:
    if request.status == "rejected" and request.answer is not None:
        raise answers.rejection(state, request.answer["by"], request.answer["reason"])
