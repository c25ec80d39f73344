import pytest
from web.serving import POLICY, Server


@pytest.fixture
def server(store_url, write_policy):
    with Server(store_url, write_policy(POLICY)) as running:
        yield running


@pytest.fixture
def agent(server):
    return server.client("bot", user="ann")


@pytest.fixture
def approver(server):
    return server.client("bob", "approver")
