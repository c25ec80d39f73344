-- What each limit has counted for each holder, such as a session, a tenant or an order. `id` is a digest
-- of the limit's identity followed by a digest of the holder. `state` is JSON with the total and the
-- cursors that meters.py describes.
CREATE TABLE meters (
    id TEXT PRIMARY KEY,
    holder TEXT,
    at DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL
) {keyed};

-- A meter's charges, numbered in time order. Amounts are decimal text, which is exact in any database.
CREATE TABLE charges (
    meter TEXT NOT NULL,
    n BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    amount TEXT NOT NULL,
    PRIMARY KEY (meter, n)
) {keyed};

-- The token buckets of rate limits. A full bucket needs no row. Times are in microseconds.
CREATE TABLE buckets (
    id TEXT PRIMARY KEY,
    holder TEXT,
    at BIGINT NOT NULL,
    taken TEXT NOT NULL,
    full_at BIGINT NOT NULL
);
CREATE INDEX buckets_by_refill ON buckets (full_at);

-- Things that must be counted only once: a sub-agent, a model's message, or the part of a transcript that
-- has been read. A row is pruned by age only if `at` is set.
CREATE TABLE counted (
    id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    at DOUBLE PRECISION
);
CREATE INDEX counted_by_time ON counted (at) WHERE at IS NOT NULL;
