"""Figures of runs, comparisons and sweeps."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from hftd.reports.style import COLOURS, Plot, finish, line_with_band, literal, look
from hftd.results.simulations.comparison import Comparison, MethodResult
from hftd.results.simulations.run import Curve, RunResult
from hftd.results.simulations.settings import ShownConfig, setting, short_name
from hftd.results.simulations.sweep import Sweep, SweepPoint, mean_and_error
from hftd.types import Json
from hftd.types.result import Array, Result

ERROR = "parameter error ‖θ − θ*‖²"
OWN_ERROR = "own error Σ pᵢ‖θᵢ − θᵢ*‖²"
COSTS = {
    "round": "round",
    "samples": "transitions, all agents",
    "bytes": "bytes sent, both ways",
    "time": "simulated time",
}
CURVES_PER_PANEL = 6
MOST_CURVES = 18
BANDS = "Bands are 95% intervals of the mean over the repeats."


class PredictedCurve(Curve):
    exact: bool


class Line(Result):
    """A curve with its label. A line of the reproduction has some of the other fields too."""

    label: str
    curve: Curve
    prediction: PredictedCurve | None = None
    limit_error: float | None = None
    true_curve: Curve | None = None
    whole_curve: Curve | None = None


class ValueImages(Result):
    """A result's `value_map`, with types."""

    labels: tuple[str, str]
    extent: tuple[float, float, float, float]
    images: dict[str, Array]


def run(result: RunResult) -> list[Plot]:
    curve = result.curve
    lines = [Line(label=ShownConfig.model_validate(result.config).training.method, curve=curve)]
    plots = _own_errors(lines) + value_maps("values", "Values", result.value_map)
    if curve.error:
        panel = partial(draw_curves, lines=lines)
        plots.insert(0, Plot("error", "Error", [panel], BANDS if curve.error_se else ""))
    return plots


def draw_curves(
    axes: Axes, lines: list[Line], title: str = "", limits: bool = False, measure: str = ERROR
) -> None:
    for index, line in enumerate(lines):
        curve = line.curve
        name = literal(short_name(line.label), 44)
        line_with_band(axes, curve.round, curve.error, curve.error_se, index, name)
    for index, line in enumerate(lines):
        if predicted := line.prediction:
            kind = "exact" if predicted.exact else "approximate"
            label = None if index else f"{kind} prediction"
            axes.plot(predicted.round, predicted.error, "k--", linewidth=0.8, label=label)
        if limits and line.limit_error is not None:
            label = f"θ∞ of {line.label}"
            colour = look(index)["color"]
            axes.axhline(line.limit_error, linestyle=":", color=colour, label=label)
    axes.locator_params(axis="x", nbins=5)
    finish(axes, "round", measure, title)


def value_maps(name: str, title: str, fields: Json | None) -> list[Plot]:
    if not fields:
        return []
    value_map = ValueImages.model_validate(fields)
    images = {key: image.T for key, image in value_map.images.items()}
    low = np.nanmin(list(images.values()))
    high = np.nanmax(list(images.values()))

    def draw(axes: Axes, key: str) -> None:
        shown = axes.imshow(
            images[key],
            "cividis",
            vmin=low,
            vmax=high,
            origin="lower",
            aspect="auto",
            extent=value_map.extent,
        )
        axes.figure.colorbar(shown, label="value")
        axes.set(xlabel=value_map.labels[0], ylabel=value_map.labels[1], title=key)
        axes.locator_params(nbins=5, integer=value_map.extent[0] == -0.5)
        if value_map.labels[1] == "row":
            axes.invert_yaxis()

    caption = "The mean model over the repeats, and the target. States without data are blank."
    return [Plot(name, title, [partial(draw, key=key) for key in images], caption)]


def compare(result: Comparison) -> list[Plot]:
    methods = [method for method in result.methods if method.curve and len(method.curve.round) > 1]
    if not methods:
        return []
    has_clock = ShownConfig.model_validate(result.config).training.clock is not None
    costs = [cost for cost in COSTS if cost != "time" or has_clock]
    limit = result.statistical_limit
    panels = [partial(_against_cost, methods=methods, cost=cost, limit=limit) for cost in costs]
    caption = f"{BANDS} lstd sends once, at the end; local and central send no updates."
    lines = [Line(label=method.method, curve=method.curve) for method in methods if method.curve]
    return [Plot("comparison", "Error against cost", panels, caption), *_own_errors(lines)]


def _against_cost(axes: Axes, methods: list[MethodResult], cost: str, limit: float | None) -> None:
    ends = []
    for index, method in enumerate(methods):
        curve = method.curve
        assert curve is not None
        name = literal(short_name(method.method))
        spent = np.array(getattr(curve, cost)[1:], float)
        ends.append(spent[-1])
        # A method without steps sends once, at the end.
        if cost == "bytes" and method.step_size is None:
            axes.plot(spent[-1], method.error or 0.0, linestyle="", label=name, **look(index, 8))
        elif spent[-1]:
            spread = curve.error_se and curve.error_se[1:]
            line_with_band(axes, spent, curve.error[1:], spread, index, name)
    if limit and cost in ("bytes", "time"):
        axes.axhline(limit, color="k", linestyle=":", label="statistical limit")
    elif limit:
        axes.plot([ends[0] / 100, ends[0]], [limit * 100, limit], "k:", label="statistical limit")
    axes.set(xscale="log", yscale="log")
    finish(axes, COSTS[cost], ERROR)


def _own_errors(lines: list[Line]) -> list[Plot]:
    against_own_solutions = [
        Line(
            label=line.label,
            curve=Curve(round=curve.round, error=errors, error_se=curve.own_error_se),
        )
        for line in lines
        if (errors := (curve := line.curve).own_error)
    ]
    if not against_own_solutions:
        return []
    caption = (
        f"The model that each agent uses, against the solution of its own environment. {BANDS}"
    )
    panel = partial(draw_curves, lines=against_own_solutions, measure=OWN_ERROR)
    return [Plot("own-error", "Error against each agent's own solution", [panel], caption)]


def sweep(result: Sweep) -> list[Plot]:
    points = [point for point in result.points if point.error is not None]
    if not points:
        return []
    panels = [partial(_final_errors, points=points, key=key) for key in result.keys[:3]]
    plots = [Plot("sweep", "Final error", panels, BANDS)]
    lines = [Line(label=_label(point), curve=point.curve) for point in points if point.curve]
    if lines:
        starts = range(0, min(len(lines), MOST_CURVES), CURVES_PER_PANEL)
        panels = [partial(draw_curves, lines=lines[at : at + CURVES_PER_PANEL]) for at in starts]
        caption = f"{BANDS} The first {MOST_CURVES} points." if len(lines) > MOST_CURVES else BANDS
        plots.append(Plot("curves", "Error by round", panels, caption))
    return plots


def _label(point: SweepPoint, without: str = "") -> str:
    return ", ".join(
        f"{key.rpartition('.')[2]} = {setting(value)}"
        for key, value in point.settings.items()
        if key != without
    )


def _final_errors(axes: Axes, points: list[SweepPoint], key: str) -> None:
    """Draw errors against one swept key, with a line for each combination of the others."""
    values = [point.settings[key] for point in points]
    numeric = all(type(value) in (int, float) for value in values)
    names = list(dict.fromkeys(map(setting, values)))
    lines: dict[str, list[tuple[float, float | None, float]]] = {}
    for point, value in zip(points, values, strict=True):
        position = value if numeric else names.index(setting(value))
        mean, error = mean_and_error(point)
        lines.setdefault(_label(point, key), []).append((position, mean, error or 0))
    for index, (name, line) in enumerate(list(lines.items())[: len(COLOURS)]):
        positions, means, errors = np.transpose(sorted(line))
        line_with_band(axes, positions, means, errors, index, literal(name, 44) or None)
    if not numeric:
        axes.set_xticks(range(len(names)), [literal(name, 16) for name in names], rotation=20)
    elif min(values) > 0 and max(values) >= 10 * min(values):
        axes.set_xscale("log")
    if numeric and len(names) <= 7:
        axes.set_xticks([float(name) for name in names], names)
        axes.set_xticks([], minor=True)
    title = f"the first {len(COLOURS)} lines" if len(lines) > len(COLOURS) else ""
    finish(axes, literal(key, 44), "final " + ERROR, title)
