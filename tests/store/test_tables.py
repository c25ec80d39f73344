"""Each table says what workers may do to it, and whether erasure covers it."""

import pytest

from sayso import Guard, Store
from sayso._store import schema
from sayso._store.postgres import privileges
from sayso._store.tables import TABLES, Workers

RIGHTS = {
    Workers.READ: {"SELECT"},
    Workers.INSERT: {"SELECT", "INSERT"},
    Workers.UPDATE: {"SELECT", "INSERT", "UPDATE"},
    Workers.DELETE: {"SELECT", "INSERT", "UPDATE", "DELETE"},
}
#: What the manual of format 1 told operators to grant.
FORMAT_1_GRANTS = """
GRANT USAGE ON SCHEMA {0} TO {0};
GRANT SELECT ON ALL TABLES IN SCHEMA {0} TO {0};
GRANT INSERT ON entries, policies, contents, content_uses TO {0};
GRANT INSERT, UPDATE ON chains, requests, vault_fields TO {0};
GRANT INSERT, UPDATE, DELETE ON
    receipts, open_calls, marks, meters, charges, buckets, counted, sessions, steps, leases, fences TO {0};
ALTER TABLE requests ENABLE ROW LEVEL SECURITY;
CREATE POLICY never_approves ON requests TO {0} USING (true) WITH CHECK (status <> 'approved')"""


def rights(url, tables):
    role, sql = url.rpartition("=")[2], "SELECT has_table_privilege(?::name, ?::text, ?::text)"

    def read(tx):
        every = RIGHTS[Workers.DELETE]
        return {table: {it for it in every if tx.row(sql, role, table, it)[0]} for table in tables}

    with Store(url) as store:
        return store._database.read(read)


def test_every_table_has_a_row(store_url):
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    with Store(store_url) as store:
        found = {name for (name,) in store._database.write(lambda tx: tx.rows(sql))}
    assert found | {"receipts"} == set(TABLES), "say in _store/tables.py whether erasure covers the table"


def test_the_manual_grants_what_each_row_says(postgres_url, worker_url):
    assert rights(postgres_url, TABLES) == {name: RIGHTS[it.workers] for name, it in TABLES.items()}


@pytest.fixture
def format_1_tables(postgres_url, monkeypatch):
    """Makes a store of format 1, with a worker's role of that time."""
    role = postgres_url.rpartition("=")[2]
    statements = [f"CREATE ROLE {role} LOGIN", *FORMAT_1_GRANTS.format(role).split(";")]
    with monkeypatch.context() as released, Store(postgres_url) as old:
        released.setattr(schema, "FORMAT", 1)
        old._database.write(lambda tx: [tx.run(statement) for statement in statements])
        return old._database.read(privileges.tables)


def test_an_upgrade_extends_a_role_to_every_new_table(postgres_url, format_1_tables, write_policy):
    new = set(TABLES) - format_1_tables
    assert new and rights(postgres_url, new) == {name: RIGHTS[TABLES[name].workers] for name in new}
    worker = postgres_url.replace("//sayso@", f"//{postgres_url.rpartition('=')[2]}@")
    policy = write_policy('default = "allow"\n[[origin]]\nmatch = "send"\nargs = ["to"]\nfrom = ["user"]')
    with Guard(policy, worker) as guard, guard.run(session="s", prompt="Write to ann@example.com"):
        guard.tool(lambda to, text: "sent", name="send")("ann@example.com", "Dear Ann. " * 500)
        assert [call.status for call in guard.store.calls()] == ["ok"] and guard.store.verify().ok
