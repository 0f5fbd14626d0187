"""Small levels are pooled, and a number that is nearly always the same is withheld."""

import math
from dataclasses import replace

import numpy as np

from hftd.errors import InputError
from hftd.options.fit import FitOptions
from hftd.site.small_cells.coarsening import Coarsening, feature_key, group_key
from hftd.site.small_cells.family import value_key, with_rare
from hftd.site.small_cells.judging import Judged
from hftd.site.small_cells.rules import COUNTED_MULTIPLE, EPISODES, SITES


def columns_by_key(options: FitOptions) -> dict[str, str]:
    """Return the columns of features and of groups, under their keys."""
    keys = {feature_key(column): column for column in options.feature_columns}
    return keys | {group_key(column): column for column in options.by}


def level_keys(options: FitOptions, coarsening: Coarsening) -> dict[str, str]:
    """Return the column under each key that has levels to pool."""
    keys = columns_by_key(options)
    return {key: column for key, column in keys.items() if key in coarsening.levels}


def with_levels_pooled(
    coarsening: Coarsening, everyone: Judged, options: FitOptions
) -> Coarsening | None:
    """Return a coarser one, if any level is small."""
    levels = dict(coarsening.levels)
    lent = dict(coarsening.lent)
    for key, column in level_keys(options, coarsening).items():
        small = everyone.small[key]
        if not (small.any() and levels[key]):
            continue
        counts = everyone.counts.cells[key]
        rare = counts[:, np.append(small[:-1], True)]
        pooled = rare.sum(axis=1)
        pooled[SITES] = rare[SITES].max()
        is_slight = pooled[EPISODES] < COUNTED_MULTIPLE * coarsening.min_cell
        if (
            everyone.rule.masked
            and everyone.rule.is_small(pooled)
            and is_slight
            and key not in lent
        ):
            # Episodes at random leave the lending level's figures right, only a little less sure.
            lent[key] = math.ceil(max(coarsening.min_cell, pooled[EPISODES]) / coarsening.sites)
        elif not small[:-1].any():
            is_reference = np.equal(levels[key], options.reference.get(column, ""))
            small = small.copy()
            small[np.where(is_reference, np.inf, everyone.counts.weights[key][:-1]).argmin()] = True
        levels[key] = [name for name, goes in zip(levels[key], small, strict=False) if not goes]
        if options.reference.get(column) in set(coarsening.levels[key]) - set(levels[key]):
            raise InputError(
                f"In --reference, too few episodes or sites have {column}="
                f"{options.reference[column]} for it to have figures of its own. Choose another."
            )
    if (levels, lent) == (coarsening.levels, coarsening.lent):
        return None
    return replace(coarsening, levels=levels, lent=lent)


def with_numbers_judged(coarsening: Coarsening, everyone: Judged) -> Coarsening | None:
    """Return it with each numeric column either summed or withheld, unless that is so already."""
    small = [
        column
        for column, values in coarsening.values.items()
        if any(everyone.small[value_key(column, value)].any() for value in values)
    ]
    if not small and coarsening.unsummed == coarsening.withheld:
        return None
    return withholding(coarsening, small)


def withholding(coarsening: Coarsening, columns: list[str]) -> Coarsening:
    withheld = [*coarsening.withheld, *columns]
    return replace(
        coarsening,
        values={name: each for name, each in coarsening.values.items() if name not in withheld},
        blankable=[column for column in coarsening.blankable if column not in withheld],
        unsummed=withheld,
        withheld=withheld,
    )


def levels_in_use(key: str, coarsening: Coarsening, everyone: Judged) -> list[str]:
    """Return the kept levels, and the rare one, as far as any transition has them."""
    names = with_rare(coarsening.levels[key])
    episodes = everyone.counts.cells[key][EPISODES]
    is_used = episodes > 0
    if key.startswith(feature_key("")):
        # A level of censored last rows alone is a next state.
        is_used[:-1] = True
    return [name for name, used in zip(names, is_used, strict=True) if used] or names[-1:]
