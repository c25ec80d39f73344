-- Requests for approval. `live` is the digest of the request's call. It becomes NULL once the approval is
-- used, the caller is told of the rejection, or the request expires.
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    live TEXT UNIQUE,
    status TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    question TEXT NOT NULL,
    answer TEXT
);
CREATE INDEX requests_by_status ON requests (status, expires);

-- Standing approvals. `holder` is a digest of the policy file and of the caller that the approval is for.
CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    terms TEXT NOT NULL
);
CREATE INDEX grants_by_holder ON grants (holder);
