"""The ridges of a draft, and which of its found terms have too little evidence to stay."""

import math
from dataclasses import replace

import numpy as np

from hftd.inference.search.draft import Draft
from hftd.inference.search.evidence import Posterior, Regression

UPDATES = 3
LEAST_EVIDENCE = 1.0
# The best of many terms has some evidence by chance: about the logarithm of their number.
EVIDENCE_BEYOND_CHANCE = 2.0
# In a model of a thousand features, another must lower the squared errors by twice this share.
RENT_PER_THOUSAND = 2e-5


def pruned_posterior(
    draft: Draft, regression: Regression, doubt: float, round_number: int, considered: int
) -> Posterior:
    """Return the draft's block under its best ridges, without the weak terms.

    The terms of this round are the best of so many that were `considered`.
    """
    posterior = _first_posterior(draft, regression, regression.dependence * doubt)
    for update in range(1, UPDATES + 1):
        weak = _weak(draft, posterior, is_last=update == UPDATES) if update > 1 else set()
        if update == UPDATES:
            weak |= _by_chance(draft, posterior, round_number, considered)
        terms = {at: features for at, features in posterior.terms.items() if at not in weak}
        ridges = {
            at: min(posterior.better_ridge(at), draft.pieces[at].largest_ridge) for at in terms
        }
        posterior = replace(posterior, terms=terms, ridges=ridges)
    return posterior


def rent(posterior: Posterior) -> float:
    """Return the evidence that a feature needs for its room, which is scarcer in a large model."""
    features = len(posterior.plain) + sum(map(len, posterior.terms.values()))
    return RENT_PER_THOUSAND * features / 1000 * posterior.regression.rows / posterior.caution


def _first_posterior(draft: Draft, regression: Regression, caution: float) -> Posterior:
    section = draft.design.section_of_features[draft.block]
    penalized = draft.design.penalized[draft.block]
    terms = {at: np.flatnonzero(section == at) for at in np.unique(section[penalized]).tolist()}
    ridges = {at: draft.pieces[at].ridge for at in terms}
    return Posterior(regression, np.flatnonzero(~penalized), terms, ridges, caution)


def _weak(draft: Draft, posterior: Posterior, is_last: bool) -> set[int]:
    """Of two terms that say the same, each looks useless while the other is there.

    So a column loses one term at a time, until the last update also takes the hopeless ones.
    """
    worth = {
        at: posterior.evidence(at) / (LEAST_EVIDENCE + len(features) * rent(posterior))
        for at, features in posterior.terms.items()
        if draft.pieces[at].is_found
    }
    weak = set()
    thinned: set[str] = set()
    for at in sorted(worth, key=worth.__getitem__):
        columns = draft.pieces[at].columns
        is_hopeless = is_last and worth[at] < 1 / 2
        if is_hopeless or (worth[at] < 1 and thinned.isdisjoint(columns)):
            weak.add(at)
            thinned.update(columns)
    return weak


def _by_chance(draft: Draft, posterior: Posterior, round_number: int, considered: int) -> set[int]:
    """Return all terms of this round, unless the best is clearly more than chance."""
    new = {at for at in posterior.terms if draft.pieces[at].round_number == round_number}
    best = max(map(posterior.evidence, new), default=0.0)
    return new if best < math.log(1 + considered) + EVIDENCE_BEYOND_CHANCE else set()
