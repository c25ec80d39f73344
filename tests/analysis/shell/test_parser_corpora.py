"""The parser against `bash -n` and shfmt, on real commands. Neither of them runs what it reads."""

import gc
import json
import shutil
import subprocess

import pytest
from analysis.shell.parser_outline import Theirs, ours

from sayso._analysis.shell.parser import parse
from sayso._analysis.shell.syntax import Unparsed

BATCH = 250
# In a batch, a quote that one command leaves open ends in these comments, and what follows is an error.
FENCE = "# ' ;;;;\n# \" ;;;;\n# ` ;;;;\n"


def joined(commands):
    return "".join(f"{{ :\n{command}\n}}\n{FENCE}" for command in commands)


def in_batches(read, commands):
    """One result for each command, or None where `read` fails on that command alone."""
    if len(commands) <= BATCH and (results := read(commands)) is not None:
        return results
    if len(commands) == 1:
        return [None]
    half = len(commands) // 2
    return in_batches(read, commands[:half]) + in_batches(read, commands[half:])


def bash_reads(commands):
    source = commands[0] if len(commands) == 1 else joined(commands)
    done = subprocess.run(["bash", "--norc", "-n"], input=source.encode(), capture_output=True, env={})
    return None if done.returncode or done.stderr else [True] * len(commands)


def shfmt_reads(commands):
    source = joined(commands)
    done = subprocess.run(["shfmt", "-ln", "bash", "--to-json"], input=source.encode(), capture_output=True)
    if done.returncode:
        return None
    groups = json.loads(done.stdout)["Stmts"]
    theirs = Theirs(source)
    return [theirs.script(g["Cmd"]["Stmts"][1:]) for g in groups] if len(groups) == len(commands) else None


def parsed(commands):
    trees = {}
    for command in commands:
        try:
            trees[command] = parse(command)
        except Unparsed:
            continue
    return trees


@pytest.fixture(params=["agent-commands.jsonl", "one-liners.jsonl"])
def corpus(request, shared_data):
    with (shared_data / request.param).open(encoding="utf-8") as lines:
        return [json.loads(line)["args"]["command"] for line in lines]


def test_under_one_in_a_hundred_is_unknown(corpus):
    trees = parsed(corpus)
    assert sum(command not in trees for command in corpus) < len(corpus) / 100


def test_bash_accepts_whatever_is_parsed(corpus, missing):
    if not shutil.which("bash"):
        missing("bash")
    commands = list(parsed(corpus))
    # An unclosed here-document could end in a later command of its batch, so these are read alone.
    refused = [command for command in commands if "<<" in command and not bash_reads([command])]
    rest = [command for command in commands if "<<" not in command]
    refused += [command for command, ok in zip(rest, in_batches(bash_reads, rest), strict=True) if not ok]
    assert refused == []


def test_a_batch_does_not_hide_a_broken_command(missing):
    if not shutil.which("bash"):
        missing("bash")
    commands = ["a", "a '", "a '", 'a "', 'a "', "a `", "a `", "if a; then", "b; fi", "a |", "a"]
    assert in_batches(bash_reads, commands) == [True, *[None] * 9, True]


@pytest.fixture
def no_collector():
    """shfmt's JSON is millions of small objects, and looking for cycles in them takes most of the time."""
    gc.disable()
    yield
    gc.enable()


def test_shfmt_finds_the_same_commands_words_and_redirections(corpus, missing, no_collector):
    if not shutil.which("shfmt"):
        missing("shfmt")
    trees = parsed(corpus)
    outlines = in_batches(shfmt_reads, list(trees))
    pairs = zip(trees, outlines, strict=True)
    assert [command for command, outline in pairs if outline and ours(trees[command]) != outline] == []
    # shfmt refuses a little that bash accepts, such as $'..' in backticks in double quotes.
    assert sum(not outline for outline in outlines) <= 1
