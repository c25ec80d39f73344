-- The vault's secrets. `sealed` is the value, encrypted under a key that is kept outside the store.
CREATE TABLE vault (name TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL, sealed TEXT NOT NULL);

-- The secret fields of tools' results. `sealed` has both the value and who may receive it.
CREATE TABLE vault_fields (name TEXT PRIMARY KEY, call_id TEXT NOT NULL, sealed TEXT NOT NULL);
CREATE INDEX vault_fields_by_call ON vault_fields (call_id);

-- Large results, as masked JSON under its digest. Erasing a result removes its row.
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
