-- Expiring locks on replayable runs and on pruning, for stores where a file lock won't work.
CREATE TABLE leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL, ends DOUBLE PRECISION NOT NULL);

-- The latest owner of each of those locks. An earlier owner that is still running may no longer write.
CREATE TABLE fences (name TEXT PRIMARY KEY, holder TEXT NOT NULL);

-- The steps of replayable runs. A step is occurrence `n` of the call whose digest is `shape`. Steps of
-- one tool share a `family`. `doubt` says why a person must settle the step, and `copy` is the outcome
-- that a replay serves.
CREATE TABLE steps (
    id TEXT PRIMARY KEY,
    run TEXT NOT NULL,
    tool TEXT NOT NULL,
    family TEXT NOT NULL,
    shape TEXT NOT NULL,
    n BIGINT NOT NULL,
    idempotent INTEGER NOT NULL,
    state TEXT NOT NULL,
    call_id TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    doubt TEXT,
    instead_of TEXT,
    copy TEXT
);
CREATE INDEX steps_by_run ON steps (run, family);
CREATE INDEX steps_by_call ON steps (call_id);
CREATE INDEX steps_unfinished ON steps (at) WHERE state = 'started' OR doubt IS NOT NULL;

-- Pruned stretches of the record, each with the hash before it and the hash of its last entry.
CREATE TABLE gaps (
    chain TEXT NOT NULL,
    first_n BIGINT NOT NULL,
    last_n BIGINT NOT NULL,
    previous TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (chain, last_n)
);

-- Entries that a checkpoint names. A gap always ends at such an entry, so that its hash survives pruning.
CREATE TABLE pins (chain TEXT NOT NULL, n BIGINT NOT NULL, PRIMARY KEY (chain, n));
