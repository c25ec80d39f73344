import pytest
from snapshots.workspace import POLICY, Workspace


@pytest.fixture
def make_workspace(tmp_path, store_url):
    made = []

    def make(policy=POLICY):
        made.append(Workspace(tmp_path, policy, store_url))
        return made[-1]

    yield make
    for workspace in made:
        workspace.close()


@pytest.fixture
def work(make_workspace):
    return make_workspace()
