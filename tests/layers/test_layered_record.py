"""Keeping content out of the record loosens a policy, so it needs trust and yields to a lock."""

import json

import pytest

from sayso import Store

HIDING = ['tool.model.record = "metadata"', "[[check]]\non = \"record\"\npatterns = ['.+']"]
hiding = pytest.mark.parametrize("hiding", HIDING, ids=["metadata", "check"])


def is_recorded(desk, store_url):
    call = {"tool_name": "model", "tool_input": {"text": "in sight"}, "hook_event_name": "PreToolUse"}
    desk.cli(
        "hook",
        "claude-code",
        "--layers",
        input=json.dumps({**call, "session_id": "s", "cwd": str(desk.root)}),
    )
    with Store(store_url) as store:
        return next(store.calls(limit=1)).args == {"text": "in sight"}


@hiding
def test_a_project_hides_nothing_until_it_is_trusted(desk, store_url, hiding):
    desk.write(user='default = "allow"', project=hiding)
    assert is_recorded(desk, store_url)
    desk.trust()
    assert not is_recorded(desk, store_url)


@hiding
@pytest.mark.parametrize("layer", ["user", "project", "local"])
def test_nothing_under_a_locked_file_hides_anything(desk, store_url, hiding, layer):
    desk.write(managed='locked = true\ndefault = "allow"', **{layer: hiding})
    desk.trust()
    assert is_recorded(desk, store_url) and "locked" in desk.policy().ignored[0]


def test_a_lower_file_cannot_bring_the_content_back(desk, store_url):
    desk.write(user=f'default = "allow"\n{HIDING[0]}', project='tool.model.record = "full"')
    desk.trust()
    assert not is_recorded(desk, store_url)
