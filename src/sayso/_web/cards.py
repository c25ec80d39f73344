"""The card that shows one request, or one step in doubt."""

from __future__ import annotations

from sayso._api.inbox_queries import Waiting
from sayso._api.records import Request, StepInDoubt, why_cannot_answer
from sayso._model.up_to import amounts_in
from sayso._web import display, render
from sayso._web.display import Block
from sayso._web.inbox_access import InboxAccess
from sayso._web.request import HttpRequest

#: How many of a call's amounts get a field for their bound. The others keep the call's own.
_MOST_AMOUNTS = 6


def outcome(request: Request) -> str:
    if request.status == "pending":
        return "Waiting"
    if request.answer is None or request.status == "expired":
        return "Expired"
    return f"{'Rejected' if request.status == 'rejected' else 'Approved'} by {request.answer['by']}"


def named(request: Request) -> str:
    return f"{request.tool}({display.gist(request.tool, request.args, 80)})"


def _blocks(inbox: InboxAccess, request: Request) -> list[Block]:
    """The arguments, with a comparison against the file in place of those that it stands for."""
    changes = inbox.changes(request)
    compared = {name for change in changes for name in change["stands_for"]}
    rest = {name: value for name, value in request.args.items() if name not in compared}
    found = display.blocks(request.tool, rest) if rest else []
    for change in changes:
        block = Block(change["action"], change=change["runs"], note=change["note"])
        if "patch" not in request.args:
            found.insert(1, block)
            continue
        # A patch has a block for each file already. It gives way to a comparison, or else takes the note.
        block = block._replace(note=f"{change['path']}\n{block.note}".strip())
        places = [n for n, it in enumerate(found) if it.note == change["path"]]
        if len(places) != 1:
            found.append(block)
        else:
            found[places[0]] = block if change["runs"] else found[places[0]]._replace(note=block.note)
    return found


def request_card(http: HttpRequest, inbox: InboxAccess, request: Request, manner: str = "listed") -> str:
    """`manner` is "listed" in the inbox, "alone" on its own page, or "reviewed" among a selection."""
    is_waiting = request.status == "pending"
    return render.fragment(
        http,
        "request-card",
        request=request,
        manner=manner,
        blocks=_blocks(inbox, request),
        amounts=list(amounts_in(request.tool, request.args, {}))[:_MOST_AMOUNTS],
        outcome=outcome(request),
        objection=why_cannot_answer(request, http.token),
        halt=inbox.halt_on(request) if is_waiting else None,
        version=inbox.version(Waiting.of(request)) if is_waiting else "",
    )


def step_card(http: HttpRequest, step: StepInDoubt) -> str:
    return render.fragment(http, "step-card", step=step, call=http.access.find(step.call))
