"""One plain outline of a script, from our tree and from shfmt's, so that the two can be compared.

A script is a flat list of commands and operators. A word is a list of pieces, with neighbouring
literals merged. Inside `${ }` and arithmetic, only the nested scripts are kept.
"""

import codecs
import re

from sayso._analysis.shell import syntax as s


def walk(node):
    """Every node under this one, itself first."""
    if isinstance(node, s.Node):
        yield node
        for name in node.__struct_fields__:
            if name != "assignment":
                yield from walk(getattr(node, name))
    elif isinstance(node, list | tuple):
        for item in node:
            yield from walk(item)


def merged(pieces):
    result = []
    for piece in pieces:
        if piece[0] in ("bare", "quoted") and result and result[-1][0] == piece[0]:
            result[-1] = (piece[0], result[-1][1] + piece[1])
        elif piece[1] != "":
            result.append(piece)
    return result


def ours(script):
    result = []
    for statement in script.statements:
        ends = [*statement.operators, "&" if statement.background else ";"]
        for pipeline, end in zip(statement.pipelines, ends, strict=True):
            result += ["!"] * pipeline.negated + ["time"] * pipeline.timed
            for command, operator in zip(pipeline.commands, [*pipeline.operators, end], strict=True):
                result += [our_command(command), operator]
    return result


def our_command(command):
    redirects = [(r.fd, r.operator, our_word(r.body or r.target)) for r in command.redirects]
    match command:
        case s.Simple():
            assignments = [(a.name, our_nested(a.subscript), our_word(a.value)) for a in command.assignments]
            inside = "simple", assignments, [our_word(word) for word in command.words]
        case s.Subshell() | s.Group():
            inside = type(command).__name__, ours(command.body)
        case s.If():
            parts = [part for branch in command.branches for part in branch] + [command.otherwise]
            inside = "if", [ours(part) for part in parts if part]
        case s.While():
            inside = command.keyword, ours(command.condition), ours(command.body)
        case s.For():
            words = [our_word(word) for word in command.words or ()]
            inside = command.keyword, command.name, words, ours(command.body)
        case s.ArithmeticFor():
            inside = "for ((", our_nested(command.expression), ours(command.body)
        case s.Case():
            arms = [([our_word(p) for p in a.patterns], ours(a.body), a.terminator) for a in command.arms]
            inside = "case", our_word(command.subject), arms
        case s.Function():
            inside = "function", command.name, our_command(command.body)
        case s.Conditional():
            inside = "[[", [our_word(word) for check in command.checks for word in check.operands]
        case s.ArithmeticCommand():
            inside = "((", our_nested(command.expression)
    return *inside, redirects


def our_word(word):
    return merged([our_piece(piece) for piece in word.pieces])


def our_piece(piece):
    match piece:
        case s.Literal():
            return "quoted" if piece.quoted else "bare", piece.text
        case s.Parameter():
            return "$", piece.prefix + piece.name, piece.quoted, our_nested(piece.subscript, piece.operand)
        case s.Substitution():
            return piece.opener, ours(piece.body), piece.quoted
        case s.Arithmetic():
            return "$((", our_nested(piece.expression), piece.quoted
        case s.Array():
            return "array", [our_word(element) for element in piece.elements]


def our_nested(*words):
    scripts = []
    for piece in [piece for word in words if word for piece in word.pieces]:
        match piece:
            case s.Substitution():
                scripts.append(ours(piece.body))
            case s.Parameter():
                scripts += our_nested(piece.subscript, piece.operand)
            case s.Arithmetic():
                scripts += our_nested(piece.expression)
    return scripts


def python_escape(match):
    return "\\x1b" if match[1] == "e" else "\\" * bool(match[1]) + match[0]


class Theirs:
    """Outlines shfmt's JSON. Operators come from the source, as their numbers change between versions."""

    def __init__(self, source):
        self.source = source.encode()

    def token(self, position, pattern):
        return re.compile(pattern).match(self.source, position["Offset"]).group().decode()

    def script(self, statements):
        return [
            part for s in statements or () for part in [*self.flat(s), "&" if s.get("Background") else ";"]
        ]

    def flat(self, statement):
        node = statement.get("Cmd", {})
        negated = ["!"] * statement.get("Negated", False)
        if node.get("Type") == "BinaryCmd":
            operator = self.token(node["OpPos"], rb"&&|\|[|&]?")
            return [*negated, *self.flat(node["X"]), operator, *self.flat(node["Y"])]
        if node.get("Type") == "TimeClause":
            return [*negated, "time", *self.flat(node["Stmt"])]
        return [*negated, (*self.command(node), [self.redirect(r) for r in statement.get("Redirs", ())])]

    def command(self, node):
        match node.get("Type", "CallExpr"):
            case "CallExpr":
                assigns = node.get("Assigns", ())
                assignments = [
                    (a["Name"]["Value"], self.nested(a.get("Index")), self.value(a)) for a in assigns
                ]
                return "simple", assignments, self.words(node.get("Args"))
            case "DeclClause":
                arguments = [self.declared(argument) for argument in node.get("Args", ())]
                return "simple", [], [[("bare", node["Variant"]["Value"])], *arguments]
            case "LetClause":
                words = self.source[node["Pos"]["Offset"] : node["End"]["Offset"]].decode().split()
                return "simple", [], [[("bare", word)] for word in words]
            case "Subshell" | "Block" as kind:
                return kind.replace("Block", "Group"), self.script(node["Stmts"])
            case "IfClause":
                parts = []
                while node:
                    parts += [self.script(node[key]) for key in ("Cond", "Then") if key in node]
                    node = node.get("Else")
                return "if", parts
            case "WhileClause":
                return (
                    "until" if node.get("Until") else "while",
                    self.script(node["Cond"]),
                    self.script(node["Do"]),
                )
            case "ForClause" if node["Loop"]["Type"] == "CStyleLoop":
                return "for ((", self.nested(node["Loop"]), self.script(node["Do"])
            case "ForClause":
                loop, keyword = node["Loop"], "select" if node.get("Select") else "for"
                return keyword, loop["Name"]["Value"], self.words(loop.get("Items")), self.script(node["Do"])
            case "CaseClause":
                return "case", self.word(node["Word"]), [self.arm(arm) for arm in node.get("Items", ())]
            case "FuncDecl":
                return "function", node["Name"]["Value"], self.flat(node["Body"])[0]
            case "TestClause":
                return "[[", self.operands(node["X"])
            case "ArithmCmd":
                return "((", self.nested(node.get("X"))
        return (node["Type"],)

    def arm(self, node):
        terminator = self.token(node["OpPos"], rb";;&|;;|;&") if "OpPos" in node else ";;"
        return self.words(node["Patterns"]), self.script(node.get("Stmts")), terminator

    def operands(self, node):
        if node["Type"] == "Word":
            return [self.word(node)]
        return [word for key in "XY" if key in node for word in self.operands(node[key])]

    def value(self, node):
        if "Array" in node:
            return [("array", [self.word(element["Value"]) for element in node["Array"].get("Elems", ())])]
        return self.word(node.get("Value", {}))

    def declared(self, node):
        sign = "" if node.get("Naked") else "+=" if node.get("Append") else "="
        return merged([("bare", node.get("Name", {}).get("Value", "") + sign), *self.value(node)])

    def redirect(self, node):
        operator = self.token(node["OpPos"], rb"<<[<-]?|&>>?|<[>&]?|>[>&|]?")
        word = self.word(node["Word"])
        if operator in ("<<", "<<-"):
            parts = node.get("Hdoc", {}).get("Parts", ())
            escapes = "" if any(kind == "quoted" for kind, _ in word) else "$`\\"
            word = merged([piece for part in parts for piece in self.pieces(part, escapes)])
            if operator == "<<-":
                word = merged([self.untabbed(piece, i == 0) for i, piece in enumerate(word)])
        return node.get("N", {}).get("Value", ""), operator, word

    @staticmethod
    def untabbed(piece, first):
        if piece[0] != "quoted":
            return piece
        return "quoted", re.sub(r"\n\t+", "\n", piece[1].lstrip("\t") if first else piece[1])

    def words(self, nodes):
        return [self.word(node) for node in nodes or ()]

    def word(self, node):
        return merged([piece for part in node.get("Parts", ()) for piece in self.pieces(part, None)])

    def pieces(self, node, escapes):
        """`escapes` is what a backslash escapes inside quotes, and None outside them."""
        quoted = escapes is not None
        value = node.get("Value", "")
        match node["Type"]:
            case "Lit" if quoted:
                return [("quoted", re.sub(r"\\(.)", lambda m: m[1] if m[1] in escapes else m[0], value))]
            case "Lit":
                parts = re.split(r"\\(.)", value)
                return [("quoted" if i % 2 else "bare", part) for i, part in enumerate(parts)]
            case "SglQuoted" if node.get("Dollar"):
                # Python has the same escapes but for \e, and warns of those that bash leaves alone.
                value = re.sub(r"\\([^abfnrtvx0-7\\'\"])|\\.", python_escape, value)
                decoded, _ = codecs.escape_decode(value.encode())
                return [("quoted", decoded.partition(b"\0")[0].decode())]
            case "SglQuoted":
                return [("quoted", value)]
            case "DblQuoted":
                return [piece for part in node.get("Parts", ()) for piece in self.pieces(part, '$`\\"')]
            case "ParamExp":
                prefix = "#" * node.get("Length", False) + "!" * node.get("Excl", False)
                return [("$", prefix + node["Param"]["Value"], quoted, self.nested(list(node.values())))]
            case "CmdSubst":
                return [("`" if node.get("Backquotes") else "$(", self.script(node.get("Stmts")), quoted)]
            case "ProcSubst":
                return [(self.token(node["OpPos"], rb".."), self.script(node.get("Stmts")), quoted)]
            case "ArithmExp":
                return [("$((", self.nested(node.get("X")), quoted)]
        return [(node["Type"], None)]

    def nested(self, node):
        if isinstance(node, dict):
            if node.get("Type") == "CmdSubst":
                return [self.script(node.get("Stmts"))]
            node = list(node.values())
        return [script for item in node for script in self.nested(item)] if isinstance(node, list) else []
