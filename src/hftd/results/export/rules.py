"""A learned rule in SQL: each row's action, and the gain that is expected of it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from sqlglot import exp

from hftd.logs import spellings
from hftd.logs.allowed import AROUND_NAMES, SEPARATOR, SEPARATORS
from hftd.results.export import expressions as sql
from hftd.results.export.cells import NULL
from hftd.results.export.expressions import Sql
from hftd.results.export.features import Slot, linear, slots_of
from hftd.results.export.statement import Helpers
from hftd.results.prediction.result import ACTION_COLUMN, GAIN_COLUMN
from hftd.results.rule import StoredRule
from hftd.site.learning.rule import IMPOSSIBLE, KEEP, Condition, least_propensity
from hftd.types import Floats

# In place of the advantage of an action that the rule may not pick.
RULED_OUT = -1e300
# Some databases refuse a power that is too small to tell from 0.
SMALLEST_POWER = -200.0


def choice_columns(
    helpers: Helpers,
    stored: StoredRule,
    columns: Mapping[str, Sql],
    times_features: Callable[[Floats], Sql],
    keeps: Sequence[Sql],
) -> dict[str, Sql]:
    """Return the two columns. Where one of `keeps` holds, the rule keeps the logged behaviour."""
    rule = stored.rule
    names = stored.basis.actions
    cells = list(slots_of(helpers, stored.basis.cells, columns))
    barred = _barred(helpers, stored)
    shares = _propensities(helpers, stored, times_features, barred)
    values = [helpers.named(times_features(each)) for each in rule.coefficients.T]
    mean = helpers.named(sql.total(map(sql.product, shares, values)))
    vetoes = rule.veto_table(stored.basis.cells.size)

    def advantage(action: int) -> Sql:
        objections = [
            sql.below(shares[action], least_propensity(len(names))),
            sql.below(0.0, sql.total([linear(cells, vetoes[:, action]), barred[action]])),
        ]
        own = sql.difference(values[action], mean)
        return helpers.named(sql.first_of(((each, RULED_OUT) for each in objections), own))

    advantages = list(map(advantage, range(len(names))))
    if rule.leaves is None:
        gain = helpers.named(_largest(advantages))
        is_best = [sql.equal(each, gain) for each in advantages]
        cases = list(zip(is_best, range(len(names)), strict=True))
    else:
        leaves = [leaf for leaf in rule.leaves if leaf.action != KEEP]
        cases = [(_meets(cells, leaf.conditions, len(vetoes)), leaf.action) for leaf in leaves]
        gain = helpers.named(sql.first_of(((at, advantages[a]) for at, a in cases), RULED_OUT))
    least = rule.least_gain if rule.leaves is None else RULED_OUT / 2
    keeps = [*keeps, exp.LTE(this=gain, expression=sql.real(least))]
    named = [(case, exp.Literal.string(names[action])) for case, action in cases]
    return {
        ACTION_COLUMN: sql.cast(
            sql.first_of([*((each, NULL) for each in keeps), *named], NULL), "text"
        ),
        GAIN_COLUMN: sql.cast(sql.first_of(((each, 0.0) for each in keeps), gain), "double"),
    }


def _propensities(
    helpers: Helpers, stored: StoredRule, times_features: Callable[[Floats], Sql], barred: list[Sql]
) -> list[Sql]:
    basis = stored.basis
    logits = list(map(times_features, basis.propensities.T))
    for action in [] if basis.binding is None else basis.binding.tolist():
        logits[action] = sql.difference(logits[action], sql.product(IMPOSSIBLE, barred[action]))
    logits = list(map(helpers.named, logits))
    largest = helpers.named(_largest(logits))
    powers = (sql.clipped(sql.difference(each, largest), SMALLEST_POWER, None) for each in logits)
    weights = [helpers.named(exp.Exp(this=power)) for power in powers]
    total = helpers.named(sql.total(weights))
    return [helpers.named(sql.quotient(weight, total)) for weight in weights]


def _largest(numbers: Sequence[Sql]) -> Sql:
    first, *others = numbers
    return exp.Greatest(this=first, expressions=others, ignore_nulls=True) if others else first


def _meets(cells: Sequence[Slot], conditions: Sequence[Condition], size: int) -> Sql:
    tests = []
    for condition in conditions:
        is_among = np.isin(np.arange(size), range(condition.first, condition.end))
        tests.append(sql.equal(linear(cells, is_among.astype(float)), float(condition.holds)))
    return exp.and_(*tests) if tests else exp.true()


def _barred(helpers: Helpers, stored: StoredRule) -> list[Sql]:
    """Return, for each action, 1 where a row does not list it, and else 0."""
    names = stored.basis.actions
    if stored.allowed is None:
        return [sql.real(0.0) for _ in names]
    text: Sql = exp.Lower(this=sql.cast(helpers.column(stored.allowed), "text"))
    changes = dict.fromkeys(f" {AROUND_NAMES}", "") | dict.fromkeys(SEPARATORS, SEPARATOR)
    for old, new in changes.items():
        written = exp.Literal.string(old)
        text = exp.Replace(this=text, expression=written, replacement=exp.Literal.string(new))
    text = exp.DPipe(this=exp.Literal.string(SEPARATOR), expression=text)
    text = helpers.named(exp.DPipe(this=text, expression=exp.Literal.string(SEPARATOR)))

    def is_listed(spelling: str) -> Sql:
        wanted = f"{SEPARATOR}{spelling.lower().replace(' ', '')}{SEPARATOR}"
        return sql.below(0.0, exp.StrPosition(this=text, substr=exp.Literal.string(wanted)))

    def spellings_of(name: str) -> list[str]:
        return [name, f"{name}.0"] if spellings.is_number(name) else [name]

    cases = ([(is_listed(each), 0.0) for each in spellings_of(name)] for name in names)
    return [helpers.named(sql.first_of(each, 1.0)) for each in cases]
