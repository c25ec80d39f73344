"""What one parsed statement does to each table in it.

Every table in the tree counts, wherever it stands. It is read, unless the statement has it as a target.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from sayso._analysis.sql.functions import DESCRIBING, PURE, SYNTAX
from sayso._analysis.sql.model import VERBS, Access, Naming, not_understood

MAX_CTES = 200
_KNOWN_WORDS = PURE | SYNTAX | DESCRIBING.keys()
_CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_DEFINITIONS = (exp.Create, exp.Alter, exp.Drop, exp.Comment)
_NO_TARGET = (exp.Query, exp.Values, exp.Describe, exp.Transaction, exp.Commit, exp.Rollback)
#: Any other property may tie a new table to a file, another server or another table's rows.
_PLAIN_PROPERTIES = (
    exp.AutoIncrementProperty,
    exp.CharacterSetProperty,
    exp.CollateProperty,
    exp.LikeProperty,
    exp.MaterializedProperty,
    exp.SchemaCommentProperty,
    exp.StrictProperty,
    exp.TemporaryProperty,
    exp.UnloggedProperty,
)
#: Parts of an expression that may run code of the database's own, or change something.
_OPAQUE = (exp.Command, exp.Hint, exp.NextValueFor, exp.Operator)
#: A statement's keyword that the parser took for a name. T-SQL needs no semicolon before a statement.
_NOT_NAMES = {"table", "nextval", "outfile", "dumpfile"}
_TSQL_STATEMENTS = frozenset(
    """
    alter backup begin bulk checkpoint close commit create dbcc deallocate declare delete deny drop exec
    execute fetch grant insert kill merge open readtext reconfigure restore revert revoke rollback save set
    setuser shutdown truncate update updatetext use waitfor writetext
    """.split()  # noqa: SIM905
)
#: T-SQL's table hints that hold up no writer.
_READING_HINTS = {"NOLOCK", "READUNCOMMITTED", "READCOMMITTED", "READPAST"}
#: What the columns of built-in table functions are called.
_USUAL_COLUMNS = {"key", "value", "ordinality", "*"}
#: The system's tables through which the values of any other table can be reached.
_SHOWS_OTHER_TABLES = {
    *("pg_stats", "pg_stats_ext", "pg_stats_ext_exprs", "pg_statistic", "pg_statistic_ext_data"),
    *("sqlite_dbpage", "sqlite_stat3", "sqlite_stat4", "column_statistics"),
}
#: DuckDB reads `FROM notes.csv` as a file.
_FILE_ENDINGS = {"csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx", "gz", "zst", "db", "duckdb"}
#: PostgreSQL cuts a longer name to this many bytes.
_LONGEST_NAME = 63


class Statement:
    def __init__(self, tree: exp.Expr, tokens: list[Token], dialect: str, naming: Naming) -> None:
        self.tree, self.tokens, self.dialect, self.naming = tree, tokens, dialect, naming
        self.found: list[Access] = []
        #: For each table that is not simply read, by the node's id: its verbs, and the verbs that they imply.
        self.targets: dict[int, tuple[tuple[str, ...], tuple[str, ...]]] = {}

    def accesses(self, first_word: str, verb: str | None) -> list[Access]:
        """`verb` is what the statement's first word says it does, in case nothing more can be told."""
        tree = self.tree
        lists_names = isinstance(tree, exp.Show) and tree.name.upper() in ("TABLES", "DATABASES", "SCHEMAS")
        if lists_names and not tree.find(exp.Func, exp.Query):
            return [Access("read", ())]
        if isinstance(tree, _DEFINITIONS):
            self._mark_defined(tree)
        elif isinstance(tree, exp.TruncateTable):
            self._mark(tree.expressions, ("write", "schema"))
        elif not isinstance(tree, _NO_TARGET + _CHANGES):
            self._unknown(f"sayso doesn't know all that a {first_word or 'such'} statement does", verb)
            self._mark(tree.find_all(exp.Table), (), VERBS)
        cascades = any(it.token_type is TokenType.VAR and it.text.upper() == "CASCADE" for it in self.tokens)
        # In a foreign key, the word is about what later statements will do.
        if cascades and not isinstance(tree, exp.Create) and not tree.find(exp.Reference):
            self._unknown("CASCADE also changes tables that it doesn't name", "schema")
        for node, ctes in self._walk():
            self._visit(node, ctes)
        self._check_functions()
        self._check_calls_written_as_columns()
        return self.found

    def _unknown(self, why: str, verb: str | None = None) -> None:
        self.found.append(not_understood(why, verb))

    def _fold(self, name: exp.Identifier) -> str:
        folded = self.naming.fold(name.name, name.quoted)
        if self.dialect == "postgres":
            return folded.encode(errors="replace")[:_LONGEST_NAME].decode(errors="ignore")
        return folded.rstrip(" ") if self.dialect == "tsql" else folded

    def _alias(self, node: exp.Expr) -> str | None:
        alias = node.args.get("alias")
        name = alias.this if isinstance(alias, exp.TableAlias) else alias
        return self._fold(name) if isinstance(name, exp.Identifier) else None

    def _walk(self) -> Iterator[tuple[exp.Expr, frozenset[str | None]]]:
        """Yield each node, parents first, with the names of the CTEs that are in scope there."""
        stack: list[tuple[exp.Expr, frozenset[str | None]]] = [(self.tree, frozenset())]
        while stack:
            node, ctes = stack.pop()
            inner = []
            if clause := node.args.get("with_"):
                if len(ctes) + len(clause.expressions) > MAX_CTES:
                    self._unknown(f"it has more than the limit of {MAX_CTES} CTEs")
                for cte in clause.expressions:
                    body, named = cte.this, ctes | {self._alias(cte)} if len(ctes) < MAX_CTES else ctes
                    # Only the second half of a recursive union surely means the CTE by its own name.
                    if clause.args.get("recursive") and type(body) is exp.Union and not body.ctes:
                        parts = body.iter_expressions()
                        inner += [(part, named if part is body.expression else ctes) for part in parts]
                    else:
                        inner.append((cte, ctes))
                    ctes = named
                inner += [(part, ctes) for part in clause.iter_expressions() if part.arg_key != "expressions"]
            yield node, ctes
            stack += reversed(inner + [(it, ctes) for it in node.iter_expressions() if it is not clause])

    def _visit(self, node: exp.Expr, ctes: frozenset[str | None]) -> None:
        if isinstance(node, exp.Table):
            self._add_table(node, ctes)
        elif isinstance(node, _CHANGES) and not isinstance(node.parent, exp.When):
            self._mark_changed(node)
        elif isinstance(node, exp.Into):
            if not isinstance(node.this, exp.Table):
                self._unknown("what it selects into is not a table", "write")
            self._mark(node.find_all(exp.Table), ("write", "schema"))
        elif isinstance(node, exp.Select) and node.args.get("locks"):
            # Locked rows hold up other writers, so databases ask for the right to write them.
            sources = [it for it in node.iter_expressions() if isinstance(it, exp.From | exp.Join)]
            self._mark((it for source in sources for it in source.find_all(exp.Table)), ("read", "write"))
        elif isinstance(node, exp.WithTableHint):
            if any(hint.name.upper() not in _READING_HINTS for hint in node.expressions):
                self._unknown("a table hint in it may lock rows", "write")
        elif isinstance(node, exp.Returning) and node.args.get("into"):
            self._unknown("it puts its output into another table", "write")
        elif isinstance(node, exp.In) and isinstance(node.args.get("field"), exp.Column):
            # To SQLite, `x IN name` reads the table of that name.
            self._add_name(node.args["field"].parts, ("read",), (), ctes)
        elif isinstance(node, _OPAQUE) and node is not self.tree:
            self._unknown("part of it may run code in the database")
        elif isinstance(node, exp.Dot) and not self._is_harmless_dot(node):
            self._unknown("a name after a dot in it may be a function of the database's own")
        elif isinstance(node, exp.Anonymous):
            # MySQL's VALUES(x) is the value that an upsert would have inserted.
            name = node.this.lower() if isinstance(node.this, str) else None
            if name in DESCRIBING:
                self.found.append(Access("read", DESCRIBING[name]))
            elif name not in PURE and name != "values":
                self._impure(node.name)
        elif isinstance(node, exp.Identifier) and not node.quoted:
            word = node.name.lower()
            if word in _NOT_NAMES or (self.dialect == "tsql" and word in _TSQL_STATEMENTS):
                self._unknown(f"sayso doesn't know what {word.upper()} does there")

    def _is_harmless_dot(self, dot: exp.Dot) -> bool:
        """Say whether a dot only picks a field, or a built-in function that is judged by its own name."""
        if self.dialect == "postgres" and isinstance(dot.this, exp.Identifier):
            return self._fold(dot.this) == "pg_catalog" and isinstance(dot.expression, exp.Anonymous)
        return self.dialect == "bigquery" and not dot.find(exp.Func)

    def _mark(
        self, tables: Iterable[exp.Expr], verbs: tuple[str, ...], implied: tuple[str, ...] = ()
    ) -> None:
        for table in tables:
            self.targets[id(table)] = verbs, implied

    def _mark_changed(self, change: exp.Expr) -> None:
        """Mark the tables that an INSERT, UPDATE, DELETE or MERGE writes."""
        # MySQL and T-SQL can name a target by an alias, and MySQL can have several targets.
        named = change.args.get("tables") or [change.this]
        targets = [it for target in named if target for it in _sources(target)]
        if self.dialect in ("mysql", "tsql") and not isinstance(change, exp.Insert):
            aliases: dict[str, list[exp.Expr]] = {}
            for source in change.find_all(exp.Table, exp.Subquery):
                aliases.setdefault(source.alias.lower(), []).append(source)
            own = [it for key in ("this", "from_", "using") for it in _listed(change.args.get(key))]
            sources = {id(it) for clause in own for it in _sources(clause)}
            for target in [it for it in targets if isinstance(it, exp.Table) and not it.db and not it.alias]:
                if meant := [it for it in aliases.get(target.name.lower(), ()) if id(it) in sources]:
                    self._mark([target], (), ("write",))
                    targets = [it for it in targets if it is not target] + meant
        if not targets or not all(isinstance(it, exp.Table) for it in targets):
            self._unknown("what it changes is not a plain table", "write")
        if change.args.get("returning"):
            self._mark(targets, ("write", "read"))
        elif isinstance(change, exp.Insert) and not change.args.get("conflict"):
            self._mark(targets, ("write",))
        else:
            self._mark(targets, ("write",), ("read",))

    def _mark_defined(self, tree: exp.Expr) -> None:
        """Mark the tables whose definitions a CREATE, ALTER, DROP or COMMENT changes."""
        kind = str(tree.args.get("kind") or "").upper()
        tables = [
            table
            for table in tree.find_all(exp.Table)
            if not table.find_ancestor(exp.Query, exp.CTE, exp.Reference, exp.LikeProperty, exp.Clone)
        ]
        if kind not in ("TABLE", "VIEW", "INDEX"):
            self._unknown("it defines something other than a table, view or index", "schema")
            self._mark(tables, (), VERBS)
        elif kind == "INDEX" and not isinstance(tree, exp.Create):
            self.found.append(Access("schema", None))
            self._mark(tables, ())
        elif isinstance(tree, exp.Alter):
            # Under a new name, or with a new column, the table's rows would escape its rules.
            self._mark(tables, ("schema",), ("read", "write"))
        elif isinstance(tree, exp.Drop) or tree.args.get("replace") or tree.expression:
            self._mark(tables, ("schema",), ("write",))
        else:
            self._mark(tables, ("schema",))
        for it in tree.find_all(exp.Property):
            engine = isinstance(it, exp.EngineProperty) and it.name.lower() in ("innodb", "myisam")
            if not engine and not isinstance(it, _PLAIN_PROPERTIES):
                self._unknown("sayso doesn't know all that its options do", "schema")

    def _add_table(self, table: exp.Table, ctes: frozenset[str | None]) -> None:
        if table.arg_key == "indexed" or isinstance(table.parent, exp.Lock):
            return
        verbs, implied = self.targets.get(id(table), (("read",), ()))
        is_function = isinstance(table.this, exp.Func) or table.args.get("rows_from")
        if not (is_function and not table.db and verbs == ("read",)):
            self._add_name(table.parts, verbs, implied, ctes)

    def _add_name(
        self,
        parts: Iterable[exp.Expr],
        verbs: tuple[str, ...],
        implied: tuple[str, ...],
        ctes: frozenset[str | None],
    ) -> None:
        name = tuple(self._fold(it) if isinstance(it, exp.Identifier) else "" for it in parts)
        if not name or not all(map(self._is_plain, name)) or self._is_file(name):
            self._unknown("it names a file, a variable or a pattern where a table would stand")
            if not name or not name[-1]:
                return
        if len(name) == 1 and name[0] in ctes:
            if verbs == ("read",):
                return
            self._unknown("it changes a table that has the name of one of its CTEs")
        if self.dialect in ("postgres", "redshift") and len(name) == 1 and name[0].startswith("pg_"):
            name = ("pg_catalog", *name)
        self.found += [Access(verb, name, verb in implied) for verb in verbs + implied]
        if name[-1].lower() in _SHOWS_OTHER_TABLES:
            self.found += [Access(verb, None, implied=True) for verb in verbs]

    def _is_plain(self, part: str) -> bool:
        special = "*./\\:@" if self.dialect in ("duckdb", "bigquery", "snowflake") else "*"
        return bool(part) and not any(char in part for char in special)

    def _is_file(self, name: tuple[str, ...]) -> bool:
        return self.dialect == "duckdb" and len(name) > 1 and name[-1] in _FILE_ENDINGS

    def _impure(self, name: str) -> None:
        self._unknown(f"it calls {name}(), which is not known to be pure")

    def _check_functions(self) -> None:
        """Judge functions by their names as written. sqlglot's own classes merge many dialects' names."""
        names = {node.meta.get("start") for node in self.tree.find_all(exp.Identifier)}
        types = Dialect.get_or_raise(self.dialect).parser_class.TYPE_TOKENS
        for token, following in itertools.pairwise(self.tokens):
            if following.token_type is not TokenType.L_PAREN or token.start in names:
                continue
            word = token.text.lower()
            if token.token_type is TokenType.IDENTIFIER:
                self._impure(token.text)
            elif token.token_type is not TokenType.VAR and (token.token_type in types or " " in word):
                continue
            elif word == "with" and self.dialect == "tsql" and isinstance(self.tree, exp.Query):
                continue  # Table hints, which are judged in the tree.
            elif (word[:1].isalpha() or word[:1] in "_$") and word not in _KNOWN_WORDS:
                self._impure(token.text)

    def _check_calls_written_as_columns(self) -> None:
        """PostgreSQL reads `t.f` as `f(t)` if `t` has no such column. From a function, `t` can be text."""
        if self.dialect != "postgres":
            return
        declared: dict[str, set[str]] = {}
        for source in self.tree.find_all(exp.Table, exp.Lateral, exp.Unnest):
            if isinstance(source, exp.Unnest) or not isinstance(source.this, exp.Identifier | exp.Subquery):
                columns = {name.lower() for name in source.alias_column_names}
                declared[source.alias.lower()] = columns & declared.get(source.alias.lower(), columns)
        for column in self.tree.find_all(exp.Column):
            owner, name = column.table.lower(), column.name.lower()
            # A function that has no alias goes by its own name.
            is_functions = owner and (owner in declared or ("" in declared and owner in PURE))
            if is_functions and name not in {owner, *declared.get(owner, ()), *_USUAL_COLUMNS}:
                self._impure(column.name)


def _listed(value: object) -> list[exp.Expr]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, exp.Expr)]


def _sources(node: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the tables and subqueries that a clause joins, without looking inside the subqueries."""
    while isinstance(node, exp.Schema | exp.From | exp.Join):
        node = node.this
    yield node
    for join in node.args.get("joins") or ():
        yield from _sources(join)
