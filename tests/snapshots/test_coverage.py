"""What snapshots hold and leave out, their faults, and their removal."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from snapshots.workspace import POLICY, SESSION, Workspace

from sayso import PolicyError, Store
from sayso._policy.load import load_policy, load_text
from sayso._snapshots import archive, retention

MB = 2**20


def archives(work):
    with Store(work.store) as store:
        return [Path(path) for path in archive.paths(store._database)]


def stored_bytes(work):
    return b"".join(path.read_bytes() for path in Path(work.store + "-files", "snapshots").iterdir())


def test_ignored_files_are_held_unless_large_built_or_secret(make_workspace):
    work = make_workspace('deny = ["read(private.cfg)"]\n' + POLICY)
    held = {
        "local.cfg": "mine",
        "scratch/idea.md": "idea",
        "dist/tracked.js": "t",
        "data/keep.bin": b"k" * 2 * MB,
    }
    secrets = dict.fromkeys((".env", "id.pem", "private.cfg", "scratch/.npmrc"), "hunter2")
    rest = {"node_modules/x/i.js": "i", "dist/built.js": "b", "data/big.bin": b"b" * 2 * MB, "a.pyc": ""}
    rest |= {f"corpus/{n}": "" for n in range(501)}
    ignored = "*.cfg\n.env\n*.pem\n*.pyc\nscratch/\nnode_modules\ndist\ncorpus\ndata/**\n!data/keep.bin\n"
    work.write({**held, **secrets, **rest, ".gitignore": ignored})
    work.commit()
    work.shell("git add -f dist/tracked.js")
    work.agent("rm -r * .env")
    assert work.changed()[".env"] == "deleted"
    left = work.undo()["left"]
    assert sorted(path for path, (_, content) in work.tree().items() if content) == sorted(
        [*held, ".gitignore"]
    )
    assert sorted(left) == sorted([*secrets, "corpus", "data/big.bin"])
    assert b"hunter2" not in stored_bytes(work)


def test_emptying_gitignore_never_makes_an_old_file_look_new(work):
    work.write(
        {".gitignore": ".env\nbuild/\n*.bin\n", ".env": "A=1", "build/x/out": "o", "big.bin": b"b" * 2 * MB}
    )
    work.commit()
    before = work.tree()
    work.agent(": > .gitignore")
    work.agent("true")
    assert work.changed() == {".gitignore": "modified"}
    assert work.undo()["left"] == {} and work.tree() == before


def test_a_nested_repository_is_held_without_its_git_folder(work):
    work.write({"vendor/lib/a.c": "a"})
    work.shell("git -C vendor/lib init -q")
    work.agent("rm -rf vendor")
    assert list(work.undo()["left"]) == ["vendor/lib/.git"]
    assert (work.root / "vendor/lib/a.c").read_text() == "a"


def test_the_store_in_the_workspace_is_never_copied(tmp_path):
    work = Workspace(tmp_path, store=str(tmp_path / "project" / "state.db"))
    work.agent("touch a")
    work.agent("touch b")
    assert work.changed() == {"a": "added", "b": "added"}
    work.close()


def test_nothing_that_the_repository_names_is_run(work, tmp_path):
    program, ran = tmp_path / "program", tmp_path / "ran"
    program.write_text(f'#!/bin/sh\necho "$@" >> {ran}\nexit 1\n')
    program.chmod(0o755)
    work.write({"a": "1", ".gitattributes": "* filter=f diff=d\n", ".gitignore": "build\n", "build/x": ""})
    work.commit()
    keys = "core.fsmonitor core.pager core.sshCommand filter.f.clean filter.f.smudge filter.f.process"
    keys += " diff.d.textconv diff.external gpg.program remote.origin.uploadpack pager.ls-files"
    settings = dict.fromkeys(keys.split(), program) | {"log.showSignature": "true", "core.hooksPath": "hooks"}
    settings |= {
        "remote.origin.promisor": "true",
        "remote.origin.url": tmp_path,
        "extensions.partialClone": "origin",
    }
    with work.call():
        work.shell("echo 2 > a; git commit -qam Second; mkdir hooks")
        work.shell(f"for hook in post-index-change reference-transaction; do cp {program} hooks/$hook; done")
        work.shell("; ".join(f"git config {key} {value}" for key, value in settings.items()))
    assert [it["subject"] for it in work.review(SESSION, "--diff")["commits"]] == ["Second"]
    with work.call():
        work.write({".git/refs/heads/missing": "1" * 40 + "\n", "a": "3"})
    work.undo()
    assert not ran.exists()
    work.shell("git status", check=False)
    assert ran.exists()


def test_a_huge_file_is_named_and_never_touched(make_workspace, caplog):
    work = make_workspace(POLICY + "max_file_mb = 1")
    work.write({"grows": "small"})
    work.agent("truncate -s 5G grows huge; mkfifo pipe")
    assert "undo doesn't cover huge: larger than the limit of 1 MB" in caplog.text
    assert work.changed() == {"grows": "modified", "huge": "added", "pipe": "added"}
    assert "grows, huge: larger than the limit of 1 MB" in work.review()["not_covered"]
    assert sorted(work.undo("--force")["left"]) == ["grows", "huge", "pipe"]
    assert (work.root / "grows").stat().st_size == 5 * 2**30


def test_the_cap_warns_and_small_files_are_still_held(make_workspace, caplog):
    work = make_workspace(POLICY + "max_mb = 0.5")
    work.write({"fills": random.Random(1).randbytes(MB), "notes": "n"})
    with work.call():
        work.write({"video": b"v" * 2 * MB, "notes": "lost"})
    assert "past their cap of 0.5 MB" in caplog.text and "past their cap" in work.sayso("review")
    assert "past their cap" in work.sayso("doctor", "--policy", work.policy)
    assert "no room" in work.undo()["left"]["video"] and (work.root / "notes").read_text() == "n"


def test_a_full_disk_stops_no_call_and_the_review_says_what_is_missing(work, caplog):
    work.write({"a": "a"})
    work.agent("true")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    work.write({f"f{n}": random.Random(n).randbytes(MB) for n in range(5)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (3 * MB, limits[1]))
    try:
        work.agent("rm a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "no snapshot was taken before this call" in caplog.text
    assert "2 snapshots failed" in work.review()["not_covered"][0]
    assert "2 snapshots failed" in work.undo()["not_covered"][0] and len(work.tree()) == 5


def test_a_vanished_workspace_is_named_and_comes_back(work, caplog):
    work.write({"src/a": "a", "b": "b"})
    before = work.tree()
    work.agent("echo x > b")
    with work.call():
        shutil.rmtree(work.root)
    assert f"the workspace {work.root} is gone" in caplog.text
    assert "is gone" in work.sayso("review", SESSION)
    work.undo()
    assert work.tree() == before


def test_a_damaged_archive_is_named_with_its_fix(work, caplog):
    work.agent("touch a")
    archives(work)[0].write_bytes(b"nonsense" * 1000)
    work.agent("touch b")
    assert "delete it, and snapshots start anew" in caplog.text
    assert "is damaged" in work.sayso("review") and "is damaged" in work.sayso("undo", SESSION, code=1)


def test_an_ordinary_user_is_told_of_unreadable_files_and_gets_read_only_folders_back(work, request):
    work.write({"closed": "c", "shut/a": "a", "fixed/a": "a"})
    work.shell("chmod 0 closed shut; chmod 555 fixed")
    if os.access(work.root / "closed", os.R_OK):
        # Root can read everything, so run this test again in a process that has given that right up.
        rights = "-dac_override,-dac_read_search"
        again = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"{__file__}::{request.node.name}"]
        command = ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}", *again]
        assert "SAYSO_TEST_AGAIN" not in os.environ, "setpriv left root its rights"
        done = subprocess.run(
            command, env={**os.environ, "SAYSO_TEST_AGAIN": "1"}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return
    work.agent("rm -f closed; chmod 755 fixed; rm fixed/a; touch fixed/b; chmod 555 fixed")
    assert "shut/: it can't be read" in work.review()["not_covered"]
    assert "can't be read" in work.undo()["left"]["closed"]
    assert (os.listdir(work.root / "fixed"), (work.root / "fixed").stat().st_mode & 0o777) == (["a"], 0o555)
    work.shell("chmod 755 fixed shut")


def test_the_agent_can_reach_neither_the_snapshots_nor_undo(work):
    work.agent("touch a")
    work.begin("Read", file_path=str(archives(work)[0]), expect="deny")
    for command in (f"rm {archives(work)[0]}", f"sayso undo {SESSION} --yes", "sayso review --diff"):
        work.begin(command=command, expect="deny")


def test_prune_removes_old_sessions_snapshots(work):
    work.write({"a": "first version"})
    work.agent("echo second version > a", session="old")
    between = datetime.now(UTC)
    work.agent("echo third version > a")
    with Store(work.store) as store:
        store.prune(between)
        assert b"first version" not in stored_bytes(work)
        work.undo()
        assert (work.root / "a").read_text() == "second version\n"
        store.prune(datetime.now(UTC))
    assert stored_bytes(work) == b""


def test_erasing_a_session_leaves_nothing_of_it_and_keeps_the_others(work):
    work.write({"a": "start"})
    work.agent("echo kept > a")
    work.agent("echo private one > b; echo private two > c; touch private-name", session="erased")
    work.agent("rm b private-name", session="erased")
    work.undo("--path", "c", session="erased")
    work.agent("echo private three > d", session="erased")
    with Store(work.store) as store:
        assert retention.erase_sessions(store._database, ["erased"]) == 1
    assert b"private" not in stored_bytes(work) and b"undo-" not in stored_bytes(work)
    work.undo()
    assert {path: content for path, (_, content) in work.tree().items()} == {
        "a": b"start",
        "d": b"private three\n",
    }


def test_each_key_has_its_last_value_unless_a_locked_file_holds_it(tmp_path):
    (tmp_path / "team.toml").write_text("[undo]\nenabled = true\nmax_mb = 10")
    (own := tmp_path / "sayso.toml").write_text('extends = "team.toml"\n[undo]\nenabled = false')
    assert load_policy(own).undo == (False, 10, 100)
    (tmp_path / "team.toml").write_text("locked = true\n[undo]\nenabled = true\nmax_mb = 10")
    assert load_policy(own).undo.enabled and '"undo" is ignored' in load_policy(own).ignored[0]
    own.write_text('extends = "team.toml"\n[undo]\nmax_mb = 20')
    assert load_policy(own).undo == (True, 20, 100)
    for text in ("[undo]\nenable = true", "[undo]\nmax_mb = 0", "undo = true"):
        with pytest.raises(PolicyError, match=r'sayso.toml:\d: .*"undo'):
            load_text(text)


def test_a_long_ignore_file_holds_and_a_pattern_for_folders_ignores_no_file(work):
    ignored = "".join(f"made{number}.x\n" for number in range(9000))
    work.write({".gitignore": f".env\n*.log\n{ignored}!keep.log\ndocs/**/\n*\t\n", ".env": "hunter2"})
    work.commit()
    with work.call():
        work.write({"a.log": "", "keep.log": "", "docs/a.log.o": ""})
    assert work.changed() == {"keep.log": "added", "docs/a.log.o": "added"}
    assert b"hunter2" not in stored_bytes(work)
