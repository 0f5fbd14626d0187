"""The few kinds of SQL expression that a model is made of. SQLGlot writes them for each dialect."""

import functools
from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

Sql = exp.Expr
Operand = Sql | float
# Longer sums and tables are nested, since databases limit depth and search a table in order.
LONGEST_RUN = 32


def real(value: Operand) -> Sql:
    """With an exponent, a number is a double, and not a decimal of a few digits."""
    if isinstance(value, Sql):
        return value
    digits = repr(abs(float(value)))
    literal = exp.Literal.number(digits if "e" in digits else f"{digits}e0")
    return exp.Paren(this=exp.Neg(this=literal)) if value < 0 else literal


def whole(value: int) -> Sql:
    return exp.Literal.number(int(value))


def cast(value: Sql, kind: str) -> Sql:
    return exp.Cast(this=value, to=exp.DataType.build(kind))


def total(terms: Iterable[Operand]) -> Sql:
    parts = list(map(real, terms)) or [real(0.0)]
    if len(parts) > LONGEST_RUN:
        firsts = range(0, len(parts), LONGEST_RUN)
        return total(total(parts[first : first + LONGEST_RUN]) for first in firsts)
    return _joined(exp.Add, parts)


def product(*factors: Operand) -> Sql:
    parts = [real(factor) for factor in factors if isinstance(factor, Sql) or factor != 1]
    return _joined(exp.Mul, parts or [real(1.0)])


def difference(one: Operand, other: Operand) -> Sql:
    is_zero = not isinstance(other, Sql) and other == 0
    return real(one) if is_zero else _joined(exp.Sub, [real(one), real(other)])


def quotient(one: Operand, other: Operand) -> Sql:
    return _joined(exp.Div, [real(one), real(other)])


def below(one: Operand, other: Operand) -> Sql:
    return exp.LT(this=real(one), expression=real(other))


def equal(one: Operand, other: Operand) -> Sql:
    return exp.EQ(this=real(one), expression=real(other))


def is_null(value: Sql) -> Sql:
    return exp.Is(this=value, expression=exp.Null())


def first_of(
    cases: Iterable[tuple[Sql, Operand]], otherwise: Operand, of: Sql | None = None
) -> Sql:
    """Return the result of the first case that holds, or that equals the value `of`."""
    branches = [exp.If(this=case, true=real(result)) for case, result in cases]
    return exp.Case(this=of, ifs=branches, default=real(otherwise)) if branches else real(otherwise)


def clipped(value: Sql, low: Operand | None, high: Operand | None) -> Sql:
    """NULL stays NULL, which LEAST and GREATEST do not promise in every dialect."""
    cases = [] if low is None else [(below(value, low), low)]
    cases += [] if high is None else [(below(high, value), high)]
    return first_of(cases, value)


def stepwise(value: Sql, edges: Sequence[Operand], results: Sequence[Operand]) -> Sql:
    """Return the result for the stretch between two edges. An edge begins its stretch."""
    if len(results) > LONGEST_RUN:
        firsts = range(0, len(results), LONGEST_RUN)
        runs = [
            stepwise(
                value, edges[first : first + LONGEST_RUN - 1], results[first : first + LONGEST_RUN]
            )
            for first in firsts
        ]
        return stepwise(value, [edges[first - 1] for first in firsts[1:]], runs)
    cases = ((below(value, edge), result) for edge, result in zip(edges, results, strict=False))
    return first_of(cases, results[-1])


def looked_up(code: Sql, table: Mapping[int, float]) -> Sql:
    """Return the entry of a table in the order of its codes, or else 0."""
    codes = list(table)
    runs = [codes[first : first + LONGEST_RUN] for first in range(0, len(codes), LONGEST_RUN)]
    results = [first_of(((whole(key), table[key]) for key in run), 0.0, of=code) for run in runs]
    return stepwise(code, [whole(run[0]) for run in runs[1:]], results)


def _joined(operator: type[exp.Binary], parts: Sequence[Sql]) -> Sql:
    joined: Sql = functools.reduce(lambda one, other: operator(this=one, expression=other), parts)
    return exp.Paren(this=joined) if len(parts) > 1 else joined
