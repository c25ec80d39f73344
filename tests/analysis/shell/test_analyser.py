"""The analyser's own promises: levels, bounds, never failing, and a catalog that holds together."""

import random

import pytest
from msgspec.structs import asdict

from sayso._analysis.shell import catalog
from sayso._analysis.shell.analyser import analyse
from sayso._analysis.shell.parts import HAZARDS, KINDS
from sayso._analysis.shell.roles import ROLES
from sayso._analysis.shell.special.handlers import HANDLERS
from sayso._model.call import LEVELS

PROGRAMS = catalog.load()
NAMES = [name for name in PROGRAMS if name[0] != "="]


@pytest.fixture
def parts(project, home):
    folder = str(project)
    return lambda command: analyse(
        command, cwd=folder, home=str(home), workspace=(folder,), programs=PROGRAMS
    )


@pytest.mark.parametrize(
    ("command", "level"),
    [
        ("echo x", "none"),
        ("cat notes.txt", "read_only"),
        ("echo x > notes.txt", "workspace_write"),
        ("sed -i p notes.txt", "workspace_write"),
        ("git commit -m x", "workspace_write"),
        ("pytest", "process_exec"),
        ("gh pr view", "network"),
        ("git push -f", "network"),
        ("mystery", None),
        ("git log --strange", None),
        ("cat $(mystery", None),
    ],
)
def test_a_part_has_a_level(parts, command, level):
    assert [part.level for part in parts(command)] == [level]


@pytest.mark.parametrize(
    "command",
    [
        "cat " + "{a,b}" * 40,
        "cat {1..999999999}",
        "for a in {1..99}; do for b in {1..99}; do for c in {1..99}; do ls; done; done; done",
        "x=aa; " + "x=$x$x; " * 60 + "cat $x",
        "env " * 500 + "ls",
        "while :; do " * 30 + "x=a$x; cd a; " + "done; " * 30 + "cat x",
        "f0() { ls; }; " + "".join(f"f{n + 1}() {{ f{n}; f{n}; }}; " for n in range(22)),
        "ls; " * 10_001,
        "ls " + "a" * 2**20,
        "tar xf a " + "-C a " * 20_000,
        "mystery " + " ".join(f"{n}.txt" for n in range(20_000)),
    ],
    ids=range(11),
)
def test_expansion_past_a_limit_is_unknown(parts, command):
    found = parts(command)
    assert any(part.unknown or any(access.path is None for access in part.accesses) for part in found)


def test_a_deny_before_the_limit_still_stands(coding):
    assert coding("rm -rf /; echo " + "{1..999} " * 200).effect == "deny"


def test_no_arguments_to_any_known_program_break_the_analysis(parts):
    odd = [
        "''",
        "-",
        "--",
        "$x",
        '"$x"',
        "-$x",
        "--a=$x",
        "*",
        "~",
        "/",
        "a:b",
        "{}",
        "\\;",
        "=",
        "+",
        "-1",
        "x",
    ]
    generator = random.Random(1)
    for name in NAMES:
        flags = [f"'{flag}'" for flag in catalog.find(PROGRAMS, name).flags] or odd
        for count in range(6):
            words = [generator.choice(generator.choice([flags, odd])) for _ in range(count)]
            command = " ".join([name, *words])
            for part in parts(command):
                assert "could not be analysed" not in (part.unknown or ""), (command, part.unknown)
                assert part.kind in KINDS and part.level in (*LEVELS, None)


def test_every_entry_names_kinds_roles_and_code_that_exist():
    basic = "text read print search measure list write edit rewrite"
    flag_roles = ("", "attached", "text", "text text", "text read", "read", "write", "command", "folder")
    for name in NAMES:
        entry = catalog.find(PROGRAMS, name)
        for fields in (asdict(entry), *entry.modes.values()):
            assert fields.get("kind", "other") in KINDS, name
            assert fields.get("hazard") in (*HAZARDS, None), name
            for role in fields.get("operands", "").replace("*", "").split():
                assert role in basic.split() or role in ROLES, name
            assert fields.get("special", "") in (*HANDLERS, ""), name
        assert set(entry.flags.values()) <= {*ROLES, *flag_roles}, name


def test_a_misspelt_key_in_the_catalog_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "x.toml").write_text('[cat]\nwrite = "-o"')
    monkeypatch.setattr(catalog, "files", lambda: [str(tmp_path / "x.toml")])
    with pytest.raises(ValueError, match="unknown key 'write'"):
        catalog.load()
