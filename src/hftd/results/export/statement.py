"""One SELECT that adds some columns to a table, and works out what they share only once."""

from collections import defaultdict
from collections.abc import Mapping

from sqlglot import exp

from hftd.errors import InputError
from hftd.results.export.expressions import Sql
from hftd.settings.flag_text import separated, unquoted

# By the name that users give, SQLGlot's.
DIALECTS = {
    "duckdb": "duckdb",
    "postgresql": "postgres",
    "postgres": "postgres",
    "sqlite": "sqlite",
    "bigquery": "bigquery",
    "snowflake": "snowflake",
}
# These cannot select all columns but some. So the helpers go into a subquery for each row.
WITHOUT_EXCEPT = ("postgres", "sqlite")
LONGEST_LINE = 600
ROWS = "hftd_rows"
HELPERS = "hftd_helpers"
PARTS_OF_A_NAME = ("this", "db", "catalog")


class Helpers:
    """Named expressions, in stages. Each uses only the table's columns and earlier stages.

    Attributes:
        dialect: SQLGlot's name for it.
    """

    def __init__(self, dialect: str) -> None:
        self.dialect = DIALECTS[dialect]
        self._stage_of: dict[str, int] = {}
        self._stages: defaultdict[int, list[Sql]] = defaultdict(list)
        self._known: dict[Sql, str] = {}

    @staticmethod
    def column(name: str) -> Sql:
        """Return a column of the user's table."""
        return exp.column(exp.to_identifier(name, quoted=True), ROWS)

    def named(self, expression: Sql) -> Sql:
        """Return a column that holds the expression."""
        if expression not in self._known:
            name = self._known[expression] = f"hftd_{len(self._known) + 1}"
            used = (each.name for each in expression.find_all(exp.Column) if not each.table)
            stage = self._stage_of[name] = 1 + max(map(self._stage_of.__getitem__, used), default=0)
            self._stages[stage].append(exp.Alias(this=expression, alias=exp.to_identifier(name)))
        return exp.column(self._known[expression])

    def statement(self, table: str, added: Mapping[str, Sql]) -> str:
        """Return the SELECT of the table's columns and the `added` ones."""
        select = self._by_subqueries if self.dialect in WITHOUT_EXCEPT else self._by_stages
        return select(_table(table), added).sql(
            self.dialect, pretty=True, max_text_width=LONGEST_LINE
        )

    def _by_stages(self, table: Sql, added: Mapping[str, Sql]) -> exp.Select:
        source = table
        for stage in sorted(self._stages):
            source = _select([exp.Star(), *self._stages[stage]], source).subquery(ROWS, copy=False)
        others = exp.Star(except_=list(map(exp.column, self._stage_of)))
        return _select([others, *map(_titled, added.values(), added)], source)

    def _by_subqueries(self, table: Sql, added: Mapping[str, Sql]) -> exp.Select:
        source = None
        # The stages follow each other in a WITH, since SQLite's parser bears little nesting.
        stages = []
        for stage in sorted(self._stages):
            select = _select([*[exp.Star()] * (source is not None), *self._stages[stage]], source)
            name = exp.to_identifier(f"{HELPERS}_{stage}")
            # With an offset, a planner does not copy a helper into each of its uses.
            select = select.limit(1, copy=False).offset(0, copy=False)
            stages.append(exp.CTE(this=select, alias=exp.TableAlias(this=name)))
            source = exp.Table(this=name)
        selects = [_select([value], source) for value in added.values()]
        for select in selects if stages else []:
            select.set("with_", exp.With(expressions=stages))
        values = (exp.Subquery(this=select) for select in selects)
        return _select([exp.Star(), *map(_titled, values, added)], table)


def _table(name: str) -> Sql:
    """Dots part a schema from its table, unless they are in quotes."""
    parts = [exp.to_identifier(unquoted(part), quoted=True) for part in separated(name, ".")]
    if not 1 <= len(parts) <= len(PARTS_OF_A_NAME):
        raise InputError(f"--table takes NAME, SCHEMA.NAME or DATABASE.SCHEMA.NAME, not '{name}'.")
    alias = exp.TableAlias(this=exp.to_identifier(ROWS))
    return exp.Table(**dict(zip(PARTS_OF_A_NAME, parts[::-1], strict=False)), alias=alias)


def _select(columns: list[Sql], source: Sql | None) -> exp.Select:
    return exp.Select(expressions=columns, from_=source and exp.From(this=source))


def _titled(value: Sql, title: str) -> Sql:
    return exp.Alias(this=value, alias=exp.to_identifier(title, quoted=True))
