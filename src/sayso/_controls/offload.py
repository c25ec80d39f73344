"""Large results. The record keeps only a digest, a size and a preview; the masked result is stored apart."""

from __future__ import annotations

from typing import Any

from sayso._call.control_state import LargeResult
from sayso._call.state import CallState, Next
from sayso._controls import privacy
from sayso._controls.entries import stored_form
from sayso._model.digest import digest
from sayso._model.errors import Denied, InputError
from sayso._model.values import decode, readable
from sayso._scan.detector import utf8
from sayso._store import contents
from sayso._store.database import Database, Transaction
from sayso._text.jsontext import canonical, dump

#: A result of more bytes than this is stored apart from the record.
LARGEST_INLINE = 16 * 1024
#: A result of more bytes than this is not kept at all.
LARGEST = 64 * 1024 * 1024
#: In characters.
PREVIEW = 256
LONGEST_PAGE = 1_000_000
_OPENING = "<content:"


def text_of(value: Any) -> str:
    """A result as text, for previews and paging. Anything but a string is written as JSON."""
    shown = readable(value)
    return shown if isinstance(shown, str) else canonical(shown).decode("utf-8", "surrogatepass")


def note_result(state: CallState, result: Any) -> None:
    """Put a result into the call's last entry or, if it is large, into `state.large_results`."""
    data = privacy.masked(state, stored_form(result))
    # No character has more than four bytes.
    is_small = len(data) * 4 <= LARGEST_INLINE if type(data) is str else type(data) not in (dict, list)
    body = "" if is_small else dump(data)
    if len(body) > LARGEST_INLINE // 2:
        value = decode(data)
        text = text_of(value)
        size = len(value if isinstance(value, bytes) else utf8(text))
        if size > LARGEST_INLINE:
            address = digest(body.encode())
            state.ending["content"] = {"digest": address, "size": size, "preview": text[:PREVIEW]}
            if size <= LARGEST and not privacy.keeps_only_metadata(state):
                state.large_results.append(LargeResult(address, size, body))
            else:
                state.ending["content"]["dropped"] = True
            return
    state.ending["result"] = data


def is_noted(state: CallState) -> bool:
    return "result" in state.ending or "content" in state.ending


def keep(state: CallState, tx: Transaction) -> None:
    """A settlement step, which stores the large results."""
    for content in state.large_results:
        contents.keep(tx, state.id, state.call.scope.tenant, *content)


async def preview(state: CallState, next: Next) -> Any:
    """The stage that returns a preview in place of a large result, if the tool asks for that."""
    result = await next(state)
    if not state.tool.preview or not state.phase.is_recorded or is_noted(state):
        return result
    await state.io.run(note_result, state, result)
    content = state.ending.get("content")
    if content is None:
        return result
    shown = {"preview": content["preview"], "size": content["size"]}
    if "dropped" in content:
        return {**shown, "reference": None, "next_offset": None}
    return {**shown, "reference": f"{_OPENING}{content['digest']}>", "next_offset": len(content["preview"])}


def read_page(
    database: Database, tenant: str | None, state: CallState | None, reference: str, offset: int, length: int
) -> dict[str, Any]:
    """A page of a large result. `state` is the call that reads it, if a guarded tool does."""
    if not (type(offset) is type(length) is int and offset >= 0 and 0 < length <= LONGEST_PAGE):
        raise InputError(f"offset is a whole number from 0, and length one from 1 to {LONGEST_PAGE:,}")
    address = reference[len(_OPENING) : -1] if isinstance(reference, str) else ""
    if reference != f"{_OPENING}{address}>" or len(address) != 64 or address.strip("0123456789abcdef"):
        raise InputError("give the whole reference of a large result, which starts with <content:")
    content = database.read(contents.read_as, address, tenant)
    if content is None:
        raise Denied("There is no result with this reference.")
    if content.erased:
        return {"text": "", "next_offset": None, "erased": True}
    if state is not None:
        # A copy of the page in the record would outlive an erasure.
        state.ending["result"] = {"read": address, "offset": offset, "length": length}
        state.large_results.append(LargeResult(address, content.size, None))
    text, end = text_of(content.value), offset + length
    return {"text": text[offset:end], "next_offset": end if end < len(text) else None, "erased": False}
