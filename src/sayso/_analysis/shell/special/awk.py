"""awk, whose program only reads unless it redirects, pipes, or runs a command."""

from __future__ import annotations

from sayso._analysis.shell import file_roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE, Content, is_name, origin_of

#: Words with which a program can run commands or open files that aren't its operands.
_EFFECTFUL = ("system", "getline", "ARGV", "SYMTAB", "@")
_FLAT = str.maketrans("(;}\n", "    ")


def awk(invocation: Invocation) -> None:
    files = invocation.options.operands
    programs = invocation.options.values("-e", "--source")
    if not programs and not invocation.options.has("-f", "--file"):
        programs, files = files[:1], files[1:]
    if invocation.options.unlisted_flag:
        invocation.mark_unknown(f"the flag {invocation.options.unlisted_flag} may load code or write files")
    for program in programs:
        if HOLE in program and origin_of(program).content > Content.TOKEN:
            invocation.mark_unknown("its program is known only at run time")
            continue
        code = _code(program.replace("\\\n", "").replace(HOLE, ""))
        if any(word in code for word in _EFFECTFUL) or _redirects(code):
            invocation.escalate("inline")
            invocation.mark_unknown("its program can write files or run commands")
        elif "ENVIRON" in code:
            invocation.escalate("credentials")
    for word in files:
        if word.startswith("/inet"):
            invocation.escalate("network")
        if "=" not in word or not is_name(word.partition("=")[0]):
            file_roles.read(invocation, "read", word)


def _code(program: str) -> str:
    """Return the program without its strings, regexes and comments.

    Versions of awk differ on where a regex starts. From the first such place, all text is kept but for the
    characters that open a bracket or end a statement, so any `>` or `|` after a print counts as output.
    """
    kept: list[str] = []
    last = ""
    index = 0
    while index < len(program):
        char = program[index]
        end = index + 1
        if char == "#":
            end = (program + "\n").index("\n", index)
        elif char == '"' or (char == "/" and (not last or last in "(,{};!~&|\n")):
            end = _past(program, index + 1, char)
            kept.append('""')
            last = '"'
        elif char == "/" and not _divides(program, index, last):
            end = -1
        else:
            kept.append(char)
            last = last if char in " \t" else char
        if end < 0:
            return "".join(kept) + ")" * len(program) + program[index:].translate(_FLAT)
        index = end
    return "".join(kept)


def _divides(program: str, index: int, last: str) -> bool:
    """Say whether the `/` at `index` is certainly a division."""
    before = program[max(index - 64, 0) : index].rstrip()
    keywords = ("print", "printf", "return", "case", "else", "do", "in", "length", "exit")
    return (
        (last.isalnum() or last in "_]")
        and not before.endswith(keywords)
        and program[index + 1 : index + 2] != "="
    )


def _past(program: str, index: int, closer: str) -> int:
    """Return the index after the end of a string or regex, or -1 if that is unclear."""
    in_set = False
    while index < len(program):
        char = program[index]
        if char == closer:
            return -1 if in_set else index + 1
        if closer == "/" and char in "[]":
            in_set = char == "[" or (in_set and program[index - 1] in "[^:")
        index += 2 if char == "\\" else 1
    return -1


def _redirects(code: str) -> bool:
    """Say whether the code has a pipe, or a print statement with `>` outside brackets."""
    code = code.replace("||", ",")
    if "|" in code:
        return True
    printing, depth, last = False, 0, ""
    for index, char in enumerate(code):
        if not printing:
            printing, depth = code.startswith("print", index), 0
        elif char == ">" and depth <= 0:
            return True
        elif char in ";}" or (char == "\n" and depth <= 0 and last not in ",&?:"):
            printing = False
        depth += (char == "(") - (char == ")")
        last = last if char.isspace() else char
    return False
