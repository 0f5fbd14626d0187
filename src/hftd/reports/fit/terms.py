"""Figures of what `--auto` has learned: a curve, some levels or a heat map for each main term."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from hftd.display.blocks import shown, two_digits
from hftd.reports.style import Panel, Plot, finish, literal, look, name_rows, rows_height
from hftd.results.fit.result import FitResult
from hftd.results.fit.shapes import Axis, Shape, shape_of
from hftd.text.escaping import printable
from hftd.types import Floats

MOST_SHAPES = 8
MOST_TICKS = 9
CONTRIBUTION = "contribution to the value"
ABOUT_ALL = (
    "A term's contribution is what it adds to the value of an average row. Terms that share a "
    "column act together, and columns that go together may split an effect between them."
)
ABOUT_CURVES = "Bands and bars are 95% intervals."
ABOUT_MAPS = "A dot marks a cell whose 95% interval includes 0. Grey cells had too few rows."


def term_plots(result: FitResult) -> Iterator[Plot]:
    """Yield the figures of the most important terms, in that order."""
    found = ((term.name, shape_of(result.model, term.name)) for term in result.terms)
    shapes = [(name, shape) for name, shape in found if shape][:MOST_SHAPES]
    at_start = " These are the effects at an episode's start." * bool(result.model.design.clock)
    for rank, (name, shape) in enumerate(shapes, 1):
        caption = ABOUT_CURVES if len(shape.axes) == 1 else ABOUT_MAPS
        caption += f" {ABOUT_ALL}{at_start}" * (rank == 1)
        rows = max((len(axis.labels or ()) for axis in shape.axes), default=0)
        title = printable(name.replace(":", " with "))
        yield Plot(f"term-{rank}", title, _panels(shape), caption, max(3.2, rows_height(rows)))


def _panels(shape: Shape) -> list[Panel]:
    if len(shape.axes) == 1:
        return [partial(_levels if shape.axes[0].labels else _curve, shape=shape)]
    # Levels read best as rows, and of three columns the shortest is cut at both ends.
    order = sorted(range(len(shape.axes)), key=lambda at: -len(shape.axes[at].points))
    order[:2] = sorted(order[:2], key=lambda at: shape.axes[at].labels is None)
    rows, columns, *cut = (shape.axes[at] for at in order)
    half_widths = np.nan * shape.values if shape.half_widths is None else shape.half_widths
    tables = np.array([shape.values.transpose(order), half_widths.transpose(order)])
    largest = float(np.nanmax(abs(shape.values)))
    draw = partial(_heat_map, rows=rows, columns=columns, largest=largest)
    if not cut:
        return [partial(draw, tables=tables, title="")]
    has_rows = np.flatnonzero(~np.isnan(tables[0]).all(axis=(0, 1)))
    return [
        partial(draw, tables=tables[..., at], title=f"{cut[0].column} = {_labels(cut[0])[at]}")
        for at in dict.fromkeys(has_rows[[0, -1]])
    ]


def _curve(axes: Axes, shape: Shape) -> None:
    (axis,) = shape.axes
    colour = look(0)["color"]
    axes.plot(axis.points, shape.values, color=colour)
    if shape.half_widths is not None:
        band = (shape.values - shape.half_widths, shape.values + shape.half_widths)
        axes.fill_between(axis.points, *band, color=colour, alpha=0.2, linewidth=0)
    axes.axhline(0, color="k", linestyle=":", linewidth=1)
    finish(axes, literal(axis.column), CONTRIBUTION)


def _levels(axes: Axes, shape: Shape) -> None:
    (axis,) = shape.axes
    # Bins keep their order, and a category's levels are ranked.
    is_binned = np.isinf(axis.points[0])
    order = np.arange(len(axis.points)) if is_binned else np.argsort(-shape.values, kind="stable")
    places = np.argsort(order)
    axes.errorbar(shape.values, places, xerr=shape.half_widths, linestyle="", **look(0))
    axes.axvline(0, color="k", linestyle=":", linewidth=1)
    name_rows(axes, [_labels(axis)[at] for at in order])
    finish(axes, CONTRIBUTION, literal(axis.column))


def _heat_map(
    axes: Axes, rows: Axis, columns: Axis, largest: float, tables: Floats, title: str
) -> None:
    values, half_widths = tables
    axes.set_facecolor("0.8")
    image = axes.imshow(values, "RdBu_r", aspect="auto", vmin=-largest, vmax=largest)
    if not rows.labels:
        axes.invert_yaxis()
    unclear_rows, unclear_columns = np.nonzero(abs(values) <= half_widths)
    axes.plot(unclear_columns, unclear_rows, "k.", markersize=2)
    for axis, ticks in ((rows, axes.set_yticks), (columns, axes.set_xticks)):
        stride = 1 if axis.labels else -(-len(axis.points) // MOST_TICKS)
        names = [literal(label, 14) for label in _labels(axis)]
        ticks(range(len(names))[::stride], names[::stride], fontsize=8)
    axes.tick_params(axis="x", labelrotation=90 if columns.labels else 45)
    axes.figure.colorbar(image, ax=axes, label=CONTRIBUTION)
    band = ""
    if not np.isnan(half_widths).all():
        band = f"typically ± {two_digits(float(np.nanmedian(half_widths)))}"
    axes.set(xlabel=literal(columns.column), ylabel=literal(rows.column))
    axes.set_title("; ".join(filter(None, [literal(title), band])), fontsize=10)


def _labels(axis: Axis) -> list[str]:
    return axis.labels or [shown(point) for point in axis.points.tolist()]
