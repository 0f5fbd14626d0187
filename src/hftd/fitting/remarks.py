"""A fit's warnings, about what may mislead, and its notes, about what always holds."""

from collections.abc import Iterator

from hftd.errors import listing
from hftd.fitting.estimands import Sandwich
from hftd.fitting.options import FitOptions
from hftd.fitting.pooling import Pooled
from hftd.fitting.results import HoldoutResult
from hftd.fitting.state import TrainingState
from hftd.fitting.training import ROUNDING

FEW_CLUSTERS = 20


def data_warnings(pooled: Pooled) -> Iterator[str]:
    description = pooled.description
    options = pooled.options
    if description.empty_sites:
        names = listing(sorted(description.empty_sites), 20)
        yield f"These sites have no transitions, and take no part in training: {names}."
    if dropped := description.dropped_episodes:
        yield f"Episodes dropped for a missing value: {dropped:,}."
    if imputed := description.imputed_numbers:
        yield f"Missing numbers replaced by their column's pooled mean: {imputed:,}."
    if not (options.episode or options.terminal or options.truncated):
        yield "Without --episode, all rows of a site count as one episode."
    yield from pooled.warnings


def training_warnings(state: TrainingState | None, options: FitOptions) -> Iterator[str]:
    if state is None or state.gaps[-1] <= max(options.stopping_gap, ROUNDING):
        return
    distance = f"{100 * state.gaps[-1]:.2g}% from the pooled solution"
    if state.converged:
        yield f"{options.method} settled {distance}."
    else:
        yield (
            f"Training had not converged after {state.rounds:,} rounds, and is {distance}. "
            "Allow more --rounds, or use --method lstd."
        )


def interval_warnings(sandwich: Sandwich, silent_sites: list[str]) -> Iterator[str]:
    if silent_sites:
        names = listing(silent_sites)
        yield f"Intervals and comparisons leave out the sites that did not answer: {names}."
    if sandwich.covariance is None:
        yield "There are no standard errors, since they need two or more episodes or clusters."
    elif sandwich.clusters < FEW_CLUSTERS:
        yield f"Standard errors rest on only {sandwich.clusters} clusters, and may be too small."


def holdout_warnings(holdout: HoldoutResult | None) -> Iterator[str]:
    if holdout and not holdout.groups[-1].rows:
        yield "No held-out episode has terminated, so there are no returns to compare with."
    elif holdout and (censored := holdout.censored_episodes):
        yield (
            f"Held-out episodes that are censored, and so not scored: {censored:,}. "
            "The rest may be shorter than is typical."
        )


def notes(pooled: Pooled, lstd_bytes: int, all_bytes: int) -> Iterator[str]:
    yield "Intervals cover sampling noise. They do not cover the bias of the chosen features."
    if censored := pooled.description.censored_episodes:
        yield f"Last rows of censored episodes, used only as next states: {censored:,}."
    if all_bytes > lstd_bytes:
        yield (
            f"lstd would have sent fewer bytes: {lstd_bytes:,} against {all_bytes:,} "
            f"for {pooled.options.method}."
        )
