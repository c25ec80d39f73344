"""The syntax tree of a bash script: what was written, with nothing expanded or judged.

    Script -> Statement (&&, ||, &) -> Pipeline -> Command -> Word -> Piece

Whatever can run or expand is a node. A `text` field is the node's source as written, unless its
class says otherwise. Nodes may share their empty sequences, so treat a tree as read-only.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

#: The most characters in one script.
MAX_LENGTH = 1 << 20
#: The most compound commands, substitutions and expansions inside one another.
MAX_DEPTH = 64


class Unparsed(Exception):
    """The text is not valid bash, uses a form that isn't supported, or is past a limit."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Node:
    __slots__: tuple[str, ...] = ()

    def __repr__(self) -> str:
        names = [name for kind in type(self).__mro__[-2::-1] for name in vars(kind)["__slots__"]]
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({fields})"


class Literal(Node):
    """Characters that stand for themselves, with quotes and escapes removed and `$'..'` decoded.

    Only unquoted text takes part in globs, braces and `~`. Empty quotes give an empty quoted
    literal. Neighbouring literals may or may not be merged.
    """

    __slots__ = ("text", "quoted")

    def __init__(self, text: str, quoted: bool) -> None:
        self.text = text
        self.quoted = quoted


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

    __slots__ = ("name", "quoted", "prefix", "subscript", "operator", "operand")

    def __init__(
        self,
        name: str,
        quoted: bool,
        prefix: str = "",
        subscript: Word | None = None,
        operator: str = "",
        operand: Word | None = None,
    ) -> None:
        self.name = name
        self.quoted = quoted
        self.prefix = prefix
        self.subscript = subscript
        self.operator = operator
        self.operand = operand


class Substitution(Node):
    """A script inside a word. `opener` is "$(", "`", "<(" or ">("."""

    __slots__ = ("opener", "body", "quoted")

    def __init__(self, opener: str, body: Script, quoted: bool) -> None:
        self.opener = opener
        self.body = body
        self.quoted = quoted


class Arithmetic(Node):
    """`$(( expression ))`. The expression is split into literals and expansions, and no further."""

    __slots__ = ("expression", "quoted")

    def __init__(self, expression: Word, quoted: bool) -> None:
        self.expression = expression
        self.quoted = quoted


class Array(Node):
    """The `(a b [k]=v)` of an array assignment, as its value's only piece. `[k]=v` is one word."""

    __slots__ = ("elements",)

    def __init__(self, elements: Sequence[Word]) -> None:
        self.elements = elements


if TYPE_CHECKING:
    Piece = Literal | Parameter | Substitution | Arithmetic | Array


class Word(Node):
    """One word before expansion. It has no pieces only where nothing was written (`x=`, `${x:-}`)."""

    __slots__ = ("text", "pieces")

    def __init__(self, text: str, pieces: Sequence[Piece]) -> None:
        self.text = text
        self.pieces = pieces


class Assignment(Node):
    """`name=value`, `name+=value` (`append`) or `name[subscript]=value`."""

    __slots__ = ("text", "name", "subscript", "append", "value")

    def __init__(self, text: str, name: str, subscript: Word | None, append: bool, value: Word) -> None:
        self.text = text
        self.name = name
        self.subscript = subscript
        self.append = append
        self.value = value


class Declaration(Word):
    """An argument of declare, export, local, readonly or typeset that is written as an assignment.

    It is an ordinary word, whose pieces spell all of `name=value`, that also has that reading.
    """

    __slots__ = ("assignment",)

    def __init__(self, text: str, pieces: Sequence[Piece], assignment: Assignment) -> None:
        self.text = text
        self.pieces = pieces
        self.assignment = assignment


class Redirect(Node):
    """One redirection.

    fd        "" if none was written, else digits or "{name}".
    operator  One of `< > >> >| <> <& >& &> &>> << <<- <<<`.
    target    The file, descriptor or here-string; for a here-document, its delimiter.
    body      A here-document's contents, all pieces quoted and `<<-` tabs removed; else None.
    """

    __slots__ = ("fd", "operator", "target", "body")

    def __init__(self, fd: str, operator: str, target: Word) -> None:
        self.fd = fd
        self.operator = operator
        self.target = target
        self.body: Word | None = None


class Command(Node):
    """What a pipeline is made of. `text` has its redirections, but not their here-documents' bodies."""

    __slots__ = ("text", "redirects")

    text: str
    redirects: Sequence[Redirect]


class Simple(Command):
    """Assignments, words and redirections; any two of them may be absent."""

    __slots__ = ("assignments", "words")

    def __init__(
        self,
        text: str,
        assignments: Sequence[Assignment],
        words: Sequence[Word],
        redirects: Sequence[Redirect],
    ) -> None:
        self.text = text
        self.assignments = assignments
        self.words = words
        self.redirects = redirects


class Subshell(Command):
    """`( body )`."""

    __slots__ = ("body",)

    def __init__(self, body: Script) -> None:
        self.body = body


class Group(Command):
    """`{ body; }`."""

    __slots__ = ("body",)

    def __init__(self, body: Script) -> None:
        self.body = body


class If(Command):
    """`branches` holds the condition and body of the `if` and of each `elif`."""

    __slots__ = ("branches", "otherwise")

    def __init__(self, branches: Sequence[tuple[Script, Script]], otherwise: Script | None) -> None:
        self.branches = branches
        self.otherwise = otherwise


class While(Command):
    """A `while` or `until` loop, as `keyword` says."""

    __slots__ = ("keyword", "condition", "body")

    def __init__(self, keyword: str, condition: Script, body: Script) -> None:
        self.keyword = keyword
        self.condition = condition
        self.body = body


class For(Command):
    """A `for` or `select` loop, as `keyword` says. `words` is None without `in`, which means "$@"."""

    __slots__ = ("keyword", "name", "words", "body")

    def __init__(self, keyword: str, name: str, words: Sequence[Word] | None, body: Script) -> None:
        self.keyword = keyword
        self.name = name
        self.words = words
        self.body = body


class ArithmeticFor(Command):
    """`for (( expression ))`, where the one word holds all three parts and their semicolons."""

    __slots__ = ("expression", "body")

    def __init__(self, expression: Word, body: Script) -> None:
        self.expression = expression
        self.body = body


class CaseArm(Node):
    """`patterns) body terminator`. The terminator is ";;" (also if left out), ";&" or ";;&"."""

    __slots__ = ("patterns", "body", "terminator")

    def __init__(self, patterns: Sequence[Word], body: Script, terminator: str) -> None:
        self.patterns = patterns
        self.body = body
        self.terminator = terminator


class Case(Command):
    """`case subject in arms esac`."""

    __slots__ = ("subject", "arms")

    def __init__(self, subject: Word, arms: Sequence[CaseArm]) -> None:
        self.subject = subject
        self.arms = arms


class Function(Command):
    """A definition. Redirections after it belong to `body`, as they apply to each call."""

    __slots__ = ("name", "body")

    def __init__(self, name: str, body: Command) -> None:
        self.name = name
        self.body = body


class Check(Node):
    """One test inside `[[ ]]`: `-f a`, `a == b`, or a lone word, whose operator is "-n".

    Bash evaluates the operands of `-eq` and its kin, and a subscript after `-v`, as arithmetic.
    """

    __slots__ = ("operator", "operands")

    def __init__(self, operator: str, operands: Sequence[Word]) -> None:
        self.operator = operator
        self.operands = operands


class Conditional(Command):
    """`[[ ]]`, as its tests in order. The `!`, `&&`, `||` and brackets that join them aren't kept."""

    __slots__ = ("checks",)

    def __init__(self, checks: Sequence[Check]) -> None:
        self.checks = checks


class ArithmeticCommand(Command):
    """`(( expression ))`."""

    __slots__ = ("expression",)

    def __init__(self, expression: Word) -> None:
        self.expression = expression


class Pipeline(Node):
    """One or more commands. `operators[i]`, "|" or "|&", follows `commands[i]`."""

    __slots__ = ("commands", "operators", "negated", "timed")

    def __init__(
        self, commands: Sequence[Command], operators: Sequence[str], negated: bool, timed: bool
    ) -> None:
        self.commands = commands
        self.operators = operators
        self.negated = negated
        self.timed = timed


class Statement(Node):
    """One or more pipelines. `operators[i]`, "&&" or "||", follows `pipelines[i]`.

    It ends in `&` if `background`, and otherwise in `;` or a newline, which mean the same.
    """

    __slots__ = ("pipelines", "operators", "background")

    def __init__(self, pipelines: Sequence[Pipeline], operators: Sequence[str], background: bool) -> None:
        self.pipelines = pipelines
        self.operators = operators
        self.background = background


class Script(Node):
    """Statements in order: a whole text, or the inside of a compound command or substitution."""

    __slots__ = ("statements",)

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.statements = statements
