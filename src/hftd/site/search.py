"""The queries behind `--auto`. All rest on the errors of the model so far against the returns.

Terms are fitted on the tuning episodes, and judged on those that are set aside.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from hftd.design.design import Design
from hftd.design.terms import UNKNOWN, OnKnots, Term
from hftd.logs.columns import Columns
from hftd.protocol.fields import Count, NonNegative, Positions, Shape
from hftd.protocol.parts import ByName, Part
from hftd.protocol.query import Content, Refusal
from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.site import OverRows, Site, SumOverRows
from hftd.site.small_cells.coarsening import TUNING
from hftd.site.small_cells.families import features_in
from hftd.site.small_cells.searched import NOT_VETTED, require_vetted
from hftd.td.features import to_array
from hftd.td.traces import traced_errors
from hftd.types import Bools, Floats, Ints

# A row that lies on one knot, but for rounding, does not count for the next.
SLIGHT_SHARE = 0.01
BANDS = 5

Vector = Annotated[Floats, Shape(None)]


@dataclass(frozen=True, eq=False)
class Trial:
    """A model with the setup's terms and some found ones."""

    design: Design
    theta: Vector

    def on(self, rows: Rows) -> "TrialRows":
        if rows.rules:
            require_vetted(self.design, rows.setup)
            if [term for term in self.design.terms if not term.found] != rows.design.terms:
                raise Refusal(NOT_VETTED)
        return rows.once((Trial, self.theta.tobytes()), lambda: TrialRows(rows, self))


class TrialRows:
    """Rows under a trial. Each array has an entry for each row.

    Attributes:
        errors: The return less the value. The model completes a censored episode's return.
        is_tuning: Whether it is a transition that terms are fitted on.
        is_aside: Whether it is one that they are judged on.
        weight: What each transition counts for.
    """

    def __init__(self, rows: Rows, trial: Trial) -> None:
        log = rows.log
        transitions = rows.transitions
        time = log.time if trial.design.clock else None
        self.phi: Any = trial.design.encode_sparse(rows.cells.columns, log.rows, time).matrix()
        self.phi.eliminate_zeros()
        errors = traced_errors(transitions, self.phi @ trial.theta, rows.traces(1.0, None))
        self.errors = rows.by_row(errors)
        is_transition = rows.is_transition
        self.is_tuning: Bools = is_transition & rows.episodes_in("tuning")[log.episode]
        self.is_aside: Bools = is_transition & rows.is_set_aside
        self.weight = rows.row_weight


@dataclass(frozen=True)
class RegressionSums(Part):
    """Weighted sums over the tuning rows, in which δ is a row's error.

    Attributes:
        products: The upper triangle of Σ φφᵀ, row by row.
        pulls: Σ φδ.
        squares: Σ δ².
        episode_squares: The same of the sum of each episode's δ.
        weight: Σ 1.
        rows: Their number.
    """

    products: Vector
    pulls: Vector
    squares: NonNegative
    episode_squares: NonNegative
    weight: NonNegative
    rows: Count


@dataclass(frozen=True)
class Regress(SumOverRows[RegressionSums]):
    """Asks for those sums, among the features of a `block`."""

    trial: Trial
    block: Positions

    def part(self, rows: Rows) -> RegressionSums:
        tried = self.trial.on(rows)
        shown = sparse.diags_array(self._shown(rows)[self.block].astype(float))
        phi = tried.phi[tried.is_tuning][:, self.block] @ shown
        errors = tried.errors[tried.is_tuning]
        by_episode = np.bincount(rows.log.episode[tried.is_tuning], errors)
        return RegressionSums(
            products=tried.weight * _upper_products(phi),
            pulls=tried.weight * (phi.T @ errors),
            squares=tried.weight * float(errors @ errors),
            episode_squares=tried.weight * float(by_episode @ by_episode),
            weight=tried.weight * len(errors),
            rows=len(errors),
        )

    def _shown(self, rows: Rows) -> Bools:
        design = self.trial.design
        if rows.shown_features(TDProblem(episodes="tuning")) is None:
            return np.ones(design.size, bool)
        hidden = features_in(rows.cells.marks.hidden[TUNING], replace(rows.setup, design=design))
        return np.asarray(design.for_all_features(~hidden))

    def fault_in(self, part: RegressionSums) -> str | None:
        size = len(self.block)
        fits = (len(part.pulls), len(part.products)) == (size, size * (size + 1) // 2)
        return None if fits else "its sums are of other features"


@dataclass(frozen=True)
class Gains(Part):
    """By how much each of some changes lowers the squared errors of the rows that are set aside.

    Attributes:
        totals: The gain of each change.
        cluster_squares: The sum of the squares of its clusters' gains. A day counts as a cluster.
        rows: How many are set aside.
        shared_days: The sites at which episodes share clusters or days.
    """

    totals: Vector
    cluster_squares: Vector
    rows: Count
    shared_days: Count


@dataclass(frozen=True)
class _BatchGains(Part):
    """`spanning` has the gains of each cluster that may go on in another batch of its site."""

    gains: Gains
    spanning: ByName


@dataclass(frozen=True)
class Compare(OverRows[Gains, _BatchGains]):
    """Asks for the gains of some changes to a trial's `block` of features, which are columns."""

    trial: Trial
    block: Positions
    changes: Annotated[Floats, Shape(None, None)]

    def summand(self, site: Site) -> Callable[[Rows], _BatchGains]:
        return self._part

    def finished(self, total: _BatchGains, site: Site) -> list[Gains]:
        squares = total.gains.cluster_squares + np.square(total.spanning.sums).sum(axis=0)
        return [replace(total.gains, cluster_squares=squares)]

    def _part(self, rows: Rows) -> _BatchGains:
        tried = self.trial.on(rows)
        log = rows.log
        errors = tried.errors[tried.is_aside]
        moves = tried.phi[tried.is_aside][:, self.block] @ self.changes
        gains = tried.weight * moves * (2 * errors[:, None] - moves)
        episode = log.episode
        cluster = log.cluster if log.clusters or log.days is None else log.days[episode]
        at_site = cluster.astype(np.int64) * len(rows.site_names) + log.site_of_episode[episode]
        clusters, codes = np.unique(at_site[tried.is_aside], return_inverse=True)
        places = (codes, np.arange(len(codes)))
        members = sparse.csr_array((np.ones(len(codes)), places), (len(clusters), len(codes)))
        by_cluster = members @ gains
        are_shared = log.clusters is not None or log.days is not None
        spanning = ByName([], by_cluster[:0])
        if are_shared and rows.whole:
            names = np.take(log.clusters.levels, clusters) if log.clusters else clusters
            spanning = ByName(list(map(str, names)), by_cluster)
            by_cluster = by_cluster[:0]
        squares = np.square(by_cluster).sum(axis=0)
        return _BatchGains(
            Gains(gains.sum(axis=0), squares, len(errors), int(are_shared)), spanning
        )

    def fault_in(self, part: Gains) -> str | None:
        fits = len(part.totals) == len(part.cluster_squares) == self.changes.shape[1]
        return None if fits else "it compares other models"


@dataclass(frozen=True)
class CountCombinations(SumOverRows[Vector]):
    """Asks how many rows have each possible combination of some terms, one term after another."""

    content = Content.COUNTS

    terms: list[Term]

    def part(self, rows: Rows) -> Floats:
        columns = filled_columns(rows)
        counts = []
        known: OnKnots = {}
        for term in self.terms:
            entries = term.entries(columns, rows.log.rows, known)
            codes = (np.where(shares < SLIGHT_SHARE, UNKNOWN, own) for own, shares in entries)
            counts.append(sum(by_code(own, term.size) for own in codes))
        return np.concatenate(counts)

    def fault_in(self, part: Floats) -> str | None:
        fits = len(part) == sum(term.size for term in self.terms)
        return None if fits else "it counts other combinations"


def _upper_products(phi: Any) -> Floats:
    """Return the upper triangle of ΦᵀΦ. In a few bands, most of the lower one is not worked out."""
    size = phi.shape[1]
    by_column = sparse.csc_array(phi)
    shares = np.linspace(0, phi.nnz, BANDS, endpoint=False)
    firsts = np.unique(np.searchsorted(by_column.indptr, shares))
    products = np.zeros((size, size))
    for first, end in itertools.pairwise([*firsts, size]):
        products[first:end, first:] = to_array(by_column[:, first:end].T @ phi[:, first:])
    return np.asarray(products[~np.tri(size, k=-1, dtype=bool)])


def filled_columns(rows: Rows) -> Columns:
    columns = rows.cells.columns
    return columns | rows.design.numbers(columns)


def by_code(codes: Ints, size: int, values: Floats | None = None) -> Floats:
    """Return the sum of the values, or else the number of rows, with each known code."""
    return np.bincount(codes - UNKNOWN, values, size + 1)[1:].astype(float)
