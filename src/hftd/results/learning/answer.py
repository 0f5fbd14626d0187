"""What `learn` has found, in sentences and tables."""

from collections.abc import Iterator, Sequence

from hftd.display.blocks import LIMIT_95, Table, interval, rounded, two_digits
from hftd.results.learning.rows import Departure, Place, RuleLine

AS_BEFORE = "act as before"
OF_THE_PROCEDURE = (
    "The gain is that of the procedure: each episode was scored under a rule that was learned "
    "without it or its cluster. The stored rule was learned in the same way from all episodes."
)
SHOWN_ACTIONS = 3


def what_it_does(
    departures: Sequence[Departure], lines: Sequence[RuleLine] | None
) -> Iterator[str]:
    if not departures:
        within = " with so few conditions" * (lines is not None)
        yield f"The rule keeps today's practice everywhere: the data show nothing better{within}."
        return
    for line in lines or []:
        where = f"If {' and '.join(line.conditions)}" if line.conditions else "Always"
        yield f"{where}: {_deed(line)}."
    share = sum(each.share for each in departures)
    changed = sum(each.share * (1 - each.logged_share) for each in departures)
    commonest = [f"'{each.action}' in {each.share:.1%}" for each in departures[:SHOWN_ACTIONS]]
    others = ", and others" * (len(departures) > SHOWN_ACTIONS)
    yield (
        f"The rule picks an action in {share:.1%} of the decisions ({', '.join(commonest)}{others})"
        f"{'' if share > 0.9995 else ', and keeps the practice in the rest'}. "
        f"It would have changed {changed:.1%} of what was done."
    )


def _deed(line: RuleLine) -> str:
    return AS_BEFORE if line.action is None else f"take '{line.action}'"


def rule_tables(
    departures: Sequence[Departure], places: Sequence[Place], lines: Sequence[RuleLine] | None
) -> Iterator[Table]:
    if not departures:
        return
    if lines:
        rows = [(" and ".join(line.conditions) or "always", _deed(line)) for line in lines]
        caption = "Where an action is not allowed, or the logs do not support it, act as before."
        yield Table("The rule", ("if", "then"), rows, caption, prose=(0, 1))
    yield Table(
        "What the rule picks, and what each such decision gains",
        ("action", "decisions", "share", "taken anyway", "expected", "gain", "95% interval"),
        list(map(_departure_cells, departures)),
        "A gain is over today's practice in that one decision, if the rule is followed afterwards. "
        "The expected one is the rule's own, shrunk estimate. The other is from episodes that the "
        "rule had not seen.",
    )
    if places:
        yield Table(
            "Where it departs from today's practice",
            ("where", "of all decisions", "action", "by the rule", "today", "expected gain"),
            list(map(_place_cells, places)),
            "The levels and ranges in which the rule expects to gain most in all, with how often "
            "it picks the action there, and how often that is taken today. Those of different "
            "columns overlap.",
            prose=(0, 2),
        )


def _departure_cells(row: Departure) -> tuple[object, ...]:
    shares = (f"{share:.1%}" for share in (row.share, row.logged_share))
    gain = (rounded(row.gain, row.gain_se), interval(row.gain, row.gain_se, LIMIT_95))
    return row.action, row.decisions, *shares, two_digits(row.expected_gain), *gain


def _place_cells(row: Place) -> tuple[object, ...]:
    shares = (f"{share:.0%}" for share in (row.rule_share, row.logged_share))
    return row.where, f"{row.share:.1%}", row.action, *shares, two_digits(row.expected_gain)
