"""What a fit has found, in sentences: one headline, and then what stands out."""

from collections.abc import Iterator, Sequence

from hftd.display.blocks import interval, rounded, two_digits, with_interval
from hftd.errors import listing
from hftd.results.captions import Words, compares_sites, up_to
from hftd.results.fit.curves import CauseResult, Curve
from hftd.results.fit.rows import (
    LIMIT_99_8,
    GroupResult,
    HoldoutResult,
    SiteResult,
    TermResult,
    difference_factor,
    excess_z_score,
)
from hftd.results.fit.tables import Coefficients
from hftd.results.log_result import LogResult, deployment_of, options_of

MOST_DIFFERENCES = 4
MOST_EFFECTS = 3
MOST_NAMED = 5
# As a share of the importance of the first.
SLIGHT_DRIVER = 0.05


def headline(result: LogResult, start_value: float, start_value_se: float | None) -> str:
    """Return what happened, or what the model expects where censoring hides that."""
    words = Words.of(result)
    measure = f"{words.measure}{words.aside}"
    if result.mean_return is not None:
        observed = with_interval(result.mean_return, result.mean_return_se, result.interval_factor)
        return f"On average, the {measure} came to {observed}."
    if result.model.flaw:
        return f"The average {measure} cannot be told from these data."
    expected = with_interval(start_value, start_value_se, result.interval_factor)
    aside = " There is no observed average to set beside that." * (not result.model.design.history)
    return f"On average, the model expects the {measure} to be {expected}.{aside}"


def about_history(result: LogResult) -> Iterator[str]:
    if result.model.design.history and result.mean_return is None:
        yield (
            f"No {Words.of(result).episode} was observed that long, so this rests on an "
            "assumption: that a history tells what comes next in the same way at later ages."
        )


def about_causes(
    result: LogResult, curve: Curve | None, causes: Sequence[CauseResult]
) -> Iterator[str]:
    factor = result.interval_factor
    shares = [
        f"'{cause.name}', {with_interval(cause.incidence, cause.incidence_se, factor)}"
        for cause in causes
        if cause.incidence is not None
    ]
    if curve and shares:
        words = Words.of(result)
        span = up_to(curve.time[-1], words.unit, words.origin)
        yield f"The shares that end by each cause {span}: {'; '.join(shares)}."


def about_groups(groups: Sequence[GroupResult]) -> Iterator[str]:
    """Yield the comparisons of groups, the clearest first if there are too many."""
    compared = [row for row in groups if row.level != row.reference and row.difference is not None]
    if len(compared) > MOST_DIFFERENCES:
        compared.sort(
            key=lambda row: -abs(row.difference or 0) / (row.difference_se or float("inf"))
        )
    for group in compared[:MOST_DIFFERENCES]:
        difference = group.difference or 0.0
        error = group.difference_se
        factor = difference_factor(group, groups)
        verdict = "That could be chance."
        if error and abs(difference) > factor * error:
            verdict = "That is more than chance explains."
        size = rounded(abs(difference), error) + (" higher" if difference >= 0 else " lower")
        ends = interval(difference, error, factor)
        yield (
            f"Where {group.column} is {group.level}, the average is {size} than where it is "
            f"{group.reference}"
            + (f" (95% interval of the difference: {ends}). {verdict}" if ends else ".")
        )
    if (more := len(compared) - MOST_DIFFERENCES) > 0:
        yield f"The table of groups has {more:,} more comparisons, which are less clear."


def about_sites(result: LogResult, sites: Sequence[SiteResult]) -> Iterator[str]:
    judged = [(site, z) for site in sites if (z := excess_z_score(site)) is not None]
    for site, _ in judged:
        if site.name == deployment_of(result).site:
            excess = with_interval(site.excess or 0, site.excess_se, site.interval_factor or 0)
            yield f"At {site.name}, what happened less what its mix of cases predicts is {excess}."
    if len(judged) < 2 or not compares_sites(result):
        return
    judged.sort(key=lambda pair: -abs(pair[0].shrunk_excess or 0))
    for side, sign in (("above", 1), ("below", -1)):
        named = [
            f"{site.name} (by {rounded(abs(site.excess or 0), site.excess_se)})"
            for site, z in judged
            if sign * z > LIMIT_99_8
        ]
        if named:
            names = listing(named, MOST_NAMED)
            yield f"Sites clearly {side} what their mix of cases predicts: {names}."
    if all(abs(z) <= LIMIT_99_8 for _, z in judged):
        yield "No site is clearly above or below what its mix of cases predicts."


def about_effects(
    result: LogResult, coefficients: Coefficients, terms: Sequence[TermResult]
) -> Iterator[str]:
    if terms and options_of(result).auto:
        drivers = (
            f"{term.name.replace(':', ' with ')} (±{two_digits(term.importance)})"
            for term in terms[:MOST_NAMED]
            if term.importance >= SLIGHT_DRIVER * terms[0].importance
        )
        yield f"The main drivers, with how far each typically moves a value: {', '.join(drivers)}."
        return
    if terms:
        names = ", ".join(term.name for term in terms[:MOST_NAMED])
        yield f"Of its {result.features:,} features, the model relies most on: {names}."
        return
    if result.model.design.history:
        return  # Its features overlap, so none says much by itself.
    clear = [
        (abs(value) / error, f"{name}, {with_interval(value, error, result.interval_factor)}")
        for name, (value, error) in coefficients.items()
        if name != "intercept" and error and abs(value) > result.interval_factor * error
    ]
    if effects := [effect for _, effect in sorted(clear, reverse=True)[:MOST_EFFECTS]]:
        yield f"The model's clearest coefficients: {'; '.join(effects)}."


def about_sharing(holdout: HoldoutResult) -> Iterator[str]:
    by_verdict = {
        verdict: [site.name for site in holdout.sites if site.sharing == verdict]
        for verdict in ("helps", "hurts")
    }
    clear = [
        f"{verdict} {listing(names, MOST_NAMED)}" for verdict, names in by_verdict.items() if names
    ]
    if holdout.sites:
        outcome = "; and ".join(clear) or "makes no clear difference"
        yield f"On held-out episodes, sharing {outcome}."
