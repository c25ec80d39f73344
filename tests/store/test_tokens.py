import json

import pytest

from sayso import InputError, Store
from sayso._store import tokens
from sayso._store.connect import connect

pytestmark = pytest.mark.both_stores


def identify(store_url, secret):
    database = connect(store_url)
    try:
        return database.read(tokens.identify, secret)
    finally:
        database.close()


def test_a_secret_stands_for_its_user_until_it_is_revoked(cli, store_url):
    added = cli("token", "add", "ci", "--user", "ann", "--role", "staff", "--tenant", "acme")
    secret = added.stdout.strip()
    found = identify(store_url, secret)
    assert (found.kind, found.user, found.roles, found.tenant) == ("agent", "ann", ("staff",), "acme")
    assert identify(store_url, secret[:-1]) is None
    assert json.loads(cli("token", "list", "--json").stdout)["name"] == "ci"
    assert cli("token", "revoke", "ci").returncode == 0
    assert identify(store_url, secret) is None
    assert cli("token", "revoke", "ci").returncode == 2


def test_changes_are_recorded_and_the_secret_is_not(store_url):
    database = connect(store_url)
    with Store(store_url) as store:
        secret = store.add_token("desk", kind="approver", by="root")
        assert secret not in repr(database.read(lambda tx: tx.rows("SELECT * FROM tokens")))
        store.revoke_token("desk", by="root")
        bodies = database.read(lambda tx: tx.rows("SELECT body FROM entries ORDER BY seq"))
        assert [json.loads(body)["event"] for (body,) in bodies] == ["added", "revoked"]
        assert secret not in repr(bodies)
        assert store.verify().ok
    database.close()


@pytest.mark.parametrize("options", [{}, {"kind": "admin"}, {"roles": "staff"}, {"tenant": ""}])
def test_a_taken_name_or_a_bad_field_is_refused(store_url, options):
    with Store(store_url) as store:
        store.add_token("one")
        with pytest.raises(InputError):
            store.add_token("two" if options else "one", **options)
        assert len(store.tokens()) == 1
