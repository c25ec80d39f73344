import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

from sayso._hook import running
from sayso._policy import layers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
#: Starts sayso with its managed policy elsewhere, which no flag or variable can do.
WITH_MANAGED = (
    "from sayso._policy import layers; layers.MANAGED = {!r}; from sayso.__main__ import main; main()"
)


@pytest.fixture
def shared_data():
    """The outside test data, which lies beside the checkout and isn't part of it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the outside data in ../shared is absent")
    return SHARED_DATA


@pytest.fixture
def missing():
    """Call with what a test lacks: a skip on a desk, a failure in CI."""

    def report(what):
        if os.environ.get("CI"):
            pytest.fail(f"{what} is needed in CI")
        pytest.skip(f"{what} is not installed")

    return report


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the real home folder, store or host settings, and none leaves a daemon behind."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setattr(layers, "MANAGED", str(folder / "etc/sayso/policy.toml"))
    for name in list(os.environ):
        if name.startswith(
            ("SAYSO_", "XDG_", "CLAUDE", "ANTHROPIC_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")
        ):
            monkeypatch.delenv(name)
    # Most tests make too few calls to gain from a daemon. Real clients have a clean environment, and use one.
    monkeypatch.setenv("SAYSO_DAEMON", "0")
    yield folder
    running.stop(str(folder / ".local/state/sayso/daemon"))


def pytest_generate_tests(metafunc):
    if "store_url" in metafunc.fixturenames and metafunc.definition.get_closest_marker("both_stores"):
        stores = ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)]
        metafunc.parametrize("store_url", stores, indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "postgres_server" in item.fixturenames:
            item.add_marker(pytest.mark.postgres)


@pytest.fixture(scope="session")
def postgres_server():
    """A throwaway server, started on first use; None if PostgreSQL isn't installed."""
    import servers

    if not servers.POSTGRES:
        yield None
        return
    with servers.Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server, missing):
    """A new, empty store on PostgreSQL."""
    if postgres_server is None:
        missing("PostgreSQL")
    return postgres_server.new_store()


@pytest.fixture
def worker_url(postgres_url):
    """The store at `postgres_url`, under a role that has only the grants of docs/fleet.md."""
    from sayso import Store

    schema = postgres_url.rpartition("=")[2]
    manual = (Path(__file__).parents[1] / "docs" / "fleet.md").read_text()
    script = manual.split("```sql")[1].split("```")[0].replace("sayso", schema).replace("agent", schema)
    statements = [f"CREATE ROLE {schema} LOGIN", *script.strip().rstrip(";").split(";")]
    with Store(postgres_url) as operator:
        operator._database.write(lambda tx: [tx.run(statement) for statement in statements])
    return postgres_url.replace("//sayso@", f"//{schema}@")


@pytest.fixture
def store_url(request, tmp_path):
    """A new, empty store."""
    if getattr(request, "param", "sqlite") == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "state" / "store.db")


@pytest.fixture
def write_policy(tmp_path):
    """Call with a policy's text; gives the path of the file."""

    def write(text):
        path = tmp_path / "project" / "sayso.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def make_guard(write_policy, store_url):
    """Call with a policy's text and any of Guard's options."""
    from sayso import Guard

    made = []

    def make(text, **options):
        made.append(Guard(write_policy(text), store_url, **options))
        return made[-1]

    yield make
    for guard in made:
        guard.close()


@pytest.fixture
def cli(tmp_path, store_url):
    """Runs the `sayso` command as a process, in the project's folder and on the test's store."""

    def run(*arguments, input="", **options):
        (tmp_path / "project").mkdir(exist_ok=True)
        return subprocess.run(
            [sys.executable, "-c", WITH_MANAGED.format(layers.MANAGED), *map(str, arguments)],
            input=input,
            capture_output=True,
            text=isinstance(input, str),
            cwd=options.pop("cwd", tmp_path / "project"),
            env={**os.environ, "SAYSO_STORE": store_url, **options.pop("env", {})},
            timeout=120,
            **options,
        )

    return run
