"""The rows of the tables that say what a learned rule does."""

from hftd.types.result import Result


class Departure(Result):
    """The decisions in which the rule picks one action, and does not keep the logged behaviour.

    Attributes:
        action: That action.
        decisions: How many of the logged decisions these are.
        share: Their share of all.
        logged_share: The share of them in which that action was taken anyway.
        expected_gain: What the rule expects of one such decision, as `predict` gives it.
        gain: What one gained in episodes that the rule had not seen. It is None if too few of those
            took the action.
        gain_se: Its standard error.
    """

    action: str
    decisions: int
    share: float
    logged_share: float
    expected_gain: float
    gain: float | None
    gain_se: float | None


class Place(Result):
    """Some states in which the rule mostly picks one action. Those of two columns overlap.

    Attributes:
        where: A level, or a range of a number, in words.
        share: The share of all decisions that are made there.
        action: What the rule picks there most often.
        rule_share: The share of those decisions in which it does.
        logged_share: The share in which that action was taken.
        expected_gain: What the rule expects of one decision in which it picks it.
    """

    where: str
    share: float
    action: str
    rule_share: float
    logged_share: float
    expected_gain: float


class RuleLine(Result):
    """One line of a simple rule. Each state meets the conditions of exactly one.

    Attributes:
        conditions: In words. All must be met.
        action: What to do then, or None to act as before.
    """

    conditions: list[str]
    action: str | None
