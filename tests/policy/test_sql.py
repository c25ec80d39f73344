"""SQL as a kind of argument."""

import random
import sqlite3
import sys

import pytest

from sayso import PolicyError

RULES = """
default = "ask"
allow = ["sql(read *)", "sql(write orders)"]
deny = ["sql(* salaries)"]
"""


def effect(project, query, dialect="postgres", rules=RULES):
    project.load(f'{rules}\n[tool.db]\nsql = "q"\n' + (f'dialect = "{dialect}"' if dialect else ""))
    decision = project.decide("db", {"q": query})
    assert not decision.reason.startswith("Policy error")
    return decision.effect


CASES = {
    ("postgres", "allow"): [
        "",
        "SELECT 1",
        "select count(*), max(o.total)::numeric(9, 2), lower(u.name) from orders o join users u using (id)",
        "SELECT date_trunc('day', at), sum(x) FILTER (WHERE x) OVER (PARTITION BY (y)) FROM t GROUP BY (1)",
        "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY x), extract(year FROM now()) FROM t",
        "SELECT DISTINCT ON (a) a, b->>'c', CASE WHEN (a) THEN (1) END FROM t WHERE a = ANY(ARRAY[1])",
        "SELECT e.value, g.n FROM t, jsonb_each(t.doc) e, generate_series(1, 3) AS g(n)",
        "SELECT 'salaries', salaries FROM t -- FROM salaries\r\n/* ; DROP TABLE t */",
        "SELECT $a$; DROP TABLE t$a$, E'\\'; DROP TABLE t'",
        "WITH salaries AS (SELECT 1) SELECT * FROM salaries",
        "WITH RECURSIVE salaries(n) AS (SELECT 1 UNION SELECT n + 1 FROM salaries) SELECT * FROM salaries",
        "BEGIN; UPDATE public.ORDERS SET x = (SELECT max(y) FROM users); COMMIT;",
        "INSERT INTO orders (a) VALUES (1), (2) ON CONFLICT (a) DO UPDATE SET b = excluded.b RETURNING id",
        "MERGE INTO orders o USING t ON o.a = t.a WHEN MATCHED THEN UPDATE SET b = 1"
        " WHEN NOT MATCHED THEN INSERT (a) VALUES (1)",
        "DELETE FROM orders USING users WHERE orders.a = users.a",
        "EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM users",
        "SELECT * FROM orders o FOR UPDATE OF o",
        "START TRANSACTION; SELECT 1; COMMIT",
        "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT 1; ROLLBACK",
        "SELECT daterange(a, b), (a, b) OVERLAPS (c, d), ts_headline(e, f) FROM t TABLESAMPLE SYSTEM (1)",
        "SELECT pg_get_viewdef('v'), pg_catalog.pg_get_indexdef(i), pg_catalog.format_type(a, b) FROM t",
        "SELECT r.a FROM t, jsonb_to_recordset(t.doc) AS r(a int)",
    ],
    ("postgres", "ask"): [
        "UPDATE users SET a = 1",
        "SELECT 1; DELETE FROM users",
        "SELECT '\\'; DELETE FROM users --'",
        "SELECT 1 --\r; DELETE FROM users",
        "SELECT 1 {# ; DELETE FROM users; #}",
        "SELECT E'a'\n'\\' , '; DELETE FROM users; --'",
        'UPDATE "Orders" SET a = 1',
        "UPDATE other.orders SET a = 1",
        "WITH d AS (DELETE FROM users RETURNING *) SELECT * FROM d",
        "WITH users AS (SELECT 1) DELETE FROM users",
        "EXPLAIN ANALYZE DELETE FROM users",
        "explain (analyze) with d as (update users set a = 1 returning a) select 1",
        "SELECT * INTO orders FROM users",
        "SELECT * FROM users FOR UPDATE",
        "TRUNCATE orders",
        "DROP TABLE orders",
        "SELECT pg_read_file('/etc/passwd')",
        "SELECT pg_catalog.pg_read_file('/etc/passwd')",
        "SELECT other.pg_get_viewdef('v')",
        "SELECT * FROM dblink('a', 'b') AS t(a int)",
        "SELECT query_to_xml('select 1', true, true, '')",
        "SELECT nextval('s')",
        "SELECT levenshtein(a, b) FROM t",
        "SELECT mine.lower(a) FROM t",
        "SELECT * FROM mine.generate_series(1, 2)",
        'SELECT "pg_sleep"(1)',
        "SELECT ('/etc/passwd'::text).pg_read_file",
        "SELECT t.pg_read_file FROM unnest(ARRAY['/etc/passwd']) t",
        "SELECT lower.pg_read_file FROM lower('/etc/passwd')",
        "COPY users TO PROGRAM 'x'",
        "DO $$ BEGIN DELETE FROM users; END $$",
        "CALL f()",
        "START TRANSACTION READ WRITE",
        "SELECT system('id')",
        "SELECT sample(1), pivot(1)",
        "SET search_path = other",
        "LOCK TABLE users",
        "VACUUM",
        "SELECT most_common_vals FROM pg_stats",
        "SELEC 1",
        "SELECT 'open",
        "SELECT " + "(" * 5000 + "1" + ")" * 5000,
        "SELECT 1 FROM a " + "JOIN b " * 60 + "ON ON",
        "SELECT 1" + " " * 200_000,
        "WITH " + ",".join(f"a{n} AS (SELECT 1)" for n in range(201)) + " SELECT 1",
        None,
        7,
        [],
    ],
    ("postgres", "deny"): [
        "select * from SALARIES",
        "SELECT * FROM db.hr.salaries",
        "TABLE salaries",
        "SELECT * FROM (TABLE salaries) t",
        "SELECT * FROM users UNION SELECT * FROM ONLY salaries",
        "SELECT 1 FROM t ORDER BY (SELECT 1 FROM t, LATERAL (SELECT 1 FROM salaries) s)",
        "WITH salaries AS (SELECT * FROM salaries) SELECT * FROM salaries",
        "WITH a AS (SELECT * FROM salaries), salaries AS (SELECT 1) SELECT * FROM a",
        "WITH salaries AS (SELECT 1) SELECT * FROM public.salaries",
        'WITH "Salaries" AS (SELECT 1) SELECT * FROM Salaries',
        "SELECT * FROM (WITH salaries AS (SELECT 1) SELECT 1) a, salaries",
        "INSERT INTO orders SELECT * FROM salaries",
        "CREATE VIEW v AS SELECT * FROM salaries",
        "ALTER TABLE salaries RENAME TO s",
        "COPY salaries TO STDOUT",
        "GRANT SELECT ON salaries TO ann",
        "SELECT f(1) FROM salaries",
        "nonsense here now; SELECT * FROM salaries",
        ["SELECT 1", "SELECT * FROM salaries"],
    ],
    ("mysql", "allow"): [
        "SELECT `a`, IF(a, 1, 2), DATE_FORMAT(b, '%Y') FROM t # note",
        "DELETE o FROM orders o JOIN users u ON u.a = o.a",
        "REPLACE INTO orders VALUES (1)",
        "INSERT INTO orders (a) VALUES (1) ON DUPLICATE KEY UPDATE a = VALUES(a)",
        "SHOW TABLES",
        "SHOW FULL COLUMNS FROM `shop`.users LIKE 'a%'; show keys in status; SHOW CREATE TABLE users",
        "SELECT adddate(d, 1) FROM t WHERE MATCH (a) AGAINST ('x')",
        "DESCRIBE users",
    ],
    ("mysql", "ask"): [
        "SELECT 1 /*!; DELETE FROM users */",
        "SELECT 1 /* /* */ ; DELETE FROM users; /* */ */",
        "UPDATE Orders SET a = 1",
        "SHOW COLUMNS FROM users WHERE sleep(9)",
        "SHOW COLUMNS FROM users FROM hr",
        "SHOW CREATE USER root",
        "UPDATE orders JOIN users ON 1 SET users.a = 1",
        "UPDATE orders, users SET users.a = 1",
        "DELETE orders FROM users AS orders",
        "DELETE FROM orders USING users AS orders",
        "DELETE FROM orders, users USING orders JOIN users",
        "REPLACE INTO users VALUES (1)",
        "SELECT * FROM users INTO OUTFILE '/tmp/x'",
        "SELECT LOAD_FILE('/etc/passwd'), SLEEP(9)",
    ],
    ("mysql", "deny"): [
        "SELECT 1--1 FROM salaries",
        "SELECT * FROM `hr`.`Salaries`",
        "SHOW INDEX FROM hr.salaries",
    ],
    ("sqlite", "allow"): [
        'UPDATE main."ORDERS" SET a = 1',
        "EXPLAIN QUERY PLAN SELECT * FROM [users]",
        "PRAGMA table_info(users); pragma foreign_key_list('users'); PRAGMA index_list([a b])",
        "SELECT name FROM pragma_table_info('users')",
    ],
    ("sqlite", "ask"): ["PRAGMA writable_schema = 1", "ATTACH 'x' AS y", "SELECT load_extension('x')"],
    ("sqlite", "deny"): [
        "SELECT 1 WHERE 1 IN salaries",
        "SELECT * FROM 'salaries'",
        "PRAGMA table_info('Salaries')",
    ],
    ("duckdb", "ask"): ["SELECT * FROM 'a.csv'", "FROM pay.parquet", "SELECT * FROM read_csv('a')"],
    ("duckdb", "deny"): ["FROM salaries", "WITH RECURSIVE salaries AS (FROM salaries) FROM salaries"],
    ("tsql", "allow"): [
        "SELECT TOP (5) * FROM [dbo].[Users]",
        "UPDATE o SET a = 1 FROM orders o",
        "SELECT [delete] FROM users u WITH (NOLOCK)",
    ],
    ("tsql", "ask"): [
        "SELECT getdate()\nDELETE FROM users WHERE a = 1",
        "SELECT * FROM users COMMIT",
        "SELECT * FROM users WITH (NOLOCK, UPDLOCK)",
        "SELECT 1 SHUTDOWN",
        "SELECT 1 DELETE users",
        "UPDATE orders SET a = 1 FROM users orders",
        "WITH orders AS (SELECT * FROM users) DELETE FROM orders",
        "DELETE FROM orders OUTPUT deleted.a INTO users",
    ],
    ("snowflake", "allow"): ['UPDATE public."ORDERS" SET a = 1'],
    ("snowflake", "ask"): ['UPDATE "orders" SET a = 1', "SELECT * FROM IDENTIFIER('t')", "SELECT * FROM @s"],
    ("bigquery", "ask"): ["SELECT * FROM `d.sal*`"],
    ("bigquery", "deny"): ["SELECT * FROM `p.d.salaries`"],
    (None, "allow"): ["SELECT a FROM Users; UPDATE ORDERS SET a = 1", "PRAGMA table_info(users)"],
    (None, "ask"): ["SELECT '\\'; DELETE FROM users --'", "SELECT '\\''; DELETE FROM users -- '"],
}


@pytest.mark.parametrize(("dialect", "expected"), CASES)
def test_every_table_of_every_statement_is_judged(project, caplog, dialect, expected):
    wrong = [it for it in CASES[dialect, expected] if effect(project, it, dialect) != expected]
    assert wrong == []
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("denied", "query", "expected"),
    [
        ("read log", "INSERT INTO log VALUES (1)", "allow"),
        ("read log", "UPDATE log SET a = a WHERE b = 1", "deny"),
        ("read log", "INSERT INTO log VALUES (1) RETURNING *", "deny"),
        ("read log", "ALTER TABLE log RENAME TO open", "deny"),
        ("write log", "DROP TABLE log", "deny"),
        ("write log", "CREATE TABLE b (a int REFERENCES log (a) ON DELETE CASCADE)", "allow"),
        ("write log", "TRUNCATE other CASCADE", "ask"),
        ("schema log", "DROP INDEX i", "ask"),
        ("schema *", "DROP DATABASE d", "deny"),
        ("schema *", "CREATE EXTENSION e", "deny"),
        ("* hr.pay", "SELECT * FROM pay", "ask"),
        ("* hr.pay", "SELECT * FROM shop.pay", "allow"),
        ("* public.pay", "SELECT * FROM pay", "deny"),
        ("* hr.*", "SELECT * FROM pay", "allow"),
        ("* pg_catalog.*", "SELECT * FROM pg_authid", "deny"),
        ("* pg_catalog.*", "SELECT pg_get_functiondef(1)", "deny"),
    ],
)
def test_how_far_a_deny_reaches(project, denied, query, expected):
    assert effect(project, query, rules=f'allow = ["db"]\ndeny = ["sql({denied})"]') == expected


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [
        ("sql(select a)", 'did you mean "read"'),
        ("sql(read)", "name one table"),
        ("sql(read a, b)", "one table"),
    ],
)
def test_a_bad_pattern_is_an_error(project, pattern, hint):
    with pytest.raises(PolicyError, match=hint):
        project.load(f'deny = ["{pattern}"]')


def test_a_tool_of_the_users_own_may_be_called_sql(project):
    project.load('allow = ["sql"]')
    assert project.effect("sql", {"statement": "anything"}) == "allow"


def test_without_the_extra_the_call_is_denied(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "sayso._analysis.sql.analyser", None)
    project.load(f'{RULES}[tool.db]\nsql = "q"')
    decision = project.decide("db", {"q": "SELECT 1"})
    assert decision.effect == "deny" and "pip install" in decision.reason


def generated(seed, count):
    """Yield queries in which quotes, comments and CTEs may or may not hide the table `salaries`."""
    rng = random.Random(seed)
    noise = [
        "'",
        "''",
        '"',
        "\\",
        "--",
        "\n",
        "\r",
        "/*",
        "*/",
        "$$",
        "E'",
        "`",
        "[",
        "]",
        "#",
        ";",
        " ",
        "x",
    ]

    def junk():
        opening, closing = rng.choice([("'", "'"), ("/*", "*/ 1"), ("1 --", "\n"), ("E'", "'"), ("$$", "$$")])
        return opening + "".join(rng.choices(noise, k=rng.randrange(3))) + closing

    def query(depth):
        table = rng.choice(["users", "users", "salaries", "SALARIES", '"salaries"'])
        if depth == 0:
            return f"SELECT a FROM {table}"
        one, other = query(depth - 1), query(rng.randrange(depth))
        return rng.choice(
            [
                f"SELECT a FROM (WITH {rng.choice(['', 'RECURSIVE'])} {table} AS ({one}) {other}) s",
                f"SELECT a FROM (WITH users AS ({one}), {table} AS (SELECT 1 AS a) {other}) s",
                f"SELECT a FROM (SELECT {junk()} AS b, ({one}) AS a, {junk()} AS c) s",
                f"SELECT a FROM (SELECT 1 AS a, {junk()[:-1]}, ({one}), {junk()[1:]}) s",
                f"{one} UNION {other}",
            ]
        )

    return (query(rng.randrange(1, 3)) for _ in range(count))


def allowed_queries(project, dialect):
    project.load(f'{RULES}[tool.db]\nsql = "q"\ndialect = "{dialect}"')
    return [it for it in generated(1, 600) if project.effect("db", {"q": it}) == "allow"]


def test_sqlite_reads_no_denied_table_for_an_allowed_query(project):
    database, read = sqlite3.connect(":memory:"), set()
    database.executescript("CREATE TABLE users (a); CREATE TABLE salaries (a)")
    database.set_authorizer(lambda _, table, column, *rest: read.add(column and table) or sqlite3.SQLITE_OK)
    ran = 0
    for query in allowed_queries(project, "sqlite"):
        try:
            database.execute(query)
            ran += 1
        except sqlite3.Error:
            continue
        assert "salaries" not in read, query
    database.close()
    assert ran > 40 and "users" in read


def test_postgres_reads_no_denied_table_for_an_allowed_query(project, postgres_url):
    import psycopg

    ran = 0
    with psycopg.connect(postgres_url.partition("?")[0], autocommit=True) as database:
        database.execute("CREATE TEMPORARY TABLE users (a int)")
        for query in allowed_queries(project, "postgres"):
            try:
                database.execute(query.encode())
                ran += 1
            except psycopg.Error as error:
                # Were the table there, the query would have read it.
                assert 'relation "salaries" does not exist' not in str(error), query
    assert ran > 40
