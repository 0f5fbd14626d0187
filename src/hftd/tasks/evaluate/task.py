"""`evaluate`: what other policies would have done, from the logs of many sites."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Unpack

from hftd.errors import InputError
from hftd.inference.candidates import fit_candidates
from hftd.inference.fitted import LoggedModel, episode_sets, fit_model
from hftd.inference.pooling import Pooled
from hftd.inference.propensities import Propensities, find_propensities
from hftd.inference.sandwich import PublishedErrors
from hftd.inference.sensitivity import MOST_SOLVED_SETS
from hftd.logs.policies import functions_among
from hftd.logs.sources import Data, named_sources
from hftd.options.fit import EvaluationOptions
from hftd.options.keywords import EvaluationKeywords
from hftd.results.evaluation.result import Evaluation
from hftd.site.resampling import REPLICATES
from hftd.storage.jobs import Resources
from hftd.tasks.configuration import fit_options
from hftd.tasks.evaluate.assembly import evaluation
from hftd.tasks.evaluate.estimates import CandidateEstimates, estimate_candidates
from hftd.tasks.evaluate.support import supported
from hftd.tasks.fit.assembly import fit_result
from hftd.tasks.fit.estimates import FitEstimates, estimate_fit
from hftd.tasks.log_task import LogTask, Outcome, part_of
from hftd.types import PathLike, Progress

# Relative to the values' size, a smaller difference is the rounding of two solves.
ROUNDING = 1e-9
# A large constant in all values counts for only so much of their size.
LARGEST_OFFSET = 1e-5


def evaluate(
    data: Data = None,
    *,
    config: PathLike | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[EvaluationKeywords],
) -> Evaluation:
    """Estimate what other policies would have done, from the logs of many sites.

    Args:
        data: As for `hftd.fit`. Without it, the data that `config` names.
        config: A TOML file with options. Keywords override it.
        out: A new folder for the results, from which the work can also be resumed.
        threads: At most this many threads; by default, one per core. The result is the same.
        memory: About how much the rows may take, in bytes or like "2GB". Beyond that they go to
            disk. By default, half of what the process may use. The result is the same.
        ray: The address of a Ray cluster to hold the rows, or "local" to start one.
        progress: Called with how much is done, and of how much.
        **options: The options of a fit, and `action`, `policy`, `propensity`, `clip` and `cost`.
            `policy` maps each candidate's name to a rule or a function. A function gets the rows of
            each source: a data frame as it was given, and a file as a Polars frame. It returns an
            action for each row, or a dict from each action to its probabilities.

    Returns:
        Each candidate's value and its difference from the logged policy's, overall and by site
        and group, with standard errors, checks and diagnostics.

    Raises:
        InputError: An option or the data cannot be used, or the logs never show what a candidate
            does. The message says where and why.
        DivergenceError: The data do not determine the values of a policy.

    Examples:
        >>> import polars as pl
        >>> log = pl.DataFrame({
        ...     "visit": range(40), "pain": ["mild", "severe"] * 20, "chance": 0.5,
        ...     "drug": ["no", "no", "yes", "yes"] * 10, "relief": [2, 0, 1, 5] * 10,
        ... })
        >>> def if_severe(rows):
        ...     return rows["pain"].replace({"mild": "no", "severe": "yes"})
        >>> result = hftd.evaluate(
        ...     log, episode="visit", reward="relief", features=["pain"], gamma=1, ends="terminal",
        ...     action="drug", propensity="chance", policy={"all": "always:yes", "some": if_severe},
        ... )
        >>> {policy.name: round(policy.difference, 2) for policy in result.policies}
        {'all': 1.0, 'some': 1.5}
    """
    functions = functions_among(options.get("policy"))
    settings, configured = fit_options(config, options, EvaluationOptions, functions)
    sources = named_sources(configured if data is None else data)
    return EVALUATE.start(
        sources, settings, out, Resources(threads, progress, ray, memory), functions
    )


class Baseline(NamedTuple):
    """The logged policy's fit, and the sums and model with which candidates are compared."""

    estimates: FitEstimates
    pooled: Pooled
    logged: LoggedModel


def _coordinate(pooled: Pooled, progress: Progress) -> Outcome[Evaluation]:
    share = 1 / (1 + len(pooled.setup.policies.candidates))
    baseline = baseline_of(pooled, part_of(progress, 0, share))
    propensities = find_propensities(pooled.solver.coordinator, baseline.pooled.setup)
    return compared(baseline, propensities, part_of(progress, share, 1))


def baseline_of(pooled: Pooled, progress: Progress) -> Baseline:
    logged = fit_model(pooled, progress)
    estimates = estimate_fit(pooled, logged, shared=None)
    if untraced := pooled.untraced:
        # A trace would multiply a candidate's ratios, so the policies are compared without one.
        pooled = replace(pooled, setup=untraced.setup, equations=untraced)
        logged = fit_model(pooled)
    if logged.flaw:
        raise InputError(logged.flaw)
    return Baseline(estimates, pooled, logged)


def compared(
    baseline: Baseline,
    propensities: Propensities,
    progress: Progress,
    dependence: Mapping[str, float] | None = None,
) -> Outcome[Evaluation]:
    """Evaluate the candidates. `dependence` has that of `CandidateEstimates`, by name."""
    of_logged, pooled, logged = baseline
    fit = fit_result(of_logged)
    pooled = replace(pooled, setup=propensities.setup)
    spread = logged.spread
    rounding = ROUNDING * min(
        spread.value_norm, spread.deviation + LARGEST_OFFSET * spread.value_norm
    )
    candidates: list[CandidateEstimates] = []
    for positions in _turns(pooled):
        models = fit_candidates(pooled, logged, positions)
        for each in estimate_candidates(pooled, models, propensities, rounding):
            candidates.append(replace(each, dependence=(dependence or {}).get(each.fitted.name, 0)))
        progress(len(candidates), len(pooled.setup.policies.candidates))

    def shared_result() -> Evaluation:
        shared_fit = fit_result(of_logged.without_sites)
        shared = [candidate.without_sites for candidate in candidates]
        return evaluation(pooled.without_sites, shared_fit, shared)

    def published_errors() -> PublishedErrors:
        supports = {each.fitted.name: supported(each, fit.model) for each in candidates}
        return PublishedErrors(
            logged_theta=logged.model.theta,
            logged_root=candidates[0].sandwich.roots[None],
            hidden_scales={each.fitted.name: each.hidden_scale for each in candidates},
            doubts={name: support.doubt for name, support in supports.items()},
            corrections={name: support.correction for name, support in supports.items()},
            rounding=rounding,
        )

    result = evaluation(pooled, fit, candidates)
    return Outcome(result, shared_result, published_errors)


def _turns(pooled: Pooled) -> Iterator[dict[str, int]]:
    """Yield as many candidates' positions at a time, by name, as memory and messages allow."""
    names = list(pooled.setup.policies.candidates)
    columns = min(len(episode_sets(pooled)), MOST_SOLVED_SETS) + REPLICATES
    most = pooled.solver.candidates_at_once(pooled.design.size, columns)
    for first in range(0, len(names), most):
        yield {name: position for position, name in enumerate(names[first : first + most], first)}


EVALUATE = LogTask(EvaluationOptions, Evaluation, _coordinate)
