"""Which columns are no longer what they were in the fit."""

import math
from collections.abc import Mapping

import numpy as np

from hftd.design.building import Spread
from hftd.design.coding import shares_of_levels
from hftd.display.blocks import shown
from hftd.logs.columns import RARE_LEVEL, UNSEEN_LEVEL
from hftd.protocol.parts import ByName
from hftd.results.check import Drift
from hftd.results.model import Model
from hftd.site.description import Description, NumberSums
from hftd.types import Floats

# Cohen's small effect. For two equal levels, it is a change from 50% to 60%.
DRIFT = 0.2
CHANCE_IN_STANDARD_ERRORS = 3


def drift_of(
    model: Model, description: Description, levels: Mapping[str, ByName], clusters: float
) -> list[Drift]:
    """Return each column's, the largest first. Chance is that of so many `clusters`."""
    design = model.design
    drifts = [
        _of_number(model, column, description.numbers.get(column, NumberSums()), clusters)
        for column in design.given_numbers
    ]
    shares = model.level_shares
    if model.mean_features is not None:
        shares = shares_of_levels(design, model.mean_features)
    drifts += [
        _of_category(column, known, shares.get(column), levels[column], clusters)
        for column, known in design.levels.items()
    ]
    return sorted(drifts, key=lambda drift: -(drift.size or 0.0))


def _of_number(model: Model, column: str, sums: NumberSums, clusters: float) -> Drift:
    now = sums.spread
    if not sums.count:
        return Drift(column=column, kind="number", size=None, drifted=True, change="all missing")
    before = Spread(model.design.means[column])
    change = f"mean {shown(before.mean)} → {shown(now.mean)}"
    if column not in model.numbers:
        return Drift(column=column, kind="number", size=None, drifted=False, change=change)
    deviation = model.numbers[column].deviation
    change += f", deviation {shown(deviation)} → {shown(now.deviation)}"
    distance = math.hypot(now.mean - before.mean, now.deviation - deviation)
    size = distance / (deviation or now.deviation or distance or 1.0)
    drifted = size > DRIFT + CHANCE_IN_STANDARD_ERRORS / math.sqrt(clusters)
    return Drift(column=column, kind="number", size=size, drifted=drifted, change=change)


def _of_category(
    column: str, known: list[str], before: Floats | None, counts: ByName, clusters: float
) -> Drift:
    now = counts.aligned([*known, UNSEEN_LEVEL]) / counts.sums.sum()
    if RARE_LEVEL in known:
        # A study has pooled the levels that the model lacks.
        now[known.index(RARE_LEVEL)] += now[-1]
        now[-1] = 0.0
    changes = [f"new levels in {now[-1]:.1%}"] if now[-1] else []
    if before is None:
        change = "; ".join(changes)
        return Drift(
            column=column, kind="category", size=None, drifted=2 * now[-1] > DRIFT, change=change
        )
    moves = now - np.append(before, 0.0)
    most = int(abs(moves[:-1]).argmax())
    changes.insert(0, f"{known[most]} {before[most]:.1%} → {now[most]:.1%}")
    # Each share is off by chance, which adds up over the levels.
    chance = math.sqrt(2 / math.pi) * np.sqrt(before * (1 - before) / clusters).sum()
    size = float(abs(moves).sum())
    drifted = size > DRIFT + chance + (CHANCE_IN_STANDARD_ERRORS - 1) / math.sqrt(clusters)
    return Drift(
        column=column, kind="category", size=size, drifted=drifted, change="; ".join(changes)
    )
