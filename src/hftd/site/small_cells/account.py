"""How much the sites have pooled or withheld, in counts and in words."""

from collections.abc import Iterator, Mapping

from hftd.logs.columns import RARE_LEVEL
from hftd.site.small_cells.sizes import rounded_up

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
