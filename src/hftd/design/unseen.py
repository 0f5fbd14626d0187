"""A further level for what a fit never saw, whose effect is the average of the known levels'."""

import functools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from hftd.design.design import Design
from hftd.design.terms import Group
from hftd.logs.columns import UNSEEN_LEVEL
from hftd.types import Floats


def with_unseen_level(
    design: Design, columns: Collection[str], shares: Mapping[str, Floats]
) -> tuple[Design, Any]:
    """The design with that level in these columns, and the matrix that extends a model to it.

    Levels are averaged by their `shares`, or equally in a column that has none.
    """

    def extension(group: Group) -> Any:
        known = len(group.levels)
        if group.column not in columns:
            return sparse.eye_array(known)
        average = shares.get(group.column, np.full(known, 1 / known))
        return sparse.vstack([sparse.eye_array(known), sparse.csr_array(average[None])])

    def extended(group: Group) -> Group:
        if group.column not in columns:
            return group
        return Group(column=group.column, levels=[*group.levels, UNSEEN_LEVEL], base=group.base)

    blocks = [
        functools.reduce(sparse.kron, map(extension, term.groups), sparse.eye_array(1))
        for term in design.terms
    ]
    blocks += [sparse.eye_array(tiles.size) for tiles in design.tiles]
    if clock := design.clock:
        blocks += [sparse.eye_array(len(clock.knots) - 1), *blocks[1:] * clock.degree]
    terms = [
        term.model_copy(update={"groups": [extended(group) for group in term.groups]})
        for term in design.terms
    ]
    wider = design.model_copy(update={"terms": terms, "dropped": []})
    return wider, sparse.block_diag(blocks, format="csr")
