-- Corrections. `at` is the time in UTC to the nanosecond, as text that sorts in time order. While a
-- correction lowers a ceiling, `holds` names the agent that it limits, or is '' for every agent.
CREATE TABLE corrections (
    id TEXT PRIMARY KEY,
    at TEXT NOT NULL,
    scope TEXT NOT NULL,
    actor TEXT,
    action TEXT,
    holds TEXT,
    body TEXT NOT NULL
);
CREATE INDEX corrections_by_time ON corrections (at, id);
CREATE INDEX corrections_in_force ON corrections (holds) WHERE holds IS NOT NULL;
