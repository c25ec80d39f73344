-- What each limit has counted for each holder (a session, a tenant, an order). `id` is the digest
-- of the limit's identity and then that of the holder. `state` has the totals and the cursors.
CREATE TABLE meters (
    id TEXT PRIMARY KEY,
    holder TEXT,
    at DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL
) {keyed};

-- A meter's charges, numbered in order of time. Amounts are decimal text, exact in any database.
CREATE TABLE charges (
    meter TEXT NOT NULL,
    n BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    amount TEXT NOT NULL,
    PRIMARY KEY (meter, n)
) {keyed};

-- Rate buckets that are not full. Times are in microseconds.
CREATE TABLE buckets (
    id TEXT PRIMARY KEY,
    holder TEXT,
    at BIGINT NOT NULL,
    taken TEXT NOT NULL,
    full_at BIGINT NOT NULL
);
CREATE INDEX buckets_by_refill ON buckets (full_at);

-- What must be counted only once: a sub-agent, a model's message, the part of a transcript read so far.
-- Only a row with a time is pruned by age.
CREATE TABLE counted (
    id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    at DOUBLE PRECISION
);
CREATE INDEX counted_by_time ON counted (at) WHERE at IS NOT NULL;
