"""From a fit's estimates to its result."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hftd.design.coding import base_levels, level_shares
from hftd.design.effects import effect_names, effect_of_features
from hftd.design.units import to_own_units
from hftd.inference.comparisons import SetFigures
from hftd.inference.estimate import EVERYONE, SetKey
from hftd.inference.pooling import Pooled
from hftd.inference.small_samples import interval_factor
from hftd.results.fit.result import FitResult
from hftd.results.fit.rows import GroupResult, SiteResult, TermResult, calibration_bins
from hftd.results.fitted_rows import FitErrors, NumberSummary, error_figures
from hftd.results.log_result import Reading
from hftd.results.model import Model, SiteChange
from hftd.results.prediction.events import event_options
from hftd.site.accuracy import Errors, SiteErrors
from hftd.site.description import NumberSums
from hftd.site.moments import SiteCounts
from hftd.site.personalization import Holdout, Personalize, SiteModel
from hftd.solvers.solver import standard_deviation
from hftd.tasks.fit import remarks
from hftd.tasks.fit.curves import over_time
from hftd.tasks.fit.estimates import FitEstimates, group_differences
from hftd.tasks.fit.holdout import holdout_result
from hftd.tasks.fit.interval_warnings import interval_warnings
from hftd.tasks.fit.rare_levels import rare_levels, rests_on
from hftd.types import Floats, Ints, Json

# The figures that the rows of sites and of groups have in common, each with its standard error.
SET_FIGURES = ("start_value", "mean_return", "excess", "shrunk_excess")
LARGEST_EFFECTS = 5


def fit_result(estimates: FitEstimates) -> FitResult:
    pooled = estimates.pooled
    sites = pooled.sites
    description = pooled.description
    logged = estimates.logged
    everyone = estimates.everyone
    answers = estimates.answers

    site_models = answers.by_site(Personalize)
    model = with_site_models(_model(estimates), site_models)
    coefficients = Coefficients(model)
    holdout = None
    if Holdout.name in answers.totals:
        holdout = holdout_result(answers.total(Holdout), site_models, pooled.census)
    columns = remarks.column_sentences(pooled)

    return FitResult(
        start_value=everyone.start_value,
        start_value_se=everyone.start_value_se,
        mean_return=everyone.mean_return,
        mean_return_se=everyone.mean_return_se,
        interval_factor=model.interval_factor,
        coefficients=coefficients.values(),
        coefficient_se=coefficients.standard_errors(),
        base_levels=base_levels(pooled.design),
        terms=coefficients.terms(estimates.contributions),
        episodes=description.episodes,
        transitions=description.transitions,
        censored_rows=description.censored_episodes,
        features=int(pooled.design.kept.sum()),
        ridge=pooled.problem.ridge,
        trace=pooled.problem.trace,
        method=pooled.solver.method,
        rounds=logged.solution.rounds,
        exchanges=sites.exchanges,
        converged=logged.solution.converged,
        gaps=logged.solution.gaps,
        bytes_sent=sites.bytes_sent,
        lstd_bytes=sites.bytes_sent - logged.training_bytes,
        sites=[
            site_row(name, counts, estimates.sites.get(SetKey(name=name)))
            for name, counts in pooled.census.items()
        ],
        groups=list(_group_rows(estimates)),
        **over_time(estimates, EVERYONE, everyone),
        time_unit=model.time_unit,
        holdout=holdout,
        calibration=calibration_bins(estimates.calibration) if estimates.calibration else [],
        warnings=[
            *remarks.data_warnings(pooled),
            *remarks.training_warnings(pooled, logged),
            *remarks.holdout_warnings(holdout, pooled),
            *interval_warnings(estimates),
        ],
        notes=list(remarks.notes(estimates, model)),
        reading=Reading(
            files=["Each site read its own file, and showed its operator how."],
            columns=list(columns),
            skipped=remarks.left_out(pooled),
        ),
        options=pooled.options.as_json(),
        deployment=None,
        model=model,
    )


def site_row(name: str, counts: SiteCounts, figures: SetFigures | None) -> SiteResult:
    """Return a site's row. One without episodes has no `figures`."""
    factor = interval_factor(figures.degrees) if figures and figures.clusters else None
    return SiteResult(
        name=name,
        episodes=counts.episodes,
        transitions=counts.transitions,
        interval_factor=factor,
        **_common_fields(figures),
    )


def with_site_models(model: Model, site_models: Mapping[str, SiteModel]) -> Model:
    """Return the shared model with these sites' personalised ones."""
    changes = {
        name: SiteChange.of(site.correction.to_array() if site.correction else np.zeros(0))
        for name, site in site_models.items()
    }
    return model.model_copy(update={"site_changes": changes})


def _common_fields(figures: SetFigures | None) -> Json:
    names = (name + suffix for name in SET_FIGURES for suffix in ("", "_se"))
    return {name: getattr(figures, name) if figures else None for name in names}


def _group_rows(estimates: FitEstimates) -> Iterator[GroupResult]:
    for group in group_differences(estimates.pooled, estimates.sets):
        figures = estimates.groups[SetKey(group.column, group.level)]
        reference = estimates.groups[SetKey(group.column, group.reference)]
        difference = error = None
        if figures.mean_return is not None and reference.mean_return is not None:
            difference = group.estimate.value
            error = 0.0 if group.is_zero else estimates.sandwich.standard_error(group.estimate)
        if error is not None and not group.is_zero:
            error = math.sqrt(error**2 + figures.borrowed_variance + reference.borrowed_variance)
        yield GroupResult(
            column=group.column,
            level=group.level,
            reference=group.reference,
            episodes=figures.episodes,
            difference=difference,
            difference_se=error,
            interval_factor=interval_factor(figures.degrees),
            **over_time(estimates, SetKey(group.column, group.level), figures),
            **_common_fields(figures),
        )


def _model(estimates: FitEstimates) -> Model:
    pooled = estimates.pooled
    design = pooled.design
    moments = pooled.moments
    options = pooled.options
    root = estimates.sandwich.roots[None]
    typical_row = moments.everyone.mean_start.to_array() if design.clock else moments.td.mean_row
    return Model(
        design=design,
        theta=estimates.logged.model.theta,
        covariance_root=root,
        clusters=0 if root is None else estimates.meat.clusters,
        degrees_of_freedom=estimates.tails.degrees,
        unseen=np.flatnonzero(moments.td.squares == 0).tolist(),
        rare=rare_levels(pooled),
        flaw=estimates.logged.flaw,
        several_rows=pooled.description.has_several_rows,
        start_shift=estimates.start_shift,
        start_shift_se=estimates.start_shift_se,
        level_shares=level_shares(design, typical_row),
        return_range=estimates.return_range,
        imputes=options.missing == "impute",
        site_column=options.site,
        site_changes={},
        decimal_marks=pooled.description.writing.decimal_marks,
        missing_values=options.missing_values,
        time_unit=pooled.description.time_unit(options),
        codes=options.codes,
        recode=options.recode,
        currencies=pooled.currencies,
        event_options=event_options(options) if options.history else None,
        mean_features=moments.td.mean_row,
        numbers={column: _number_summary(pooled, column) for column in design.given_numbers},
        errors=_errors(estimates),
    )


def _number_summary(pooled: Pooled, column: str) -> NumberSummary:
    deviation = pooled.description.numbers.get(column, NumberSums()).spread.deviation
    grid = pooled.grids.get(column)
    return NumberSummary(deviation=deviation, span=None if grid is None else (grid[0], grid[-1]))


def _errors(estimates: FitEstimates) -> FitErrors | None:
    answers = estimates.answers
    if Errors.name not in answers.totals:
        return None
    return FitErrors(
        held_out=Holdout.name in answers.totals,
        overall=error_figures(answers.total(Errors)),
        sites={name: error_figures(own) for name, own in answers.by_site(SiteErrors).items()},
    )


class Coefficients:
    """The coefficients of the features that are kept. With a clock, they are those at the start."""

    def __init__(self, model: Model) -> None:
        design = model.design
        self._model = model
        self._is_shown = design.kept[: design.static_size]
        self._shown = np.flatnonzero(self._is_shown)
        self._names = np.array(design.names(), object)
        self._gradients = to_own_units(design)
        self._values = self._gradients @ model.theta

    def values(self) -> dict[str, float]:
        return self._by_name(self._shown, self._values[self._shown])

    def standard_errors(self) -> dict[str, float]:
        features = np.flatnonzero(self._is_shown & ~rests_on(self._model.design, self._model.rare))
        errors = self._model.standard_errors(self._gradients[features]) if len(features) else None
        return {} if errors is None else self._by_name(features, errors)

    def terms(self, contributions: Floats | None) -> list[TermResult]:
        """Return the terms, the most important first, from the `contributions` of `ValueSums`."""
        if contributions is None:
            return []
        design = self._model.design
        terms = []
        effects = effect_of_features(design)[: design.static_size]
        for at, name in enumerate(effect_names(design)):
            rows, total, squares = contributions[:, at]
            features = np.flatnonzero((effects == at) & self._is_shown)
            is_intercept = at == 0 and design.has_intercept
            if not len(features) or (is_intercept and not design.clock):
                continue
            largest = features[
                np.argsort(-np.abs(self._values[features]), kind="stable")[:LARGEST_EFFECTS]
            ]
            term = TermResult(
                name="time" if is_intercept else name,
                features=len(features),
                importance=standard_deviation(total / rows, squares / rows),
                largest=self._by_name(largest, self._values[largest]),
            )
            terms.append(term)
        return sorted(terms, key=lambda term: -term.importance)

    def _by_name(self, features: Ints, numbers: Floats) -> dict[str, float]:
        return dict(zip(self._names[features], numbers.tolist(), strict=True))
