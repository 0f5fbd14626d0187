"""Observed against expected: the estimates of all episodes, of each site and of each group."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hftd.design.building import natural_order, reference_level
from hftd.fitting import small_samples
from hftd.fitting.episode_sets import SetInfluences, SetSums
from hftd.fitting.estimands import Estimand, SetKey, Uncertainty
from hftd.fitting.model import interval_factor
from hftd.fitting.results import GroupResult
from hftd.fitting.scores import small_sample_factor
from hftd.protocol.parts import ByName, Scattered
from hftd.types import Floats, Json

# A small set's own variance is blended with that of all sets, as if from so many more episodes.
BORROWED_DEGREES = 4
SMALLEST_RELATIVE_SPREAD = 1e-10


@dataclass(frozen=True)
class SetEstimates:
    """One set of episodes. Without its influences, it has no standard errors.

    Attributes:
        clusters: Its effective number of clusters.
        degrees: The degrees of freedom of its mean return.
        lopsided: Whether a few episodes decide its mean return.
        by_cluster: Each named cluster's jackknifed influence on its mean return.
    """

    episodes: int
    start_value: float
    mean_return: float | None = None
    start_value_se: float | None = None
    mean_return_se: float | None = None
    excess_se: float | None = None
    shrunk_excess: float | None = None
    shrunk_excess_se: float | None = None
    degrees: float = 1.0
    clusters: float = 0.0
    lopsided: bool = False
    by_cluster: ByName | None = None

    @classmethod
    def of(
        cls,
        key: SetKey,
        episodes: int,
        mean_start: Scattered,
        mean_return: float | None,
        influences: SetInfluences | None,
        sandwich: Uncertainty,
    ) -> "SetEstimates":
        start_value = float(mean_start @ sandwich.theta)
        if influences is None:
            return cls(episodes, start_value, mean_return)
        sums, sizes = influences.returns_by_cluster.sums.T
        clusters = small_samples.effective_clusters(sizes) if len(sizes) else episodes
        start_value_se = sandwich.standard_error(Estimand(key, mean_start, influences.start))
        excess_se = sandwich.standard_error(Estimand(key, mean_start, influences.excess))
        estimates = cls(episodes, start_value, mean_return, start_value_se, clusters=clusters)
        if mean_return is None or clusters <= 1:
            return replace(estimates, degrees=max(1.0, clusters - 1))
        variance = small_sample_factor(episodes) * influences.returns.squares
        by_cluster = None
        if len(sizes):
            jackknifed = small_samples.jackknifed(sums, sizes)
            by_cluster = ByName(influences.returns_by_cluster.names, jackknifed)
            variance = float(jackknifed @ jackknifed)
        powers = influences.returns
        varies = math.sqrt(powers.squares * episodes) > SMALLEST_RELATIVE_SPREAD * abs(mean_return)
        return replace(
            estimates,
            mean_return_se=math.sqrt(variance) if varies else 0.0,
            excess_se=excess_se,
            degrees=small_samples.degrees_of_freedom(clusters, powers, episodes),
            lopsided=varies and small_samples.is_lopsided(powers, episodes),
            by_cluster=by_cluster,
        )

    @classmethod
    def of_sums(
        cls, key: SetKey, sums: SetSums, influences: SetInfluences | None, sandwich: Uncertainty
    ) -> "SetEstimates":
        mean_return = sums.by_step.mean_return
        return cls.of(key, sums.episodes, sums.mean_start, mean_return, influences, sandwich)

    @property
    def excess(self) -> float | None:
        return None if self.mean_return is None else self.mean_return - self.start_value

    def fields(self) -> Json:
        """Those that the rows of sites and of groups have in common."""
        estimates = ("start_value", "mean_return", "excess", "shrunk_excess")
        names = [name + suffix for name in estimates for suffix in ("", "_se")]
        fields = {name: getattr(self, name) for name in names}
        return {**fields, "interval_factor": interval_factor(self.degrees)}


def side_by_side(sets: Mapping[str, SetEstimates]) -> dict[str, SetEstimates]:
    """The sets, after each has borrowed from the others for its excess."""
    errors = _moderated_errors(sets)
    excesses = np.array([sets[name].excess for name in errors], float)
    between = _variance_between(excesses, np.square(list(errors.values())))
    compared = dict(sets)
    for (name, error), excess in zip(errors.items(), excesses, strict=True):
        compared[name] = replace(sets[name], excess_se=error)
        if between is not None:
            kept = between / (between + error**2) if between else 0.0
            shrunk = {"shrunk_excess": kept * excess, "shrunk_excess_se": math.sqrt(kept) * error}
            compared[name] = replace(compared[name], **shrunk)
    return compared


def _moderated_errors(sets: Mapping[str, SetEstimates]) -> dict[str, float]:
    """A few alike episodes can make a standard error far too small. None is made smaller."""
    errors = {name: own.excess_se for name, own in sets.items() if own.excess_se is not None}
    if not errors:
        return {}
    episodes = np.array([sets[name].episodes for name in errors])
    degrees = np.array([sets[name].clusters - 1 for name in errors])
    own = episodes * np.square(list(errors.values()))
    pooled = np.average(own, weights=degrees)
    blended = (degrees * own + BORROWED_DEGREES * pooled) / (degrees + BORROWED_DEGREES)
    return dict(zip(errors, np.sqrt(np.maximum(own, blended) / episodes).tolist(), strict=True))


def _variance_between(values: Floats, variances: Floats) -> float | None:
    """τ², by the method of DerSimonian and Laird."""
    if len(values) < 2:
        return None
    if not variances.all():
        return float(values.var(ddof=1))
    weights = 1 / variances
    shares = weights / weights.sum()
    scatter = weights @ np.square(values - shares @ values)
    return max(0.0, float((scatter - (len(values) - 1)) / (weights @ (1 - shares))))


def group_rows(
    column: str, levels: Mapping[str, SetEstimates], reference: Mapping[str, str]
) -> list[GroupResult]:
    """The reference level comes first."""
    ordered = sorted(levels, key=natural_order)
    if not ordered:
        return []
    base = reference_level(column, ordered, reference)
    rows = []
    for level in sorted(ordered, key=lambda level: level != base):
        difference, standard_error = _difference(levels[level], levels[base])
        rows.append(
            GroupResult(
                column=column,
                level=level,
                reference=base,
                episodes=levels[level].episodes,
                difference=difference,
                difference_se=standard_error,
                **levels[level].fields(),
            )
        )
    return rows


def _difference(one: SetEstimates, base: SetEstimates) -> tuple[float | None, float | None]:
    """Two groups share no episode, but they may share clusters."""
    if one.mean_return is None or base.mean_return is None:
        return None, None
    if one is base:
        return 0.0, 0.0
    difference = one.mean_return - base.mean_return
    if one.mean_return_se is None or base.mean_return_se is None:
        return difference, None
    variance = one.mean_return_se**2 + base.mean_return_se**2
    if one.by_cluster and base.by_cluster:
        variance -= 2 * float(one.by_cluster.sums @ base.by_cluster.aligned(one.by_cluster.names))
    return difference, math.sqrt(max(0.0, variance))
