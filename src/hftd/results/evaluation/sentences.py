"""What an evaluation has found, in a sentence for each candidate."""

from collections.abc import Sequence

from hftd.display.blocks import Points, interval, rounded, with_interval
from hftd.results.captions import Words
from hftd.results.evaluation.rows import PolicyResult
from hftd.results.log_result import LogResult


def answer(
    result: LogResult,
    policies: Sequence[PolicyResult],
    logged: tuple[float, float | None],
    assumption: str,
) -> Points:
    """Return the sentences. `logged` is the logged policy's value, with its standard error."""
    words = Words.of(result)
    scope = f", {words.scope}," if words.scope else ""
    value = with_interval(*logged, result.interval_factor)
    sentences = [
        *(_about_policy(policy, words) for policy in policies),
        f"Under what was done, the {words.measure}{scope} is {value}. Higher counts as better.",
        assumption,
    ]
    return Points("What we found", sentences)


def _about_policy(policy: PolicyResult, words: Words) -> str:
    name = f"'{policy.name}'"
    difference = policy.difference
    error = policy.difference_se
    ends = interval(difference, error, policy.interval_factor)
    size = rounded(abs(difference), error) + (" higher" if difference >= 0 else " lower")
    figure = f"{words.measure} would be {size}"
    figure += f" (95% interval of the difference: {ends})" if ends else ""
    if policy.verdict != "unclear":
        caveat = " But there is a warning about it." if policy.warnings else ""
        return f"{name} is {policy.verdict} than what was done: {figure}.{caveat}"
    untold = f"Whether {name} is better or worse cannot be told from these data"
    if policy.objection:
        return f"{untold}, since {policy.objection}. By the model alone, {figure}."
    if difference == 0 and error == 0:
        return f"{name} is neither better nor worse: in these data, it comes to what was done."
    return f"{untold}: {figure}."
