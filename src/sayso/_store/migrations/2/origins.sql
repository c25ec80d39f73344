-- For [[origin]] rules. A lesson is one result or one message of the user's, in the history of one session,
-- run or guard, which `kind` and `name` identify. The other columns say whose call or message it was.
CREATE TABLE origin_lessons (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    call_id TEXT,
    session TEXT,
    user_name TEXT,
    tenant TEXT
) {keyed};
CREATE INDEX origin_lessons_by_history ON origin_lessons (kind, name, at);

-- The values that a history has seen, each with the lesson in which it first appeared in that tool and place.
-- `digest` is a keyed digest of the history and the value. `tool` is empty for the user's words.
CREATE TABLE origin_values (
    digest TEXT NOT NULL,
    tool TEXT NOT NULL,
    place TEXT NOT NULL,
    lesson TEXT NOT NULL,
    PRIMARY KEY (digest, tool, place)
) {keyed};
CREATE INDEX origin_values_by_lesson ON origin_values (lesson);
