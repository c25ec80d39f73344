"""Judging an operand or a flag's value by the role that the program's entry gives it."""

from __future__ import annotations

from collections.abc import Callable

from sayso._analysis.shell import file_roles, revisions, word_roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE, Content, origin_of, splits

#: The roles that a function of their own judges. `apply` handles the others itself.
ROLES: dict[str, Callable[[Invocation, str], None]] = {
    "source": file_roles.source,
    "select": file_roles.select,
    "revision": revisions.revision,
    "binary": word_roles.binary,
    "class_path": word_roles.class_path,
    "clock": word_roles.clock,
    "config": word_roles.config,
    "delete": word_roles.delete,
    "filter": word_roles.jq_filter,
    "format": word_roles.formatted,
    "linker_flags": word_roles.linker_flags,
    "module": word_roles.module,
    "name": word_roles.package_name,
    "output": word_roles.output,
    "override": word_roles.override,
    "package": word_roles.package,
    "page": word_roles.page,
    "plugin": word_roles.plugin,
    "process": word_roles.process,
    "profiles": word_roles.profiles,
    "report": word_roles.report,
    "repository": word_roles.repository,
    "scratch": word_roles.scratch,
    "setting": word_roles.setting,
    "subject": word_roles.subject,
    "task": word_roles.task,
    "task_list": word_roles.task_list,
    "topic": word_roles.topic,
    "url": word_roles.url,
}


def apply_operands(invocation: Invocation, operands: list[str], spec: str | None = None) -> None:
    """Judge each operand by its role in `spec`, which defaults to the entry's `operands`.

    `spec` lists a role for each operand in turn. One role may end in `*` and take any number of operands.
    """
    entry = invocation.entry
    roles = (entry.operands if spec is None else spec).split()
    star = next((index for index, role in enumerate(roles) if role[-1] == "*"), None)
    if star is not None:
        many = roles[star][:-1]
        count = max(len(operands) - len(roles) + 1, 0)
        roles[star : star + 1] = [many] * count
        if not count and entry.default:
            apply(invocation, many, entry.default)
    elif len(operands) > len(roles):
        invocation.escalate("other")
    for index, (role, word) in enumerate(zip(roles, operands, strict=False)):
        apply(invocation, role, word)
        if splits(word) and origin_of(word).content > Content.TOKEN:
            if star is None:
                invocation.escalate("other")
            # It may fill the places after its own too.
            for later in {*roles[index + 1 :], *([many] if star is not None else [])} - {role}:
                apply(invocation, later, word)


def apply(invocation: Invocation, role: str, word: str, *, own: bool = True) -> None:
    """Judge one word in one role. `own` is passed on to the `Access` of a write."""
    if role == "text":
        if HOLE in word and invocation.part.kind == "run":
            invocation.escalate("other")
    elif role in ("read", "print", "search", "measure"):
        file_roles.read(invocation, role, word)
    elif role == "list":
        invocation.access("list", word, recursive=invocation.entry.recursive)
    elif role in ("write", "edit", "rewrite"):
        if role != "write":
            invocation.access("read", word)
        if word != "-" or role != "write" or invocation.program in ("tee", "touch", "mkdir"):
            file_roles.write(invocation, word, own=own and role != "rewrite")
    elif role == "folder":
        # A runner may hand the flag on to its task, and stay where it is.
        if invocation.part.kind == "run" and not invocation.context.in_workspace(invocation.part.cwd):
            invocation.escalate("script")
        invocation.part.cwd = invocation.path(word)
    elif role == "command":
        invocation.script_with_operands(word)
    else:
        ROLES[role](invocation, word)
