"""Refusing a call that would write masks where real values were.

An agent that has read a file with its secrets masked has only the masks to write back. Nothing is kept
of what it has read, so the call is compared with the files that it would change.
"""

from __future__ import annotations

import re
import stat
from binascii import a2b_base64
from collections import Counter
from collections.abc import Iterator
from typing import Any

from sayso._call.state import CallState
from sayso._controls import check_sets
from sayso._model.call import Call
from sayso._model.decision import Rule
from sayso._model.errors import InputError
from sayso._model.values import Encoder
from sayso._policy.subjects import Command, Subject
from sayso._scan.detector import MASK_OPENING, mask_of
from sayso._scan.record import mask_text
from sayso._scan.window import mask
from sayso._text.files import encoding_of, read_bytes

_RULE_ID = "masked-write"
_LARGEST_FILE = 5 * 2**20
#: A mask, whose brackets a shell or sed may have escaped.
_MASK = re.escape(MASK_OPENING) + r"(\w{1,40})\\?\]"
#: What comes before a setting's value, an argument or an element's text, and seldom before a word of prose.
_BEFORE_VALUE = r"""(?:(?:^[+-]?|[=:>])[ \t]*(?:\\?["'])?|(?:= ?`|[,(] ?["']))\\?$"""
#: The arguments in which an edit gives the text to look for, or says what it is for.
_NOT_WRITTEN = frozenset({"old_string", "old_str", "old_text", "oldText", "instruction", "description"})
#: The kinds of command that may write files which the command line doesn't name.
_OPEN_ENDED = ("inline", "script", "other")


async def objections(state: CallState) -> list[tuple[Rule, str]]:
    """Return the rule that denies the call and its reason, if the call would write a mask back."""
    # The masks that an input check has put in the arguments are meant to be written.
    call = state.input_checks.unmasked or state.call
    if state.policy.kinds_of(call).isdisjoint(("write", "shell")):
        return []
    args = state.arguments.encoded() if call is state.call else Encoder().encode(dict(call.args))
    texts = [text for text in _new_texts(args) if MASK_OPENING in text]
    reason = await state.io.run(_reason, state, call, "\n".join(texts)) if texts else None
    return [(Rule(_RULE_ID, call.tool, "deny", "built in"), reason)] if reason else []


def _new_texts(value: Any, key: str = "") -> Iterator[str]:
    """Yield the texts in a call's arguments, except those that an edit or a patch only looks for."""
    if isinstance(value, dict):
        for name, item in value.items():
            if name not in _NOT_WRITTEN:
                yield from _new_texts(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _new_texts(item, key)
    elif isinstance(value, str):
        if key == "$bytes":
            value = a2b_base64(value).decode("latin-1")
        elif key == "patch" and value.lstrip().startswith("*** Begin Patch"):
            value = "\n".join(line[1:] for line in value.split("\n") if line.lstrip().startswith("+"))
        yield value


def _reason(state: CallState, call: Call, text: str) -> str | None:
    try:
        subjects = state.policy.subjects(call)
    except Exception:
        return None  # The policy meets the same fault, and denies the call.
    writes = [subject for subject in subjects if subject.kind == "write" and not _only_deletes(subject)]
    unseen = any(map(_may_write_unseen, subjects))
    written = _masks_in(text)
    if not written or not (writes or unseen):
        return None
    masks = bool(state.policy.secrets or check_sets.masking_output(state).checks)
    new = written
    for subject in writes:
        found = subject.resolved
        if not (found and found.status and stat.S_ISREG(found.status.st_mode)):
            continue
        try:
            data = read_bytes(found.path, _LARGEST_FILE)
        except InputError:
            unseen = True
            continue
        contents = data.decode(encoding_of(data), "replace")
        held = _masks_in(contents)
        if (added := written - held) and _may_be_masked(state, contents):
            return _refusal(next(iter(added))[1], found.path)
        new = new - held
    # A new file may be moved over the old one later.
    values = [kind for _, kind, is_value in new if is_value or unseen]
    return _refusal(values[0], "a file") if masks and values else None


def _only_deletes(subject: Subject) -> bool:
    """A patch that deletes one file is judged as deleting them all, though it may rewrite the others."""
    return subject.mode == "delete" and subject.owner is not None


def _may_write_unseen(subject: Subject) -> bool:
    """Say whether a command or a write can change files other than those that it names."""
    if isinstance(subject, Command):
        return bool(subject.unknown) or (subject.needs_rule and subject.part.kind in _OPEN_ENDED)
    return subject.mode == "write" and (subject.resolved is None or subject.resolved.sweeps)


def _masks_in(text: str) -> Counter[tuple[str, str, bool]]:
    """Count each mask by the word before it, its kind, and whether it stands where a value would."""
    masks: Counter[tuple[str, str, bool]] = Counter()
    for found in re.finditer(_MASK, text):
        before = text[max(found.start() - 60, 0) : found.start()].rpartition("\n")[2]
        word = ["", *re.findall(r"\w+", before)][-1]
        masks[word, found[1], re.search(_BEFORE_VALUE, before) is not None] += 1
    return masks


def _may_be_masked(state: CallState, contents: str) -> bool:
    """Say whether an agent that read a file with these contents may have been shown a mask."""
    checks = check_sets.masking_output(state)
    # Another process may know a secret's value, and a Python check is not run just to find this out.
    if state.policy.secrets or checks.finders or mask_text(contents) is not contents:
        return True
    return bool(checks.scanning) and mask(checks.scanner, contents) is not contents


def _refusal(kind: str, place: str) -> str:
    return (
        f"This would write {mask_of(kind)} to {place}. That is a mask, shown in place of a real value, which "
        "would be lost. Change only the text around it, with an edit that leaves the masked value out, or "
        "ask the user to make the change"
    )
