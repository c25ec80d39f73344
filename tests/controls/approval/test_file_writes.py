"""The text that a card says a file will have."""

import random
import subprocess

import pytest
from hosts.codex import Codex

from sayso._controls.approval import file_writes


def result(text, tool, **args):
    (write,) = file_writes.of(tool, args)
    return file_writes.patched(text, write.hunks)


def update(hunks):
    return f"*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch"


def test_a_patch_gives_what_the_real_codex_makes_of_it(home, missing):
    if not Codex.program():
        missing(Codex.how_to_get())
    chance, fitted = random.Random(1), 0

    def some(pieces, least, most):
        return "".join(f"{it}\n" for it in chance.choices(pieces, k=chance.randint(least, most)))

    while fitted < 30:
        text = some(["a", "b", "a ", ""], 4, 14) + chance.choice(["z\n", "z"])
        hunks = "".join(
            some(["@@", "@@", "@@ a", "@@ b"], 0, 1)
            + some([" a", " b", "", "-a", "-b", "-", "+c", "+"], 1, 3)
            for _ in range(chance.randint(1, 3))
        )
        if (ours := result(text, "write", patch=update(hunks))) is not None:
            (home / "f").write_text(text)
            line = [Codex.program(), "--codex-run-as-apply-patch", update(hunks)]
            subprocess.run(line, cwd=home, env={"HOME": str(home)}, check=True, capture_output=True)
            assert ours == (home / "f").read_text(), (text, hunks)
            fitted += 1


@pytest.mark.parametrize(
    "hunks",
    ["-absent\n", "+appended\n", "-a \n", "@@ absent\n-a\n", "-a\n*** End of File\n", "*** Move to: g\n-a\n"],
)
def test_a_patch_that_does_not_fit_to_the_letter_has_no_result(hunks):
    assert result("a\nb\na\n", "write", patch=update(hunks)) is None


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("files.write_file", {"path": "relative", "content": ""}),
        ("files.write_file", {"path": "/f", "content": "", "mode": "append"}),
        ("files.append_file", {"path": "/f", "content": ""}),
        ("files.edit_file", {"path": "/f", "edits": [{"oldText": "a", "newText": "b", "replace_all": True}]}),
        ("write", {"patch": update("-a\n*** Update File: ./f\n-b\n")}),
    ],
)
def test_arguments_that_could_mean_something_else_are_not_compared(tool, args):
    assert file_writes.of(tool, args) == []
