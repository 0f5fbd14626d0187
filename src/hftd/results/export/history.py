"""The features of a history in SQL, from a table with each episode's past in a few numbers."""

from sqlglot import exp

from hftd.design import history as features
from hftd.design.history import History
from hftd.results.export import expressions as sql
from hftd.results.export.cells import Cells
from hftd.results.export.expressions import Sql
from hftd.results.export.statement import Helpers
from hftd.results.model import Model


def history_columns(helpers: Helpers, cells: Cells, model: Model) -> dict[str, Sql]:
    """Return what `History.columns` does, for episodes that are past their start."""
    history = model.design.history
    assert history is not None
    taken = {column.lower() for column in [*model.design.given_numbers, *model.design.levels]}

    def so_far(name: str) -> Sql:
        return cells.number(f"history_{name}" if name in taken else name)

    age, quiet, events = map(so_far, ("age", "recency", "count"))
    # Unless episodes have a start of their own, each begins with its first event.
    has_start = "start" in (model.event_options or {})
    shrunk_events = sql.total([so_far("later_count"), 1.0]) if has_start else events
    pace = sql.quotient(shrunk_events, sql.total([sql.quotient(age, history.gap), 1.0]))
    before_the_silence = sql.difference(sql.total([history.gap, age]), quiet)
    growth = sql.total([1.0, sql.quotient(quiet, before_the_silence)])
    missed = sql.product(shrunk_events, exp.Ln(this=growth))
    active = {
        name: _chance_of_activity(helpers, history, quiet, missed, stay)
        for name, stay in features.STAYS.items()
    }
    columns = {name: sql.product(pace, chance) for name, chance in active.items()}
    columns[features.ACTIVE] = active[features.MIDDLE_STAY]
    columns[features.AT_START] = sql.real(0.0)
    if history.amount_deviation:
        surplus = sql.difference(so_far("total"), sql.product(events, history.mean_amount))
        shrunk = sql.quotient(surplus, sql.total([events, features.PRIOR_EVENTS]))
        middle = columns[features.MIDDLE_STAY]
        columns[features.AMOUNT] = sql.product(middle, shrunk, 1 / history.amount_deviation)
    return {name: helpers.named(column) for name, column in columns.items()}


def _chance_of_activity(
    helpers: Helpers, history: History, quiet: Sql, missed: Sql, stay: float
) -> Sql:
    stopping = sql.quotient(quiet, stay * history.observed)
    power = helpers.named(sql.total([stopping, missed]))
    power = helpers.named(sql.clipped(power, None, features.CERTAIN))
    growth = sql.quotient(sql.difference(exp.Exp(this=power), 1.0), power)
    odds = sql.product(stopping, sql.first_of([(sql.equal(power, 0.0), 1.0)], growth))
    return helpers.named(sql.quotient(1.0, sql.total([1.0, odds])))
