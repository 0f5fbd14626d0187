"""ρ = π/μ: how much more likely a candidate makes each row's action than the logged policy did."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hftd.logs.policies import ALWAYS, PROPENSITY, UNIFORM, candidate_role
from hftd.logs.site_log import Draw, SiteLog
from hftd.site.learning.rule import KEEP, LEARNING_FOLDS
from hftd.site.policies.actions import UNDECIDED, Actions, latest_decisions
from hftd.site.policies.own_choices import own_coefficients
from hftd.site.setup import Setup
from hftd.types import Bools, Floats, Ints

FOLDS = 2
# Where the logs never show what a candidate does, these rows let it act as the logged policy did.
SMALLEST_WEIGHT = 1e-8
SMALLEST_PROPENSITY = 1e-12
# Of a product of ratios. Beyond these, its powers would overflow.
LOWEST_LOGARITHM = -300.0
HIGHEST_LOGARITHM = 100.0


@dataclass(frozen=True)
class Ratios:
    """The first arrays have an entry for each row.

    Attributes:
        unclipped: One such array for each candidate. It is 1 where no action is taken.
        propensities: μ.
        decides: Whether an action is chosen in the row. The later pieces of a period keep theirs.
        folds: Whole episodes, and whole clusters, belong to one fold.
        clip: The largest ratio that is used.
        own: The site's own coefficients in the model of the propensities, if it has any.
        withheld: For each candidate, how much less likely it would have made the action of a
            row in which a study's small cells set its ratio to 1. It is empty if they set none.
    """

    unclipped: Floats
    propensities: Floats
    decides: Bools
    folds: Ints
    clip: Floats
    own: Floats
    withheld: Floats

    @classmethod
    def of(cls, log: SiteLog, phi: Any, setup: Setup, as_logged: Bools) -> "Ratios":
        actions = setup.agreed_actions
        policies = setup.policies
        taken, decides = actions.decisions(log)
        own = own_coefficients(log, phi, actions)
        propensities = _propensities(log, phi, actions, decides, own)
        ratios = np.ones((len(policies.candidates), log.rows))
        for position, (probabilities, keeps) in enumerate(_probabilities(log, setup, taken)):
            np.divide(probabilities, propensities, out=ratios[position], where=~keeps)
        folds = folds_of(log, setup.options.seed)
        clip = np.array(policies.clip or np.inf)
        withheld = np.maximum(0, 1 - ratios) * as_logged if as_logged.any() else ratios[:, :0]
        ratios[as_logged] = 1.0
        return cls(ratios, propensities, decides, folds, clip, own, withheld)

    def weights(self, candidate: int, fold: int | None = None) -> Floats:
        """Return what each row counts for in TD. With a `fold`, the other rows count for 0."""
        weights: Floats = np.clip(self.unclipped[candidate], SMALLEST_WEIGHT, self.clip)
        return weights if fold is None else weights * (self.folds == fold)

    def products(self, candidate: int, log: SiteLog) -> Floats:
        """ρ₀…ρₜ, from the episode's start up to and with each row."""
        ratios = np.where(self.decides, np.minimum(self.unclipped[candidate], self.clip), 1.0)
        logarithms = _running_sums(np.log(np.where(ratios > 0, ratios, 1.0)), log)
        is_possible = (_running_sums(ratios == 0, log) == 0) & (logarithms > LOWEST_LOGARITHM)
        return np.asarray(is_possible * np.exp(np.minimum(logarithms, HIGHEST_LOGARITHM)))


def is_followed(log: SiteLog, setup: Setup) -> Iterator[Bools]:
    """Yield, for each candidate, whether it may take each row's action."""
    taken, _ = setup.agreed_actions.decisions(log)
    for probabilities, keeps in _probabilities(log, setup, taken):
        yield np.greater(probabilities, 0) | keeps


def cross_fitted_choices(log: SiteLog, setup: Setup, name: str) -> Ints:
    """Return each row's action under the rule that was learned without its fold, or `KEEP`."""
    actions = setup.agreed_actions
    choices = np.full(log.rows, KEEP)
    if name not in actions.learned:
        return choices
    assert actions.basis is not None
    situations = actions.basis.situations(
        setup.chosen_design, log.columns, log.elapsed, log.allowed
    )
    folds = folds_of(log, setup.options.seed, LEARNING_FOLDS)
    for fold, rule in enumerate(actions.learned[name]):
        rows = folds == fold
        choices[rows] = rule.choices(situations).actions[situations.of_row[rows]]
    return choices[latest_decisions(actions.decisions(log)[1])]


def _running_sums(values: Floats | Bools, log: SiteLog) -> Floats:
    """Return the running sums within each episode."""
    sums = np.cumsum(values, dtype=float)
    before_episode = np.append(0.0, sums)[log.starts]
    return np.asarray(sums - before_episode[log.episode])


def _propensities(log: SiteLog, phi: Any, actions: Actions, decides: Bools, own: Floats) -> Floats:
    if actions.coefficients is None:
        return np.asarray(log.decisions[PROPENSITY], float).clip(SMALLEST_PROPENSITY)
    estimates = np.ones(log.rows)
    choices = actions.log_probabilities(log, phi, actions.coefficients, own)
    for rows, logarithms, was_taken in choices:
        estimates[rows] = np.exp(logarithms[was_taken])
    return estimates[latest_decisions(decides)].clip(SMALLEST_PROPENSITY)


def _probabilities(
    log: SiteLog, setup: Setup, taken: Ints
) -> Iterator[tuple[Floats | float, Bools]]:
    """Yield, for each candidate, π of each row's action, and where it acts as was logged."""
    actions = setup.agreed_actions
    is_undecided = taken == UNDECIDED
    for position, (name, rule) in enumerate(setup.policies.rules.items()):
        # This comes from the candidate's column, function or stored rule.
        given = log.decisions.get(candidate_role(position))
        if rule.kind == UNIFORM:
            yield 1 / len(actions.names), is_undecided
        elif rule.kind == ALWAYS:
            yield np.asarray(taken == actions.code(rule.argument), float), is_undecided
        elif isinstance(given, np.ndarray):
            yield given, is_undecided
        else:
            chosen = actions.codes(given) if given else cross_fitted_choices(log, setup, name)
            yield np.asarray(taken == chosen, float), is_undecided | (chosen == KEEP)


def folds_of(log: SiteLog, seed: int, count: int = FOLDS) -> Ints:
    """A named cluster has the same fold at every site."""
    if named := log.clusters:
        texts = (f"{seed} fold {name}".encode() for name in named.levels)
        folds = np.array([hashlib.shake_128(text).digest(1)[0] % count for text in texts])
    else:
        folds = np.zeros(log.episodes, np.int64)
        for generator, episodes in log.generators(seed, Draw.FOLDS):
            order = generator.permutation(episodes.stop - episodes.start)
            folds[episodes] = (order + generator.integers(count)) % count
    return np.asarray(folds.astype(np.int8)[log.cluster])
