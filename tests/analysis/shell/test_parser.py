"""What the parser reads, and what it refuses. The commands are strings, and none is run."""

import pytest
from analysis.shell.parser_outline import our_word, ours, walk

from sayso._analysis.shell import syntax as s
from sayso._analysis.shell.parser import parse


def command(text):
    (statement,) = parse(text).statements
    (pipeline,) = statement.pipelines
    (only,) = pipeline.commands
    return only


def argument(text):
    _, word = command("a " + text).words
    return word


def programs(text):
    simples = [node for node in walk(parse(text)) if isinstance(node, s.Simple) and node.words]
    return " ".join(sorted("".join(p.text for p in simple.words[0].pieces) for simple in simples))


@pytest.mark.parametrize(
    "text",
    [
        "a; b & c",
        "a && b || c",
        "a |\n b |& c",
        "a &&\n\n # x\n b\nc",
        "! time -p a; (b) && { c; }",
        "if a; then b; else c; fi",
        "if (a) then { b; } elif c; then x=1; fi",
        "while a; do b; done < <(c)",
        "until a\ndo b\ndone | c",
        "for x in $(a) `b`; do c; done",
        "for ((i = $(a); i < `b`; i++)) do c; done",
        "select x in $(a); do b; done; c",
        "case $(a) in $(b) | y) c ;; esac",
        "x=$(case y in y) a;; (z) b;& esac) c",
        "f() { a; }; function g { b; }; function h() (c)",
        "[[ -n $(a) && ( `b` == x || y =~ ^(z| w)$(c) ) ]]",
        "(( $(a) + ${x:-`b`} )); c",
        'a "${x:-$(b)}" ${y/`c`/z}',
        'a "${x[$(b)]}" ${y:1:$(c)}',
        "x[$(a)]=$(b) y=([$(c)]=1)",
        "x=(1 # $(no)\n $(a) <(b)) && c",
        "a `b \\`c\\``",
        'a "`b \\"$(c)\\"`"',
        "a x>(b) 2<(c)",
        "a > $(b) <<< $(c)",
        "a <<E\n'$(b)' \"`c`\" \\$(no)\nE",
        "a <<E; b <<'F'\n$(c)\nE\n$(no)\nF",
        "a \"$(b <<'E'\nno ) \" ' `\nE\n)\"; c",
        "a $(b # ) no\n); c",
        "a '$(no)' \"\\$(no) \\`no\\`\" $'\\'$(no)'; b; c # no",
        "a x#y; b $(c)#z",
        "a # no \\\nb \\\n no; c",
        "a <<'E'\nno\\\nE\nb; c",
        "a <<E\nno\\\\\nE\nb; c",
        "a <<E\n E\nE \nE\r\nE\nb; c",
        "a ${x:-{}; b }; c",
        "\\a; 'b'; $'\\x63'",
    ],
)
def test_every_command_is_found_and_no_text_is_taken_for_one(text):
    assert programs(text) == "a b c"


@pytest.mark.parametrize("text", ["", " \t", "\n\n", "# note", "\\\n"])
def test_a_script_may_be_empty(text):
    assert not parse(text).statements


def test_operators_are_kept_in_order():
    outline = ours(parse("! a | b |& c && time d || e & f"))
    assert [part for part in outline if isinstance(part, str)] == [
        "!",
        "|",
        "|&",
        "&&",
        "time",
        "||",
        "&",
        ";",
    ]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("x'y z'\"*\"\\?*", [("bare", "x"), ("quoted", "y z*?"), ("bare", "*")]),
        ('"\\a\\$\\"\\\\\\\nb"', [("quoted", '\\a$"\\b')]),
        ("'\\\n'", [("quoted", "\\\n")]),
        ("x\\\ny", [("bare", "xy")]),
        ("$'\\t\\101\\x42\\u00e9\\xc3\\xa9\\cI\\q\\''", [("quoted", "\tABéé\t\\q'")]),
        ("$'x\\0y'z", [("quoted", "x"), ("bare", "z")]),
        ("x$", [("bare", "x$")]),
        ("é\r\u00a0\ud800", [("bare", "é\r\u00a0\ud800")]),
        ('$10"$x_1"', [("$", "1", False, []), ("bare", "0"), ("$", "x_1", True, [])]),
    ],
)
def test_quotes_and_escapes_are_removed(text, pieces):
    word = argument(text)
    assert (word.text, our_word(word)) == (text, pieces)


def test_empty_quotes_are_a_piece():
    assert [(piece.text, piece.quoted) for piece in argument("''\"\"").pieces] == [("", True)] * 2


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("${#}", ("", "#", None, "", None)),
        ("${10}", ("", "10", None, "", None)),
        ("${#x[@]}", ("#", "x", "@", "", None)),
        ("${!x}", ("!", "x", None, "", None)),
        ("${!x*}", ("!", "x", None, "*", "")),
        ("${x[i + 1]:-a b}", ("", "x", "i + 1", ":-", "a b")),
        ("${x: -1:2}", ("", "x", None, ":", " -1:2")),
        ("${x##*/}", ("", "x", None, "##", "*/")),
        ("${x//$'\\n'/ }", ("", "x", None, "//", "$'\\n'/ ")),
        ("${@:2}", ("", "@", None, ":", "2")),
        ("${x@P}", ("", "x", None, "@", "P")),
    ],
)
def test_a_parameter_is_split_into_its_fields(text, fields):
    (p,) = argument(text).pieces
    assert (
        p.prefix,
        p.name,
        p.subscript and p.subscript.text,
        p.operator,
        p.operand and p.operand.text,
    ) == fields


def test_double_quotes_quote_a_default_but_not_a_pattern():
    assert our_word(argument("\"${x:-*'y'}\"").pieces[0].operand) == [("quoted", "*'y'")]
    operand = argument("\"${x%*'y'$z}\"").pieces[0].operand
    assert our_word(operand) == [("bare", "*"), ("quoted", "y"), ("$", "z", False, [])]


def test_assignments_come_before_the_program():
    simple = command("x=1 >f y+=$z w[2]= 'v'=3 u=4")
    assert [(a.name, a.append, a.value.text) for a in simple.assignments] == [
        ("x", False, "1"),
        ("y", True, "$z"),
        ("w", False, ""),
    ]
    assert [word.text for word in simple.words] == ["'v'=3", "u=4"]


def test_an_argument_of_export_is_a_word_and_an_assignment():
    _, flag, declared = command("export -n x+='a b'").words
    assert not isinstance(flag, s.Declaration)
    assert our_word(declared) == [("bare", "x+="), ("quoted", "a b")]
    assert (declared.assignment.name, declared.assignment.value.text) == ("x", "'a b'")


def test_redirections_are_told_from_words():
    simple = command("a 2>&1 3 >f x4>>g 5&>h {fd}<>i '6'<j >|k <&- &>>l <<<m # note")
    assert [word.text for word in simple.words] == ["a", "3", "x4", "5", "'6'"]
    found = " ".join(f"{r.fd},{r.operator},{r.target.text}" for r in simple.redirects)
    assert found == "2,>&,1 ,>,f ,>>,g ,&>,h {fd},<>,i ,<,j ,>|,k ,<&,- ,&>>,l ,<<<,m"
    assert simple.text.endswith("<<<m")


def test_a_here_document_loses_its_tabs_and_escapes():
    (redirect,) = command('a <<-E\n\t\tx \\$ \\" \\\n\ty\n\tE').redirects
    assert our_word(redirect.body) == [("quoted", 'x $ \\" \ty\n')]


def test_redirections_after_a_function_belong_to_its_body():
    function = command("f() { a; } >g")
    assert (function.text, function.redirects, len(function.body.redirects)) == ("f() { a; } >g", (), 1)


def test_a_keyword_is_one_only_where_a_command_starts():
    assert programs("a if; x=1 then; 'fi'; b | time c") == "a b fi then time"


def test_a_conditional_keeps_its_tests():
    checks = command("[[ a && ! -v b || ( c -eq 1 && d<e ) ]]").checks
    found = [(check.operator, *[word.text for word in check.operands]) for check in checks]
    assert found == [("-n", "a"), ("-v", "b"), ("-eq", "c", "1"), ("<", "d", "e")]


@pytest.mark.parametrize(
    "text",
    [
        *["'a", '"a', "`a", "$(a", "${a", "$((1", "$'a", "a <(b", "x=(a", "a <<E", "a <<E\nb"],
        *["; a", "a;;", "a & ; b", "a &&", "| a", "a | ! b", "a >", "a > 2>b", "a )", "a (b)", "a b()"],
        *["()", "{ }", "{ a }", "(a) b", "{ { a; } >f }", "fi", "in", "]]", "f() a", "x=1 f() { a; }"],
        *["if a; then b", "if a; fi", "while a; b; done", "for x in a do b; done", "for ((1)); do a; done"],
        *["case a in b) c", "case a in b) c; d) e;; esac", "[[ ]]", "[[ a b ]]", "[[ -f ]]", "[[ a == ]]"],
        *["${}", "${a b}", "${#a:-b}", "${a@}"],
    ],
)
def test_bad_syntax_is_refused(text):
    with pytest.raises(s.Unparsed):
        parse(text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        # Quotes that look as if they protect a substitution, and don't.
        ("a \"${x:-'$(b)'}\"", "may ignore"),
        ('a "${x:-"$"(b)}"', "may ignore"),
        ("x['$(b)']=1", "may ignore"),
        ("a ${x[${y:-'$(b)'}]}", "may ignore"),
        ("a $(( '$(b)' ))", "unexpected"),
        ("a ${x:'$(b)'}", "offset"),
        ("a \"$(b ${x:-$'\\x3c(c)'})\"", "inside ${ }"),
        ("a >&'$(b)'", "after >&"),
        ("a >&$x", "after >&"),
        ("a ${x:-<(b)}", "process substitution"),
        ('a $"b"', "catalogue"),
        # Text that becomes syntax.
        ("a {$,}{x@P}", "brace expansion"),
        ("a $x{1,2}", "brace expansion"),
        ("a {Z..a}'$(b)'", "brace range"),
        ('a "$\\\n(b)"', "continuation"),
        ("a $x\\\ny", "continuation"),
        ("a &\\\n>b", "continuation"),
        ("(\\\n(a))", "continuation"),
        ("ti\\\nme a", "continuation"),
        ("x\\\n=1 a", "continuation"),
        ("a 2\\\n>b", "continuation"),
        ("a <<EF\nE\\\nF\nb\nEF", "continuation"),
        ("a <<E\nb\\\nE\nc\nE", "continuation"),
        ("a >&-b", "joined"),
        # Two readings.
        ("((a); b)", "'( ('"),
        ("a $((b) | c)", "'( ('"),
        ("a $(( $(case b in c) d;; esac) ))", "hide a bracket"),
        ("!(a)", "extended glob"),
        ("x[ ; a ]", "unexpected"),
        ("x[1 + 1]=a", "subscript"),
        # Substitutions that some version of bash reads differently from the same script outside one.
        ("a $(b <<E\nE)\nc\nE\n)", "delimiter"),
        ("a $(b <<E)\nc\nE", "outside its substitution"),
        ("a <<E $(b\nE\n)\nE", "several lines"),
        ("a $(b <<E\nE\nc; d)", "after a here-document"),
        ("a $(if b <<E\nE\nthen c\nfi)", "after a here-document"),
        ("a $(b | c <<E && d\nE\n)", "after a here-document"),
        ("a $x$", "splitting"),
        ("a $(>f coproc b)", "keyword"),
        ('a $(x=(\\"))', "backslash in an array"),
        # Not supported.
        ("coproc a", "coproc"),
        ("a $[1]", "$[ ]"),
        ("a ${ b; }", "form of ${ }"),
        ("a <<$x\n$x", "delimiter"),
        ("a $'\\xff'", "UTF-8"),
        ("a\0b", "control character"),
        ("a \\", "backslash at the end"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_reason(text, reason):
    with pytest.raises(s.Unparsed) as refusal:
        parse(text)
    assert reason in refusal.value.reason
