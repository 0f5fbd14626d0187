"""One estimate's direct influences: summed in each batch, and then centred at each site."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.protocol.fields import NamedRows, NonNegative
from hftd.protocol.parts import ByName, Part
from hftd.site.scores import Centring, PerScore
from hftd.types import Floats, Ints

NO_CLUSTERS = ByName([], np.zeros((0, 2)))


@dataclass(frozen=True)
class Powers(Part):
    """Σ t to Σ t⁴ of the episodes' influences, which tell whether a few dominate."""

    total: float
    squares: NonNegative
    cubes: float
    fourths: NonNegative

    @classmethod
    def of(cls, influences: Floats) -> "Powers":
        with np.errstate(over="ignore", invalid="ignore"):
            squares = influences * influences
            sums = (influences.sum(), squares.sum(), squares @ influences, squares @ squares)
            return cls(*map(float, sums))


@dataclass(frozen=True)
class InfluenceSums(Part):
    """The sums of one estimate's direct influences t.

    Attributes:
        squares: Σ t² over the episodes; 0 if a column names the clusters.
        with_sensitivity: Σ st likewise, times the estimate's sensitivity. The whole vector would
            have the outcomes of each level within a group.
        with_scores: For a site's own estimate of a model, that vector.
        by_cluster: For each of its sets, each named cluster's Σ t and number of episodes.
        powers: Those of the episodes' whole influences. With a model, they have to be asked for.
    """

    squares: NonNegative
    with_sensitivity: float
    with_scores: PerScore | None
    by_cluster: dict[str, Annotated[ByName, NamedRows(2)]]
    powers: Powers | None


def powers_by_site(influences: Floats, site: Ints, sites: int) -> Floats:
    """Return the four `Powers` of each site, given each influence's."""
    if sites == 1:
        return np.array([list(vars(Powers.of(influences)).values())])
    with np.errstate(over="ignore", invalid="ignore"):
        squares = influences * influences
        powers = (influences, squares, squares * influences, squares * squares)
        return np.column_stack([np.bincount(site, each, sites) for each in powers]).astype(float)


@dataclass(frozen=True)
class UncentredSums(Part):
    """The sums of one estimate's direct influences t. Each array has a row for each site.

    Attributes:
        powers: Σ t to Σ t⁴.
        by_share: Σ et, with the episodes' expected shares e, if they are to be centred.
        with_scores: Σ st likewise. If the estimate's sensitivity is known, s is times that.
        by_cluster: As in `InfluenceSums`, by the place of a site, or under 0 for all together.
        tails: The powers of the episodes' whole influences, if they were asked for.
    """

    powers: Floats
    by_share: Floats | None
    with_scores: Floats | None
    by_cluster: dict[int, dict[str, ByName]]
    tails: Powers | None

    def of_all_sites(
        self, has_model: bool, sensitivity: Floats | None, centring: Centring | None
    ) -> InfluenceSums:
        """Return them for an estimate about sets that span the sites."""
        squares, with_scores = self._centred(has_model, sensitivity, centring)
        with_sensitivity = 0.0 if with_scores is None else float(with_scores.sum())
        powers = self.tails if has_model else Powers(*self.powers.sum(axis=0).tolist())
        clusters = self.by_cluster[0]
        return InfluenceSums(float(squares.sum()), with_sensitivity, None, clusters, powers)

    def of_each_site(
        self, has_model: bool, centring: Centring | None, score_length: int
    ) -> list[InfluenceSums]:
        """Return them for an estimate that each site makes about itself."""
        squares, with_scores = self._centred(has_model, None, centring)
        if with_scores is None:
            with_scores = np.zeros((len(squares), score_length))
        return [
            InfluenceSums(
                squares=own_squares,
                with_sensitivity=0.0,
                with_scores=with_scores[site] if has_model else None,
                by_cluster=self.by_cluster[site],
                powers=None if has_model else Powers(*powers),
            )
            for site, (own_squares, powers) in enumerate(
                zip(squares.tolist(), self.powers.tolist(), strict=True)
            )
        ]

    def _centred(
        self, has_model: bool, sensitivity: Floats | None, centring: Centring | None
    ) -> tuple[Floats, Floats | None]:
        """Return each site's Σ t² and Σ st, centred like the scores."""
        total, squares = self.powers.T[:2]
        if centring is None:
            return np.zeros(len(squares)), None
        if not has_model:
            # Without centring at each site, a mean return has its usual standard error.
            return squares, None
        # A site's only episode cannot be centred, since nothing would be left of it.
        episodes = centring.episodes
        of_mean = np.where(episodes > 1, total**2 / np.maximum(episodes, 1), 0.0)
        squares = centring.factors * np.maximum(0.0, squares - of_mean)
        if self.with_scores is None or self.by_share is None:
            return squares, None
        scores = centring.total if sensitivity is None else centring.total @ sensitivity[:, None]
        with_scores = self.with_scores - self.by_share[:, None] * scores
        return squares, centring.factors[:, None] * with_scores
