"""A site's copy of a study's result: the shared one, with its own rows and its personalised model.

If the site has shared its figures, the coordinator has worked out its rows. Otherwise that is
done here, from answers that never left the site.
"""

from dataclasses import dataclass, field
from typing import Any

from hftd.inference.comparisons import ObservedAndExpected, SetFigures
from hftd.inference.estimate import EpisodeSet
from hftd.inference.sandwich import Policy, PublishedErrors, Sandwich
from hftd.inference.sensitivity import ExactSensitivity, Sensitivity
from hftd.logs.policies import LEARNED
from hftd.protocol.query import Answer, Query
from hftd.results.captions import site_count
from hftd.results.evaluation.result import Evaluation
from hftd.results.evaluation.rows import PolicySetResult
from hftd.results.fit.result import FitResult
from hftd.results.fit.rows import SiteResult
from hftd.results.fitted_rows import error_figures
from hftd.results.log_result import options_of
from hftd.site.accuracy import SiteErrors
from hftd.site.influences import SiteEstimates, SiteInfluences
from hftd.site.moments import Census, SiteCounts
from hftd.site.personalization import Personalize
from hftd.site.problem import TDProblem
from hftd.site.scores import ValueModel
from hftd.site.setup import model_key
from hftd.tasks.evaluate.estimates import Contrast, scaled
from hftd.tasks.evaluate.multi_step import MultiStep
from hftd.tasks.evaluate.set_rows import SetRows
from hftd.tasks.fit.assembly import site_row, with_site_models
from hftd.tasks.fit.holdout import site_holdout
from hftd.tasks.fit.start_values import shifted, within

ROUGH_INTERVALS = (
    "This site's own intervals are wider than they need be: they leave out that its episodes are "
    "also in the shared model. For exact ones, set share_results = true in site.toml, which shows "
    "the coordinator the site's row."
)


@dataclass(frozen=True)
class SiteRows:
    """The rows that the coordinator has of one site: that of a fit, or one for each candidate."""

    of_fit: SiteResult | None = None
    by_candidate: dict[str, PolicySetResult] = field(default_factory=dict)

    @classmethod
    def by_site(cls, result: FitResult | Evaluation) -> dict[str, "SiteRows"]:
        if isinstance(result, FitResult):
            return {row.name: cls(of_fit=row) for row in result.sites}
        rows: dict[str, SiteRows] = {}
        for policy in result.policies:
            for row in policy.sites:
                rows.setdefault(row.name, cls()).by_candidate[policy.name] = row
        return rows


@dataclass(frozen=True)
class SiteAnswers:
    """What a site has answered about itself, by query. It may have missed some."""

    site: str
    answers: list[tuple[str, Any]]

    def to(self, query: type[Query[Answer]]) -> list[Answer]:
        return [answer for name, answer in self.answers if name == query.name]

    @property
    def counts(self) -> SiteCounts:
        return self.to(Census)[-1]

    @property
    def episodes(self) -> EpisodeSet:
        return EpisodeSet.of_site(self.site, self.counts)

    def estimates(self, policy: Policy) -> dict[str, SiteEstimates]:
        """Return its sums for one policy's sandwich, under the site's name, if it has any."""
        key = model_key(policy)
        found = [sums[key] for sums in self.to(SiteInfluences) if key in sums]
        return {self.site: found[-1]} if found else {}


def site_copy(
    shared: FitResult | Evaluation, answers: SiteAnswers, rows: SiteRows, errors: PublishedErrors
) -> FitResult | Evaluation:
    if isinstance(shared, FitResult):
        return _of_fit(shared, answers, rows.of_fit, errors)
    return _of_evaluation(shared, answers, rows.by_candidate, errors)


def _of_fit(
    shared: FitResult, answers: SiteAnswers, row: SiteResult | None, errors: PublishedErrors
) -> FitResult:
    model = shared.model
    notes = shared.notes
    if row is None:
        sensitivities: dict[Policy, Sensitivity] = {}
        if errors.inverse is not None:
            sensitivities[None] = ExactSensitivity.given(errors.inverse)
        sandwich = Sandwich(
            {None: model.covariance_root}, sensitivities, sites=answers.estimates(None)
        )
        episodes = sandwich.with_site_means(answers.episodes)
        pair = ObservedAndExpected.under(ValueModel(TDProblem(), model.theta), episodes)
        figures = SetFigures.of(pair, sandwich).borrowing(shared.episodes, shared.mean_return_se)
        figures = within(
            shifted(figures, model.start_shift, model.start_shift_se), model.return_range
        )
        row = site_row(answers.site, answers.counts, figures)
        if errors.inverse is None or options_of(shared).cluster:
            notes = [*notes, ROUGH_INTERVALS]

    holdout = shared.holdout
    for site_model in answers.to(Personalize)[-1:]:
        model = with_site_models(model, {answers.site: site_model})
        if holdout:
            holdout = holdout.model_copy(update={"sites": [site_holdout(answers.site, site_model)]})
    if model.errors and (sums := answers.to(SiteErrors)):
        own = model.errors.model_copy(update={"sites": {answers.site: error_figures(sums[-1])}})
        model = model.model_copy(update={"errors": own})
    changes = {"sites": [row], "holdout": holdout, "model": model, "notes": notes}
    return shared.model_copy(update=changes)


def _of_evaluation(
    shared: Evaluation,
    answers: SiteAnswers,
    given_rows: dict[str, PolicySetResult],
    errors: PublishedErrors,
) -> Evaluation:
    rough_rows = {
        policy.name: _candidate_row(shared, position, answers, errors)
        for position, policy in enumerate(shared.policies)
        if policy.name not in given_rows and answers.estimates(position)
    }
    rows = given_rows | rough_rows
    policies = [
        policy.model_copy(update={"sites": [rows[policy.name]] if policy.name in rows else []})
        for policy in shared.policies
    ]
    changes = {
        "policies": policies,
        "notes": [*shared.notes, *[ROUGH_INTERVALS] * bool(rough_rows)],
    }
    return shared.model_copy(update=changes)


def _candidate_row(
    shared: Evaluation, position: int, answers: SiteAnswers, errors: PublishedErrors
) -> PolicySetResult:
    policy = shared.policies[position]
    name = policy.name
    assert errors.logged_theta is not None
    model = shared.candidate_models[name]
    contrast = Contrast(
        candidate=ValueModel(TDProblem(policy=position), model.theta),
        logged=ValueModel(TDProblem(), errors.logged_theta),
        hidden_root=scaled(errors.logged_root, errors.hidden_scales[name]),
    )
    roots = {None: errors.logged_root, position: model.covariance_root}
    episodes = answers.episodes
    checks = contrast.figures(episodes, Sandwich(roots, sites=answers.estimates(position)))
    has_check = policy.doubly_robust_difference is not None
    share = has_check * policy.effective_episodes / shared.episodes
    sets = site_count(shared, 1) + len(policy.groups)
    correction = errors.corrections[name]
    stepped = MultiStep(0, correction, errors.doubts[name], None, policy.difference_se)
    is_learned = policy.rule == LEARNED
    set_rows = SetRows(
        model, policy.headline, share, stepped, errors.rounding, sets, shares_correction=is_learned
    )
    return set_rows.row(episodes.key, checks)
