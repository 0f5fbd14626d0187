"""The tables of a fit's summary, in the columns' own units."""

from collections.abc import Mapping, Sequence

from hftd.display.blocks import Table, interval, rounded
from hftd.results.captions import MOST_SITES, Words, compares_sites, up_to
from hftd.results.fit.curves import CauseResult, Curve
from hftd.results.fit.rows import (
    GroupResult,
    HoldoutResult,
    SiteResult,
    TermResult,
    difference_factor,
)
from hftd.results.log_result import LogResult, deployment_of, options_of

MOST_COEFFICIENTS = 60
MOST_TERMS = 30
EFFECTS_PER_TERM = 2
IMPORTANCE = (
    "A term's importance is the standard deviation of its part in the rows' values. "
    "Terms that overlap share an effect between them."
)
MODEL_LABELS = ("shared", "own", "personalised", "constant")

# By feature, its coefficient and the standard error of that.
Coefficients = Mapping[str, tuple[float, float | None]]


def headline(
    result: LogResult, start_value: float | None, error: float | None, caption: str
) -> Table:
    """Return what happened and what the model expects, whose standard error is `error`."""
    estimates = [
        ("what happened: mean return", result.mean_return, result.mean_return_se),
        ("what the model expects: mean start value", start_value, error),
    ]
    rows = [
        (label, f"{value:.6g}", interval(value, its_error, result.interval_factor), its_error)
        for label, value, its_error in estimates
        if value is not None
    ]
    header = ("", "estimate", "95% interval", "std. error")
    return Table(Words.of(result).title, header, rows, caption)


def _finest_error(rows: Sequence[SiteResult | GroupResult]) -> float | None:
    """Return the standard error by which all figures of a table are rounded alike."""
    return min((row.mean_return_se for row in rows if row.mean_return_se), default=None)


def group_table(groups: Sequence[GroupResult], has_model: bool) -> Table:
    """Return the table of the groups by one column."""
    column = groups[0].column
    finest = _finest_error(groups)
    rows = []
    for group in groups:
        observed = group.mean_return
        ends = interval(observed, group.mean_return_se, group.interval_factor, finest)
        row: list[object] = [group.level, group.episodes, rounded(observed, finest), ends]
        if group.level == group.reference:
            row += ["reference", ""]
        else:
            factor = difference_factor(group, groups)
            ends = interval(group.difference, group.difference_se, factor, finest)
            row += [rounded(group.difference, finest), ends]
        rows.append([*row, rounded(group.start_value if has_model else None, finest)])
    header = (column, "episodes", "observed", "95% interval", "difference", "95% interval")
    caption = (
        "Observed is the mean return, and the difference is in that. Expected is the model's start "
        "value. A difference is a description, not a cause."
    )
    return Table(f"Groups by '{column}'", (*header, "expected"), rows, caption)


def cause_table(
    result: LogResult, curve: Curve, causes: Sequence[CauseResult], groups: Sequence[GroupResult]
) -> Table:
    sets = [("all", causes, result.interval_factor)]
    sets += [(f"{row.column}={row.level}", row.causes, row.interval_factor) for row in groups]
    rows = [
        (
            name,
            cause.name,
            rounded(cause.incidence, cause.incidence_se),
            interval(cause.incidence, cause.incidence_se, factor),
        )
        for name, of_set, factor in sets
        for cause in of_set
    ]
    words = Words.of(result)
    title = f"Causes, {up_to(curve.time[-1], words.unit, words.origin)}"
    caption = "An incidence is the share that ends by a cause, where the others can come first."
    return Table(title, ("episodes", "cause", "incidence", "95% interval"), rows, caption, (0, 1))


def site_table(result: LogResult, all_sites: Sequence[SiteResult]) -> Table:
    sites = all_sites[:MOST_SITES]
    more = len(all_sites) - len(sites)
    rest = f" {more:,} more are in sites.csv." if more else ""
    if all(site.mean_return is None for site in sites):
        return _expected_at_sites(result, sites, rest)
    finest = _finest_error(sites)
    rows = [
        (
            site.name,
            site.episodes,
            *(
                rounded(value, finest)
                for value in (site.mean_return, site.start_value, site.excess)
            ),
            interval(site.excess, site.excess_se, site.interval_factor or 0, finest),
            rounded(site.shrunk_excess, finest),
        )
        for site in sites
    ]
    header = ("site", "episodes", "observed", "expected", "excess", "95% interval", "shrunk excess")
    advice = " Rank by the shrunk excess, which allows for chance."
    ranks = compares_sites(result) and not deployment_of(result).site
    caption = (
        "Observed is the site's mean return. Expected is the shared model's start value for its "
        "mix of cases. Excess is observed minus expected."
        f"{advice * ranks}{rest}"
    )
    return Table("Sites: observed against expected", header, rows, caption)


def _expected_at_sites(result: LogResult, sites: Sequence[SiteResult], rest: str) -> Table:
    rows = [
        (
            site.name,
            site.episodes,
            site.transitions,
            site.start_value,
            interval(site.start_value, site.start_value_se, result.interval_factor),
        )
        for site in sites
    ]
    header = ("site", "episodes", "transitions", "start value", "95% interval")
    caption = f"This is what the model expects of each site's cases, not what happened there.{rest}"
    return Table("Sites, under the shared model", header, rows, caption)


def coefficient_table(
    result: LogResult, coefficients: Coefficients, base_levels: Mapping[str, str]
) -> Table:
    rows = []
    for name, (value, error) in coefficients.items():
        rows.append((name, value, error, interval(value, error, result.interval_factor)))
    caption = []
    if base_levels:
        levels = ", ".join(f"{column}={level}" for column, level in base_levels.items())
        caption.append(f"Base levels, which the others are measured from: {levels}.")
    if options_of(result).history:
        caption.append("The features of the history overlap, so only their sum has a meaning.")
    elif options_of(result).horizon:
        caption.append("These are the effects at an episode's start. They change with time.")
    if (more := len(rows) - MOST_COEFFICIENTS) > 0:
        caption.append(f"{more:,} more are in coefficients.csv.")
    header = ("feature", "coefficient", "std. error", "95% interval")
    title = "Coefficients, in the columns' own units"
    return Table(title, header, rows[:MOST_COEFFICIENTS], " ".join(caption))


def term_table(all_terms: Sequence[TermResult]) -> Table:
    terms = all_terms[:MOST_TERMS]
    rows = [(term.name, term.features, f"{term.importance:.3g}") for term in terms]
    more = len(all_terms) - len(terms)
    caption = IMPORTANCE + (f" {more:,} more terms are in result.json." if more else "")
    return Table(
        "Terms, the most important first", ("term", "features", "importance"), rows, caption
    )


def largest_effects(
    result: LogResult, all_terms: Sequence[TermResult], coefficients: Coefficients
) -> Table:
    rows = []
    for term in all_terms[:MOST_TERMS]:
        for name in list(term.largest)[:EFFECTS_PER_TERM]:
            value, error = coefficients[name]
            ends = interval(value, error, result.interval_factor)
            rows.append((name, rounded(value, error), ends))
    at_start = " They are those at an episode's start." * bool(options_of(result).horizon)
    caption = (
        f"The largest of many effects owe some of their size to chance.{at_start} "
        f"All {len(coefficients):,} are in coefficients.csv."
    )
    header = ("feature", "coefficient", "95% interval")
    return Table("Each term's largest effects, in the columns' own units", header, rows, caption)


def holdout_table(result: LogResult, holdout: HoldoutResult) -> Table:
    rows = [
        (row.name, row.sharing, row.shared, row.own, row.personalized, row.constant, row.rows)
        for row in holdout.sites + holdout.groups
    ]
    caption = (
        "Root mean squared error against the held-out returns "
        f"(holdout: {options_of(result).holdout}). "
        "The verdict compares shared with own, at two standard errors."
    )
    if completed := holdout.completed_episodes:
        caption += (
            f" Censored episodes ({completed:,}) count their rewards so far, and then the mean of "
            "those two models' values, so all errors are smaller than against whole returns."
        )
    header = ("site", "sharing", *MODEL_LABELS, "rows")
    return Table("Does sharing help?", header, rows, caption)
