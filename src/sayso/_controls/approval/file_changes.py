"""What a call that asks would do to its files, worked out for its request.

It is done by the process that asks, since only that has the file and the unmasked arguments. Lines are
compared unmasked and stored masked, so a change of only a password still shows as a change.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sayso._call.state import CallState
from sayso._controls import confinement, privacy
from sayso._controls.approval import file_writes
from sayso._controls.approval.file_writes import LARGEST_FILE, Write
from sayso._controls.check_sets import covering, masking_record
from sayso._model.call import Call
from sayso._model.errors import InputError
from sayso._scan.detector import MASK_OPENING
from sayso._scan.record import mask_text
from sayso._text.diff import diff, lines_of
from sayso._text.files import read_text

#: `path`, `action`, `note` and `runs` to show, and the arguments that this `stands_for`. If the file was
#: looked at, also its `file` and `stamp`, and whether it `may_reread`.
Change = dict[str, Any]
Mask = Callable[[str], str]


def _runs(old: str, new: str, mask: Mask, is_file: bool = True) -> list[list[str]]:
    if all(text.endswith("\n") or not text for text in (old, new)) and "\n" not in (old, new):
        old, new = old.removesuffix("\n"), new.removesuffix("\n")
    lines, masked = (lines_of(old), lines_of(new)), (lines_of(mask(old)), lines_of(mask(new)))
    in_step = list(map(len, lines)) == list(map(len, masked))
    runs, number = [], 1
    for kind, run in diff(*lines, masked) if in_step else diff(*masked):
        if kind == "folded" and is_file:
            runs.append(["note", f"Lines {number:,} to {number + len(run) - 1:,} stay as they are."])
        else:
            runs.append([kind, "\n".join(run)])
        number += len(run) * (kind != "added")
    if old == new:
        return [["note", "Nothing changes."]]
    return runs if in_step else [*runs, ["note", "A masked value may change."]]


def _compare(write: Write, before: str | None, unread: str, mask: Mask) -> Change:
    """`before` is the file's text. It is None if there is no file, or if `unread` says why it wasn't read."""
    change: Change = {"path": mask(write.path), "stands_for": list(write.stands_for), "note": unread}
    if write.hunks is not None:
        if (
            not unread
            and before is not None
            and (after := file_writes.patched(before, write.hunks)) is not None
        ):
            return {**change, "action": "update", "runs": _runs(before, after, mask)}
        note = unread or "This can't be compared with the file, so it is shown as the patch has it."
        return {**change, "action": "update", "note": note, "runs": []}
    if write.edits:
        if before and not any("\r" in edit.old for edit in write.edits):
            before = before.replace("\r\n", "\n")
        if not unread and (after := file_writes.edited(before or "", write.edits)) is not None:
            return {**change, "action": "edit", "runs": _runs(before or "", after, mask)}
        note = unread or "The old text is not in the file exactly once, so only the edit itself is shown."
        runs = [run for edit in write.edits for run in _runs(edit.old, edit.new, mask, is_file=False)]
        # Each of several edits has its own options, so their arguments stay in sight.
        stands_for = [] if "edits" in write.stands_for else change["stands_for"]
        return {**change, "action": "edit", "note": note, "runs": runs, "stands_for": stands_for}
    action = "delete" if write.text is None else "create" if before is None and not unread else "replace"
    if unread:
        return {**change, "action": action, "runs": [], "stands_for": []}
    runs = _runs(before or "", write.text or "", mask) if before or write.text else []
    return {**change, "action": action, "runs": runs}


def stamp(file: str) -> str:
    """Something that changes whenever the file does. It is empty if there is no such file."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def _read(file: str) -> tuple[str | None, str]:
    try:
        if stat.S_ISREG(os.stat(file).st_mode):
            return read_text(file, LARGEST_FILE), ""
    except FileNotFoundError:
        return None, ""
    except (OSError, ValueError, InputError):
        pass
    return None, "What is there now can't be shown: it is unreadable, not text, or larger than 1 MiB."


def _readable_file(state: CallState, path: str) -> str | None:
    """The real path of a file that may be shown. A tenant must not learn of the files of a shared machine."""
    call = state.call
    if call.scope.tenant is not None or not path.isprintable() or path.startswith("~"):
        return None
    file = os.path.realpath(os.path.join(call.cwd or os.getcwd(), path))
    for spelling in (path, file):
        read = Call("read", {"path": spelling}, call.scope, cwd=call.cwd, workspace=call.workspace)
        protected = confinement.protected_files(state)
        decision = state.policy.decide(read, seen=state.after_seen, protected=protected)
        if (decision.observed or decision).effect == "deny":
            return None
    return file


def of_call(state: CallState) -> list[Change]:
    # Only the policy can say that a tool of another name writes files.
    if "write" not in state.policy.kinds_of(state.call) or privacy.keeps_only_metadata(state):
        return []
    checks = covering(state, "input")

    def mask(text: str) -> str:
        checked = checks[0].for_the_record({"content": text})["content"] if checks else text
        return str(privacy.masked(state, mask_text(checked)))

    changes = []
    for write in file_writes.of(state.call.tool, state.call.args):
        if (file := _readable_file(state, write.path)) is None:
            unread = "The file may hold something now, but this caller may not read it, so that is not shown."
            changes.append(_compare(write, None, unread, mask))
            continue
        looked: Change = {"file": file, "stamp": stamp(file)} if mask(file) == file else {}
        looked["may_reread"] = not (checks or masking_record(state))
        changes.append({**_compare(write, *_read(file), mask), **looked})
    return changes


def brought_up_to_date(changes: list[Change], tool: str, masked_args: Mapping[str, Any]) -> Iterator[Change]:
    """Compare again with each file that has changed since. Call this only on the machine that asked."""
    writes = file_writes.of(tool, masked_args)
    for n, change in enumerate(changes):
        file = change.get("file")
        if file is None or stamp(file) == change["stamp"]:
            yield change
        elif change["may_reread"] and len(writes) == len(changes) and os.path.realpath(file) == file:
            before, unread = _read(file)
            now = _compare(writes[n], before and mask_text(before), unread, str)
            note = "The file has changed since this was asked. This is against it as it is now."
            hidden = " A change of only a masked value would not show." * (MASK_OPENING in str(masked_args))
            yield {**now, "note": f"{note}{hidden} {now['note']}".strip()}
        else:
            yield {**change, "stands_for": [], "note": "The file has changed since this comparison was made."}
