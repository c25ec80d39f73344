"""Large results. The record keeps a digest, a size and a preview, and the store the rest, all masked."""

from __future__ import annotations

from sayso._controls.entries import stored_form
from sayso._model.digest import digest
from sayso._model.errors import Denied, InputError
from sayso._model.values import decode, readable
from sayso._scan.detector import utf8
from sayso._text.jsontext import canonical, dump

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next
    from sayso._store.database import Database, Transaction

#: In bytes: a larger result leaves the record, and one past the second is not kept at all.
LARGEST_INLINE = 16 * 1024
LARGEST = 64 * 1024 * 1024
#: In characters.
PREVIEW = 256
LONGEST_PAGE = 1_000_000
_OPENING = "<content:"


def text_of(value: Any) -> str:
    """A result as it is previewed and read on: text as it is, and all else as JSON."""
    shown = readable(value)
    return shown if isinstance(shown, str) else canonical(shown).decode("utf-8", "surrogatepass")


def note_result(flight: Flight, result: Any) -> None:
    """Put a result into the call's last entry or, if it is large, into `flight.contents`."""
    data = stored_form(result)
    # No character has more than four bytes.
    body = "" if type(data) is str and len(data) * 4 <= LARGEST_INLINE else dump(data)
    if len(body) > LARGEST_INLINE // 2:
        value = decode(data)
        text = text_of(value)
        size = len(value if isinstance(value, bytes) else utf8(text))
        if size > LARGEST_INLINE:
            address = digest(body.encode())
            flight.ending["content"] = {"digest": address, "size": size, "preview": text[:PREVIEW]}
            if size <= LARGEST:
                flight.contents += ((address, size, body),)
            else:
                flight.ending["content"]["dropped"] = True
            return
    flight.ending["result"] = data


def is_noted(flight: Flight) -> bool:
    return "result" in flight.ending or "content" in flight.ending


def keep(flight: Flight, tx: Transaction) -> None:
    """A settle step."""
    for content in flight.contents:
        from sayso._store import contents

        contents.keep(tx, flight.id, flight.call.scope.tenant, *content)


async def preview(flight: Flight, next: Next) -> Any:
    """For a tool that asks for it, the caller gets no more of a large result than the record does."""
    result = await next(flight)
    if not flight.tool.preview or not flight.admitted or is_noted(flight):
        return result
    await flight.io.run(note_result, flight, result)
    content = flight.ending.get("content")
    if content is None:
        return result
    shown = {"preview": content["preview"], "size": content["size"]}
    if "dropped" in content:
        return {**shown, "reference": None, "next_offset": None}
    return {**shown, "reference": f"{_OPENING}{content['digest']}>", "next_offset": len(content["preview"])}


def read_on(
    database: Database, tenant: str | None, flight: Flight | None, reference: str, offset: int, length: int
) -> dict[str, Any]:
    """A page of a content. `flight` is the call that reads it, if it is one."""
    from sayso._store import contents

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
    if flight is not None:
        # A copy of the page in the record would outlive an erasure.
        flight.ending["result"] = {"read": address, "offset": offset, "length": length}
        flight.contents += ((address, content.size, None),)
    text, end = text_of(content.value), offset + length
    return {"text": text[offset:end], "next_offset": end if end < len(text) else None, "erased": False}
