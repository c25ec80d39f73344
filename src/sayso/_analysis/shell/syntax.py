"""The syntax tree of a bash script: what was written, with nothing expanded or judged.

    Script -> Statement (&&, ||, &) -> Pipeline -> Command -> Word -> Piece

Whatever can run or expand is a node. A `text` field is the node's source as written, unless its
class says otherwise. Nodes may share their empty sequences, so treat a tree as read-only.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

#: The most characters in one script.
MAX_LENGTH = 1 << 20
#: The most compound commands, substitutions and expansions inside one another.
MAX_DEPTH = 64


class Unparsed(Exception):
    """The text is not valid bash, uses a form that isn't supported, or is past a limit."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Node(Struct, eq=False):
    """The base of every node."""


class Literal(Node):
    """Characters that stand for themselves, with quotes and escapes removed and `$'..'` decoded.

    Only unquoted text takes part in globs, braces and `~`. Empty quotes give an empty quoted
    literal. Neighbouring literals may or may not be merged.
    """

    text: str
    quoted: bool


class Parameter(Node):
    """`$name` or `${prefix name[subscript] operator operand}`.

    name       A variable, digits, or one of `@*#?-$!`.
    quoted     Whether it stands in double quotes or a here-document, and so isn't split.
    prefix     "", "#" (length) or "!" (indirection, or a listing of names or keys).
    subscript  What stands in the brackets. Bash may evaluate it as arithmetic.
    operator   "" or one of `:- - := = :? ? :+ + # ## % %% / // /# /% ^ ^^ , ,, : @ *`.
               The operand of ":" is arithmetic; that of "@" is a letter (`${x@P}` runs code).
    operand    All that follows the operator, as one word (`old/new`, `1:2`); None if no operator.
    """

    name: str
    quoted: bool
    prefix: str = ""
    subscript: Word | None = None
    operator: str = ""
    operand: Word | None = None


class Substitution(Node):
    """A script inside a word. `opener` is "$(", "`", "<(" or ">("."""

    opener: str
    body: Script
    quoted: bool


class Arithmetic(Node):
    """`$(( expression ))`. The expression is split into literals and expansions, and no further."""

    expression: Word
    quoted: bool


class Array(Node):
    """The `(a b [k]=v)` of an array assignment, as its value's only piece. `[k]=v` is one word."""

    elements: Sequence[Word]


Piece = Literal | Parameter | Substitution | Arithmetic | Array


class Word(Node):
    """One word before expansion. It has no pieces only where nothing was written (`x=`, `${x:-}`)."""

    text: str
    pieces: Sequence[Piece]


class Assignment(Node):
    """`name=value`, `name+=value` (`append`) or `name[subscript]=value`."""

    text: str
    name: str
    subscript: Word | None
    append: bool
    value: Word


class Declaration(Word):
    """An argument of declare, export, local, readonly or typeset that is written as an assignment.

    It is an ordinary word, whose pieces spell all of `name=value`. `assignment` is the same text read as an
    assignment.
    """

    assignment: Assignment


class Redirect(Node):
    """One redirection.

    fd        "" if none was written, else digits or "{name}".
    operator  One of `< > >> >| <> <& >& &> &>> << <<- <<<`.
    target    The file, descriptor or here-string; for a here-document, its delimiter.
    body      A here-document's contents, all pieces quoted and `<<-` tabs removed; else None.
    """

    fd: str
    operator: str
    target: Word
    body: Word | None = None


class Command(Node, kw_only=True):
    """One stage of a pipeline. `text` includes its redirections, but not here-documents' bodies."""

    text: str = ""
    redirects: Sequence[Redirect] = ()


class Simple(Command):
    """Assignments, words and redirections; any two of them may be absent."""

    assignments: Sequence[Assignment]
    words: Sequence[Word]


class Subshell(Command):
    """`( body )`."""

    body: Script


class Group(Command):
    """`{ body; }`."""

    body: Script


class If(Command):
    """`branches` holds the condition and body of the `if` and of each `elif`."""

    branches: Sequence[tuple[Script, Script]]
    otherwise: Script | None


class While(Command):
    """A `while` or `until` loop, as `keyword` says."""

    keyword: str
    condition: Script
    body: Script


class For(Command):
    """A `for` or `select` loop, as `keyword` says. `words` is None without `in`, which means "$@"."""

    keyword: str
    name: str
    words: Sequence[Word] | None
    body: Script


class ArithmeticFor(Command):
    """`for (( expression ))`, where the one word holds all three parts and their semicolons."""

    expression: Word
    body: Script


class CaseArm(Node):
    """`patterns) body terminator`. The terminator is ";;" (also if left out), ";&" or ";;&"."""

    patterns: Sequence[Word]
    body: Script
    terminator: str


class Case(Command):
    """`case subject in arms esac`."""

    subject: Word
    arms: Sequence[CaseArm]


class Function(Command):
    """A definition. Redirections after it belong to `body`, as they apply to each call."""

    name: str
    body: Command


class Check(Node):
    """One test inside `[[ ]]`: `-f a`, `a == b`, or a lone word, whose operator is "-n".

    Bash evaluates the operands of `-eq` and the like, and a subscript after `-v`, as arithmetic.
    """

    operator: str
    operands: Sequence[Word]


class Conditional(Command):
    """`[[ ]]`, as its tests in order. The `!`, `&&`, `||` and brackets that join them aren't kept."""

    checks: Sequence[Check]


class ArithmeticCommand(Command):
    """`(( expression ))`."""

    expression: Word


class Pipeline(Node):
    """One or more commands. `operators[i]`, "|" or "|&", follows `commands[i]`."""

    commands: Sequence[Command]
    operators: Sequence[str]
    negated: bool
    timed: bool


class Statement(Node):
    """One or more pipelines. `operators[i]`, "&&" or "||", follows `pipelines[i]`.

    It ends in `&` if `background`, and otherwise in `;` or a newline, which mean the same.
    """

    pipelines: Sequence[Pipeline]
    operators: Sequence[str]
    background: bool


class Script(Node):
    """Statements in order: a whole text, or the inside of a compound command or substitution."""

    statements: Sequence[Statement]
