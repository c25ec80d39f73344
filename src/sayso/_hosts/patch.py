"""Reading the patches of `apply_patch`, the tool with which OpenAI's models edit files."""

from __future__ import annotations

from typing import Any

from sayso._hosts.hook_event import one_or_all

_FILE_HEADERS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")
_OTHER_HEADERS = ("*** Begin Patch", "*** End Patch", "*** End of File")


def patch_arguments(text: str) -> tuple[dict[str, Any], str | None]:
    """Return the arguments of one `write` to all of a patch's paths, and any doubt about the patch."""
    paths: list[str] = []
    headers, doubt = set(), None
    for line in text.split("\n"):
        # Codex also accepts an indented header, unless the line is part of a change's context.
        header, _, name = line.lstrip().removesuffix("\r").partition(": ")
        if header in _FILE_HEADERS and name:
            headers.add(header)
            # Codex doesn't expand "~". Whether it trims the blanks around a name depends on the header,
            # so every spelling is judged.
            paths += [
                f"./{path}" if path[:1] == "~" else path for path in (name.strip(), name.rstrip(), name)
            ]
            if not name.isprintable():
                doubt = "a path in the patch holds an unseen character"
        elif line.startswith("*** ") and line.rstrip() not in _OTHER_HEADERS:
            doubt = "the patch has a header that sayso doesn't know"
    args: dict[str, Any] = {"path": one_or_all(paths), "patch": text}
    if headers & {"*** Delete File", "*** Move to"}:
        args["delete"] = True
    if "*** Move to" in headers:
        # A move is judged only as writes, so it could carry an unreadable file to a readable place.
        doubt = doubt or "the patch moves a file, and so its contents"
    return args, doubt


def files_of(text: str) -> list[tuple[str, str, list[str]]]:
    """Split a patch into each file's verb ("Add", "Update" or "Delete"), path and lines.

    Lines before the first header have no verb or path. An indented header may be a change's context, so it
    stays among the lines.
    """
    files: list[tuple[str, str, list[str]]] = [("", "", [])]
    for line in text.removesuffix("\n").split("\n"):
        header, _, name = line.removesuffix("\r").partition(": ")
        if header in _FILE_HEADERS and header.endswith("File") and name:
            files.append((header.split()[1], name, []))
        elif line.rstrip() not in ("*** Begin Patch", "*** End Patch"):
            files[-1][2].append(line)
    return files if files[0][2] else files[1:]
