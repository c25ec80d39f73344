-- The calls that may be one of several tries at the same thing (see stories.py). This is a summary of the
-- record, like `postings`. `fingerprint` is a digest of the call. `counted` is the column of the counts in
-- which the entry stands for its story, and is NULL if another try does.
CREATE TABLE tries (
    seq BIGINT PRIMARY KEY,
    request TEXT,
    fingerprint TEXT NOT NULL,
    ran INTEGER NOT NULL,
    counted TEXT
);
CREATE INDEX tries_by_request ON tries (request, ran, seq) WHERE request IS NOT NULL;
CREATE INDEX tries_by_fingerprint ON tries (fingerprint, seq);

-- The summaries now count stories and not entries, so they are made again. Only the counts of calls that
-- have been pruned can't be, and those stay.
DELETE FROM hourly WHERE EXISTS (SELECT 1 FROM entries WHERE seq = hourly.first_seq)
    AND EXISTS (SELECT 1 FROM entries WHERE seq = hourly.last_seq);
UPDATE hourly SET (allowed, asked, denied) = (
    SELECT hourly.allowed - count(CASE WHEN e.effect = 'allow' THEN 1 END),
        hourly.asked - count(CASE WHEN e.effect = 'ask' THEN 1 END),
        hourly.denied - count(CASE WHEN e.effect = 'deny' THEN 1 END)
    FROM entries e JOIN folded f ON f.chain = e.chain AND e.n <= f.n
    WHERE e.seq BETWEEN hourly.first_seq AND hourly.last_seq AND e.kind = 'call'
        AND e.at >= hourly.hour * 3600 AND e.at < (hourly.hour + 1) * 3600 AND hourly.tenant IN ('', e.tenant)
);
DELETE FROM activity;
DELETE FROM postings;
DELETE FROM folded;

-- Counts go by quarters of an hour, since every time zone's days begin on one. The table keeps its name,
-- because operators' grants use it.
ALTER TABLE hourly RENAME COLUMN hour TO quarter;
UPDATE hourly SET quarter = quarter * 4;
