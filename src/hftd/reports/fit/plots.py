"""Figures of a fit."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from hftd.reports.fit.comparisons import comparisons, largest_sites
from hftd.reports.fit.curves import curve_plots
from hftd.reports.fit.terms import term_plots
from hftd.reports.style import Plot, finish, look, name_rows, rows_height
from hftd.results.fit.result import FitResult, took_rounds
from hftd.results.fit.rows import CalibrationBin, HeldOut, TermResult
from hftd.results.fit.tables import IMPORTANCE, MODEL_LABELS, MOST_TERMS
from hftd.results.log_result import options_of

# The mean of fewer rows is mostly noise.
SMALLEST_BIN = 10


def fit_plots(result: FitResult) -> list[Plot]:
    plots = [*curve_plots(result), *comparisons(result)]
    if result.calibration:
        panel = partial(_calibration, bins=result.calibration)
        title = "Calibration: do predictions come true?"
        plots.append(Plot("calibration", title, [panel], _calibration_caption(result)))
    sites, remark = largest_sites(result)
    held_out = result.holdout.sites if result.holdout else []
    by_name = {row.name: row for row in held_out if row.constant}
    if scored := [by_name[site.name] for site in sites if site.name in by_name]:
        caption = (
            f"Further left is better; 1 is a constant prediction. Large sites come first.{remark}"
        )
        panel = partial(_sharing, sites=scored)
        height = max(3.5, rows_height(len(scored)))
        plots.append(Plot("sharing", "Held-out error by site", [panel], caption, height))
    if (terms := result.terms) and not result.model.flaw:
        panel = partial(_importance, terms=terms[:MOST_TERMS])
        height = rows_height(len(terms[:MOST_TERMS]))
        plots.append(Plot("terms", "What the model relies on", [panel], IMPORTANCE, height))
        plots += term_plots(result) if options_of(result).auto else ()
    if took_rounds(result):
        line = "a cautious estimate of the" if result.method == "hftd-wide" else "the"
        caption = (
            f"The line is {line} model's distance from the one that pooled rows would give, "
            "relative to that. It should fall to near zero."
        )
        panel = partial(_convergence, gaps=result.gaps)
        plots.append(Plot("convergence", "Convergence", [panel], caption, 2.8, technical=True))
    return plots


def _calibration_caption(result: FitResult) -> str:
    cases = "episodes" if result.model.design.clock else "rows"
    cases = "moments" if options_of(result).history else cases
    source = "held out from the fit" if result.holdout else "those that the model was fitted on"
    caption = (
        f"Each dot gathers {cases} with a like prediction, and larger dots hold more. Near the "
        f"dotted line, what was predicted came true on average. The {cases} are {source}."
    )
    if result.censored_rows:
        caption += " Censored episodes are completed by the model, so this check is weaker."
    return caption


def _convergence(axes: Axes, gaps: list[float]) -> None:
    axes.semilogy(np.maximum(gaps, 1e-16), markevery=max(1, len(gaps) // 25), **look(0))
    axes.locator_params(axis="x", integer=True)
    finish(axes, "round", "relative distance")


def _importance(axes: Axes, terms: list[TermResult]) -> None:
    axes.barh(range(len(terms)), [term.importance for term in terms], color=look(0)["color"])
    name_rows(axes, [term.name for term in terms])
    finish(axes, "importance, in the return's units", "")


def _calibration(axes: Axes, bins: list[CalibrationBin]) -> None:
    bins = [one for one in bins if one.rows >= SMALLEST_BIN] or bins
    rows = np.array([one.rows for one in bins])
    predicted = [one.predicted for one in bins]
    realised = [one.realised for one in bins]
    on_diagonal = (predicted[0], predicted[0])
    axes.axline(on_diagonal, slope=1, color="k", linestyle=":", label="perfect calibration")
    areas = 12 + 150 * np.sqrt(rows / rows.max())
    axes.scatter(predicted, realised, areas, color=look(0)["color"], alpha=0.8)
    finish(axes, "predicted, on average", "observed, on average")


def _sharing(axes: Axes, sites: list[HeldOut]) -> None:
    errors = np.array([(site.shared, site.own, site.personalized) for site in sites], float)
    constant_errors = np.array([site.constant for site in sites], float)
    for index, ratios in enumerate(errors.T / constant_errors):
        heights = np.arange(len(sites)) + 0.2 * (index - 1)
        axes.plot(ratios, heights, linestyle="", label=MODEL_LABELS[index], **look(index))
    axes.axvline(1, color="k", linestyle=":")
    # On a shorter range, a logarithmic axis would have only one tick.
    if axes.dataLim.xmax >= 4 * axes.dataLim.xmin:
        axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    name_rows(axes, [site.name for site in sites])
    finish(axes, "error relative to a constant's", "")
