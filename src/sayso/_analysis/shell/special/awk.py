"""awk, whose program only reads unless it redirects, pipes, or calls out."""

from __future__ import annotations

from sayso._analysis.shell import roles
from sayso._analysis.shell.values import HOLE, TOKEN, is_name, origin_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation

_REACHING = ("system", "getline", "ARGV", "SYMTAB", "@")
_FLAT = str.maketrans("(;}\n", "    ")


def awk(call: Invocation) -> None:
    files = call.options.operands
    programs = call.options.values("-e", "--source")
    if not programs and not call.options.has("-f", "--file"):
        programs, files = files[:1], files[1:]
    if call.options.strange:
        call.doubt(f"the flag {call.options.strange} may load code or write files")
    for program in programs:
        if HOLE in program and origin_of(program).sort > TOKEN:
            call.doubt("its program is known only at run time")
            continue
        code = _code(program.replace("\\\n", "").replace(HOLE, ""))
        if any(word in code for word in _REACHING) or _redirects(code):
            call.become("inline")
            call.doubt("its program can write files or run commands")
        elif "ENVIRON" in code:
            call.become("credentials")
    for word in files:
        if word.startswith("/inet"):
            call.become("network")
        if "=" not in word or not is_name(word.partition("=")[0]):
            roles.read(call, "read", word)


def _code(program: str) -> str:
    """The program without its strings, regexes and comments.

    From the first place where awks differ on what is a regex, all is kept, with nothing that ends a
    statement or groups: any `>` or `|` after a print then counts.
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
    before = program[max(index - 64, 0) : index].rstrip()
    keywords = ("print", "printf", "return", "case", "else", "do", "in", "length", "exit")
    return (
        (last.isalnum() or last in "_]")
        and not before.endswith(keywords)
        and program[index + 1 : index + 2] != "="
    )


def _past(program: str, index: int, closer: str) -> int:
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
    """Whether a pipe is used, or a print statement has `>` outside brackets."""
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
