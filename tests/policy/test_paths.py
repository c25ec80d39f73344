import json
import os
import shutil
import subprocess

import pathspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso._analysis import resolve_path
from sayso._model.call import Call
from sayso._policy.load import load_text

INSIDE = 'default = "ask"\nallow = ["read(**)", "write(**)"]\n'
SEGMENTS = st.sampled_from(["a", "b", "a.b", "*", "**", "*.b", "a*", "?", "[ab]", "[!a]", "*a*b", "[a-c]*"])
NAMES = st.sampled_from(["a", "b", "c", "a.b", "ab", ".b"])


@settings(max_examples=400)
@given(
    st.sampled_from(["", "/"]),
    st.lists(SEGMENTS, min_size=1, max_size=4),
    st.sampled_from(["", "/"]),
    st.lists(st.lists(NAMES, min_size=1, max_size=4), min_size=4, max_size=4),
)
def test_patterns_agree_with_gitignore(start, segments, end, files):
    pattern = start + "/".join(segments) + end
    if pattern.endswith("**/"):
        pattern = pattern[:-1]  # pathspec and git disagree with each other on this ending.
    reference = pathspec.GitIgnoreSpec.from_lines([pattern])
    allowing = load_text(f'allow = ["read({pattern})"]', "/nowhere/sayso.toml")
    denying = load_text(f'default = "allow"\ndeny = ["read({pattern})"]', "/nowhere/sayso.toml")
    for names in files:
        # git ignores all that lies in an ignored folder.
        ways = ["/".join(names[:count]) for count in range(1, len(names) + 1)]
        expected = any(map(reference.match_file, ways))
        call = Call("read", {"path": ways[-1]}, cwd="/nowhere")
        assert (allowing.decide(call).effect == "allow") == expected
        assert (denying.decide(call).effect == "deny") == expected


def test_containment_is_judged_on_the_resolved_path(project):
    project.load(INSIDE)
    inside = ["a..b.txt", project.root / "src/new.py", "src/../x", "../app/x", f"/{project.root}/x"]
    outside = ["../x", f"{project.root}-old/x", "~/x", "src/../../x", "/etc/hosts"]
    assert [project.write(path) for path in inside + outside] == ["allow"] * 5 + ["ask"] * 5


def test_the_workspace_is_never_the_folder_that_the_agent_is_in(project, tmp_path):
    policy = project.load(INSIDE)
    assert policy.decide(Call("write", {"path": "x"}, cwd=str(tmp_path))).effect == "ask"
    assert (
        policy.decide(Call("write", {"path": "x"}, cwd=str(tmp_path), workspace=str(tmp_path))).effect
        == "allow"
    )


def test_an_allow_needs_link_and_target(project, tmp_path):
    project.load(INSIDE)
    (tmp_path / "out/deep").mkdir(parents=True)
    (project.root / "folder").symlink_to(tmp_path / "out/deep")
    (project.root / "dangling").symlink_to(tmp_path / "absent")
    (project.root / "near").symlink_to("other")
    (project.root / "loop").symlink_to("loop")
    (tmp_path / "inward").symlink_to(project.root / "x")
    for path in ("folder/new/file", "dangling", "folder/../x", tmp_path / "inward"):
        assert project.write(path) == "ask", path
    assert project.write("near") == project.write("loop") == project.write("dangling", delete=True) == "allow"


def test_a_deny_needs_only_one_name_on_the_way(project):
    project.load(INSIDE + 'deny = ["read(.env)"]')
    (project.root / ".env").symlink_to(project.file("real"))
    (project.root / "notes").symlink_to(".env")
    assert [project.read(path) for path in (".env", "notes", "real")] == ["deny", "deny", "allow"]


def test_a_rule_for_a_linked_folder_holds_for_its_target(project, home, tmp_path):
    (tmp_path / "dotfiles").mkdir()
    (home / ".keys").symlink_to(tmp_path / "dotfiles")
    project.load('default = "allow"\ndeny = ["read(~/.keys/**)"]')
    assert project.read(tmp_path / "dotfiles/id") == "deny"
    project.load('allow = ["read(~/.keys/**)"]')
    assert project.read("~/.keys/id") == "allow"


def test_a_workspace_reached_through_a_link_is_the_workspace(project, tmp_path):
    policy = project.load(INSIDE)
    (tmp_path / "way").symlink_to(project.root)
    assert policy.decide(Call("write", {"path": "x"}, cwd=str(tmp_path / "way"))).effect == "allow"


def test_unanchored_patterns_deny_anywhere_and_allow_only_in_the_workspace(project):
    project.load(
        'default = "ask"\nallow = ["read(*.md)", "read(//opt/docs/**)"]\ndeny = ["read(*.pem)", "read(app)"]'
    )
    paths = ["a/b.md", "/srv/b.md", "/opt/docs/x", "/srv/k.pem"]
    assert [project.read(path) for path in paths] == ["allow", "ask", "allow", "deny"]


def test_an_exception_reaches_as_far_as_its_rule(project):
    project.load(
        'default = "allow"\n[[rule]]\nmatch = "read(.env*)"\nexcept = "read(.env.example)"\neffect = "deny"'
    )
    (project.root / ".env.example").symlink_to(".env")
    paths = ["/srv/.env", "/srv/.env.example", "a/.env.example", ".env.example"]
    assert [project.read(path) for path in paths] == ["deny", "allow", "allow", "deny"]


def test_letter_case_counts_only_where_the_file_system_keeps_it(project, monkeypatch):
    project.load(INSIDE + 'deny = ["read(Secrets/*.PEM)", "read(caf\u00e9)"]')
    if not os.path.exists(str(project.path).replace("sayso.toml", "SAYSO.toml")):
        assert project.read("secrets/k.pem") == "allow"
    monkeypatch.setattr(resolve_path.Disk, "ignores_case", lambda disk, path: True)
    assert (
        project.read("secrets/k.pem") == project.read("CAFE\u0301") == project.write("SAYSO.TOML") == "deny"
    )
    assert project.read(str(project.root).upper() + "/x") == "allow"


def test_patterns_anchor_in_worktrees_and_listed_folders(project, tmp_path, missing):
    if not shutil.which("git"):
        missing("git")
    for words in (
        "init -q",
        "-c user.name=a -c user.email=a@b commit -q --allow-empty -m a",
        "worktree add -q ../tree",
    ):
        subprocess.run(["git", *words.split()], cwd=project.root, check=True)
    project.file(".git/worktrees/forged/gitdir", f"{tmp_path}/other/.git")
    policy = project.load(INSIDE + 'workspace = ["../lib"]\ndeny = ["write(gen/**)"]')
    paths = ["../tree/a", "../lib/a", "../tree/gen/a", "../lib/gen/a", "../other/a"]
    assert [project.write(path) for path in paths] == ["allow", "allow", "deny", "deny", "ask"]
    from_tree = Call("write", {"path": str(project.root / "a")}, workspace=str(tmp_path / "tree"))
    assert policy.decide(from_tree).effect == "allow"


def test_temp_leaves_out_the_folder_that_holds_the_workspace(project, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path.parent))
    project.load('default = "ask"\n[[rule]]\nmatch = "write"\nwhen = { folder = "temp" }\neffect = "allow"')
    paths = [tmp_path.parent / "scratch/x", "/tmp/sayso-scratch", tmp_path / "sibling", "~/x", "x"]
    assert [project.write(path) for path in paths] == ["allow"] * 2 + ["ask"] * 3


def test_rules_can_test_deleting(project):
    project.file("d/x")
    project.load(
        'default = "allow"\n[[rule]]\nmatch = "write"\nwhen = { delete = true, recursive = true }\n'
        'effect = "ask"'
    )
    assert [project.shell(command) for command in ("rm -r d", "rm d/x", "touch y")] == [
        "ask",
        "allow",
        "allow",
    ]


def test_listing_sees_denied_names_and_a_search_aimed_at_them_is_stopped(project):
    project.file("keys/a")
    project.load(INSIDE + 'deny = ["read(keys/**)", "read(*.pem)", "read(.env)"]')
    assert project.read("keys", list=True) == project.read(".", search=True, glob="*.py") == "allow"
    assert project.effect("read", {"search": True}) == "allow"
    assert project.read("keys", search=True) == "deny"
    for glob in ("*.pem", "**/*.{py,pem}", ".env*"):
        assert project.read(".", search=True, glob=glob) == "deny"


@pytest.mark.parametrize("path", [None, "", 7, "a\0b", "a/" * 5000], ids=lambda path: repr(path)[:9])
def test_a_path_that_is_no_path_is_at_best_ask(project, path):
    project.load('default = "allow"\nallow = ["read"]')
    assert project.effect("read", {"path": path}) == "ask"


def test_reading_a_large_file_whole_asks_by_its_size_on_disk(project):
    os.truncate(project.file("big.csv"), 5 * 2**20 + 1)
    os.truncate(project.file("fits.csv"), 5 * 2**20)
    project.load(INSIDE.replace("]", ', "shell"]'))
    assert [rule.id for rule in project.decide("read", {"path": "big.csv", "size": 1}).asking] == [
        "large-read"
    ]
    assert project.shell("cat big.csv") == project.read("big.csv", offset=1) == "ask"
    assert project.read("fits.csv", size=10**9) == project.read("big.csv", limit=9) == "allow"
    assert project.shell("head big.csv") == "allow"
    project.load('allow = ["read(*.csv)"]')
    assert project.read("big.csv") == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "echo x >> sayso.toml",
        "sed -i s/a/b/ conf/base.toml",
        "rm -rf conf",
        "mv conf old",
        "mv other sayso.toml",
        "echo x > alias",
        "echo x > hard",
        "echo x > .claude/settings.local.json",
        "echo x > ~/.codex/config.toml",
        "echo x > ~/dotfiles.json",
        "tee .gemini/settings.json .cursor/hooks.json",
        "echo x > .mcp.json",
        "rm -r ~/.claude",
        "mv conf2 .cursor",
        "cat state/db",
        "cat own.db-wal",
        "sayso approve 12",
    ],
)
def test_the_agent_cannot_govern_itself(project, home, command):
    project.file("conf/base.toml")
    project.file("conf2/hooks.json")
    project.load('extends = "conf/base.toml"\ndefault = "allow"\nallow = ["*"]')
    (project.root / "alias").symlink_to("sayso.toml")
    (project.root / "hard").hardlink_to(project.path)
    (home / ".claude").mkdir()
    (home / "dotfiles.json").write_text(json.dumps({}))
    (home / ".claude/settings.json").symlink_to(home / "dotfiles.json")
    protected = (str(project.root / "state"), str(project.root / "own.db"))
    decision = project.decide("shell", {"command": command}, protected=protected)
    assert (decision.effect, decision.rule.id) == ("deny", "self-protection")


def test_a_declared_tool_cannot_move_the_folder_that_holds_the_policy(project):
    project.file("conf/base.toml")
    project.load('extends = "conf/base.toml"\nallow = ["move"]\n[tool.move]\nwrite = ["source", "to"]')
    effects = [project.effect("move", {"source": source, "to": "new"}) for source in ("conf", ".", "a")]
    assert effects == ["deny", "deny", "allow"]


def test_self_protection_leaves_ordinary_work_alone(project):
    project.load('default = "allow"')
    protected = (str(project.file("own.db")),)
    commands = [
        "cat sayso.toml",
        "mkdir .claude",
        "touch .claude/notes.md own.dbx",
        "grep -r x .",
        "ruff format .",
    ]
    commands += ["cp a ."]
    assert [command for command in commands if project.shell(command, protected=protected) != "allow"] == []
    assert project.shell("find . -name '*.pyc' -delete") != "deny"


def test_a_copy_that_could_replace_the_policy_is_never_allowed_unseen(project):
    project.load('default = "allow"')
    project.file("new/sayso.toml")
    assert project.shell("cp -r new/. .") != "allow"
