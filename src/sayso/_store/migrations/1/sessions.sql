-- The status of each session. Its messages, observations and events are entries in the record.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    status TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    steps BIGINT NOT NULL,
    repairs BIGINT NOT NULL,
    terms TEXT NOT NULL
);
CREATE INDEX sessions_by_status ON sessions (status);
