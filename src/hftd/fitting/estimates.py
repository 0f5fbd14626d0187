"""`Estimates`: all figures of a fit with their standard errors, from the last exchange's sums."""

from dataclasses import dataclass

from hftd.fitting import small_samples
from hftd.fitting.comparisons import SetEstimates, side_by_side
from hftd.fitting.estimands import EVERYONE, Sandwich, Uncertainty, group_key, set_name, site_key
from hftd.fitting.evaluation import Evaluate, EvaluationSums, SiteFindings
from hftd.fitting.model import ReturnRange
from hftd.fitting.moments import SiteCounts
from hftd.fitting.pooling import Pooled
from hftd.fitting.solution import Solution


@dataclass(frozen=True)
class Estimates:
    """What the coordinator knows in the end.

    Attributes:
        value_norm: The root mean square of the transitions' values.
        sites: Those that have episodes.
        groups: By column and level.
        degrees: The degrees of freedom of the figures of all episodes, and of the model's.
        lopsided: Whether a few episodes decide the start value or the mean return.
        out_of_range: The episodes whose start value lies outside `return_range`.
    """

    sandwich: Sandwich
    value_norm: float
    everyone: SetEstimates
    sites: dict[str, SetEstimates]
    groups: dict[str, dict[str, SetEstimates]]
    degrees: float
    lopsided: bool
    return_range: ReturnRange
    out_of_range: int

    @classmethod
    def of(
        cls,
        pooled: Pooled,
        solution: Solution,
        query: Evaluate,
        sums: EvaluationSums,
        findings: dict[str, SiteFindings],
    ) -> "Estimates":
        description = pooled.description
        sandwich = solution.sandwich(sums.scores)
        everyone = SetEstimates.of_sums(EVERYONE, pooled.everyone, sums.everyone, sandwich)
        clusters = sandwich.effective_clusters
        powers = [sums.on_start_value]
        if everyone.mean_return_se:
            powers.append(sums.everyone.returns)
        degrees = [
            small_samples.degrees_of_freedom(clusters, own, description.episodes) for own in powers
        ]
        terminated = description.episodes - description.censored_episodes
        return_range, out_of_range = sums.bounds.judged(query.bounds, query.margin, terminated)
        return cls(
            sandwich=sandwich,
            value_norm=solution.value_norm,
            everyone=everyone,
            sites=side_by_side(site_estimates(pooled, findings, sandwich)),
            groups={column: _levels(pooled, column, sums, sandwich) for column in pooled.groups},
            degrees=min(degrees),
            lopsided=any(small_samples.is_lopsided(own, description.episodes) for own in powers),
            return_range=return_range,
            out_of_range=out_of_range,
        )

    @property
    def named_sites(self) -> dict[str, SetEstimates]:
        """Under the names that warnings give them."""
        return {set_name(site_key(name)): own for name, own in self.sites.items()}

    @property
    def named_groups(self) -> dict[str, SetEstimates]:
        return {
            set_name(group_key(column, level)): own
            for column, levels in self.groups.items()
            for level, own in levels.items()
        }

    @property
    def named_sets(self) -> dict[str, SetEstimates]:
        return self.named_sites | self.named_groups


def site_estimates(
    pooled: Pooled, findings: dict[str, SiteFindings], sandwich: Sandwich
) -> dict[str, SetEstimates]:
    """Of the sites that have episodes. A silent one has no `findings`."""
    return {
        name: site_estimate(name, counts, findings.get(name), sandwich)
        for name, counts in pooled.census.items()
        if counts.episodes
    }


def site_estimate(
    name: str, counts: SiteCounts, own: SiteFindings | None, sandwich: Uncertainty
) -> SetEstimates:
    return SetEstimates.of(
        site_key(name),
        counts.episodes,
        counts.start_features / counts.episodes,
        own.mean_return if own else None,
        own.influences if own else None,
        sandwich,
    )


def _levels(
    pooled: Pooled, column: str, sums: EvaluationSums, sandwich: Sandwich
) -> dict[str, SetEstimates]:
    influences = sums.groups.get(column, {})
    levels = {
        level: SetEstimates.of_sums(group_key(column, level), own, influences.get(level), sandwich)
        for level, own in pooled.groups[column].items()
    }
    return side_by_side(levels)
