"""Random scripts that use the whole grammar and run only stubs.

`ok` and `no` log their arguments, and succeed or fail. `eat` also logs its input. No script holds a
path, so whatever one writes lands in the folder where it runs.
"""

import random

PLAIN = [
    "p",
    "q1",
    "-n",
    "--k=v",
    "a.b",
    "x=y",
    "if",
    "done",
    "}",
    "{",
    "]]",
    "!",
    "a#b",
    "é",
    "%",
    "{m,n}",
    "2",
]
TRICKY = [
    *["p q", ";", "&&", "|", "#", "(", ")", "<", ">", "}", "{", "*", "\n", "\t", "EOF", "=", "!", "é"],
    *["$(no 1)", "`no 2`", "$v", "${v}", "\\", "\\\\", "\\\n", "'", '"', "$", "\\n", "<(no 3)"],
]
ANSI = [
    "\\n",
    "\\t",
    "\\'",
    "\\\\",
    "\\x41",
    "\\101",
    "\\u00e9",
    "\\xc3\\xa9",
    "\\q",
    '"',
    "$(no 4)",
    "\\cI",
    "\\0",
]
VALUE_OPERATORS = [":-", "-", ":+", "+"]
PATTERN_OPERATORS = ["#", "##", "%", "%%", "^", ",,"]
SPLINTERS = [
    *"'\"\\`$(){}[]<>|&;#!= \n\t-2",
    "\\\n",
    "$(",
    "${",
    "$((",
    "))",
    "<<",
    "$'",
    "EOF",
    "\nEOF\n",
    "$v",
]


class Writer:
    def __init__(self, seed, loops=True):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.loops = loops
        self.count = 0

    def some(self, make, most, least=1):
        return [make() for _ in range(self.random.randint(least, most))]

    def gap(self):
        return self.pick([" "] * 8 + ["  ", "\t", " \\\n", " \\\n  "])

    def script(self, depth):
        """Statements, each with its terminator."""
        return "".join(self.some(lambda: self.statement(depth), 2 if depth else 1))

    def statement(self, depth):
        if self.random.random() < 0.15:
            return self.document(depth)
        text = self.pipeline(depth)
        if self.random.random() < 0.25:
            text += self.pick([" && ", " || ", "&&", "||\n", " && # ' \n"]) + self.pipeline(depth)
        return text + self.pick(["; ", ";", "\n", "\n\n", " # `no 5` ' \\\n", " ;\n"])

    def pipeline(self, depth):
        text = self.pick([""] * 9 + ["! "]) + self.command(depth)
        if self.random.random() < 0.15:
            text += self.pick([" | ", "|", " |\n"]) + "eat " + self.word(depth)
        return text

    def command(self, depth):
        if not depth or self.random.random() < 0.6:
            return self.simple(depth)
        self.count += 1
        name = f"f{self.count}"

        def body():
            return self.script(depth - 1)

        def word():
            return self.word(depth - 1)

        def end():
            return self.pick([";;", ";&", ";;&"])

        forms = [
            lambda: f"( {body()})",
            lambda: f"{{ {body()}}}",
            lambda: f"{{ {body()}}} <<<{word()}",
            lambda: f"if {body()}then {body()}fi",
            lambda: f"if {body()}then {body()}elif {body()}then {body()}else {body()}fi",
            lambda: f"for i in {word()} {word()}; do {body()}done",
            lambda: f"for i\ndo {body()}done",
            lambda: f"select i in p; do {body()}break; done <<<1",
            lambda: f"case {word()} in {word()}|p) {body()}{end()} (*) {body()}esac",
            lambda: f"{{ {name}() {{ {body()}}}; {name} {word()}; }}",
            lambda: f"{{ function {name} {{ {body()}}}; {name}; }}",
            lambda: f"[[ p{word()} {self.pick(['==', '!=', '<'])} q{word()} ]]",
            lambda: f"[[ -n p{word()} ]]",
            lambda: f"[[ $v =~ ^(p| q)+{self.double_quoted(0)} ]]",
            lambda: f"(( {self.arithmetic(depth)} ))",
            lambda: f'{{ list=({word()} # )\n {word()}); ok "${{list[@]}}"; }}',
            lambda: f'{{ export w={word()}; ok "$w"; }}',
        ]
        if self.loops:
            forms += [
                lambda: f"{self.pick(['while', 'until'])} {body()}do {body()}break; done",
                lambda: f"for (( n{name} = 0; n{name} < 2; n{name}++ )); do {body()}done",
            ]
        return self.pick(forms)()

    def simple(self, depth):
        self.count += 1
        program = self.pick(["ok", "ok", "ok", "no", "'ok'", "\\ok", 'o"k"', "o\\\nk"])
        parts = [program, f"c{self.count}", *self.some(lambda: self.word(depth), 2, 0)]
        if self.random.random() < 0.2:
            redirect = self.pick(
                [f">o{self.count}", f"2>> o{self.count}", f"&>o{self.count}", "2>&1", "3<&-"]
            )
            parts.insert(self.random.randint(0, len(parts)), redirect)
        if self.random.random() < 0.15:
            parts.insert(0, "w=" + self.word(depth))
        return self.gap().join(parts)

    def document(self, depth):
        delimiter = self.pick(["EOF", "EOF", "'EOF'", '"EOF"', "\\EOF", "E'O'F"])
        operator = self.pick(["<<", "<< ", "<<-"])
        texts = ["p", "'", '"', ")", "\\$v", "\\\\", '\\"', "# ", " EOF", "\t", "\\\np", "\\`"]
        lines = self.some(lambda: self.pick(texts) + self.expansion(depth, True) + self.pick(texts), 2, 0)
        tail = self.pick(["", "", " | eat", " && ok", " # '", "; ok; ok"])
        indent = "\t" if operator == "<<-" else ""
        return f"eat {operator}{delimiter}{tail}\n" + "".join(f"{indent}{line}\n" for line in [*lines, "EOF"])

    def word(self, depth):
        return "".join(self.some(lambda: self.piece(depth), 2))

    def piece(self, depth):
        forms = [
            lambda: self.pick(PLAIN),
            lambda: "'" + self.pick(TRICKY).replace("'", "") + "'",
            lambda: "\\" + self.pick(";&|()<>#$`'\"\\ *p"),
            lambda: "$'" + "".join(self.some(lambda: self.pick(ANSI), 2)) + "'",
            lambda: self.double_quoted(depth),
            lambda: self.expansion(depth, False),
            lambda: self.expansion(depth, False),
        ]
        return self.pick(forms)()

    def double_quoted(self, depth):
        texts = ["p q", "'", '\\"', "\\\\", "\\$v", "\\`", "\\p", "\\\n", "\n", "#", ")", "}", ";", "$ "]
        parts = self.some(lambda: self.pick([self.pick(texts), self.expansion(depth, True)]), 2, 0)
        return '"' + "".join(parts) + '"'

    def expansion(self, depth, quoted):
        if not depth or self.random.random() < 0.3:
            return self.pick(
                ["$v", "${v}", "$u", "$1", "$#", "${#v}", "${v:1:2}", "${!r}", "${v@Q}", "${a[1]}"]
            )

        def operand():
            texts = [
                "p",
                "p q",
                "*",
                "'p'",
                ";",
                ")",
                "\\}",
                "\\$v",
                "#",
                "{",
                "$'\\x3c(no)'",
                "$'\\t'",
                "'*'",
            ]
            nested = [self.expansion(depth - 1, quoted), f'"{self.expansion(depth - 1, True)}"']
            return self.pick([self.pick(texts), self.pick(nested)])

        def backticks():
            inside = self.simple(depth - 1)
            for special in "\\`" + self.pick(["", "$"]):
                inside = inside.replace(special, "\\" + special)
            return f"`{inside}`"

        forms = [
            lambda: f"$( {self.script(depth - 1)})",
            lambda: f"$({self.script(depth - 1)}{self.script(depth - 1)}{self.simple(0)})",
            lambda: f"$({self.simple(depth - 1)})",
            lambda: f"$({self.document(depth - 1)})",
            lambda: f"$(eat < <({self.simple(depth - 1)}))",
            backticks,
            lambda: f"${{{self.pick('uv')}{self.pick(VALUE_OPERATORS)}{operand()}}}",
            lambda: f"${{v{self.pick(PATTERN_OPERATORS)}{operand()}}}",
            lambda: f"$(({self.arithmetic(depth)}))",
            lambda: f"${{a[$(ok s{self.count} >&2)0]}}",
        ]
        return self.pick(forms)()

    def arithmetic(self, depth):
        return self.pick(["1 + 2", "(1 << 2) * 3", "16#f", "${#v} > 1", f"$(no {self.word(depth - 1)}) 1"])

    def damaged(self, text):
        """The text with one to three small edits."""
        for _ in range(self.random.randint(1, 3)):
            at = self.random.randrange(len(text) + 1)
            text = (
                text[:at] + self.pick(["", *[self.pick(SPLINTERS)] * 3]) + text[at + self.pick([0, 0, 1]) :]
            )
        return text
