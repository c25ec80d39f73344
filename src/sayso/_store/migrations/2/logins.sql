-- The vault's OAuth tokens for MCP servers. They have a table of their own because workers refresh them,
-- and may not change the other secrets. `owner` is a digest of the user and the server's name, `address`
-- is a digest of its URL, and `sealed` is encrypted under a key that is kept outside the store.
CREATE TABLE vault_logins (
    owner TEXT NOT NULL,
    address TEXT NOT NULL,
    sealed TEXT NOT NULL,
    PRIMARY KEY (owner, address)
);
