"""Figures of runs, comparisons, sweeps and the reproduction."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from hftd.reports.simulation_summaries import mean_and_error, setting, short_name
from hftd.reports.style import COLOURS, Plot, finish, line_with_band, literal, look
from hftd.types import Floats, Json

ERROR = "parameter error ‖θ − θ*‖²"
OWN_ERROR = "own error Σ pᵢ‖θᵢ − θᵢ*‖²"
TRUE_ERROR = "squared error against true values"
COSTS = {
    "round": "round",
    "samples": "transitions, all agents",
    "bytes": "bytes sent, both ways",
    "time": "simulated time",
}
CURVES_PER_PANEL = 6
MOST_CURVES = 18
BANDS = "Bands are 95% intervals of the mean over the repeats."


def run(result: Json) -> list[Plot]:
    curve = result["curve"]
    method = result["config"]["training"]["method"]
    lines = [{"label": method, "curve": curve}]
    plots = _own_errors(lines) + _value_maps("values", "Values", result["value_map"])
    if curve["error"]:
        panel = partial(_curves, lines=lines)
        plots.insert(0, Plot("error", "Error", [panel], BANDS if curve["error_se"] else ""))
    return plots


def _curves(
    axes: Axes, lines: list[Json], title: str = "", limits: bool = False, measure: str = ERROR
) -> None:
    for index, line in enumerate(lines):
        curve = line["curve"]
        name = literal(short_name(line["label"]), 44)
        line_with_band(axes, curve["round"], curve["error"], curve["error_se"], index, name)
    for index, line in enumerate(lines):
        if predicted := line.get("prediction"):
            kind = "exact" if predicted["exact"] else "approximate"
            label = None if index else f"{kind} prediction"
            axes.plot(predicted["round"], predicted["error"], "k--", linewidth=0.8, label=label)
        if limits:
            label = f"θ∞ of {line['label']}"
            colour = look(index)["color"]
            axes.axhline(line["limit_error"], linestyle=":", color=colour, label=label)
    axes.locator_params(axis="x", nbins=5)
    finish(axes, "round", measure, title)


def _value_maps(name: str, title: str, value_map: Json | None) -> list[Plot]:
    if not value_map:
        return []
    images = {key: np.array(image, float).T for key, image in value_map["images"].items()}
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
            extent=value_map["extent"],
        )
        axes.figure.colorbar(shown, label="value")
        axes.set(xlabel=value_map["labels"][0], ylabel=value_map["labels"][1], title=key)
        axes.locator_params(nbins=5, integer=value_map["extent"][0] == -0.5)
        if value_map["labels"][1] == "row":
            axes.invert_yaxis()

    caption = "The mean model over the repeats, and the target. States without data are blank."
    return [Plot(name, title, [partial(draw, key=key) for key in images], caption)]


def compare(result: Json) -> list[Plot]:
    with_curves = [method for method in result["methods"] if method["curve"]]
    methods = [method for method in with_curves if len(method["curve"]["round"]) > 1]
    if not methods:
        return []
    costs = [cost for cost in COSTS if cost != "time" or "clock" in result["config"]["training"]]
    limit = result["statistical_limit"]
    panels = [partial(_against_cost, methods=methods, cost=cost, limit=limit) for cost in costs]
    caption = f"{BANDS} lstd sends once, at the end; local and central send no updates."
    plots = [Plot("comparison", "Error against cost", panels, caption)]
    lines = [{"label": own["method"], "curve": own["curve"]} for own in methods]
    return plots + _own_errors(lines)


def _against_cost(axes: Axes, methods: list[Json], cost: str, limit: float | None) -> None:
    ends = []
    for index, method in enumerate(methods):
        curve = method["curve"]
        name = literal(short_name(method["method"]))
        spent = _spent(method, cost)[1:]
        ends.append(spent[-1])
        # A method without steps sends once, at the end.
        if cost == "bytes" and method["step_size"] is None:
            axes.plot(spent[-1], method["error"], linestyle="", label=name, **look(index, 8))
        elif spent[-1]:
            spread = curve["error_se"] and curve["error_se"][1:]
            line_with_band(axes, spent, curve["error"][1:], spread, index, name)
    if limit and cost in ("bytes", "time"):
        axes.axhline(limit, color="k", linestyle=":", label="statistical limit")
    elif limit:
        axes.plot([ends[0] / 100, ends[0]], [limit * 100, limit], "k:", label="statistical limit")
    axes.set(xscale="log", yscale="log")
    finish(axes, COSTS[cost], ERROR)


def _spent(method: Json, cost: str) -> Floats:
    """A curve from an earlier release has only its totals, which grew evenly."""
    curve = method["curve"]
    if cost in curve:
        return np.array(curve[cost], float)
    total = method["transitions" if cost == "samples" else "bytes_sent"]
    return np.asarray(np.array(curve["round"]) / curve["round"][-1] * total)


def _own_errors(lines: list[Json]) -> list[Plot]:
    own_lines = [
        line
        | {"curve": {**curve, "error": curve["own_error"], "error_se": curve.get("own_error_se")}}
        for line in lines
        if "own_error" in (curve := line["curve"])
    ]
    if not own_lines:
        return []
    caption = (
        f"The model that each agent uses, against the solution of its own environment. {BANDS}"
    )
    panel = partial(_curves, lines=own_lines, measure=OWN_ERROR)
    return [Plot("own-error", "Error against each agent's own solution", [panel], caption)]


def sweep(result: Json) -> list[Plot]:
    points = [point for point in result["points"] if point["error"] is not None]
    if not points:
        return []
    panels = [partial(_final_errors, points=points, key=key) for key in result["keys"][:3]]
    plots = [Plot("sweep", "Final error", panels, BANDS)]
    lines = [
        {"label": _label(point), "curve": point["curve"]} for point in points if point["curve"]
    ]
    if lines:
        starts = range(0, min(len(lines), MOST_CURVES), CURVES_PER_PANEL)
        panels = [partial(_curves, lines=lines[at : at + CURVES_PER_PANEL]) for at in starts]
        caption = f"{BANDS} The first {MOST_CURVES} points." if len(lines) > MOST_CURVES else BANDS
        plots.append(Plot("curves", "Error by round", panels, caption))
    return plots


def _label(point: Json, without: str = "") -> str:
    return ", ".join(
        f"{key.rpartition('.')[2]} = {setting(value)}"
        for key, value in point["settings"].items()
        if key != without
    )


def _final_errors(axes: Axes, points: list[Json], key: str) -> None:
    """Against one swept key, with a line for each combination of the others."""
    values = [point["settings"][key] for point in points]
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


def reproduce(result: Json) -> list[Plot]:
    caption = f"{result['config']['repeats']} repeats. {BANDS}"
    plots = []
    for figure in result["figures"]:
        line = next(iter(figure["panels"].values()))[0]
        measure = "‖θ − θ*‖², without rare tiles" if "whole_curve" in line else ERROR
        curves = partial(_curves, limits=figure["name"] == "averaging", measure=measure)
        panels = [partial(curves, lines=own, title=name) for name, own in figure["panels"].items()]
        plots.append(Plot(figure["name"], figure["title"], panels, caption))
        if "true_curve" in line and not figure["ours"]:
            plots.append(_against_true_values(figure, caption))
    panel = partial(_speed_up, points=result["speed_up"])
    title = "Ours: speed-up in the number of agents (Garnet)"
    plots.append(Plot("speed-up", title, [panel], BANDS))
    for task in result["tasks"]:
        name = task["task"]
        plots += _value_maps(
            f"{name}-values", f"Ours: values of the {name} task", task["value_map"]
        )
    return plots


def _against_true_values(figure: Json, caption: str) -> Plot:
    panels = [
        partial(
            _curves,
            lines=[{"label": line["label"], "curve": line["true_curve"]} for line in lines],
            title=name,
            measure=TRUE_ERROR,
        )
        for name, lines in figure["panels"].items()
    ]
    title = f"Ours: the same runs against the true values ({figure['title']})"
    return Plot(f"{figure['name']}-true", title, panels, caption)


def _speed_up(axes: Axes, points: list[Json]) -> None:
    methods = dict.fromkeys(point["method"] for point in points)
    for index, method in enumerate(methods):
        own = [point for point in points if point["method"] == method]
        agents = [point["agents"] for point in own]
        errors = [point["error"] for point in own]
        line_with_band(axes, agents, errors, [point["error_se"] for point in own], index, method)
        predicted = [point["predicted"] for point in own]
        axes.plot(agents, predicted, "k--", linewidth=0.8, label="prediction" if index else None)
    axes.plot(agents, 5 * errors[0] / np.array(agents), "k:", label="slope 1/N")
    axes.set_xscale("log")
    finish(axes, "agents N", "final " + ERROR)
