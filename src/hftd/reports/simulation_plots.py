"""Figures of runs, comparisons, sweeps and the reproduction."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from hftd.core.types import Json
from hftd.reports.simulation_summaries import mean_and_error, setting
from hftd.reports.style import COLOURS, Plot, finish, line_with_band, literal, look

ERROR = "parameter error ‖θ − θ*‖²"
BANDS = "Bands are 95% intervals of the mean over the repeats."


def run(result: Json) -> list[Plot]:
    curve, method = result["curve"], result["config"]["training"]["method"]
    plots = _value_maps("values", "Values", result["value_map"])
    if curve["round"]:
        panel = partial(_curves, lines=[{"label": method, "curve": curve}])
        plots.insert(0, Plot("error", "Error", [panel], BANDS if curve["error_se"] else ""))
    return plots


def _curves(axes: Axes, lines: list[Json], title: str = "", limits: bool = False) -> None:
    for index, line in enumerate(lines):
        curve = line["curve"]
        line_with_band(
            axes,
            curve["round"],
            curve["error"],
            curve["error_se"],
            index,
            literal(line["label"], 44),
        )
    for index, line in enumerate(lines):
        if predicted := line.get("prediction"):
            label = ("exact" if predicted["exact"] else "approximate") + " prediction"
            axes.plot(
                predicted["round"],
                predicted["error"],
                "k--",
                linewidth=0.8,
                label=None if index else label,
            )
        if limits:
            label = f"θ∞ of {line['label']}"
            axes.axhline(
                line["limit_error"], linestyle=":", color=look(index)["color"], label=label
            )
    axes.locator_params(axis="x", nbins=5)
    finish(axes, "round", ERROR, title)


def _value_maps(name: str, title: str, value_map: Json | None) -> list[Plot]:
    if not value_map:
        return []
    images = {key: np.array(image, float).T for key, image in value_map["images"].items()}
    low, high = np.nanmin(list(images.values())), np.nanmax(list(images.values()))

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
    methods = [
        method
        for method in result["methods"]
        if method["curve"] and len(method["curve"]["round"]) > 1
    ]
    if not methods:
        return []

    def draw(axes: Axes, total: str | None, label: str) -> None:
        for index, method in enumerate(methods):
            curve, name = method["curve"], method["method"]
            share = np.array(curve["round"][1:]) / curve["round"][-1]
            end = method[total] if total else curve["round"][-1]
            if total == "bytes_sent" and name == "lstd":
                axes.plot(
                    end,
                    method["error"],
                    linestyle="",
                    label=name,
                    **look(index, 8),
                )
            elif end:
                spread = curve["error_se"] and curve["error_se"][1:]
                line_with_band(axes, share * end, curve["error"][1:], spread, index, literal(name))
        if (limit := result["statistical_limit"]) and total == "bytes_sent":
            axes.axhline(limit, color="k", linestyle=":", label="statistical limit")
        elif limit:
            axes.plot([end / 100, end], [limit * 100, limit], "k:", label="statistical limit")
        axes.set(xscale="log", yscale="log")
        finish(axes, label, ERROR)

    scales = (
        (None, "round"),
        ("transitions", "transitions, all agents"),
        ("bytes_sent", "bytes sent, both ways"),
    )
    caption = f"{BANDS} lstd sends once, at the end; local and central send no updates."
    return [
        Plot(
            "comparison",
            "Error against cost",
            [partial(draw, total=t, label=x) for t, x in scales],
            caption,
        )
    ]


def sweep(result: Json) -> list[Plot]:
    points = [point for point in result["points"] if point["error"] is not None]
    if not points:
        return []

    def label(point: Json, without: str = "") -> str:
        settings = (
            f"{k.rpartition('.')[2]} = {setting(v)}"
            for k, v in point["settings"].items()
            if k != without
        )
        return ", ".join(settings)

    def against(axes: Axes, key: str) -> None:
        values = [point["settings"][key] for point in points]
        numeric = all(type(value) in (int, float) for value in values)
        names = list(dict.fromkeys(map(setting, values)))
        lines: dict[str, list[tuple[float, float | None, float]]] = {}
        for point, value in zip(points, values, strict=True):
            mean, error = mean_and_error(point)
            lines.setdefault(label(point, key), []).append(
                (value if numeric else names.index(setting(value)), mean, error or 0)
            )
        for index, (name, line) in enumerate(list(lines.items())[: len(COLOURS)]):
            x, means, errors = np.transpose(sorted(line))
            line_with_band(axes, x, means, errors, index, literal(name, 44) or None)
        if not numeric:
            axes.set_xticks(range(len(names)), [literal(name, 16) for name in names], rotation=20)
        elif min(values) > 0 and max(values) >= 10 * min(values):
            axes.set_xscale("log")
        if numeric and len(names) <= 7:
            axes.set_xticks([float(name) for name in names], names)
            axes.set_xticks([], minor=True)
        finish(
            axes,
            literal(key, 44),
            "final " + ERROR,
            f"the first {len(COLOURS)} lines" * (len(lines) > len(COLOURS)),
        )

    plots = [
        Plot(
            "sweep", "Final error", [partial(against, key=key) for key in result["keys"][:3]], BANDS
        )
    ]
    if lines := [{"label": label(p), "curve": p["curve"]} for p in points if p["curve"]]:
        panels = [
            partial(_curves, lines=lines[at : at + 6]) for at in range(0, min(len(lines), 18), 6)
        ]
        plots.append(
            Plot(
                "curves",
                "Error by round",
                panels,
                BANDS + " The first 18 points." * (len(lines) > 18),
            )
        )
    return plots


def reproduce(result: Json) -> list[Plot]:
    plots = [
        Plot(
            figure["name"],
            figure["title"],
            [
                partial(_curves, lines=lines, title=title, limits=figure["name"] == "averaging")
                for title, lines in figure["panels"].items()
            ],
            f"{result['config']['repeats']} repeats. {BANDS}",
        )
        for figure in result["figures"]
    ]

    def speed_up(axes: Axes) -> None:
        for index, method in enumerate(
            dict.fromkeys(point["method"] for point in result["speed_up"])
        ):
            own = [point for point in result["speed_up"] if point["method"] == method]
            agents, error, spread, predicted = (
                [p[key] for p in own] for key in ("agents", "error", "error_se", "predicted")
            )
            line_with_band(axes, agents, error, spread, index, method)
            axes.plot(
                agents, predicted, "k--", linewidth=0.8, label="prediction" if index else None
            )
        axes.plot(agents, 5 * error[0] / np.array(agents), "k:", label="slope 1/N")
        axes.set_xscale("log")
        finish(axes, "agents N", "final " + ERROR)

    plots.append(Plot("speed-up", "Speed-up in the number of agents (Garnet)", [speed_up], BANDS))
    for task in result["tasks"]:
        plots += _value_maps(
            f"{task['task']}-values", f"Values of the {task['task']} task", task["value_map"]
        )
    return plots
