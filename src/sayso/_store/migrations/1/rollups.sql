-- Summaries of the record for the console. They are updated when they are read, so that they don't
-- slow calls down. A `tenant` of '' stands for the whole record.

-- For each of the record's hash chains, the last entry that has been added to the summaries.
CREATE TABLE folded (chain TEXT PRIMARY KEY, n BIGINT NOT NULL, seq BIGINT NOT NULL);

-- Counts of calls by hour, numbered from 1970.
CREATE TABLE hourly (
    tenant TEXT NOT NULL,
    hour BIGINT NOT NULL,
    allowed BIGINT NOT NULL,
    asked BIGINT NOT NULL,
    denied BIGINT NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    PRIMARY KEY (tenant, hour)
);

-- Counts of calls by session.
CREATE TABLE activity (
    tenant TEXT NOT NULL,
    session TEXT NOT NULL,
    allowed BIGINT NOT NULL,
    asked BIGINT NOT NULL,
    denied BIGINT NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    PRIMARY KEY (tenant, session)
);
CREATE INDEX activity_by_recency ON activity (tenant, last_seq);

-- A bitmap index: which entries of a block of sequence numbers are calls with a `term`, such as agent:ci.
CREATE TABLE postings (
    term TEXT NOT NULL,
    block BIGINT NOT NULL,
    bits BIGINT NOT NULL,
    PRIMARY KEY (term, block)
);
