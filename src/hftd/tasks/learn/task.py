"""`learn`: a better rule, and an honest estimate of what it gains."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

import numpy as np

from hftd.errors import InputError
from hftd.inference.learning.iteration import EVERYTHING, PolicyIteration
from hftd.inference.learning.practice import model_of_practice
from hftd.inference.learning.simple import simplified
from hftd.inference.learning.support import cells_of
from hftd.inference.pooling import Pooled
from hftd.inference.propensities import Propensities
from hftd.inference.small_cells.rules_learned import with_followers_counted
from hftd.logs.fingerprints import Episodes, Fingerprints
from hftd.logs.policies import LEARNED, SIMPLE, functions_among
from hftd.logs.reading import Scanner
from hftd.logs.roles import LogFormat
from hftd.logs.sources import Data, Source, named_sources
from hftd.options.fit import LearningOptions
from hftd.options.keywords import LearningKeywords
from hftd.protocol.query import Objection
from hftd.results.evaluation.result import Evaluation
from hftd.results.learning.result import Learning
from hftd.results.rule import StoredRule
from hftd.site.learning.counts import CountBreaches
from hftd.site.learning.decisions import Draft
from hftd.site.learning.departures import Departures
from hftd.site.learning.rule import LEARNING_FOLDS, RuleBasis
from hftd.storage.jobs import Resources
from hftd.tasks.configuration import fit_options
from hftd.tasks.evaluate.task import baseline_of, compared
from hftd.tasks.learn import assembly
from hftd.tasks.log_task import LogTask, Outcome, part_of
from hftd.tasks.stored_rules import format_for_rule
from hftd.types import Json, PathLike, Progress

FEWEST_EPISODES = 2 * LEARNING_FOLDS
# How much of the work is done once the logged policy is fitted, and once the rule is learned.
FITTED = 0.15
LEARNT = 0.75
SINGLED_OUT = (
    "The rule that was found cannot be evaluated: at a site, the sums of those who follow it would "
    "single out some episodes. Merge rare levels or actions, or use fewer features."
)
WITHHELD = (
    "Some actions are too rare in some levels for the sites' min_cell. The rule was learned "
    "without their sums there."
)


def learn(
    data: Data = None,
    *,
    config: PathLike | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[LearningKeywords],
) -> Learning:
    """Learn a better rule from the logs of many sites, and estimate honestly what it gains.

    Args:
        data: As for `hftd.fit`. Without it, the data that `config` names.
        config: A TOML file with options. Keywords override it.
        out: A new folder for the results and the rule, from which the work can also be resumed.
        threads: At most this many threads; by default, one per core. The result is the same.
        memory: About how much the rows may take, in bytes or like "2GB". Beyond that they go to
            disk. By default, half of what the process may use. The result is the same.
        ray: The address of a Ray cluster to hold the rows, or "local" to start one.
        progress: Called with how much is done, and of how much.
        **options: Those of `hftd.evaluate`, and `allowed` and `simple`. A `policy` is optional, and
            is evaluated beside the rule.

    Returns:
        The rule, what it does, and its cross-fitted gain over the logged policy with a verdict.

    Raises:
        InputError: An option or the data cannot be used. The message says where and why.
        DivergenceError: The data do not determine the values of a policy.

    Examples:
        >>> import polars as pl
        >>> log = pl.DataFrame({
        ...     "visit": range(400), "pain": ["mild", "severe"] * 200,
        ...     "drug": ["no", "no", "yes", "yes"] * 100, "relief": [2, 0, 1, 5] * 100,
        ... })
        >>> result = hftd.learn(
        ...     log, episode="visit", reward="relief", features=["pain"], gamma=1, ends="terminal",
        ...     action="drug",
        ... )
        >>> result.verdict, round(result.difference, 2)
        ('better', 1.5)
        >>> result.predict(pl.DataFrame({"pain": ["mild", "severe"]})).actions
        ['no', 'yes']
    """
    functions = functions_among(options.get("policy"))
    settings, configured = fit_options(config, options, LearningOptions, functions)
    sources = named_sources(configured if data is None else data)
    return LEARN.start(sources, settings, out, Resources(threads, progress, ray, memory), functions)


def _coordinate(pooled: Pooled, progress: Progress) -> Outcome[Learning]:
    _require_a_choice(pooled)
    options = pooled.options.learning
    assert options is not None
    sites = pooled.sites
    baseline = baseline_of(pooled, part_of(progress, 0, FITTED))
    given = Propensities(baseline.pooled.setup)
    modelled, basis = _with_basis(baseline.pooled)
    sites.announce(modelled.setup)
    iteration = PolicyIteration(replace(baseline.pooled, setup=modelled.setup))
    learned = iteration.run(part_of(progress, FITTED, LEARNT))
    drafts = {LEARNED: learned.drafts}
    if options.simple is not None:
        drafts = {SIMPLE: simplified(sites, basis.cells, learned.drafts, options.simple), **drafts}
    sums = {
        name: sites.total(Departures(own[EVERYTHING], _of_folds(own)))
        for name, own in drafts.items()
    }

    propensities = _with_rules(pooled, given if options.propensity else modelled, basis, drafts)
    dependence = {name: assembly.dependence(each) for name, each in sums.items()}
    try:
        outcome = compared(baseline, propensities, part_of(progress, LEARNT, 1), dependence)
    except Objection as objection:
        raise InputError(SINGLED_OUT) from objection

    name = next(iter(drafts))
    stored = StoredRule(basis, drafts[name][EVERYTHING].rule, options.allowed)
    taken = learned.counts.taken.sum(axis=0)

    def learning(evaluation: Evaluation) -> Learning:
        figures = {"value", "value_se", "difference", "difference_se", "verdict"}
        fields: Json = dict(evaluation) | evaluation.policies[0].model_dump(include=figures)
        fields["notes"] = [*evaluation.notes, *[WITHHELD] * learned.withholds]
        return Learning(
            **fields,
            departures=assembly.departures(stored, sums[name], taken),
            places=assembly.places(stored, sums[name], taken),
            lines=assembly.lines(stored),
            rule=stored,
        )

    return Outcome(
        learning(outcome.result),
        lambda: learning(outcome.shared_result()),
        outcome.published_errors,
    )


def _require_a_choice(pooled: Pooled) -> None:
    actions = pooled.setup.agreed_actions.names
    if len(actions) < 2:
        raise InputError(
            f"The only action in '{pooled.setup.policies.action}' is '{actions[0]}', so the logs "
            "cannot tell what another would do."
        )
    if (episodes := pooled.description.episodes) < FEWEST_EPISODES:
        raise InputError(
            f"A rule takes at least {FEWEST_EPISODES} episodes, and there are {episodes}."
        )


def _with_basis(pooled: Pooled) -> tuple[Propensities, RuleBasis]:
    """A rule needs the chance of every action, which a column of propensities does not have."""
    setup = pooled.setup
    pooled.sites.announce(setup)
    binding = None
    if setup.options.learning and setup.options.learning.allowed:
        binding = np.flatnonzero(pooled.sites.total(CountBreaches()) < 0.5)
        setup = replace(setup, actions=replace(setup.agreed_actions, binding=binding))
    modelled = model_of_practice(pooled, setup)
    actions = modelled.setup.agreed_actions
    assert actions.coefficients is not None
    basis = RuleBasis(actions.names, cells_of(pooled), actions.coefficients, binding)
    return replace(modelled, setup=replace(setup, actions=replace(actions, basis=basis))), basis


def _with_rules(
    pooled: Pooled,
    propensities: Propensities,
    basis: RuleBasis,
    drafts: Mapping[str, Mapping[str, Draft]],
) -> Propensities:
    """Return them with a setup in which each row is weighed by the rule that never saw it."""
    rules = {name: [draft.rule for draft in _of_folds(own)] for name, own in drafts.items()}
    setup = propensities.setup
    setup = replace(setup, actions=replace(setup.agreed_actions, basis=basis, learned=rules))
    if pooled.sites.in_study:
        setup = with_followers_counted(pooled.sites, setup, pooled.description.episodes)
    return replace(propensities, setup=setup)


def _of_folds(drafts: Mapping[str, Draft]) -> list[Draft]:
    return [draft for draft in drafts.values() if draft.left_out is not None]


def _remember(
    result: Learning, scanner: Scanner, sources: Mapping[str, Source], log_format: LogFormat
) -> Learning:
    """Return the result with the fingerprints of these episodes."""
    wanted = format_for_rule(log_format, result.model.design, result.rule)
    batches, _ = scanner.made_of(sources, wanted, lambda batch: Episodes.of(batch.rows, wanted))
    episodes = Episodes.joined(batches)
    rule = replace(result.rule, episodes=Fingerprints.of(episodes))
    return result.model_copy(update={"rule": rule})


LEARN = LogTask(LearningOptions, Learning, _coordinate, _remember)
