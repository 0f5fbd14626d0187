"""A model's values in SQL: its features, its clock, its range, and the rows that get none."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from sqlglot import exp

from hftd.logs.columns import RARE_LEVEL
from hftd.results.export import expressions as sql
from hftd.results.export.cells import NULL, Cells
from hftd.results.export.expressions import Operand, Sql
from hftd.results.export.features import Slot, broken_line, linear, slots_of
from hftd.results.export.history import history_columns
from hftd.results.export.rules import choice_columns
from hftd.results.export.statement import Helpers
from hftd.results.model import Model
from hftd.results.prediction import predicting
from hftd.results.prediction.predicting import NEARLY_ZERO, RowOptions
from hftd.results.prediction.result import VALUE_COLUMN
from hftd.results.rule import StoredRule
from hftd.site.learning.rule import TIME
from hftd.td.features import Features
from hftd.types import Floats

SMALLEST_POWER = -100.0


def select_values(
    model: Model,
    candidates: Mapping[str, Model],
    rule: StoredRule | None,
    options: RowOptions,
    table: str,
    dialect: str,
) -> str:
    """Return the SELECT of a table's columns, a rule's choice, and the value under each policy."""
    wanted = predicting.state_format(model, options)
    predicting.check_horizon(model, options)
    predicting.require_values(model, options)
    models = {VALUE_COLUMN: model} | {f"{VALUE_COLUMN}_{k}": v for k, v in candidates.items()}
    design = model.design
    if options.unseen == "average" and not design.has_ridge:
        models = {title: each.with_unseen_level(design.levels) for title, each in models.items()}
        design = models[VALUE_COLUMN].design

    helpers = Helpers(dialect)
    cells = Cells(helpers, model, options.unseen == "empty" or not wanted.unseen_allowed)
    columns = {
        column: cells.number(column, design.means[column] if model.imputes else None)
        for column in design.given_numbers
    }
    columns |= {column: cells.code(column, levels) for column, levels in design.levels.items()}
    if design.history:
        columns |= history_columns(helpers, cells, model)
    time = _time(helpers, cells, model, options)
    values = Values(helpers, list(slots_of(helpers, design, columns)), options, time)
    added: dict[str, Sql] = {}
    if rule:
        added = _choices(helpers, model, rule, columns | {TIME: time}, cells.refusals)
    added |= {title: values.under(each, cells.refusals) for title, each in models.items()}
    taken = {
        column.lower() for column in [*columns, *([rule.allowed] if rule and rule.allowed else [])]
    }
    return helpers.statement(
        table, {title + "_" * (title.lower() in taken): each for title, each in added.items()}
    )


def _choices(
    helpers: Helpers,
    model: Model,
    rule: StoredRule,
    columns: dict[str, Sql],
    refusals: Sequence[Sql],
) -> dict[str, Sql]:
    """A new level may count as average in a value, but a rule knows only those of its logs."""
    design = model.design
    cells = Cells(helpers, model, refuses_unseen=False)
    keeps = list(refusals)
    for name, levels in design.levels.items():
        code = cells.code(name, levels)
        if RARE_LEVEL in levels:
            code = exp.Coalesce(this=code, expressions=[sql.whole(levels.index(RARE_LEVEL))])
        columns[name] = code
        keeps.append(sql.is_null(code))
    if design.clock:
        keeps.append(exp.Not(this=sql.below(columns[TIME], design.clock.horizon)))
    values = Values(helpers, list(slots_of(helpers, design, columns)), RowOptions(), columns[TIME])
    return choice_columns(helpers, rule, columns, partial(values.linear, model), keeps)


def _time(helpers: Helpers, cells: Cells, model: Model, options: RowOptions) -> Sql:
    """Return the time since the episode's start, or how much of a window is not wanted."""
    if windows := model.design.windows:
        return sql.real(predicting.unwanted_time(windows, options))
    clock = model.design.clock
    may_be_later = clock is not None and model.several_rows and not options.at_start
    column = predicting.time_column(model, options) if may_be_later else options.time
    if clock is None or column is None:
        if may_be_later:
            raise predicting.no_time(model)
        return sql.real(0.0)
    origin = (clock.origin or 0.0) if column == clock.column else 0.0
    written = cells.number(column, None if may_be_later else origin)
    cells.refusals.append(sql.below(written, origin))
    return helpers.named(sql.difference(written, origin))


class Values:
    """The values of some rows under models of one design."""

    def __init__(
        self, helpers: Helpers, slots: Sequence[Slot], options: RowOptions, time: Sql
    ) -> None:
        self._helpers = helpers
        self._slots = slots
        self._options = options
        self._time = time

    def under(self, model: Model, refusals: Sequence[Sql]) -> Sql:
        options = self._options
        if model.flaw and not options.raw:
            return sql.cast(NULL, "double")
        theta = model.theta if options.site is None else model.theta_of(options.site)
        value = self._helpers.named(sql.total([self.linear(model, theta), self._shift(model)]))
        if not options.raw:
            value = self._nearest(model, value)
            if lacking := predicting.needing_data(model):
                flags = np.bincount(lacking, minlength=len(theta)).astype(float)
                uses = self.linear(model, flags, absolute=True)
                refusals = [*refusals, sql.below(NEARLY_ZERO, uses)]
        return sql.cast(sql.first_of(((case, NULL) for case in refusals), value), "double")

    def linear(self, model: Model, theta: Floats, absolute: bool = False) -> Sql:
        """Return Σ θφ in the model's design, or with `absolute` Σ θ|φ|."""
        design = model.design
        static = design.static_size
        if windows := design.windows:
            time = np.full(static, predicting.unwanted_time(windows, self._options))
            theta = windows.applied(Features.tabular(static), time).matrix() @ theta
        if not (clock := design.clock):
            return linear(self._slots, theta, absolute)
        knots = [*clock.knots, *[clock.horizon] * clock.fades]
        levels = [*theta[clock.levels(static)].tolist(), *[0.0] * clock.fades]
        parts = [broken_line(self._time, knots, levels)]
        passed = self._helpers.named(sql.quotient(self._time, clock.horizon))
        for power in range(clock.degree + 1):
            own = np.append(0.0, theta[clock.times_power(power, static)])
            parts.append(sql.product(linear(self._slots, own, absolute), *[passed] * power))
        return sql.first_of([(sql.below(self._time, clock.horizon), sql.total(parts))], 0.0)

    def _shift(self, model: Model) -> Operand:
        if model.design.clock and model.start_shift:
            return sql.first_of([(sql.equal(self._time, 0.0), model.start_shift)], 0.0)
        return model.start_shift * self._options.at_start

    def _nearest(self, model: Model, value: Sql) -> Sql:
        """Return what `ReturnRange.nearest` does."""
        possible = model.return_range
        value = sql.clipped(value, possible.low, possible.high)
        if not (timing := model.design.timing):
            return value
        left = sql.difference(timing.horizon, self._time)
        if possible.rate is not None:
            most = sql.product(possible.rate, _discounted(left, possible.gamma))
            low, high = (0.0, most) if possible.rate > 0 else (most, 0.0)
            value = sql.clipped(self._helpers.named(value), low, high)
        return sql.first_of([(sql.below(0.0, left), value)], 0.0)


def _discounted(time: Sql, gamma: float) -> Operand:
    if gamma in (0, 1):
        return sql.product(gamma, time)
    rate = math.log(gamma)
    # Some databases refuse a power that is too small to tell from 0.
    power = sql.clipped(sql.product(rate, time), SMALLEST_POWER, None)
    return sql.quotient(sql.difference(exp.Exp(this=power), 1.0), rate)
