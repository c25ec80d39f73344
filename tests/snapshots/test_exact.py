"""Lost work is shown by `review` and comes back exactly."""

import json
import os
import random
import shutil
import time

import pytest
from snapshots.workspace import Workspace


def differences(before, after):
    """The change of each path that is, or was, no folder."""
    return {
        path: "added" if path not in before else "deleted" if path not in after else "modified"
        for path in before.keys() | after.keys()
        if before.get(path) != after.get(path)
        and any(not side[path][0].startswith("d") for side in (before, after) if path in side)
    }


def check_round_trip(work, before):
    after, index = work.tree(), work.root / ".git" / "index"
    staged = index.exists() and (index.read_bytes(), index.stat().st_mtime_ns)
    shown = {path: change for path, change in work.changed().items() if not path.endswith("/")}
    assert shown == differences(before, after)
    undone = work.undo()
    assert (work.tree(), undone["left"], undone["failed"]) == (before, {}, {})
    assert staged == (index.exists() and (index.read_bytes(), index.stat().st_mtime_ns))
    if undone["id"]:
        work.undo(session=undone["id"])
    assert work.tree() == after


def test_every_case_of_lost_work(shared_data, tmp_path):
    rows = (shared_data / "lost-work-cases.jsonl").read_text().splitlines()
    assert len(rows) > 10
    for number, command in enumerate(json.loads(row)["command"] for row in rows):
        work = Workspace(tmp_path / str(number), 'extends = ["coding"]\n[undo]\nenabled = true')
        work.write(
            {"src/app.py": "a\n", "src/util.py": "u\n", "notes.md": "n\n", ".gitignore": "build/\nout/\n"}
        )
        work.write({"other/src/app.py": "other\n", "build/app.pyc": "built"})
        work.commit()
        clips = {f"clips/take {n}.mov": random.Random(n).randbytes(1_500_000) for n in (1, 2)}
        work.write({"src/app.py": "new work\r\n", "src/util.py": "more\n", "notes.md": "z\nx\na\n", **clips})
        (work.root / "src/app.py").chmod(0o600)
        before = work.tree()
        with work.call(command):
            work.shell(command, check=False)
        # Build output is not held, and one of the commands deletes it.
        if not (work.root / "build").exists():
            del before["build"], before["build/app.pyc"]
        assert differences(before, work.tree()), command
        check_round_trip(work, before)
        work.close()


NAMES = ["a", "b", "B", "a b", "-rf", "é", "line\nbreak", os.fsdecode(b"\xff"), "x.txt", "local", "a.b", "a0"]


def change_at_random(root, draw):
    paths = sorted(path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts[:1])
    folders = [root, *(path for path in paths if path.is_dir() and not path.is_symlink())]
    old, new = draw.choice(paths or [None]), draw.choice(folders) / draw.choice(NAMES)

    def clear(path):
        shutil.rmtree(path) if path in folders else path.unlink(missing_ok=True)

    match draw.choice(["write", "edit", "folder"] * 2 + ["link", "delete", "mode", "move", "ignore"]):
        case "write":
            clear(new)
            new.write_bytes(draw.choice([b"", b"one\r\ntwo\n", draw.randbytes(draw.randrange(3000))]))
        case "edit" if old and old.is_file() and not old.is_symlink():
            # The size and the time of modification stay, so that only the bytes tell.
            was = old.stat()
            old.write_bytes(draw.randbytes(was.st_size))
            os.utime(old, ns=(was.st_atime_ns, was.st_mtime_ns))
        case "folder":
            clear(new)
            new.mkdir()
        case "link":
            clear(new)
            new.symlink_to(draw.choice(["a", "missing", "x.txt"]))
        case "delete" if old:
            clear(old)
        case "mode" if old and not old.is_symlink():
            old.chmod(draw.choice([0o700, 0o755, 0o775] if old in folders else [0o600, 0o755, 0o640]))
        case "move" if old and not (new.is_relative_to(old) or old.is_relative_to(new)):
            clear(new)
            old.rename(new)
        case "ignore":
            clear(ignore := new.with_name(".gitignore"))
            ignore.write_text(draw.choice(["", "*", "*.txt\n", "local/\na\n!b\n", "[z-a]\n!\n"]))


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", "20"))))
def test_random_changes(work, seed):
    draw = random.Random(seed)
    work.write({".gitattributes": "* text eol=crlf\n", "a/b/x.txt": "one\n"})
    for _ in range(25):
        change_at_random(work.root, draw)
    if seed % 2:
        work.shell("git init -q && git add -A", check=False)
    before = work.tree()
    for _ in range(draw.randrange(1, 5)):
        # Once the file system's clock has moved on, a snapshot trusts the times of files and folders.
        time.sleep(draw.choice([0, 0.03]))
        with work.call():
            for _ in range(draw.randrange(1, 12)):
                change_at_random(work.root, draw)
    check_round_trip(work, before)
