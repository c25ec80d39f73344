"""Roles that are judged by what the word says. Each function is named for its role."""

from __future__ import annotations

from sayso._analysis.shell.roles import apply, write
from sayso._analysis.shell.values import HOLE, NAMES, TOKEN, is_name, origin_of, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation


def _split(text: str) -> list[str]:
    return "".join(char if char.isalnum() or char == "_" else " " for char in text).split()


def task(call: Invocation, word: str) -> None:
    """A task's name is all that is known of it: `test:unit` is a run, `build-and-deploy` is not."""
    name, equals, value = word.partition("=")
    if equals:
        from sayso._analysis.shell.variables import risk

        plain = all(char.isalnum() or char in "_./" for char in value)
        if plain and name in call.scene.lists("tasks")["selectors"]:
            apply(call, "source", value)
        elif not value.isdigit() or not is_name(name) or risk(call.scene, name, value, exported=True):
            call.become("script")
        return
    if call.program.startswith("gradle"):
        name = name.rpartition(":")[2]
    elif call.program == "nx":
        name = name.partition(":")[2] or name
    spaced = "".join(
        " " + c if c.isupper() and p.islower() else c for p, c in zip(" " + name, name, strict=False)
    )
    pieces = _split(spaced.lower().replace("_", " "))
    lists = call.scene.lists("tasks")
    # Maven reads `a:b` as a goal of any plugin, which it would fetch.
    marks = "-" if call.program.startswith("mvn") else ":-_."
    plain = all(char.isalnum() or char in marks for char in name)
    usual = bool(pieces) and pieces[0].rstrip("0123456789") in lists["usual"]
    if name not in call.entry.tasks.split() and not (plain and usual and lists["risky"].isdisjoint(pieces)):
        if call.part.kind == "run":
            call.part.note = f"runs a task that is not named as a test, lint or build ({shown(word)})"
        call.become("script")


def filter(call: Invocation, word: str) -> None:
    """A jq program, which can print the environment and load files."""
    if HOLE in word and origin_of(word).sort > TOKEN:
        call.doubt("its filter is known only at run time")
    word = word.replace(HOLE, "")
    if not any(name in word for name in ("env", "ENV", "import", "include", "load", "eval", "system")):
        return
    # Strings can hold code, so only a field (`.env`) and a lone quoted name are taken for data.
    names = _split(word.replace('"env"', "").replace("..", " ").replace(".", " _"))
    if not {"env", "ENV", "strenv", "envsubst"}.isdisjoint(names):
        call.become("credentials")
    if word.lstrip().startswith(("import", "include", "module", "#")) or (
        call.program == "yq" and any(name.startswith(("load", "strload", "eval", "system")) for name in names)
    ):
        call.become("other")


def repository(call: Invocation, word: str) -> None:
    """gh's `owner/name`. With a host in front, the request goes elsewhere."""
    has_host = word.count("/") > 1 or ":" in word or HOLE in word
    if has_host and not word.startswith(("https://github.com/", "github.com/")):
        call.become("network")


def subject(call: Invocation, word: str) -> None:
    """What gh is asked about: a number, a branch or an address."""
    origin = origin_of(word)
    is_branch = word == HOLE and origin.sort == NAMES and not origin.hints
    if HOLE in word and origin.sort > TOKEN and not is_branch:
        call.become("other")
    elif "://" in word and not word.startswith("https://github.com/"):
        call.become("network")


def setting(call: Invocation, word: str) -> None:
    """`git -c name=value`. Many settings name a command, so only listed ones are harmless."""
    name, _, value = word.lower().partition("=")
    lists = call.scene.lists("git")
    harmless = name in lists["settings"] or name.startswith(tuple(lists["setting_starts"]))
    if not harmless and (name, value) not in (("core.pager", "cat"), ("core.pager", "")):
        call.doubt(f"the setting {shown(word)} can change what git runs")
        if value.startswith("!"):
            call.script(word.partition("=")[2][1:])


def module(call: Invocation, word: str) -> None:
    """A plugin, reporter or formatter: a name, or a file that has to be the project's."""
    if HOLE in word or "/" in word or word.startswith("."):
        apply(call, "source", word)
    if word.startswith(("data:", "file:")):
        call.become("inline")


def name(call: Invocation, word: str) -> None:
    """A package to describe. An address or a version would have to be fetched."""
    if HOLE in word or "://" in word or "@" in word[1:]:
        call.become("network")


def url(call: Invocation, word: str) -> None:
    if word.lower().startswith("file:"):
        call.access("read", "/" + word[5:].removeprefix("//localhost").lstrip("/"))
    else:
        call.part.urls.append(None if HOLE in word else word if "://" in word else "http://" + word)


def delete(call: Invocation, word: str) -> None:
    from sayso._analysis.shell.special import files

    files.delete(call, word, recursive=call.entry.recursive)


def scratch(call: Invocation, word: str) -> None:
    """A folder that the program empties before it fills it."""
    from sayso._analysis.shell.special import files

    files.delete(call, word, recursive=True)


def clock(call: Invocation, word: str) -> None:
    """date's operand: a format, or else the time to set."""
    if not word.startswith("+") and not call.options.has("-j"):
        call.become("other")


def process(call: Invocation, word: str) -> None:
    """ps's flags without a dash, where `e` prints each process's environment."""
    if HOLE in word or (word.isalpha() and "e" in word):
        call.become("credentials")


def output(call: Invocation, word: str) -> None:
    """The optional last operand that makes a reading program write."""
    if word != "-":
        write(call, word, own=False)


def page(call: Invocation, word: str) -> None:
    """A pager's operand: a file, or after `+` a command, which may be a shell escape."""
    if word.startswith("+"):
        call.become("other")
    else:
        apply(call, "print", word)


def binary(call: Invocation, word: str) -> None:
    """binutils take more arguments from `@file`, and repeat them in their errors."""
    apply(call, "read", word.removeprefix("@") if word.startswith("@") else word)
    if word.startswith("@"):
        call.become("other")


def override(call: Invocation, word: str) -> None:
    """pytest's `-o name=value`. Some settings hold flags or paths."""
    if word != "addopts=" and word.partition("=")[0] not in ("log_cli", "log_cli_level", "asyncio_mode"):
        call.become("other")


def topic(call: Invocation, word: str) -> None:
    """A manual page's name, or with a slash any file."""
    if "/" in word or HOLE in word:
        apply(call, "read", word)


def format(call: Invocation, word: str) -> None:
    """A file or folder of the project that a formatter rewrites."""
    apply(call, "source", word)
    write(call, word)


def report(call: Invocation, word: str) -> None:
    """`format:file` or `format=file`, or several with commas between."""
    for choice in dict.fromkeys([word, *word.split(",")]):
        for separator in ":=":
            target = choice.partition(separator)[2]
            if HOLE in choice or (target and target != "skip-covered"):
                write(call, target or choice)


def plugin(call: Invocation, word: str) -> None:
    """pytest's `-p`: turning a plugin off is harmless, and loading one imports any module."""
    if not word.startswith("no:"):
        call.become("script")


def package(call: Invocation, word: str) -> None:
    """A Go package: a folder, or an import path that go.mod resolves."""
    if word.startswith("-"):
        call.become("other")
    apply(call, "source", word.removesuffix("..."))


def linker_flags(call: Invocation, word: str) -> None:
    """Go's -ldflags and -gcflags, among which some name a program to run or a file to write."""
    for flag in word.removeprefix("all=").replace("'", " ").replace('"', " ").split():
        if (
            HOLE in flag
            or flag[0] == "@"
            or (flag[0] == "-" and flag not in ("-s", "-w", "-X", "-N", "-l", "-m", "-e"))
        ):
            call.become("script")


def class_path(call: Invocation, word: str) -> None:
    for entry in word.split(":"):
        apply(call, "source", entry)


def config(call: Invocation, word: str) -> None:
    """A settings file, or one setting written in place, which could name any path."""
    if "=" in word:
        call.become("other")
    apply(call, "source", word)
