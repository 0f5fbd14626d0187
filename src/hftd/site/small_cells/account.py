"""How large a cell is, and what is reported of those that were too small."""

from collections.abc import Iterator, Mapping

import numpy as np

from hftd.logs.columns import RARE_LEVEL
from hftd.types import Bools, Ints

# These change the model or its intervals. Each completes "… episodes".
CHANGES = {
    "levels": f"have a level that counts as {RARE_LEVEL}",
    "numbers": "have the usual value in place of a rare one of a numeric column",
    "bins": "have a row in a neighbouring bin",
    "combinations": "have a row without its combination or tile",
    "clusters": "are in clusters that were bundled with others",
}
# These are left in almost any study with censoring or a horizon.
LATE_STEPS = {
    "times": "have late rows that count as earlier ones in the model",
    "steps": "count as censored for the mean return, from a step that too few reach",
}


def cell_sizes(cell: Ints, episode: Ints) -> Ints:
    """Count each cell's episodes, given the cell and the episode of each row.

    Cells are numbered from 0.
    """
    episodes = int(episode.max(initial=0)) + 1
    pairs = np.unique(cell.astype(np.int64) * episodes + episode)
    return np.bincount(pairs // episodes)


def in_small_cells(code: Ints, episode: Ints, min_cell: int) -> Bools:
    """Tell for each row whether it is in a small cell.

    Any whole numbers will do as the cells' codes.
    """
    _, cell = np.unique(code, return_inverse=True)
    return cell_sizes(cell, episode)[cell] < min_cell


def episodes_with(rows: Bools, episode: Ints) -> int:
    return len(np.unique(episode[rows]))


def rounded_up(count: int, min_cell: int) -> int:
    """Round up a count of what was withheld, which must not be a small cell itself."""
    return -(-count // min_cell) * min_cell


def reported(changed: Mapping[str, int], min_cell: int) -> dict[str, int]:
    """A site's counts of episodes as they leave it: for every kind, in multiples of `min_cell`."""
    if min_cell == 1:
        changed = {}
    return {kind: rounded_up(changed.get(kind, 0), min_cell) for kind in CHANGES | LATE_STEPS}


def phrases(withheld: Mapping[str, int], kinds: Mapping[str, str]) -> list[str]:
    counted = [kind for kind in kinds if withheld.get(kind)]
    return [f"up to {withheld[kind]:,} episodes {kinds[kind]}" for kind in counted]


def warnings(withheld: Mapping[str, int]) -> Iterator[str]:
    if changes := phrases(withheld, CHANGES):
        yield (
            f"Sites pooled cells below their min_cell, so {'; '.join(changes)}. Effects of rare "
            "cells are blurred. To choose how, merge rare levels or use fewer bins."
        )


def slight_phrases(withheld: Mapping[str, int], calibration_rows: int) -> list[str]:
    calibration = f"up to {calibration_rows:,} rows are left out of the calibration"
    return phrases(withheld, LATE_STEPS) + [calibration] * bool(calibration_rows)


def notes(withheld: Mapping[str, int], calibration_rows: int = 0) -> Iterator[str]:
    if parts := slight_phrases(withheld, calibration_rows):
        yield f"Because of the sites' min_cell, {'; '.join(parts)}."
