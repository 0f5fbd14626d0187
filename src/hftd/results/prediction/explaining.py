"""`--explain`: each value as a base, plus a contribution of each term."""

from typing import NamedTuple

import numpy as np

from hftd.design.effects import by_effect, effect_names
from hftd.results.model import Model
from hftd.types import Floats

NOT_CENTRED = (
    "This model was stored without the means of its terms, so their contributions are not centred. "
    "Fit it again for that."
)


class Parts(NamedTuple):
    """What some rows' linear values are made of: a column for each effect, and the start shift."""

    by_effect: Floats
    shift: Floats


def explained(
    model: Model, parts: Parts, linear: Floats, values: Floats
) -> tuple[float, dict[str, Floats]]:
    """Return the base and the contributions, which add up to the `values` that the rows get."""
    design = model.design
    means = np.zeros(parts.by_effect.shape[1])
    if model.mean_features is not None:
        means = model.mean_features @ by_effect(design, model.theta)
    if design.has_intercept and not design.timing:
        means[0] = model.theta[0]
    centred = dict(zip(effect_names(design), (parts.by_effect - means).T, strict=True))
    others = {"(first row)": parts.shift, "(possible range)": values - linear}
    if design.has_intercept:
        # It varies only with the time, or with the site under a personalised model.
        others["(time)" if design.timing else "(site)"] = centred.pop("intercept")
    centred |= {name: part for name, part in others.items() if np.nan_to_num(part).any()}
    is_empty = np.isnan(values)
    return float(means.sum()), {name: np.where(is_empty, np.nan, c) for name, c in centred.items()}
