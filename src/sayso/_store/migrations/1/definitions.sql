-- The accepted definition of each MCP tool, as a digest of each field. `server` is a digest of the
-- policy file's path and the server's name.
CREATE TABLE definitions (
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    fields TEXT NOT NULL,
    PRIMARY KEY (server, tool)
);
