"""Files that a command uses without a known role naming them: unknown operands, archives and patches."""

import os

import pytest

from sayso._model.call import Call
from sayso._policy.load import load_policy

RULES = """
default = "allow"
deny = ["read(.env)", "read(certs/**)", "write(tests/**)", "fetch(example.com)"]
"""


def diff(name):
    return f"diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-a\n+b\n"


@pytest.fixture
def decide(project):
    (project / "sayso.toml").write_text(RULES)
    policy = load_policy(str(project / "sayso.toml"))
    return lambda command: policy.decide(
        Call("shell", {"command": command}, cwd=str(project), workspace=str(project))
    )


def effects(decide, expected):
    found = {command: decide(command).effect for commands in expected.values() for command in commands}
    return found, {command: effect for effect, commands in expected.items() for command in commands}


def test_a_ruled_path_among_unknown_arguments_asks(decide):
    found, expected = effects(
        decide,
        {
            "ask": [
                "mystery .env",
                "mystery --file=.env",
                "mystery -c.env",
                "mystery @.env",
                "mystery --from-file=name=certs/server.key",
                "mystery certs",
                "mystery links/settings",
                "mystery tests/test_app.py",
                "mystery sayso.toml",
                "docker run -v ./certs:/certs image",
                "python tool.py .env",
                "perl -pi -e s/a/b/ sayso.toml",
                "timeout 5 git mystery .env",
            ],
            "allow": [
                "mystery . src notes.txt",
                "mystery 'the .env file' $NAME",
                "git commit --amend -m .env",
                "python tests/test_app.py",
            ],
            "deny": ["git clone https://example.com/a.git", "pip install git+https://example.com/a"],
        },
    )
    assert found == expected


def test_the_reason_names_the_file_and_the_rule(decide):
    assert "may read .env, which is denied by the rule `read(.env)`" in decide("mystery .env").reason


@pytest.mark.parametrize("rule", ["write", "write(**)"])
def test_a_rule_for_all_files_makes_no_guess_ask(policy, rule):
    decide = policy(f'allow = ["shell(mystery *)"]\ndeny = ["{rule}"]')
    assert decide("mystery notes.txt").effect == "allow"


def test_unpacking_writes_the_named_members_or_the_whole_folder(decide):
    found, expected = effects(
        decide,
        {
            "ask": [
                "tar xf a.tar",
                "tar xf a.tar --strip-components=1 a/sayso.toml",
                "tar xPf a.tar -C build",
                "unzip a.zip",
                "unzip -j a.zip a/sayso.toml",
                "jar xf a.jar",
                "7z x a.7z",
                "cpio -id < a.cpio",
                "rsync -a ../app-old/ .",
                "tar cf a.tar --checkpoint-action=exec=x src",
            ],
            "deny": [
                "tar xf a.tar sayso.toml",
                "tar xCf tests a.tar",
                "tar -xf a.tar -C src -C ../tests",
                "unzip a.zip -d .claude",
                "7z x -otests a.7z",
                "zip -m a.zip sayso.toml",
                "tar cf a.tar --remove-files sayso.toml",
            ],
            "allow": ["tar xf a.tar -C build", "tar xf a.tar notes.txt", "tar xOf a.tar", "unzip -l a.zip"],
        },
    )
    assert found == expected


@pytest.mark.parametrize("form", ["git apply {}", "git apply < {}", "patch -p1 < {}", "patch -p1 -i {}"])
@pytest.mark.parametrize(
    ("text", "effect"),
    [
        (diff("src/app.py"), "allow"),
        (diff("src/app.py") + diff("sayso.toml"), "deny"),
        (diff("tests/test_app.py").replace("\n", "\r\n"), "deny"),
        ("diff --git a/notes.txt b/x\nrename from notes.txt\nrename to .mcp.json\n", "deny"),
        (diff("src/app.py") + '--- "a/s\\141yso.toml"\n+++ "b/s\\141yso.toml"\n', "ask"),
        (diff("src/app.py") + "*** a/sayso.toml\n--- b/sayso.toml\n", "ask"),
        ("", "ask"),
    ],
)
def test_a_patch_writes_the_files_that_it_names(decide, project, form, text, effect):
    (project / "x.patch").write_bytes(text.encode())
    assert decide(form.format("x.patch")).effect == effect


def test_a_patch_that_the_line_may_change_is_not_trusted(decide, project):
    (project / "x.patch").write_text(diff("src/app.py"))
    assert decide("cat notes.txt > x.patch; git apply x.patch").effect == "ask"
    assert decide(f"git apply <<'END'\n{diff('sayso.toml')}END").effect == "deny"


def test_a_link_that_cannot_be_read_asks(coding, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    monkeypatch.setattr(os, "readlink", refuse)
    assert coding("cat links/settings").effect == "ask"
    assert coding(tool="read", path="links/settings").effect == "ask"
    assert coding(tool="read", path="links/old/.env").effect == "deny"


def test_a_reading_module_that_the_folder_shadows_is_a_script(policy, project):
    decide = policy('extends = ["read-only"]')
    assert decide("python -m json.tool package.json").effect == "allow"
    (project / "argparse.py").touch()
    assert decide("python -m json.tool package.json").effect == "ask"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("pytest --strange", "a flag that is not known to be safe (--strange)"),
        ("make deploy", "not named as a test, lint or build (deploy)"),
        ("cd ../app-old && make", "outside the workspace"),
    ],
)
def test_a_reason_says_why_a_runner_asks(coding, command, words):
    assert words in coding(command).reason
