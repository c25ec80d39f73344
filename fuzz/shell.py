"""Fuzz the shell parser: whatever the text, it gives a sound tree or raises `Unparsed`.

    python fuzz/shell.py [SECONDS]

With atheris installed, coverage guides the run. Without it, the examples are mutated from a fixed
seed. The texts are only parsed, never run.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = [
    "git commit -m \"$(cat <<'EOF'\nIt's (done)\nEOF\n)\" && git status 2>&1 | tail -3 &",
    "cat <<-A <<B >out\n\t$x `a \\`b\\`` \\$\n\tA\n${y:-z}\\\nw\nB\n",
    "if ! a; then b; elif time -p c; then d; else { e; } >f; fi # note",
    'for f in *.py "$@"; do while read -r x; do y+=("$x" [2]=z); done < <(a "$f"); done',
    "case $1 in (a|b) c ;; d*) ;& *) e ;;& esac; select x in a; do :; done",
    'f() ( local -a x[1]=$\'\\x41\\u00e9\\n\' ); function g { echo "${x[@]/a/"$b"}" ${#y} ${!z*}; }',
    "[[ -f a && ( $b =~ ^(c|d e)$ || ! f < g ) ]]; (( i += $(a) * 16#f )); echo $((1 << ${n:1:2}))",
    "for ((i = 0; i < 3; i++)); do a {b,c} {fd}>&- &>>log <<<x |& d \\\n  e; done",
]
TOKENS = [
    *"'\"\\`$(){}[]<>|&;#!=*@:/%-+ \n\t\r\0aé2",
    *[
        "\\\n",
        "$(",
        "${",
        "$((",
        "((",
        "))",
        "[[ ",
        " ]]",
        "<<",
        "<<-",
        "<(",
        "$'",
        "\nA\n",
        ";;",
        "=(",
        "=~",
    ],
    *["if ", "then ", "fi", "do ", "done", "for ", " in ", "case ", "esac", "function ", "time ", "export "],
]


def check(text):
    """Return whether the text was parsed."""
    from sayso._analysis.shell import parser, syntax

    try:
        unseen = [parser.parse(text)]
    except syntax.Unparsed as refusal:
        assert refusal.reason
        return False
    while unseen:
        node = unseen.pop()
        if isinstance(node, syntax.Node):
            # Reading every field shows that each was set.
            unseen += [getattr(node, name) for name in node.__struct_fields__]
        elif isinstance(node, list | tuple):
            unseen += node
        elif isinstance(node, str):
            assert "\0" not in node
        if isinstance(node, syntax.Redirect):
            assert (node.body is not None) == (node.operator in ("<<", "<<-"))
        elif isinstance(node, syntax.Simple):
            assert node.assignments or node.words or node.redirects
            assert all(word.pieces and word.text in node.text for word in node.words)
    return True


def check_bytes(data):
    check(data.decode(errors="surrogateescape"))


def mutations(seed):
    """An endless, repeatable stream of examples with a few edits each."""
    chance = random.Random(seed)
    while True:
        text = chance.choice(EXAMPLES)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text) + 1)
            other = chance.choice(EXAMPLES)
            start = chance.randrange(len(other))
            insert = chance.choice(
                ["", chance.choice(TOKENS), chance.choice(TOKENS), other[start : start + 20]]
            )
            text = text[:at] + insert + text[at + chance.choice([0, 0, 1, 5, len(text)]) :]
        yield text


def mutate(seconds):
    deadline = time.monotonic() + seconds
    for count, text in enumerate(mutations(0)):
        if time.monotonic() > deadline:
            print(f"{count} texts, no failure")
            return
        try:
            check(text)
        except Exception as error:
            error.add_note(f"while parsing {text!r}")
            raise


def main(seconds):
    try:
        import atheris
    except ImportError:
        mutate(seconds)
        return
    with atheris.instrument_imports(include=["sayso"]):
        import sayso._analysis.shell.parser  # noqa: F401
    with tempfile.TemporaryDirectory() as corpus:
        for number, example in enumerate(EXAMPLES):
            Path(corpus, str(number)).write_text(example, encoding="utf-8")
        options = [f"-max_total_time={seconds}", "-max_len=512", "-timeout=5", "-seed=1", corpus]
        atheris.Setup([sys.argv[0], *options], check_bytes)
        atheris.Fuzz()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 60)
