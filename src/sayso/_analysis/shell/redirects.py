"""Redirections: what a command reads from them, and which files they open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sayso._analysis.shell.context import PIPE, absolute, normal
from sayso._analysis.shell.expansion import Expansion
from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.syntax import Redirect
from sayso._analysis.shell.values import HOLE, Content, Origin, bounded, combine, origin_of, shown, unknown


class Target(NamedTuple):
    """A redirection whose target has been expanded to `word`."""

    fd: str
    operator: str
    word: str


def expand_redirects(expansion: Expansion, redirects: Sequence[Redirect]) -> list[Target]:
    """Expand the targets of redirections, and set the walk's `stdin` to what the command will read."""
    walk = expansion.walk
    targets = []
    for redirect in redirects:
        fd, operator = redirect.fd, redirect.operator
        if fd.startswith("{"):
            expansion.assign(fd[1:-1], unknown(), fd)
        if operator in ("<<", "<<-", "<<<"):
            text = expansion.text(redirect.body or redirect.target)
            origin = combine([origin_of(text)], Content.TEXT)
            if fd in ("", "0"):
                walk.stdin = (
                    origin if HOLE in text else Origin(Content.TEXT, bounded(text.split()), exact=text)
                )
            continue
        for word in expansion.words(redirect.target):
            targets.append(Target(fd, operator, word))
            if operator[0] == "<" and fd in ("", "0"):
                path = absolute(word, expansion.state.cwd)
                downloaded = path is not None and normal(path) in walk.context.downloads
                walk.stdin = (
                    combine(expansion.piped) if word == PIPE else Origin(Content.TEXT, download=downloaded)
                )
                walk.stdin = Origin(
                    walk.stdin.content, walk.stdin.hints, download=walk.stdin.download, file=path
                )
    return targets


def apply_redirects(
    expansion: Expansion, part: Part, targets: list[Target], start: int, outputs: int
) -> None:
    """Add the files that redirections open to `part`.

    `start` and `outputs` are the indexes at which the command's own parts and outputs begin.
    """
    walk = expansion.walk
    context = walk.context
    output = combine(walk.outputs[outputs:])
    # The shell opens the files before the program changes folder.
    acting_in, part.cwd = part.cwd, expansion.state.cwd
    context.spend(len(targets) * (len(walk.line.full) // 128 + (len(context.parts) - start) // 16))
    texts = []
    for fd, operator, word in targets:
        texts.append(f"{fd}{operator} {shown(word)}")
        to_output = fd in ("1", "2") or (not fd and operator[0] != "<")
        if operator in ("<&", ">&") and (word == "-" or word.rstrip("-").isdigit()):
            context.output_rebound = context.output_rebound or (to_output and word not in ("1", "2", "-"))
            continue
        if operator[0] == "<":
            context.output_rebound = context.output_rebound or to_output
            context.access(part, "read", word, own=False, whole=not output.abridged and part.kind == "read")
        if operator not in ("<", "<&"):
            context.access(part, "write", word, own=False)
            path = absolute(word, part.cwd)
            if output.download and path is not None:
                context.downloads.add(normal(path))
            if fd in ("", "1") and not word.startswith("/dev/"):
                for inner in context.parts[start:]:
                    for access in inner.accesses:
                        access.whole = False
    part.cwd = acting_in
    for line in dict.fromkeys(walk.line):
        part.pipelines += [f"{line} {text}".lstrip() for text in texts]
        if len(texts) > 1:
            part.pipelines.append(" ".join([line, *texts]).lstrip())
