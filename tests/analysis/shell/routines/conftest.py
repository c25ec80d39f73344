from contextlib import closing

import pytest

from sayso import Guard

PRESETS = 'extends = ["coding", "branches", "localhost", "containers", "packages"]'
COMPOSE = """
services:
  web: {build: ., volumes: [".:/app", "./data:/data"]}
  redis: {image: redis, container_name: cache}
"""


@pytest.fixture
def project(project, monkeypatch):
    """The shell tests' project, with a compose file and manifests."""
    files = {"compose.yaml": COMPOSE, "pyproject.toml": "", "requirements.txt": "", "package-lock.json": "{}"}
    for name, text in files.items():
        (project / name).write_text(text)
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "CONTAINER_HOST", "COMPOSE_FILE"):
        monkeypatch.delenv(name, raising=False)
    return project


@pytest.fixture
def ordinary(policy):
    return policy(PRESETS)


@pytest.fixture
def guard(project, store_url):
    (project / "sayso.toml").write_text(PRESETS)
    with closing(Guard(project / "sayso.toml", store_url)) as guard:
        yield guard
