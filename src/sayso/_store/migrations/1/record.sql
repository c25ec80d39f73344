-- The record. Its entries form chains: in a chain, entries are numbered by `n`, and each entry's `hash`
-- covers the previous entry's hash. It also covers every other column except `seq`, with `digest`
-- standing in for `body`. Within a chain, `seq` rises with `n`.
CREATE TABLE entries (
    seq {serial},
    chain TEXT NOT NULL,
    n BIGINT NOT NULL,
    kind TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    call_id TEXT,
    tool TEXT,
    run TEXT,
    session TEXT,
    agent TEXT,
    user_name TEXT,
    tenant TEXT,
    effect TEXT,
    digest TEXT NOT NULL,
    hash TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX entries_by_call ON entries (call_id) WHERE call_id IS NOT NULL;
CREATE INDEX entries_by_session ON entries (session, seq) WHERE session IS NOT NULL;
CREATE INDEX entries_by_run ON entries (run, seq) WHERE run IS NOT NULL;
CREATE INDEX entries_by_tool ON entries (tool, seq) WHERE tool IS NOT NULL;

-- The head of each chain, which is the number and hash of its last entry.
CREATE TABLE chains (name TEXT PRIMARY KEY, n BIGINT NOT NULL, hash TEXT NOT NULL) {keyed};

-- Policies whose text is in the record.
CREATE TABLE policies (digest TEXT PRIMARY KEY);

-- Calls that have started and not ended. `carried` is the state that is needed to finish one. `sighting`
-- is the key by which another process, such as a host's after-tool hook, finds the call.
CREATE TABLE open_calls (
    id TEXT PRIMARY KEY,
    at DOUBLE PRECISION NOT NULL,
    sighting TEXT,
    carried TEXT NOT NULL
) {keyed};
CREATE INDEX open_calls_by_sighting ON open_calls (sighting) WHERE sighting IS NOT NULL;

-- For `after` rules: whether a session has made a call that matches `pattern`, up to entry `seq`.
CREATE TABLE marks (
    owner TEXT NOT NULL,
    pattern TEXT NOT NULL,
    seen INTEGER NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (owner, pattern)
);
