-- The vault. `sealed` is encrypted under the key outside the store.
CREATE TABLE vault (name TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL, sealed TEXT NOT NULL);

-- Its part for marked result fields. Who may receive one is sealed with it.
CREATE TABLE vault_fields (name TEXT PRIMARY KEY, call_id TEXT NOT NULL, sealed TEXT NOT NULL);
CREATE INDEX vault_fields_by_call ON vault_fields (call_id);

-- Large results, masked, as JSON under its digest. Erasing removes the row.
CREATE TABLE contents (digest TEXT PRIMARY KEY, body TEXT NOT NULL);

-- The calls that returned a content, or read from it.
CREATE TABLE content_uses (
    digest TEXT NOT NULL,
    call_id TEXT NOT NULL,
    tenant TEXT NOT NULL,
    size BIGINT NOT NULL,
    erased INTEGER NOT NULL,
    PRIMARY KEY (digest, call_id)
);
CREATE INDEX content_uses_by_call ON content_uses (call_id);
