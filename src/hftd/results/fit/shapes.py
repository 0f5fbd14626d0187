"""What a term looks like: its contribution over a grid of its columns, at an episode's start."""

from dataclasses import dataclass

import numpy as np

from hftd.design.coding import shares_of_levels
from hftd.design.effects import effect_names, effect_of_features
from hftd.design.terms import Group, Term
from hftd.inference.covariance import combination_errors
from hftd.logs.columns import Columns, Labels
from hftd.results.model import Model
from hftd.td.features import to_array
from hftd.types import Floats

MOST_LEVELS = 20
POINTS_ON_A_LINE = 9
MOST_COLUMNS = 3


@dataclass(frozen=True)
class Axis:
    """A column's `points`. For a category they are codes. Only a number has no `labels`."""

    column: str
    points: Floats
    labels: list[str] | None = None


@dataclass(frozen=True)
class Shape:
    """Tables with a dimension for each axis. Both are NaN where the fit had too few rows.

    Attributes:
        values: The contribution, centred on the fitted rows.
        half_widths: Of its 95% interval, if the model has intervals.
    """

    axes: list[Axis]
    values: Floats
    half_widths: Floats | None


def shape_of(model: Model, effect: str) -> Shape | None:
    """Return that of an effect. A tile code has none, nor has a number that hardly varies."""
    design = model.design
    terms = [term for term in design.terms if term.name == effect and term.factors]
    if not terms or model.mean_features is None or terms[0].factors > MOST_COLUMNS:
        return None
    axes = [axis for column in terms[0].columns if (axis := _axis(model, terms, column))]
    if len(axes) < terms[0].factors:
        return None
    grid = np.meshgrid(*(axis.points for axis in axes), indexing="ij")
    points = {axis.column: table.ravel() for axis, table in zip(axes, grid, strict=True)}
    phi = design.encode_sparse(_columns(model, points, grid[0].size), grid[0].size).matrix()
    is_own = effect_of_features(design)[: design.static_size] == effect_names(design).index(effect)
    own = np.flatnonzero(is_own)
    features = to_array(phi[:, own])
    gradients = features - model.mean_features[own]
    if len(axes) > 1 and not terms[0].numbers:
        gradients[~features.any(axis=1)] = np.nan
    half_widths = None
    if model.covariance_root is not None:
        errors = combination_errors(gradients, model.covariance_root[own])
        half_widths = model.interval_factor * errors.reshape(grid[0].shape)
    return Shape(axes, (gradients @ model.theta[own]).reshape(grid[0].shape), half_widths)


def _axis(model: Model, terms: list[Term], column: str) -> Axis | None:
    groups = [group for term in terms for group in term.groups if group.column == column]
    if groups and not groups[0].knots:
        return _levels(model, groups[0])
    if groups:
        knots = [group.knots or [] for group in groups]
        # A curve bends at every knot. A map has a cell for each knot of its finest term.
        points = np.concatenate(knots) if terms[0].factors == 1 else max(knots, key=len)
        return Axis(column, np.unique(points))
    span = model.numbers[column].span
    return None if span is None else Axis(column, np.linspace(*span, POINTS_ON_A_LINE))


def _levels(model: Model, group: Group) -> Axis:
    if group.edges is not None:
        return Axis(group.column, np.array([-np.inf, *group.edges]), group.levels)
    assert model.mean_features is not None
    shares = shares_of_levels(model.design, model.mean_features)
    rarity = -shares.get(group.column, np.ones(len(group.levels)))
    codes = np.sort(np.argsort(rarity, kind="stable")[:MOST_LEVELS])
    return Axis(group.column, codes.astype(float), [group.levels[code] for code in codes])


def _columns(model: Model, points: dict[str, Floats], rows: int) -> Columns:
    """The columns that are not the effect's do not matter."""
    design = model.design
    columns: Columns = {
        column: points.get(column, np.full(rows, mean)) for column, mean in design.means.items()
    }
    for column, levels in design.levels.items():
        columns[column] = Labels(points.get(column, np.zeros(rows)).astype(np.int64), levels)
    return columns
