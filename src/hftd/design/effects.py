"""A value as a sum of effects. Sections of one name, like a number's line and curves, are one."""

from typing import Any

import numpy as np
from scipy import sparse

from hftd.design.design import Design
from hftd.td.features import to_array
from hftd.types import Floats, Ints


def effect_names(design: Design) -> list[str]:
    return list(dict.fromkeys(section.name for section in design.sections()))


def effect_of_features(design: Design) -> Ints:
    """Return the position of each feature's effect among the `effect_names`."""
    positions = {name: position for position, name in enumerate(effect_names(design))}
    by_section = np.array([positions[section.name] for section in design.sections()])
    return by_section[design.section_of_features]


def by_effect(design: Design, theta: Floats) -> Any:
    """Return the model as a sparse matrix, with a column for each effect."""
    places = (np.arange(design.size), effect_of_features(design))
    return sparse.csr_array((theta, places), (design.size, len(effect_names(design))))


def contributions(phi: Any, model_by_effect: Any) -> Floats:
    """Return each effect's part in the value of each row of features."""
    return to_array(phi @ model_by_effect)
