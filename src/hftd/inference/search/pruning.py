"""The ridges of a draft, and which of its found terms have too little evidence to stay."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hftd.inference.search.draft import Draft
from hftd.inference.search.evidence import Posterior, Regression

LEAST_EVIDENCE = 1.0
# Until all ridges have been set once, a term stays with this share of the evidence that it needs.
FIRST_BAR = 0.2
# The best of many terms has some evidence by chance: about the logarithm of their number.
EVIDENCE_BEYOND_CHANCE = 3.5
# In a model of a thousand features, another must lower the squared errors by twice this share.
RENT_PER_THOUSAND = 2e-5
# As a share of the returns' variance, the largest that a term's coefficients may be drawn with.
# Without a bound, terms fit a few wild rows with huge effects that cancel.
LARGEST_VARIANCE = 0.5


class Sweep(NamedTuple):
    """The terms that stay, with their evidence, and that as a multiple of what they need."""

    posterior: Posterior
    evidence: dict[int, float]
    worth: dict[int, float]


def pruned_posterior(
    draft: Draft, regression: Regression, doubt: float, round_number: int, considered: int
) -> Posterior:
    """Return the draft's block under its best ridges, without the weak terms.

    The terms of this round are the best of so many that were `considered`.
    """
    first = _swept(draft, _first_posterior(draft, regression, doubt), FIRST_BAR)
    weakest_first = sorted(first.worth, key=first.worth.__getitem__)
    posterior, evidence, _ = _swept(draft, _with_terms(first.posterior, weakest_first), 1.0)
    new = {at for at in evidence if draft.pieces[at].round_number == round_number}
    best = max(map(evidence.__getitem__, new), default=0.0)
    if best < math.log(1 + considered) + EVIDENCE_BEYOND_CHANCE:
        return _with_terms(posterior, sorted(evidence.keys() - new))
    return posterior


def rent(posterior: Posterior, features: int) -> float:
    """Return the evidence that a feature needs for its room, which is scarcer among many."""
    return RENT_PER_THOUSAND * features / 1000 * posterior.regression.rows / posterior.caution


def _first_posterior(draft: Draft, regression: Regression, doubt: float) -> Posterior:
    section = draft.design.section_of_features[draft.block]
    penalized = draft.design.penalized[draft.block]
    terms = {at: np.flatnonzero(section == at) for at in np.unique(section[penalized]).tolist()}
    ridges = {at: draft.pieces[at].ridge for at in terms}
    caution = regression.dependence * doubt
    return Posterior(regression, np.flatnonzero(~penalized), terms, ridges, caution)


def _swept(draft: Draft, posterior: Posterior, bar: float) -> Sweep:
    """Give each term in turn its best ridge, or drop it if its worth is under the `bar`.

    One at a time, since of two terms that say the same, each looks useless beside the other.
    """
    least_ridge = posterior.noise / (LARGEST_VARIANCE * posterior.regression.variance)
    features = posterior.size
    ridges = {}
    evidence = {}
    worth = {}
    for visit in posterior.visits():
        piece = draft.pieces[visit.term]
        size = len(posterior.terms[visit.term])
        ridge, own_evidence = visit.best(least_ridge)
        own_worth = own_evidence / (LEAST_EVIDENCE + size * rent(posterior, features))
        if piece.is_found and own_worth < bar:
            visit.ridge = math.inf
            features -= size
            continue
        visit.ridge = min(ridge, piece.largest_ridge)
        ridges[visit.term] = visit.ridge
        evidence[visit.term] = own_evidence
        worth[visit.term] = own_worth
    return Sweep(_with_terms(replace(posterior, ridges=ridges), ridges), evidence, worth)


def _with_terms(posterior: Posterior, order: Iterable[int]) -> Posterior:
    terms = {at: posterior.terms[at] for at in order}
    return replace(posterior, terms=terms, ridges={at: posterior.ridges[at] for at in terms})
