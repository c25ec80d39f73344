"""The roles that are judged by what the word says. `roles.ROLES` lists them by name."""

from __future__ import annotations

import re

from sayso._analysis.shell import deletion, file_roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE, Content, is_name, origin_of, shown
from sayso._analysis.shell.variables import risk


def _split(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def name_words(name: str) -> list[str]:
    """Split a name such as `testDebug` or `lint:fix` into its words, in lower case."""
    return _split(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower())


def task(invocation: Invocation, word: str) -> None:
    """Judge a task by its name, which is all that is known: `test:unit` is a run, `deploy` a script."""
    name, equals, value = word.partition("=")
    if equals:
        plain = all(char.isalnum() or char in "_./" for char in value)
        if plain and name in invocation.context.lists("tasks")["selectors"]:
            file_roles.source(invocation, value)
        elif not value.isdigit() or not is_name(name) or risk(invocation.context, name, value, exported=True):
            invocation.escalate("script")
        return
    if invocation.program.startswith("gradle"):
        name = name.rpartition(":")[2]
    elif invocation.program == "nx":
        name = name.partition(":")[2] or name
    pieces = name_words(name)
    lists = invocation.context.lists("tasks")
    # Maven reads `a:b` as a goal of any plugin, which it would fetch.
    marks = "-" if invocation.program.startswith("mvn") else ":-_."
    plain = all(char.isalnum() or char in marks for char in name)
    usual = bool(pieces) and pieces[0].rstrip("0123456789") in lists["usual"]
    # Gradle's plugins put the platform or the tool first: `jvmTest`, `apiCheck`.
    usual = usual or (
        invocation.program.startswith("gradle") and pieces[-1:] in (["test"], ["tests"], ["check"])
    )
    if name not in invocation.entry.tasks.split() and not (
        plain and usual and lists["risky"].isdisjoint(pieces)
    ):
        if invocation.part.kind == "run":
            invocation.part.note = f"runs a task that is not named as a test, lint or build ({shown(word)})"
        invocation.escalate("script")


def task_list(invocation: Invocation, word: str) -> None:
    for name in word.split(","):
        task(invocation, name)


def profiles(invocation: Invocation, word: str) -> None:
    """Judge Maven's profiles by their names, since a profile can add any goal to a phase."""
    active = " ".join(name for name in word.split(",") if not name.startswith(("!", "-")))
    if HOLE in word or not invocation.context.lists("tasks")["risky"].isdisjoint(name_words(active)):
        invocation.part.note = f"turns on a profile that may do more than test and build ({shown(word)})"
        invocation.escalate("script")


def jq_filter(invocation: Invocation, word: str) -> None:
    """Judge a jq program, which can print the environment and load files."""
    if HOLE in word and origin_of(word).content > Content.TOKEN:
        invocation.mark_unknown("its filter is known only at run time")
    word = word.replace(HOLE, "")
    if not any(name in word for name in ("env", "ENV", "import", "include", "load", "eval", "system")):
        return
    # Strings can hold code, so only a field (`.env`) and a lone quoted name are taken for data.
    names = _split(word.replace('"env"', "").replace("..", " ").replace(".", " _"))
    if not {"env", "ENV", "strenv", "envsubst"}.isdisjoint(names):
        invocation.escalate("credentials")
    if word.lstrip().startswith(("import", "include", "module", "#")) or (
        invocation.program == "yq"
        and any(name.startswith(("load", "strload", "eval", "system")) for name in names)
    ):
        invocation.escalate("other")


def repository(invocation: Invocation, word: str) -> None:
    """Judge gh's `owner/name`. With another host in front, the request doesn't go to GitHub."""
    has_host = word.count("/") > 1 or ":" in word or HOLE in word
    if has_host and not word.startswith(("https://github.com/", "github.com/")):
        invocation.escalate("network")


def subject(invocation: Invocation, word: str) -> None:
    """Judge what gh is asked about: a number, a branch or a URL."""
    origin = origin_of(word)
    is_branch = word == HOLE and origin.content == Content.NAMES and not origin.hints
    if HOLE in word and origin.content > Content.TOKEN and not is_branch:
        invocation.escalate("other")
    elif "://" in word and not word.startswith("https://github.com/"):
        invocation.escalate("network")


def setting(invocation: Invocation, word: str) -> None:
    """Judge `git -c name=value`. Many settings name a command, so only the listed ones are harmless."""
    name, _, value = word.lower().partition("=")
    lists = invocation.context.lists("git")
    harmless = name in lists["settings"] or name.startswith(tuple(lists["setting_starts"]))
    if not harmless and (name, value) not in (("core.pager", "cat"), ("core.pager", "")):
        invocation.mark_unknown(f"the setting {shown(word)} can change what git runs")
        if value.startswith("!"):
            invocation.script(word.partition("=")[2][1:])


def module(invocation: Invocation, word: str) -> None:
    """Judge a plugin, reporter or formatter. If it is given as a file, that has to be the project's."""
    if HOLE in word or "/" in word or word.startswith("."):
        file_roles.source(invocation, word)
    if word.startswith(("data:", "file:")):
        invocation.escalate("inline")


def package_name(invocation: Invocation, word: str) -> None:
    """Judge the name of a package to describe. A URL or a version would have to be fetched."""
    if HOLE in word or "://" in word or "@" in word[1:]:
        invocation.escalate("network")


def url(invocation: Invocation, word: str) -> None:
    if word.lower().startswith("file:"):
        invocation.access("read", "/" + word[5:].removeprefix("//localhost").lstrip("/"))
    else:
        invocation.part.urls.append(None if HOLE in word else word if "://" in word else "http://" + word)


def delete(invocation: Invocation, word: str) -> None:
    deletion.delete(invocation, word, recursive=invocation.entry.recursive)


def scratch(invocation: Invocation, word: str) -> None:
    """Judge a folder that the program empties before it fills it."""
    deletion.delete(invocation, word, recursive=True)


def clock(invocation: Invocation, word: str) -> None:
    """Judge date's operand, which sets the time unless it is a format."""
    if not word.startswith("+") and not invocation.options.has("-j"):
        invocation.escalate("other")


def process(invocation: Invocation, word: str) -> None:
    """Judge ps's flags that have no dash. Among them, `e` prints each process's environment."""
    if HOLE in word or (word.isalpha() and "e" in word):
        invocation.escalate("credentials")


def output(invocation: Invocation, word: str) -> None:
    """Judge the optional last operand that makes a reading program write a file."""
    if word != "-":
        file_roles.write(invocation, word, own=False)


def page(invocation: Invocation, word: str) -> None:
    """Judge a pager's operand. It is a file, unless `+` makes it a command, which may start a shell."""
    if word.startswith("+"):
        invocation.escalate("other")
    else:
        file_roles.read(invocation, "print", word)


def binary(invocation: Invocation, word: str) -> None:
    """Judge an operand of binutils, which take more arguments from `@file` and repeat them in errors."""
    file_roles.read(invocation, "read", word.removeprefix("@") if word.startswith("@") else word)
    if word.startswith("@"):
        invocation.escalate("other")


def override(invocation: Invocation, word: str) -> None:
    """Judge pytest's `-o name=value`. Some settings contain flags or paths."""
    if word != "addopts=" and word.partition("=")[0] not in ("log_cli", "log_cli_level", "asyncio_mode"):
        invocation.escalate("other")


def topic(invocation: Invocation, word: str) -> None:
    """Judge the name of a manual page. With a slash, it can be any file."""
    if "/" in word or HOLE in word:
        file_roles.read(invocation, "read", word)


def formatted(invocation: Invocation, word: str) -> None:
    """Judge a file or folder of the project that a formatter rewrites."""
    file_roles.source(invocation, word)
    file_roles.write(invocation, word)


def report(invocation: Invocation, word: str) -> None:
    """Judge a report's destination: `format:file`, `format=file`, or several with commas between."""
    for choice in dict.fromkeys([word, *word.split(",")]):
        for separator in ":=":
            target = choice.partition(separator)[2]
            if HOLE in choice or (target and target != "skip-covered"):
                file_roles.write(invocation, target or choice)


def plugin(invocation: Invocation, word: str) -> None:
    """Judge pytest's `-p`. Turning a plugin off is harmless, but loading one can import any module."""
    if not word.startswith("no:"):
        invocation.escalate("script")


def package(invocation: Invocation, word: str) -> None:
    """Judge a Go package: a folder, or an import path that go.mod resolves."""
    if word.startswith("-"):
        invocation.escalate("other")
    file_roles.source(invocation, word.removesuffix("..."))


def linker_flags(invocation: Invocation, word: str) -> None:
    """Judge Go's -ldflags and -gcflags, some of which name a program to run or a file to write."""
    for flag in word.removeprefix("all=").replace("'", " ").replace('"', " ").split():
        if (
            HOLE in flag
            or flag[0] == "@"
            or (flag[0] == "-" and flag not in ("-s", "-w", "-X", "-N", "-l", "-m", "-e"))
        ):
            invocation.escalate("script")


def class_path(invocation: Invocation, word: str) -> None:
    for entry in word.split(":"):
        file_roles.source(invocation, entry)


def config(invocation: Invocation, word: str) -> None:
    """Judge a settings file. One setting written in its place could name any path."""
    if "=" in word:
        invocation.escalate("other")
    file_roles.source(invocation, word)
