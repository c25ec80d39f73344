-- The halts in force. `scope` is all, tenant, agent, session or tool.
CREATE TABLE halts (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    terms TEXT NOT NULL,
    PRIMARY KEY (scope, name)
);
