"""Writes a tree back as bash in which nothing is left to interpretation.

Every quoted literal becomes a variable, and every unquoted one is escaped. So if the parser took
code for text, or text for code, the printed script behaves differently from the original.
"""

import shlex

from sayso._analysis.shell import syntax as s


class Unprintable(Exception):
    """The tree doesn't keep enough to run it again, or two runs of it would differ anyway."""


def printed(script):
    printer = Printer()
    body = printer.script(script)
    return "".join(f"L{i}={shlex.quote(text)}\n" for i, text in enumerate(printer.literals)) + body


class Printer:
    def __init__(self):
        self.literals = []

    def script(self, script):
        lines = []
        for statement in script.statements:
            if statement.background:
                raise Unprintable
            ends = [*statement.operators, "\n"]
            for pipeline, end in zip(statement.pipelines, ends, strict=True):
                lines += ["! "] * pipeline.negated + ["time "] * pipeline.timed
                for command, operator in zip(pipeline.commands, [*pipeline.operators, end], strict=True):
                    lines.append(f"{self.command(command)} {operator}")
        return "".join(lines)

    def command(self, command):
        return " ".join([self.inside(command), *map(self.redirect, command.redirects)])

    def inside(self, node):
        match node:
            case s.Simple():
                # An empty expansion in front keeps a word from being a keyword or an assignment.
                words = [self.word(w) if w.text == "export" else self.argument(w) for w in node.words]
                return " ".join([*map(self.assignment, node.assignments), *words])
            case s.Subshell():
                return f"( {self.script(node.body)})"
            case s.Group():
                return f"{{ {self.script(node.body)}}}"
            case s.If():
                text = "el".join(f"if {self.script(a)}then {self.script(b)}" for a, b in node.branches)
                return text + (f"else {self.script(node.otherwise)}fi" if node.otherwise else "fi")
            case s.While():
                return f"{node.keyword} {self.script(node.condition)}do {self.script(node.body)}done"
            case s.For():
                words = '"$@"' if node.words is None else " ".join(map(self.word, node.words))
                return f"{node.keyword} {node.name} in {words}; do {self.script(node.body)}done"
            case s.ArithmeticFor():
                return f"for (({self.expression(node.expression)})); do {self.script(node.body)}done"
            case s.Case():
                arms = [
                    f"({'|'.join(map(self.word, arm.patterns))}) {self.script(arm.body)}{arm.terminator} "
                    for arm in node.arms
                ]
                return f"case {self.word(node.subject)} in {''.join(arms)}esac"
            case s.Function():
                return f"{node.name}() {self.command(node.body)}"
            case s.ArithmeticCommand():
                return f"(({self.expression(node.expression)}))"
            case s.Conditional(checks=[check]) if not node.text[2:].lstrip(" \t\n(\\").startswith("!"):
                extra = "()|" if check.operator == "=~" else ""
                *left, right = [self.word(word, extra) for word in check.operands]
                return f"[[ {''.join(left)} {check.operator} {right} ]]"
        raise Unprintable

    def argument(self, word):
        return (
            self.assignment(word.assignment) if isinstance(word, s.Declaration) else "${E}" + self.word(word)
        )

    def assignment(self, node):
        subscript = f"[{self.expression(node.subscript)}]" if node.subscript else ""
        return f"{node.name}{subscript}{'+' * node.append}={self.word(node.value)}"

    def redirect(self, node):
        if not node.body:
            return f"{node.fd}{node.operator} {self.word(node.target)}"
        *pieces, last = node.body.pieces
        if not last.text:
            return f"{node.fd}</dev/null"
        # A here-string adds the last newline itself.
        return f"{node.fd}<<<{self.word(s.Word('', [*pieces, s.Literal(last.text[:-1], True)]))}"

    def word(self, word, extra=""):
        return "".join(self.piece(piece, extra) for piece in word.pieces)

    def expression(self, word):
        return "".join(self.bare(piece, " \t\n()<>&|;#") for piece in word.pieces)

    def piece(self, piece, extra):
        text = self.bare(piece, extra)
        return f'"{text}"' if getattr(piece, "quoted", False) else text

    def bare(self, piece, extra):
        match piece:
            case s.Literal(quoted=True):
                self.literals.append(piece.text)
                return f"${{L{len(self.literals) - 1}}}"
            case s.Literal(text="$") if "|" in extra and " " not in extra:
                return "$"
            case s.Literal():
                active = set(" \t\n$`\\'\"()<>&|;#") - set(extra)
                return "".join("\\" + c if c in active else c for c in piece.text)
            case s.Parameter(name="$"):
                raise Unprintable
            case s.Parameter():
                subscript = f"[{self.expression(piece.subscript)}]" if piece.subscript else ""
                return f"${{{piece.prefix}{piece.name}{subscript}{piece.operator}{self.operand(piece)}}}"
            case s.Substitution():
                return f"{piece.opener.replace('`', '$(')} {self.script(piece.body)})"
            case s.Arithmetic():
                return f"$(({self.expression(piece.expression)}))"
            case s.Array():
                return f"({' '.join(map(self.word, piece.elements))})"

    def operand(self, parameter):
        if not parameter.operand:
            return ""
        if parameter.operator in (":", "@"):
            return self.expression(parameter.operand)
        return self.word(parameter.operand, " \t\n#")
