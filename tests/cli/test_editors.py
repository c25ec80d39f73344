import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import jsonschema_rs
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def validator(cli):
    return jsonschema_rs.validator_for(json.loads(cli("schema").stdout))


def test_the_schema_takes_the_presets_and_every_policy_in_the_manual(validator):
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    texts = re.findall(r"^```toml\n(.*?)^```", manual, re.M | re.S)
    texts += [preset.read_text() for preset in ROOT.glob("src/sayso/_policy/presets/*.toml")]
    assert len(texts) > 10
    for text in [*texts, '[tool.files.copy]\nread = "source"']:
        validator.validate(json.loads(json.dumps(tomllib.loads(text), default=str)))


@pytest.mark.parametrize(
    "text",
    [
        "alow = []",
        'default = "maybe"',
        '[[rule]]\nmatch = "a"',
        '[[limit]]\ncalls = "3"',
        "[tool.a]\nshel = 'c'",
    ],
)
def test_the_schema_refuses_mistakes(validator, text):
    assert not validator.is_valid(tomllib.loads(text))


@pytest.mark.parametrize(
    ("words", "expected"), [("sayso pen", "pending"), ("sayso install cl", "claude-code")]
)
def test_bash_completes_commands_and_choices(cli, missing, words, expected):
    if not shutil.which("bash"):
        missing("bash")
    ask = f'COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}; _shtab_sayso; echo "${{COMPREPLY[@]}}"'
    script = cli("completion", "bash").stdout + ask
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout.split() == [expected]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script(cli, shell):
    assert "backtest" in cli("completion", shell).stdout
