-- Parts of large arguments, which the entries of one tenant and user share (see pieces.py). '' stands for no
-- tenant or user. `digest` covers every other column. A piece refers only to pieces of a lower `height`.
CREATE TABLE pieces (
    digest TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    user_name TEXT NOT NULL,
    height INTEGER NOT NULL,
    body TEXT NOT NULL
);
