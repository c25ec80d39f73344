"""Whose changes an undo reverts, and what it leaves."""

import os
import sqlite3
import subprocess
import sys
import time

import pytest
from snapshots.workspace import POLICY, SESSION

from sayso import Store


def text(work, name):
    return (work.root / name).read_text()


@pytest.mark.both_stores
def test_undo_shows_its_plan_and_changes_nothing_without_a_yes(work):
    work.write({"kept": "1", "gone": "2"})
    work.agent("echo x > kept; rm gone; touch new")
    after = work.tree()
    printed = work.sayso("undo", SESSION[:8])
    assert all(line in printed for line in ("revert   kept", "restore  gone", "remove   new", "add --yes"))
    assert work.tree() == after
    assert "Undid 3 changes" in work.sayso("undo", SESSION[:8], "--yes")
    assert work.review()["remarks"] == dict.fromkeys(("gone", "kept", "new"), "undone")
    assert "There is nothing to undo" in work.sayso("undo", SESSION, "--yes")
    with Store(work.store) as store:
        assert store.verify().ok


def test_a_persons_edits_stay_and_shared_files_are_named(work):
    work.write(dict.fromkeys(("early", "between", "late", "theirs", "own"), "start"))
    work.agent("echo agent > between; echo agent > late; echo agent > own")
    work.write({"early": "person", "between": "person", "theirs": "person"})
    work.agent("echo agent > early; echo more >> between")
    work.write({"late": "person"})
    assert work.review()["meanwhile"] == [
        {"path": it, "change": "modified"} for it in ("between", "early", "theirs")
    ]
    assert work.undo()["left"] == dict.fromkeys(("between", "late"), "someone else changed it too")
    names = ("early", "between", "late", "theirs", "own")
    assert [text(work, name) for name in names] == ["person", "personmore\n", "person", "person", "start"]
    forced = work.undo("--force")
    assert [text(work, name) for name in names] == ["person", "start", "start", "person", "start"]
    work.undo(session=forced["id"])
    assert text(work, "late") == "person"


def test_two_sessions_are_undone_apart_and_in_turn(work):
    work.write({"both": "start"})
    work.agent("echo one > both; touch first")
    work.agent("echo two > both; touch second", session="other")
    assert list(work.undo()["left"]) == ["both"] and sorted(work.tree()) == ["both", "second"]
    work.undo(session="other")
    work.undo()
    assert list(work.tree()) == ["both"] and text(work, "both") == "start"


def test_calls_that_overlap_keep_what_they_name_and_share_the_rest(work):
    end_tests = work.begin(command="make test")
    end_edit = work.begin("Write", "other", file_path=str(work.root / "new/edited"), content="")
    work.write({"new/edited": "", "from-tests": ""})
    end_edit()
    with work.call("make lint", session="other"):
        work.write({"from-either": ""})
    end_tests()
    assert work.changed() == {"from-tests": "added", "from-either": "added"}
    assert "another session" in work.undo()["left"]["from-either"]
    work.undo(session="other")
    assert list(work.tree()) == ["from-either"]


def test_undo_goes_back_to_one_call_or_keeps_to_some_paths(work):
    work.write({"f": "0", "docs/deep/a": "a", "docs/deep/b": "b"})
    work.agent("echo -n 1 > f; rm -r docs")
    work.begin("Read", file_path=str(work.root / "f"))()
    work.agent("echo -n 2 > f; touch later")
    with Store(work.store) as store:
        read = next(store.calls(tool="read")).id
    work.undo("--to", read[-8:])
    assert (list(work.tree()), text(work, "f")) == (["f"], "1")
    work.undo("--path", "docs/deep/a")
    assert sorted(work.tree()) == ["docs", "docs/deep", "docs/deep/a", "f"]
    assert work.undo()["left"] == {} and text(work, "f") + text(work, "docs/deep/b") == "0b"
    assert "not in the session's workspace" in work.sayso("undo", SESSION, "--path", "..", code=2)


def test_a_killed_call_is_undone_but_not_what_a_person_did_the_next_morning(work, monkeypatch):
    work.write({"lost": "work"})
    work.begin(command="rm lost")
    work.shell("rm lost")
    assert work.changed() == {"lost": "deleted"} and "reported no end" in work.review()["not_covered"][0]
    now = time.time()
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: now - 3600)
        work.begin(session="last-night", command="make")
    work.write({"morning": ""})
    assert work.changed("last-night") == {}
    work.undo("--path", "lost")
    assert text(work, "lost") == "work"


def test_an_edit_after_saying_no_at_the_prompt_is_the_persons(make_workspace):
    work = make_workspace('default = "ask"\n[undo]\nenabled = true')
    work.begin(command="make", expect="ask")
    work.write({"by-hand": ""})
    work.send("SessionEnd", reason="other")
    review = work.review()
    assert (review["changed"], len(review["meanwhile"]), len(review["unanswered"])) == ([], 1, 1)
    assert work.undo()["actions"] == []
    work.undo("--force", "--path", "by-hand")
    assert work.tree() == {}


def test_a_background_jobs_changes_are_shown_with_their_doubt(work):
    work.begin(command="make watch", run_in_background=True)()
    work.write({"by-job": ""})
    work.send("SessionEnd", reason="other")
    work.write({"after-the-end": ""})
    assert work.changed() == {"by-job": "added"}
    assert "background job" in work.undo()["left"]["by-job"]


def test_a_link_that_someone_put_in_a_folders_place_is_not_followed(work, tmp_path):
    work.write({"src/a": "a"})
    work.agent("rm src/a")
    (tmp_path / "elsewhere").mkdir()
    work.shell(f"rmdir src; ln -s {tmp_path}/elsewhere src")
    assert work.undo("--force")["left"] == {"src/a": "someone else removed its folder"}
    assert os.listdir(tmp_path / "elsewhere") == []


def test_the_advice_moves_every_branch_back(work):
    work.write({"a": "1"})
    work.commit()
    work.shell("git branch old")
    refs, before = work.shell("git symbolic-ref HEAD; git for-each-ref"), work.tree()
    work.agent("echo 2 > a; git commit -qam 'On main'")
    work.agent("git switch -qc topic; touch b; git add b; git commit -qm 'On topic'; git branch -qD old")
    assert [it["subject"] for it in work.review()["commits"]] == ["On main", "On topic"]
    for branch in work.undo()["branches"]:
        work.shell(branch["move_back"])
    assert (work.shell("git symbolic-ref HEAD; git for-each-ref"), work.tree()) == (refs, before)
    assert work.shell("git status --porcelain") == ""


def test_python_tools_are_undone_and_an_open_database_keeps_its_lock(make_guard, tmp_path):
    guard = make_guard('default = "allow"\n[undo]\nenabled = true')
    root = tmp_path / "project"
    connection = sqlite3.connect(f"{root}/own.db", isolation_level=None)
    connection.execute("BEGIN EXCLUSIVE")
    with guard.run(session="python"):
        guard.tool(lambda: open(f"{root}/made", "w").close(), name="make")()
    rival = f"import sqlite3; sqlite3.connect('{root}/own.db', timeout=0).execute('BEGIN EXCLUSIVE')"
    assert b"locked" in subprocess.run([sys.executable, "-c", rival], capture_output=True).stderr
    connection.close()
    undo = [sys.executable, "-m", "sayso", "undo", "python", "--yes", "--store", guard.store.location]
    subprocess.run(undo, check=True, capture_output=True)
    assert sorted(os.listdir(root)) == ["own.db", "sayso.toml"]


def test_without_undo_nothing_is_kept_and_both_commands_say_so(make_workspace):
    work = make_workspace(POLICY.replace("true", "false"))
    work.agent("touch a")
    assert "has no snapshots" in work.sayso("review")
    assert "[undo] was off" in work.sayso("undo", SESSION, code=1)
    assert "there is no session 'nobody'" in work.sayso("undo", "nobody", code=2)
