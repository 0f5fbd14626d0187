"""The exchange that gives estimates their standard errors, however many there are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hftd.inference.estimate import EVERYONE, Estimate, SetStatistic
from hftd.inference.fitted import FittedModel
from hftd.inference.pooling import Pooled
from hftd.inference.sandwich import Meat, Policy, Sandwich, sensitivities_of
from hftd.protocol.query import Query
from hftd.protocol.sites import Answers
from hftd.site.influences import (
    Combination,
    InfluenceRequest,
    Influences,
    PooledMean,
    SandwichSums,
    SiteEstimates,
    SiteInfluences,
)
from hftd.site.setup import model_key
from hftd.site.statistics import START_VALUE
from hftd.types import Floats


@dataclass(frozen=True)
class ErrorRequest:
    """Estimates, and the models that they rest on. The logged policy's is among those.

    An estimate is about one site alone, or about sets that span the sites. What is wanted of one
    site is found for all that share their own figures.
    """

    models: Sequence[FittedModel]
    estimates: Sequence[Estimate]


def find_errors(
    pooled: Pooled, wanted: Mapping[str, ErrorRequest], *other_queries: Query[Any]
) -> tuple[dict[str, Sandwich], Answers]:
    """Return a sandwich under each name. The other queries share the exchange, and its answers."""
    _announce_bases(pooled, list(wanted.values()))
    across_sites = {name: _request(each, about_a_site=False) for name, each in wanted.items()}
    at_sites = {name: _request(each, about_a_site=True) for name, each in wanted.items()}
    query = Influences(across_sites, by_step=pooled.description.needs_sums_by_step(pooled.options))
    answers = pooled.sites.ask(query, SiteInfluences(at_sites), *other_queries)
    by_site = answers.by_site(SiteInfluences)
    sandwiches = {
        name: _sandwich(
            wanted[name].models,
            sums,
            {site: found[name] for site, found in by_site.items()},
        )
        for name, sums in answers.total(Influences).items()
    }
    return sandwiches, answers


def _announce_bases(pooled: Pooled, wanted: Sequence[ErrorRequest]) -> None:
    bases = {
        model_key(fitted.model.policy): fitted.sensitivity.basis
        for each in wanted
        for fitted in each.models
        if fitted.sensitivity.basis is not None
    }
    (length,) = {sum(len(fitted.sensitivity.misses) for fitted in each.models) for each in wanted}
    pooled.sites.announce(replace(pooled.setup, score_bases=bases, score_length=length))


def _request(wanted: ErrorRequest, about_a_site: bool) -> InfluenceRequest:
    estimates = {
        estimate.formula: estimate
        for estimate in wanted.estimates
        if _is_about_a_site(estimate) == about_a_site
    }
    terms = list(dict.fromkeys(term for each in estimates.values() for term in each.terms))
    means: dict[str, dict[str, PooledMean]] = {}
    for term in [] if about_a_site else terms:
        label = term.episodes.key.label
        means.setdefault(label, {})[str(term.statistic)] = _pooled_mean(term, wanted)
    return InfluenceRequest(
        models=[fitted.model for fitted in wanted.models],
        statistics=list(dict.fromkeys(term.statistic for term in terms)),
        means=means,
        estimates={formula: _combination(each, wanted) for formula, each in estimates.items()},
    )


def _is_about_a_site(estimate: Estimate) -> bool:
    has_a_site = any(key.is_site for key in estimate.sets)
    if has_a_site and len(estimate.sets) > 1:
        raise ValueError("A site works out its own estimates, so they can have no other set.")
    return has_a_site


def _pooled_mean(term: SetStatistic, wanted: ErrorRequest) -> PooledMean:
    statistic, episodes = term
    if statistic.kind != START_VALUE:
        derivatives = episodes.by_step[str(statistic)].derivatives()
        return PooledMean(episodes.episodes, derivatives=derivatives)
    thetas = {fitted.model.policy: fitted.model.theta for fitted in wanted.models}
    return PooledMean(episodes.episodes, float(episodes.mean_start @ thetas[statistic.policy]))


def _combination(estimate: Estimate, wanted: ErrorRequest) -> Combination:
    coefficients: dict[str, dict[str, float]] = {}
    for (statistic, episodes), factor in estimate.terms.items():
        coefficients.setdefault(episodes.key.label, {})[str(statistic)] = factor
    if not estimate.start_values or _is_about_a_site(estimate):
        return Combination(coefficients)
    models = {fitted.model.policy: fitted.sensitivity for fitted in wanted.models}
    if (by_policy := sensitivities_of(estimate, models)) is None:
        return Combination(coefficients)
    # Measuring the tails takes a pass over all episodes, so only the overall values get it.
    with_tails = estimate.sets == {EVERYONE} and len(estimate.start_values) == len(estimate.terms)
    return Combination(coefficients, np.concatenate(list(by_policy.values())), with_tails)


def _sandwich(
    models: Sequence[FittedModel],
    sums: SandwichSums,
    sites: Mapping[str, SiteEstimates],
) -> Sandwich:
    meat = Meat(sums.scores)
    sensitivities = {fitted.model.policy: fitted.sensitivity for fitted in models}
    roots: dict[Policy, Floats | None] = dict.fromkeys(sensitivities)
    if meat.matrix is not None:
        first = 0
        for policy, sensitivity in sensitivities.items():
            block = slice(first, first + len(sensitivity.misses))
            factor = meat.small_sample_factor
            if sensitivity.converged:
                roots[policy] = sensitivity.covariance_root(meat.matrix[block, block], factor)
            first = block.stop
    return Sandwich(roots, sensitivities, meat, sums.estimates, sites)
