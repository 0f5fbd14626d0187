"""Figures of a fit."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from hftd.reports.fit_summary import MODELS
from hftd.reports.style import Plot, finish, literal, look
from hftd.types import Json

MOST_SITES = 40


def fit(result: Json) -> list[Plot]:
    largest = sorted(result["sites"], key=lambda site: -site["transitions"])[:MOST_SITES]
    sites = [site for site in largest if site["start_value"] is not None]
    height = max(3.5, 1.2 + 0.22 * len(sites))
    order = "Sites are in order of size."
    if len(result["sites"]) > MOST_SITES:
        order += f" These are the {MOST_SITES} largest."
    panel = partial(_start_values, result=result, sites=sites)
    plots = [Plot("sites", "Start value by site", [panel], f"With 95% intervals. {order}", height)]
    if result["gaps"]:
        caption = (
            "The root mean square distance of the values from the pooled LSTD solution's, "
            "relative to those."
        )
        panel = partial(_convergence, gaps=result["gaps"])
        plots.append(Plot("convergence", "Convergence", [panel], caption))
    if result["calibration"]:
        rows = "Held-out rows" if result["holdout"] else "The rows that the model was fitted on"
        caption = (
            f"{rows}, of terminated episodes, binned by prediction. Larger dots hold more rows."
        )
        panel = partial(_calibration, bins=result["calibration"])
        plots.append(Plot("calibration", "Calibration", [panel], caption))
    held_out = result["holdout"]["sites"] if result["holdout"] else []
    by_name = {row["name"]: row for row in held_out if row["constant"]}
    if scored := [by_name[site["name"]] for site in sites if site["name"] in by_name]:
        caption = f"Further left is better; 1 is a constant prediction. {order}"
        panel = partial(_sharing, sites=scored)
        plots.append(Plot("sharing", "Held-out error by site", [panel], caption, height))
    return plots


def _name_rows(axes: Axes, sites: list[Json]) -> None:
    axes.set_yticks(range(len(sites)), [literal(site["name"], 18) for site in sites])
    axes.set_ylim(len(sites) - 0.4, -0.6)


def _start_values(axes: Axes, result: Json, sites: list[Json]) -> None:
    halves = [result["interval_factor"] * (site["start_value_se"] or 0) for site in sites]
    values = [site["start_value"] for site in sites]
    axes.errorbar(values, range(len(sites)), xerr=halves, linestyle="", **look(0))
    axes.axvline(result["start_value"], color="k", linestyle=":", label="all sites")
    _name_rows(axes, sites)
    finish(axes, "mean start value", "")


def _convergence(axes: Axes, gaps: list[float]) -> None:
    axes.semilogy(np.maximum(gaps, 1e-16), markevery=max(1, len(gaps) // 25), **look(0))
    axes.locator_params(axis="x", integer=True)
    finish(axes, "round", "relative distance")


def _calibration(axes: Axes, bins: list[Json]) -> None:
    rows = np.array([one["rows"] for one in bins])
    predicted = [one["predicted"] for one in bins]
    realised = [one["realised"] for one in bins]
    on_diagonal = (predicted[0], predicted[0])
    axes.axline(on_diagonal, slope=1, color="k", linestyle=":", label="perfect calibration")
    areas = 12 + 150 * np.sqrt(rows / rows.max())
    axes.scatter(predicted, realised, areas, color=look(0)["color"], alpha=0.8)
    finish(axes, "mean predicted value", "mean realised return")


def _sharing(axes: Axes, sites: list[Json]) -> None:
    constant_errors = [site["constant"] for site in sites]
    for index, model in enumerate(("shared", "own", "personalized")):
        ratios = np.array([site[model] for site in sites], float) / constant_errors
        heights = np.arange(len(sites)) + 0.2 * (index - 1)
        axes.plot(ratios, heights, linestyle="", label=MODELS[model], **look(index))
    axes.axvline(1, color="k", linestyle=":")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    _name_rows(axes, sites)
    finish(axes, "error relative to a constant's", "")
