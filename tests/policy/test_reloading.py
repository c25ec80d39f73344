import os
import sys
import time

import pytest

from sayso._model.call import Call
from sayso._model.errors import PolicyError
from sayso._policy import cache
from sayso._policy.cache import load_cached
from sayso._policy.watch import Watched

CALL = Call("t", {})
LS = "shell", {"command": "ls"}


def edit_unseen(path, text):
    """An edit that keeps the file's size and time."""
    before = path.stat()
    path.write_text(text.ljust(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_edit_to_any_file_applies_within_a_second_and_at_once_when_fresh(project):
    base = project.file("base.toml", 'allow = ["t"]')
    watched = Watched(project.file("sayso.toml", 'extends = "base.toml"'))
    assert watched.current() is watched.current(fresh=True)
    edit_unseen(base, 'ask = ["t"]')
    assert watched.current(fresh=True).decide(CALL).effect == "ask"
    edit_unseen(base, 'deny = ["t"]')
    time.sleep(1)
    assert watched.current().decide(CALL).effect == "deny"


def test_a_broken_edit_keeps_the_last_good_policy_and_says_so_once(project, caplog):
    watched = Watched(project.file("sayso.toml", 'ask = ["t"]'))
    project.file("sayso.toml", 'extends = "later.toml"')
    assert [watched.current(fresh=True).decide(CALL).effect for _ in range(2)] == ["ask", "ask"]
    assert len(caplog.records) == 1
    assert "sayso.toml:1" in caplog.text
    with pytest.raises(PolicyError):
        Watched(project.path)
    project.file("later.toml", 'allow = ["t"]')
    assert (watched.current(fresh=True).decide(CALL).effect, watched.error) == ("allow", None)


def test_a_file_caught_empty_while_it_is_saved_drops_no_rules(project, monkeypatch):
    base = project.file("base.toml", 'deny = ["t"]')
    watched = Watched(project.file("sayso.toml", 'extends = "base.toml"\ndefault = "allow"'))
    base.write_text("")
    monkeypatch.setattr(time, "sleep", lambda seconds: base.write_text('deny = ["t", "u"]'))
    assert watched.current(fresh=True).decide(CALL).effect == "deny"


@pytest.mark.parametrize("blank", ["", "\ufeff\r\n"])
def test_an_emptied_file_is_not_taken_until_it_has_text_or_is_dropped(project, caplog, blank):
    project.file("base.toml", 'deny = ["t"]')
    project.file("unused.toml")
    watched = Watched(project.file("sayso.toml", 'extends = ["base.toml", "unused.toml"]\ndefault = "allow"'))
    project.file("base.toml", blank)
    assert [watched.current(fresh=True).decide(CALL).effect for _ in range(2)] == ["deny", "deny"]
    assert len(caplog.records) == 1 and "base.toml: has been emptied" in caplog.text
    project.file("sayso.toml", 'extends = "unused.toml"\ndefault = "ask"')
    assert watched.current(fresh=True).decide(CALL).effect == "ask"
    project.file("sayso.toml", blank)
    assert watched.current(fresh=True).decide(CALL).effect == "ask"
    project.file("sayso.toml", "# No rules.")
    assert (watched.current(fresh=True).decide(CALL).effect, watched.error) == ("deny", None)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says whether a file is open")
def test_a_file_is_not_taken_until_its_writer_closes_it(project):
    base = project.file("base.toml", 'ask = ["u"]\ndeny = ["t"]')
    watched = Watched(project.file("sayso.toml", 'extends = "base.toml"\ndefault = "allow"'))
    with base.open("w") as writer:
        print('ask = ["u"]', file=writer, flush=True)
        assert watched.current(fresh=True).decide(CALL).effect == "deny"
        with pytest.raises(PolicyError, match="still being written"):
            Watched(project.path)
    assert watched.current(fresh=True).decide(CALL).effect == "allow"


def test_the_cache_follows_the_content_of_every_file(project, tmp_path):
    base = project.file("base.toml", 'allow = ["t"]')
    project.file("sayso.toml", 'extends = "base.toml"')
    assert load_cached(project.path, tmp_path / "cache").decide(CALL).effect == "allow"
    edit_unseen(base, 'deny = ["t"]')
    assert load_cached(project.path, tmp_path / "cache").decide(CALL).effect == "deny"
    base.write_text("deny = [")
    with pytest.raises(PolicyError):
        load_cached(project.path, tmp_path / "cache")


@pytest.mark.parametrize("damage", ["cut", "changed", "open", "other version"])
def test_a_bad_cache_is_rebuilt(project, tmp_path, monkeypatch, damage):
    project.file("sayso.toml", 'extends = "coding"')
    assert load_cached(project.path, tmp_path / "cache").decide(project.call(*LS)).effect == "allow"
    (file,) = (tmp_path / "cache").iterdir()
    before = file.stat().st_ino
    if damage == "open":
        file.chmod(0o666)
    elif damage == "other version":
        monkeypatch.setattr(cache, "_key", lambda: b"other")
    else:
        file.write_bytes(
            file.read_bytes()[:90] if damage == "cut" else file.read_bytes().replace(b"read", b"READ")
        )
    assert load_cached(project.path, tmp_path / "cache").decide(project.call(*LS)).effect == "allow"
    assert file.stat().st_ino != before
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_a_cache_that_cannot_be_written_is_done_without(project):
    project.file("sayso.toml", 'extends = "coding"')
    assert load_cached(project.path, project.path / "cache").decide(project.call(*LS)).effect == "allow"
