"""An evaluation in plain sentences, for someone who did not run it."""

from collections.abc import Iterator

from hftd.reports import fit_words
from hftd.reports.blocks import Block, Points, interval, rounded
from hftd.reports.fit_words import Provenance, Words, with_interval
from hftd.types import Json


def title(result: Json) -> str:
    return f"What if we had acted otherwise? {Words.of(result['options']).title}"


def answer(result: Json, with_warnings: bool = False) -> Points:
    words = Words.of(result["options"])
    scope = f", {words.scope}," if words.scope else ""
    logged = with_interval(
        result["logged_value"], result["logged_value_se"], result["interval_factor"]
    )
    sentences = [
        *(_about_policy(policy, words) for policy in result["policies"]),
        f"Under what was done, the {words.measure}{scope} is {logged}. Higher counts as better.",
        result["assumption"],
        *(fit_words.about_warnings(result) if with_warnings else ()),
    ]
    return Points("What we found", sentences)


def _about_policy(policy: Json, words: Words) -> str:
    name = f"'{policy['name']}'"
    difference = policy["difference"]
    error = policy["difference_se"]
    ends = interval(difference, error, policy["interval_factor"])
    size = rounded(abs(difference), error) + (" higher" if difference >= 0 else " lower")
    figure = f"{words.measure} would be {size}"
    figure += f" (95% interval of the difference: {ends})" if ends else ""
    if policy["verdict"] != "unclear":
        doubt = " But there is a warning about it." if policy["warnings"] else ""
        return f"{name} is {policy['verdict']} than what was done: {figure}.{doubt}"
    untold = f"Whether {name} is better or worse cannot be told from these data"
    if policy["objection"]:
        return f"{untold}, since {policy['objection']}. By the model alone, {figure}."
    if difference == 0 and error == 0:
        return f"{name} is neither better nor worse: in these data, it comes to what was done."
    return f"{untold}: {figure}."


def small_print(result: Json, provenance: Provenance) -> list[Block]:
    sums = ["the names of actions", "the same sums under each candidate's weights"]
    if not result["options"].get("propensity"):
        sums.append("sums of features by action")
    assumptions = Points("Assumptions", list(_assumptions(result)))
    return [assumptions, *fit_words.about_the_source(result, provenance, sums)]


def _assumptions(result: Json) -> Iterator[str]:
    yield result["assumption"]
    yield (
        "The features capture the state, and an action has the same effect on it at all sites. "
        "The checks test this, as far as their noise allows."
    )
    yield "A candidate changes the actions alone. Episodes would start as they did."
    yield from fit_words.about_episodes(result)
    if len(result["policies"]) > 1:
        yield "Each interval is for one candidate. The best of many may owe its lead to chance."
    yield "Intervals are for these sites, and not for sites in general."
