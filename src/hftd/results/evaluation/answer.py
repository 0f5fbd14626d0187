"""What an evaluation has found, in sentences: the best candidate first."""

from collections.abc import Sequence

from hftd.display.blocks import Points, interval, rounded, with_interval
from hftd.logs.policies import LEARNED
from hftd.results.captions import Words, rests_on
from hftd.results.evaluation.rows import PolicyResult
from hftd.results.evaluation.tables import WithError
from hftd.results.log_result import LogResult

MOST_CANDIDATES = 6


def answer(
    result: LogResult, policies: Sequence[PolicyResult], logged: WithError, assumption: str
) -> Points:
    """Return the sentences. `logged` is the logged policy's value, with its standard error."""
    words = Words.of(result)
    ranked = sorted(policies, key=_rank)
    sentences = [_about_policy(policy, words) for policy in ranked[:MOST_CANDIDATES]]
    if (more := len(policies) - MOST_CANDIDATES) > 0:
        sentences.append(f"The tables have {more} more, which do no better.")
    value = with_interval(*logged, result.interval_factor)
    sentences += [
        f"Under what was done, the {words.measure}{words.aside} is {value}. "
        "Higher counts as better.",
        rests_on(result, len(policies[0].sites)),
        assumption,
    ]
    return Points("What we found", sentences)


def _rank(policy: PolicyResult) -> tuple[bool, bool, bool, float]:
    """The rules that were learned come first, in their own order."""
    if policy.rule == LEARNED:
        return False, False, False, 0.0
    return True, policy.verdict != "better", policy.difference is None, -(policy.difference or 0.0)


def _about_policy(policy: PolicyResult, words: Words) -> str:
    name = f"the {policy.name} rule" if policy.rule == LEARNED else f"'{policy.name}'"
    subject = name[0].upper() + name[1:]
    untold = f"Whether {name} is better or worse cannot be told from these data"
    difference = policy.difference
    if difference is None or policy.headline is None:
        return f"{untold}, since {policy.objection}."
    error = policy.difference_se
    ends = interval(difference, error, policy.interval_factor)
    size = rounded(abs(difference), error) + (" higher" if difference >= 0 else " lower")
    figure = f"{words.measure} would be {size}"
    if ends:
        figure += f" (95% interval of the difference: {ends})"
    if policy.verdict != "unclear":
        caveat = " But there is a warning about it." if policy.warnings else ""
        return f"{subject} is {policy.verdict} than what was done: {figure}.{caveat}"
    if policy.objection:
        return f"{untold}, since {policy.objection}. As it stands, {figure}."
    if difference == 0 and error == 0:
        return f"{subject} is neither better nor worse: in these data, it comes to what was done."
    return f"{untold}: {figure}."
