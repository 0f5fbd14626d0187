"""The page of a fit: the answer first, then its figures, the tables and the small print."""

from collections.abc import Iterator
from dataclasses import replace

from hftd.display.blocks import Block, Points, Table, interval, rounded, with_interval
from hftd.display.summary import blocks_of
from hftd.errors import listing
from hftd.reports.fit.comparisons import LIMIT_99_8, excess_z_score
from hftd.reports.fit.plots import fit_plots
from hftd.reports.page import page_files, settings_block
from hftd.reports.small_print import about_episodes, about_the_source, about_warnings
from hftd.reports.style import Plot
from hftd.results.captions import Words, compares_sites, site_count
from hftd.results.fit.result import FitResult, took_rounds
from hftd.results.fit.rows import difference_factor
from hftd.results.log_result import deployment_of

MOST_DIFFERENCES = 6


def fit_report(result: FitResult) -> dict[str, bytes]:
    """Return the report's files, by name."""
    plots = fit_plots(result)
    headline, *tables = blocks_of(result)
    assert isinstance(headline, Table)
    content: list[Block | Plot] = [
        *(plot for plot in plots if not plot.technical),
        replace(headline, title="The figures in full"),
        *tables,
        *(plot for plot in plots if plot.technical),
        Points("Assumptions", list(assumptions(result))),
        *about_the_source(result, ["changes to the model"] * took_rounds(result)),
        settings_block(result.options, folded=True),
    ]
    return page_files(Words.of(result).title, result.warnings, content, answer(result))


def answer(result: FitResult) -> Points:
    words = Words.of(result)
    sentences = [*_overall(result, words), *_about_groups(result), *_about_sites(result)]
    return Points("What we found", [*sentences, *about_warnings(result)])


def _overall(result: FitResult, words: Words) -> Iterator[str]:
    factor = result.interval_factor
    scope = f", {words.scope}," if words.scope else ""
    expected = with_interval(result.start_value, result.start_value_se, factor)
    if result.mean_return is None:
        yield (
            f"On average, the model expects the {words.measure}{scope} to be {expected}. "
            "There is no observed average to set beside that."
        )
    else:
        observed = with_interval(result.mean_return, result.mean_return_se, factor)
        yield f"On average, the {words.measure}{scope} came to {observed}."
        yield f"From how each {words.episode} began, the model expects {expected}."
    each = "" if words.episode == "episode" else f", one per {words.episode},"
    sites = site_count(result, len(result.sites))
    basis = f"This rests on {result.episodes:,} episodes{each} at {sites:,} site"
    basis += "." if sites == 1 else "s."
    if censored := result.censored_rows:
        basis += f" Of these, {censored:,} were not seen to their end, and count as far as seen."
    yield basis


def _about_groups(result: FitResult) -> Iterator[str]:
    groups = result.groups
    compared = [row for row in groups if row.level != row.reference and row.difference is not None]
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
        yield f"The table of groups has {more:,} more comparisons."


def _about_sites(result: FitResult) -> Iterator[str]:
    judged = [(site, z) for site in result.sites if (z := excess_z_score(site)) is not None]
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
            yield f"Sites clearly {side} what their mix of cases predicts: {listing(named)}."
    if all(abs(z) <= LIMIT_99_8 for _, z in judged):
        yield "No site is clearly above or below what its mix of cases predicts."


def assumptions(result: FitResult) -> Iterator[str]:
    yield from about_episodes(result)
    yield (
        "What is expected of a site allows only for the model's features. Any other difference "
        "between its cases and the others' shows as its excess."
    )
    yield "The figures describe what was done in these data. A difference does not prove a cause."
    yield "Intervals are for these sites, and not for sites in general."
