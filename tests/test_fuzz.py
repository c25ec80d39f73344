import runpy
from pathlib import Path

import pytest

FUZZ = runpy.run_path(str(Path(__file__).parents[1] / "fuzz" / "files.py"))
CODING = runpy.run_path(str(Path(__file__).parents[1] / "fuzz" / "coding_agents.py"))["READERS"]


@pytest.mark.parametrize("reader", FUZZ["READERS"])
def test_a_damaged_input_gives_a_result_or_a_refusal(reader):
    taken, _ = FUZZ["fuzz"](reader, count=400)
    assert taken > 0


@pytest.mark.parametrize("reader", CODING)
def test_a_damaged_input_from_a_coding_agents_side_gives_a_result_or_a_refusal(reader):
    taken, _ = FUZZ["fuzz"](reader, count=60, readers=CODING)
    assert taken > 0
