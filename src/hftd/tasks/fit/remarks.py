"""A fit's warnings, about what may mislead, and its notes, about what always holds."""

from collections.abc import Iterator

import numpy as np

from hftd.design.units import measured_from_means
from hftd.errors import listing
from hftd.inference.comparisons import FEW_EPISODES
from hftd.inference.fitted import LoggedModel
from hftd.inference.pooling import Pooled
from hftd.inference.site_spellings import agreed_names, vocabularies
from hftd.inference.withheld import WHY
from hftd.logs import spellings
from hftd.logs.policies import ACTION
from hftd.logs.site_log import LeftOut
from hftd.results.fit.rows import HoldoutResult
from hftd.results.model import Model
from hftd.tasks.fit.estimates import FitEstimates
from hftd.tasks.log_task import AT_A_SITE


def data_warnings(pooled: Pooled) -> Iterator[str]:
    description = pooled.description
    options = pooled.options
    yield from _spelling_warnings(pooled)
    if description.empty_sites:
        empty = listing(sorted(description.empty_sites), 20)
        yield f"These sites have no transitions, and take no part in training: {empty}."
    if dropped := description.dropped_episodes:
        yield f"Episodes dropped for a missing value: {dropped:,}."
    if imputed := description.imputed_numbers:
        yield f"Missing numbers replaced by their column's pooled mean: {imputed:,}."
    if not (options.episode or options.terminal or options.truncated or options.has_periods):
        yield "All rows of a site count as one episode. If they are several, give --episode."
    if options.stop and description.times.unlike_from_0 and not description.observation.dated:
        yield (
            f"Not every episode starts at '{options.start}' = 0, and time is counted from each "
            "one's first start. If they enter late on one clock, such as age, give --origin. If an "
            "episode has several rows, give --episode."
        )
    endings = pooled.moments.everyone.endings
    for cause, counts in zip(options.causes or (), endings.table if endings else (), strict=False):
        if not counts.any():
            yield f"No episode ends by '{cause}' in the time that counts. Check its spelling."
    yield from pooled.withheld.warnings()
    yield from pooled.warnings


def training_warnings(pooled: Pooled, logged: LoggedModel) -> Iterator[str]:
    solver = pooled.solver
    tightening = solver.tightening(pooled.design, logged.model.theta, logged.spread.value_norm)
    yield from solver.warnings(logged.solution, tightening)
    if logged.flaw:
        yield f"The model is no answer, so it is not shown. {logged.flaw}"
    elif not logged.sensitivity.converged:
        yield "The model has no intervals, since their solves did not settle. Raise the --ridge."


def holdout_warnings(holdout: HoldoutResult | None, pooled: Pooled) -> Iterator[str]:
    if holdout and not holdout.groups[-1].rows and pooled.withheld.has_smaller_holdout:
        yield f"Nothing is scored, since {WHY} are held out at some level. Hold out more episodes."
    elif holdout and not holdout.groups[-1].rows:
        yield "No held-out episode has a return to compare with. Hold out more episodes."
    elif not holdout and pooled.options.holdout is not None and not pooled.options.policies:
        yield "Nothing is scored on the held-out episodes, since training did not converge."


def left_out(pooled: Pooled) -> list[str]:
    """Return a sentence on what lies outside the time that the fit is about, if anything does."""
    sums = pooled.description.observation
    counts = LeftOut(sums.later_rows, sums.later_episodes, sums.never_at_risk)
    return counts.sentences("events" if pooled.options.time else "periods")


def what_intervals_cover(pooled: Pooled) -> str:
    shrinkage = ", nor the ridge's shrinkage" if pooled.problem.ridge else ""
    if pooled.options.auto:
        shrinkage = ", nor the ridges' shrinkage, nor that the terms were chosen on these data"
    return (
        "Intervals cover sampling noise. "
        f"They do not cover the bias of the chosen features{shrinkage}."
    )


def notes(estimates: FitEstimates, model: Model) -> Iterator[str]:
    pooled = estimates.pooled
    yield what_intervals_cover(pooled)
    yield from estimates.logged.sensitivity.notes(len(estimates.sets))
    yield from _about_model(model)
    if (site := pooled.options.site) in pooled.options.feature_columns:
        yield (
            "The model has each site's own effect, so excesses do not compare the sites. "
            f"For that, leave out '{site}', and what belongs to one site alone."
        )
    censored = pooled.description.censored_episodes
    if censored and pooled.options.time:
        yield (
            f"Episodes that are censored, and count up to the end of observation: {censored:,}. "
            "They are taken to go on as those did that were observed for longer."
        )
    elif censored and pooled.options.stop:
        yield f"Episodes that are censored, and count up to their last stop: {censored:,}."
    elif censored:
        yield f"Last rows of censored episodes, used only as next states: {censored:,}."
    yield from _missing_mean_returns(estimates)
    yield from pooled.solver.notes(estimates.logged.training_bytes)
    yield from pooled.withheld.notes()
    if estimates.calibration and estimates.calibration.withheld:
        yield f"The calibration lacks the bins that {WHY} have, and one more to hide them."
    elif not (estimates.calibration or estimates.logged.flaw or pooled.options.policies):
        yield "There is no calibration, since its bins would single out an episode."


def _about_model(model: Model) -> Iterator[str]:
    if (shift := model.start_shift) and not model.design.clock:
        yield (
            "The features cannot tell an episode's first row from later ones, so every start value "
            f"is moved by {shift:+.4g}, to the level of what happened. Add the step as a feature. "
            "Or predict first rows with --at-start."
        )
    if model.rare:
        names = np.array(model.design.names())[model.rare]
        yield (
            f"These levels occur fewer than {FEW_EPISODES} times, so what rests on them has no "
            f"interval: {listing(names)}. Merge them with other levels."
        )
    for term, origins in measured_from_means(model.design).items():
        means = ", ".join(f"{column} from {mean:.6g}" for column, mean in origins.items())
        yield f"The coefficients of {term} measure {means}, since the model lacks a lower term."


def _missing_mean_returns(estimates: FitEstimates) -> Iterator[str]:
    sets = {str(key): figures for key, figures in estimates.sites.items() if figures.clusters}
    sets |= {str(key): figures for key, figures in estimates.groups.items()}
    options = estimates.pooled.options
    if estimates.everyone.mean_return is None:
        if options.history:
            return  # The headline says so.
        sets = {"all episodes together": estimates.everyone}
    of_late_entry = ", or in a time after the origin when none is at risk"
    if missing := [name for name, figures in sets.items() if figures.mean_return is None]:
        yield (
            f"There is no mean return for {listing(missing)}, since too much of it may lie "
            f"beyond the longest episode{of_late_entry * (options.origin is not None)}. Give a "
            "--horizon that the episodes reach."
        )


def _spelling_warnings(pooled: Pooled) -> Iterator[str]:
    by_site = pooled.writing
    for levels in vocabularies(pooled.setup, pooled.description, by_site, pooled.census):
        yield from levels.warnings()
    misread = [
        f"column '{column}' at site '{site}'" if column else f"site '{site}'"
        for site, writing in by_site.items()
        for column in sorted(writing.uncertain_columns)
    ]
    if misread:
        yield f"{AT_A_SITE}: {listing(misread)}. Its operator was shown why. Ask them."


def column_sentences(pooled: Pooled) -> Iterator[str]:
    """Yield which columns are numbers and which categories, and the levels that were joined."""
    design = pooled.design
    written = dict(pooled.description.written_levels)
    if policies := pooled.options.policies:
        written[policies.action] = pooled.description.actions.get(ACTION, frozenset())
    categories = [
        f"{column} ({len(levels):,} level{'s' * (len(levels) != 1)})"
        for column, levels in design.levels.items()
    ]
    kinds = {"Numbers": design.given_numbers, "Categories": categories}
    if sentences := [
        f"{kind}: {listing(columns, 12)}." for kind, columns in kinds.items() if columns
    ]:
        yield " ".join(sentences)
    for column, renamed in agreed_names(pooled.setup).items():
        twins = spellings.twins({level: renamed.get(level, level) for level in written[column]})
        if joined := [" = ".join(f"'{level}'" for level in same) for same in twins]:
            yield f"One level in '{column}': {listing(joined, 3)}."
