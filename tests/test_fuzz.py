import runpy
from pathlib import Path

import pytest

FUZZ = runpy.run_path(str(Path(__file__).parents[1] / "fuzz" / "files.py"))


@pytest.mark.parametrize("reader", FUZZ["READERS"])
def test_a_damaged_input_gives_a_result_or_a_refusal(reader):
    taken, _ = FUZZ["fuzz"](reader, count=400)
    assert taken > 0
