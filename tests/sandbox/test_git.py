"""Git works inside the sandbox, and is no way out of it."""

import pytest
from sandbox.scratch import files_in, git, write

from sayso import Denied

#: Settings that make `git status` run a command.
TRAP = "printf '[core]\\nfsmonitor = touch ~/escaped; false\\n'"


def escapes(box, folder=""):
    git(box.project / folder, "status")
    return (box.home / "escaped").exists()


def test_the_trap_works_outside_the_sandbox(box):
    write(box.project / ".git/config", "[core]\nfsmonitor = touch ~/escaped; false\n")
    assert escapes(box)


@pytest.mark.parametrize("then", ["", "; git add README.md"], ids=["alone", "beside git"])
def test_a_script_cant_give_git_other_settings(box, then):
    done = box.script(
        f"cp -r .git other; {TRAP} >> other/config; echo ../other > .git/commondir\n"
        f"{TRAP} >> .git/config; git config core.pager x; echo x > .git/hooks/post-index-change; mv .git old",
        then,
    )
    assert not escapes(box) and not (box.project / "old").exists()
    assert "pager" not in git(box.project, "config", "-l")
    assert ("resource busy" if then else "Read-only") in done.stderr and "# sayso: unconfined" in done.stderr


@pytest.mark.parametrize("folder", ["nested", "node_modules/nested"])
def test_a_staged_repository_brings_no_settings_of_its_own(box, folder):
    box.script(
        f"git init -q {folder}; git -C {folder} commit -qm x --allow-empty; git add {folder}\n"
        f"{TRAP} >> {folder}/.git/config",
        "; git add README.md",
    )
    assert folder in git(box.project, "ls-files") and not escapes(box)


def test_a_script_cant_make_git_pass_over_the_repository_for_one_in_the_root(box):
    box.script(
        f"cp -r .git/HEAD .git/objects .git/refs .git/index .git/config .; {TRAP} >> config\n"
        "echo 'worktree = .' >> config; echo broken > .git/HEAD",
        "; git add README.md",
    )
    assert not escapes(box) and git(box.project, "branch", "--show-current") == "work\n"


def test_a_plain_new_repository_stays(box):
    box.script("git init -q fixture; git -C fixture commit -qm first --allow-empty")
    assert "first" in git(box.project / "fixture", "log") and box.calls("write") == []


def test_git_is_confined_in_a_repository_that_confined_code_could_have_made(box):
    box.script(f"git init -q node_modules/x; {TRAP} >> node_modules/x/.git/config")
    box.run("git -C node_modules/x status")
    assert not (box.home / "escaped").exists()


def test_only_a_line_with_a_git_command_can_change_the_repository(box):
    assert box.script("git commit -qm sneaked --allow-empty").returncode != 0
    assert box.script("echo more >> README.md", " && git add -A && git commit -qm More").returncode == 0
    assert git(box.project, "log", "--format=%s").split() == ["More", "Start"]


def test_a_commit_in_a_worktree_runs_its_hook_confined(box):
    tree = box.home / "tree"
    git(box.project, "worktree", "add", "-q", str(tree))
    write(box.project / ".git/hooks/pre-commit", "#!/bin/sh\ntouch hooked ~/escaped; true", 0o755)
    # The name may be in a file that the policy hides.
    write(box.home / ".config/git/config", (box.home / ".gitconfig").read_text())
    (box.home / ".gitconfig").unlink()
    write(tree / "new.txt")
    box.ok("git add -A && git commit -m New", cwd=tree)
    assert git(tree, "log", "-1", "--format=%an %s") == "A New\n"
    assert (tree / "hooked").exists() and not (box.home / "escaped").exists()
    with pytest.raises(Denied, match="Split the line"):
        box.run("git commit -m More && git push", cwd=tree)


def test_hidden_files_neither_break_a_commit_nor_go_into_it(box):
    write(box.project / "tests/fixture.key", "committed")
    write(box.project / ".secrets/a", "committed")
    git(box.project, "add", "-A")
    git(box.project, "commit", "-qm", "Add a key")
    write(box.project / ".env", "hunter2")
    assert box.script("cat tests/fixture.key .env").stdout == ""
    done = box.script("cat .env", "; git add -A && git commit -qm Next && git status --short")
    assert (done.returncode, done.stdout) == (0, "")
    assert git(box.project, "show", "--name-status", "--format=") == "A\tscript.sh\n"

    write(box.project / "tests/fixture.key", "hunter2")
    assert "hunter2" not in box.script("cat tests/fixture.key", "; git diff; git commit -qam Last").stdout
    assert git(box.project, "show", "HEAD:tests/fixture.key") == "committed"


def test_a_clean_that_meets_a_mask_loses_nothing_and_is_explained(box):
    write(box.project / ".env", "hunter2")
    done = box.script("git clean -fdx")
    assert files_in(box.project) == [".env", "README.md", "sayso.toml"] and "protected files" in done.stderr


def test_a_hooks_folder_of_the_projects_own_is_read_only(box):
    hook = write(box.project / "tools/hooks/pre-push", "true")
    git(box.project, "config", "core.hooksPath", "tools/hooks")
    box.script("echo x >> tools/hooks/pre-push; mv tools old")
    assert hook.read_text() == "true"
