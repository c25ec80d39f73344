-- Named tokens. Only a digest of each secret is kept.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    at DOUBLE PRECISION NOT NULL,
    terms TEXT NOT NULL
);
