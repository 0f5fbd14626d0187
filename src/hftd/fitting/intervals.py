"""Sandwich standard errors from per-site sums.

The fit solves Σ wφδ = 0, so θ̂ − θ ≈ A⁻¹ Σ_c s_c, where s_c is that sum over one cluster. A mean
start value also varies with the first rows that were drawn, by t_c = Σ (V(start) − mean).
Episodes are nested in sites, which are fixed, so their scores are centred within the site.
Clusters named by a column may span sites, and are added up across sites before squaring.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hftd.core.features import Features, to_array
from hftd.core.types import Floats
from hftd.fitting.pooling import Agreement
from hftd.fitting.protocol import Message, add_matrix, packed_matrix, wrong_arrays, wrong_matrix
from hftd.logs.site_log import SiteLog


def site_scores(log: SiteLog, features: Features, model: Floats, weights: str) -> Message:
    edges, phi = log.transitions, features.matrix()
    values = phi @ model
    td_errors = edges.reward + edges.discount * values[edges.next_state] - values[edges.state]
    cluster = log.clusters.codes if log.clusters else log.episode
    count = len(log.clusters.levels) if log.clusters else len(log.starts)
    scores = (
        sparse.csr_array((td_errors, (cluster[edges.state], edges.state)), shape=(count, log.rows))
        @ phi
    )
    starts = np.bincount(cluster[log.starts], values[log.starts], count)
    if log.clusters:
        episodes = np.bincount(cluster[log.starts], minlength=count)
        return {
            "clusters": log.clusters.levels,
            "scores": to_array(scores),
            "starts": starts,
            "episodes": episodes,
        }
    # With equal site weights the number of rows divides out, so longer episodes expect more.
    sizes = (
        np.bincount(cluster[edges.state], minlength=count) if weights == "sites" else np.ones(count)
    )
    expected = sizes / max(1, sizes.sum()) * (count > 1)
    starts = starts - starts.sum() / max(1, count)
    return {
        **packed_matrix("squares", scores.T @ scores),
        "score_sums": np.stack([scores.T @ x for x in (np.ones(count), expected, starts)]),
        "start_sums": np.array([expected @ expected, expected @ starts, starts @ starts]),
    }


def wrong_scores(reply: Message, size: int, clustered: bool) -> str | None:
    if not clustered:
        return wrong_matrix(reply, "squares", size) or wrong_arrays(
            reply, {"score_sums": (3, size), "start_sums": (3,)}
        )
    names = reply.get("clusters")
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return "its clusters have no names"
    return wrong_arrays(
        reply, {"scores": (len(names), size), "starts": (len(names),), "episodes": (len(names),)}
    )


@dataclass(frozen=True)
class Uncertainty:
    """`start_variances` is by site, and has the key None for all sites together."""

    covariance: Floats
    start_variances: dict[str | None, float]
    clusters: int


class Sandwich:
    """Takes the sites' scores one at a time."""

    def __init__(self, agreed: Agreement, model: Floats) -> None:
        self.agreed, self.model = agreed, model
        self.meat, self.clusters, self.answered = np.zeros((len(model),) * 2), 0, 0.0
        # By site: Σ s_c·t_c and Σ t_c².
        self.starts: dict[str | None, tuple[Floats, float]] = {}
        self.shared_scores: dict[str, Floats] = {}
        self.shared_starts: dict[str, Message] = {}

    def add(self, site: str, reply: Message) -> None:
        counts, share = self.agreed.counts[site], self.agreed.weights.get(site, 0.0)
        weight = share / max(1, counts["transitions"])
        self.answered += share
        if "clusters" in reply:
            for name, score in zip(reply["clusters"], reply["scores"], strict=True):
                self.shared_scores[name] = self.shared_scores.get(name, 0) + weight * score
            self.shared_starts[site] = {
                key: reply[key] for key in ("clusters", "starts", "episodes")
            }
            return
        small_sample = (
            counts["episodes"] / (counts["episodes"] - 1) if counts["episodes"] > 1 else 1
        )
        (total, by_expected, by_start), (spread, overlap, squares) = (
            reply["score_sums"],
            reply["start_sums"],
        )
        centring = np.outer(total, spread / 2 * total - by_expected)
        add_matrix(self.meat, reply, "squares", small_sample * weight**2)
        self.meat += small_sample * weight**2 * (centring + centring.T)
        self.starts[site] = (
            small_sample * weight * (by_start - overlap * total),
            small_sample * squares,
        )
        cross, own = self.starts.get(None, (0.0, 0.0))
        self.starts[None] = (cross + self.starts[site][0], own + self.starts[site][1])
        self.clusters += counts["episodes"]

    def uncertainty(self) -> Uncertainty | None:
        """None with fewer than two clusters."""
        if self.shared_scores:
            self._square_shared_clusters()
        if self.clusters < 2 or not self.answered:
            return None
        pooled = self.agreed.pooled
        bread = pooled.basis @ np.linalg.solve(pooled.A, pooled.basis.T)
        # Silent sites are taken to be like the others. What training left undone counts as error.
        miss = self.model - pooled.solution
        covariance = bread @ self.meat @ bread.T / self.answered + np.outer(miss, miss)
        variances = {}
        for site, (cross, squares) in self.starts.items():
            mean, episodes = self.agreed.mean_start(site)
            if episodes:
                variance = (
                    mean @ covariance @ mean
                    + 2 * mean @ bread @ cross / episodes
                    + squares / episodes**2
                )
                variances[site] = max(0.0, float(variance))
        return Uncertainty(covariance, variances, self.clusters)

    def _square_shared_clusters(self) -> None:
        place = {name: index for index, name in enumerate(self.shared_scores)}
        scores, self.clusters = np.array(list(self.shared_scores.values())), len(place)
        small_sample = self.clusters / max(1, self.clusters - 1)
        self.meat, overall = small_sample * scores.T @ scores, np.zeros(len(place))
        for site, own in self.shared_starts.items():
            at = [place[name] for name in own["clusters"]]
            deviations = own["starts"] - own["episodes"] * (
                self.agreed.mean_start(site)[0] @ self.model
            )
            self.starts[site] = (
                small_sample * deviations @ scores[at],
                small_sample * deviations @ deviations,
            )
            overall[at] += own["starts"] - own["episodes"] * (
                self.agreed.mean_start(None)[0] @ self.model
            )
        self.starts[None] = (
            small_sample * overall @ scores,
            small_sample * float(overall @ overall),
        )
