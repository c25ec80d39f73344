import os
import tomllib
from typing import Literal

import msgspec
import pytest

from sayso._model.errors import InputError, PolicyError
from sayso._policy import tables
from sayso._policy.load import compile_policy, load_policy
from sayso._policy.patterns import check_pattern
from sayso._text.toml_lines import locate

RULE = '[[rule]]\nmatch = "t"\neffect = "ask"\n'


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (
            '\n[[rule]]\nmatch = "t"\nefect = "ask"',
            4,
            'unknown key "efect" in [[rule]]; did you mean "effect"?',
        ),
        ('alow = ["t"]', 1, 'did you mean "allow"?'),
        ('[[rules]]\nmatch = "t"', 1, 'did you mean "rule"?'),
        ('[rule]\nmatch = "t"', 1, "write each rule as [[rule]]"),
        (RULE + '[[rule]]\nmatch = "t"', 4, '"effect" is missing'),
        (RULE + 'deny = ["t"]', 4, "move it above the first table"),
        ('default = "alow"', 1, 'did you mean "allow"?'),
        ('allow = [\n  "a", # ]\n  7,\n]', 3, "expected a string, not a whole number"),
        ('deny = [\n  "a",\n  "shell(rm",\n]', 3, 'must end with ")"'),
        ('deny = ["Bash(rm *)"]', 1, 'did you mean "shell"?'),
        ('allow = ["shell(a | b)"]', 1, "no operator"),
        (RULE + "when = { x = { lteq = 1 } }", 4, 'unknown operator "lteq"; did you mean "lte"?'),
        (RULE + "[rule.when.x]\ngt = 1\nlt = '5'", 6, "takes a number"),
        (RULE + "when = { x = { gt = nan } }", 4, "can't be compared"),
        (RULE + "when = { x = {} }", 4, "incomplete"),
        (RULE + "when = { x = { in = [] } }", 4, "at least one"),
        (RULE + "when = { x = { regex = '(?=a)' } }", 4, "bad regex"),
        (RULE.replace('"t"', '"shell"') + 'when = { kind = "psuh" }', 4, 'did you mean "push"?'),
        (RULE.replace('"t"', '"read"') + 'when = { branch = "main" }', 4, 'can\'t test "branch"'),
        (RULE + 'hours = "09:00-17:00"', 4, "time zone"),
        (RULE + 'hours = "09:00-17:00 Mars/Base"', 4, "unknown time zone"),
        (RULE + 'hours = "09:00-09:00 UTC"', 4, "two different times"),
        (RULE + 'expires = "01/02/2030"', 4, "2030-01-31"),
        (RULE + "agent = []", 4, "is empty"),
        (RULE + 'id = "default"', 4, "choose another"),
        (RULE + 'id = "a"\n' + RULE + 'id = "a"', 8, "taken by sayso.toml:1"),
        (RULE.replace("ask", "allow") + 'approvers = ["ann"]', 4, 'needs effect = "ask"'),
        ('[tool.x]\nlevel = "readonly"', 2, 'did you mean "read_only"?'),
        ('[tool.s.x]\nshel = "c"', 2, 'did you mean "shell"?'),
        ('[[test]]\ntool = "t"', 1, '"expect" is missing'),
        ('extends = ["codng"]', 1, 'did you mean "coding"?'),
        ('\nextends = ["gone.toml"]', 2, "there is no file"),
        ('extends = "sayso.toml"', 1, "can't extend itself"),
        ("\ndefault = ask", 2, "not valid TOML"),
        ("default = \u201cask\u201d", 1, "straight quotes"),
        ('allow = [\n"a",\n', 2, "not valid TOML"),
        pytest.param("x = " + "[" * 5000 + "]" * 5000, 1, "limit of 32", id="deep list"),
        pytest.param("a." * 100_000 + "a = 1", 1, "limit of 32", id="long key"),
        pytest.param("x = {" + "a." * 100_000 + "a = 1}", 1, "limit of 32", id="long inline key"),
    ],
)
def test_a_mistake_is_an_error_with_its_file_and_line(project, text, line, message):
    with pytest.raises(PolicyError) as caught:
        project.load(text)
    assert str(caught.value).startswith(f"{project.path}:{line}: ")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "pattern",
    [
        *("", "git push", "a,b", "refund(x)", "shell()", "shell(echo 'a)", "shell(git:*)"),
        *("read(!a)", "read(../a)", "read([a)", "read(a\\b)", "read(*.{a,b})", "read($HOME/a)"),
        *("fetch(domain:a.test)", "fetch(a b)", "fetch(u@a.test)", "fetch(a.test:x)", 7),
        pytest.param("a" * 5000, id="long"),
    ],
)
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(InputError, match="bad pattern"):
        check_pattern(pattern)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(project, encoding, newline):
    text = '# café\n\ndefault = "ASK"\n[[rule]]\nmatch = " t "\neffect = "Allow"\n'
    clean = project.load(text)
    project.path.write_bytes(text.replace("\n", newline).encode(encoding))
    project.policy = load_policy(project.path)
    assert project.policy.digest == clean.digest
    assert (project.effect("t"), project.effect("u"), project.decide("t").rule.origin) == (
        "allow",
        "ask",
        "sayso.toml:4",
    )


def test_a_missing_oversized_or_endless_file_is_refused(project):
    os.truncate(project.file("big.toml"), 8 * 2**20 + 1)
    os.mkfifo(project.root / "pipe.toml")
    for name, message in (("gone.toml", "can't be read"), ("big.toml", "limit"), ("pipe.toml", "not a file")):
        with pytest.raises(PolicyError, match=message):
            load_policy(project.root / name)


def test_files_are_extended_once_each_from_their_own_folder(project):
    project.file(
        "conf/root.toml", 'default = "allow"\ndeny = ["x"]\n[tool.sh]\nshell = "a"\nlevel = "network"'
    )
    project.file("conf/a.toml", 'extends = "root.toml"\ndefault = "ask"')
    project.file("conf/b.toml", 'extends = "root.toml"')
    policy = project.load('extends = ["conf/a.toml", "conf/b.toml"]\n[tool.sh]\nshell = "b"\nlevel = "none"')
    assert list(policy.texts) == ["conf/root.toml", "conf/a.toml", "conf/b.toml", "sayso.toml"]
    assert sorted(policy.files) == sorted(str(project.root / name) for name in policy.texts)
    assert [rule.origin for rule in project.decide("x").rules] == ["conf/root.toml:2"]
    assert policy.default == "ask"
    assert (policy.tools["sh"].arguments["shell"], policy.tools["sh"].level) == (("a", "b"), "network")


def test_a_circle_of_files_is_named(project):
    project.file("a.toml", '\nextends = "sayso.toml"')
    with pytest.raises(PolicyError, match=r"a\.toml:2: .*sayso\.toml extends a\.toml extends sayso\.toml"):
        project.load('extends = "a.toml"')


def test_a_presets_rules_have_it_as_their_origin(project):
    policy = project.load('extends = "Coding"')
    assert project.decide("read", {"path": ".env"}).rule.origin.startswith("preset ")
    assert policy.files == (str(project.path),)
    assert "coding" in policy.texts


def test_a_compiled_policy_is_plain_data(project):
    project.load(
        'extends = "coding"\n' + RULE + "when = { d = 2030-01-01, n = { gt = 1.5 } }\nexpires = 2030-01-01\n"
        '[[test]]\ntool = "t"\nargs = { d = 2030-01-01 }\nexpect = "ask"'
    )
    assert compile_policy(str(project.path)).digest == load_policy(project.path).digest


def test_a_registered_section_is_checked_compiled_and_merged(project, monkeypatch):
    class Quota(msgspec.Struct):
        calls: int
        name: str = ""
        per: Literal["run", "user"] = "run"

    def compile_quota(quota, origin):
        if quota.calls < 0:
            raise ValueError("calls is negative")
        return quota.name, quota.calls, quota.per, origin

    monkeypatch.setitem(tables.SECTIONS, "quota", tables.Section(Quota, compile_quota))
    monkeypatch.setitem(tables.SECTIONS, "pot", tables.Section(Quota, compile_quota, named=True))
    project.file("base.toml", "[[quota]]\ncalls = 1")
    text = 'extends = "base.toml"\n[[quota]]\ncalls = 2\nper = "User"\n[pot.a]\ncalls = 3'
    policy = compile_policy(str(project.file("sayso.toml", text)))
    assert policy.sections["quota"] == [("", 1, "run", "base.toml:1"), ("", 2, "user", "sayso.toml:2")]
    assert policy.sections["pot"] == [("a", 3, "run", "sayso.toml:5")]
    assert compile_policy(str(project.file("sayso.toml", ""))).sections["quota"] == []
    with pytest.raises(PolicyError, match=r"sayso\.toml:2: calls is negative"):
        project.load("\n[[quota]]\ncalls = -1")


def test_lines_are_found_past_every_kind_of_string_and_table():
    text = '''a = """
[[x]] "" \\""" # no
"""""
"b.c" = [ # [
  \'\'\'
  ]\'\'\', 1.5, 2030-01-01 10:00:00,
  { d.e = [[], ["="]] }, "",
]
[[x]]
[[x]]
[[x.y]]
'z' = 1
'''
    assert tomllib.loads(text)["x"][1]["y"][0]["z"] == 1
    lines = locate(text)
    keys = [
        ("b.c",),
        ("b.c", 0),
        ("b.c", 2),
        ("b.c", 3, "d", "e", 1, 0),
        ("b.c", 4),
        ("x", 1),
        ("x", 1, "y", 0, "z"),
    ]
    assert [lines[key] for key in keys] == [4, 5, 6, 7, 7, 10, 12]
