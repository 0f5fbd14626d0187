"""A site's own result of a study: the shared one, with its own rows and its personalised model.

If the site has shared its figures, the coordinator has worked out its rows. Otherwise that is
done here, from answers that never left the site.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from hftd.fitting.comparisons import SetEstimates
from hftd.fitting.coordinator import site_row, with_personalized
from hftd.fitting.estimands import Estimand, model_errors, site_key
from hftd.fitting.estimates import site_estimate
from hftd.fitting.evaluation import Profile, SiteFindings
from hftd.fitting.handout import ErrorTerms
from hftd.fitting.holdout import site_holdout
from hftd.fitting.moments import Census, SiteCounts
from hftd.fitting.off_policy.checks import DIFFERENCE, DOUBLY_ROBUST
from hftd.fitting.off_policy.doubts import propensity_warnings
from hftd.fitting.off_policy.estimates import widened
from hftd.fitting.off_policy.influences import OwnContrast, SiteContrasts
from hftd.fitting.off_policy.results import PolicyFindings, PolicySetResult
from hftd.fitting.off_policy.verdicts import set_row
from hftd.fitting.results import Findings, SiteResult
from hftd.fitting.small_samples import jackknifed
from hftd.types import Floats

ROUGH_INTERVALS = (
    "This site's own intervals are rough: they leave out that its episodes are also in the shared "
    "model. For exact ones, set share_results = true in site.toml, which shows the coordinator "
    "the site's row."
)


@dataclass(frozen=True)
class OwnRows:
    """Those that the coordinator has of one site: of a fit, or by candidate."""

    site: SiteResult | None = None
    by_candidate: dict[str, PolicySetResult] = field(default_factory=dict)

    @classmethod
    def by_site(cls, result: Findings | PolicyFindings) -> dict[str, "OwnRows"]:
        if isinstance(result, Findings):
            return {row.name: cls(site=row) for row in result.sites}
        rows: dict[str, OwnRows] = {}
        for policy in result.policies:
            for row in policy.sites:
                rows.setdefault(row.name, cls()).by_candidate[policy.name] = row
        return rows


@dataclass(frozen=True)
class OwnAnswers:
    """What a site has answered about itself. It may have missed the later exchanges."""

    name: str
    counts: SiteCounts
    findings: SiteFindings | None
    contrasts: list[SiteContrasts]

    @classmethod
    def of(cls, name: str, answers: list[tuple[str, Any]]) -> "OwnAnswers":
        """Each part comes with its query's name, in the order in which they were given."""
        latest = dict(answers)
        contrasts = [part for query, part in answers if query == OwnContrast.name]
        return cls(name, latest[Census.name], latest.get(Profile.name), contrasts)


@dataclass(frozen=True)
class PublishedErrors:
    """Stands in for the sandwich at a site. Without `sensitivities`, it lacks the cross term."""

    theta: Floats
    covariance: Floats | None = None
    root: Floats | None = None
    sensitivities: Floats | None = None

    def standard_error(self, estimand: Estimand) -> float | None:
        gradient = estimand.gradient.to_array()
        if (through_model := model_errors(gradient[None], self.covariance, self.root)) is None:
            return None
        influence = estimand.influence
        by_cluster = jackknifed(*influence.by_cluster.sums.T)
        variance = through_model[0] ** 2 + influence.squares + by_cluster @ by_cluster
        if self.sensitivities is not None:
            variance += 2 * influence.with_scores @ self.sensitivities @ gradient
        return math.sqrt(max(variance, 0.0))


def with_own_results(shared: Any, own: OwnAnswers, rows: OwnRows, errors: ErrorTerms) -> Any:
    """`shared` is a fit's or an evaluation's result, and so is what comes back."""
    if isinstance(shared, Findings):
        return _of_fit(shared, own, rows.site, errors)
    return _of_evaluation(shared, own, rows.by_candidate, errors)


def _of_fit(
    shared: Findings, own: OwnAnswers, row: SiteResult | None, errors: ErrorTerms
) -> Findings:
    model = shared.model
    notes = shared.notes
    if row is None:
        published = PublishedErrors(
            model.theta, model.covariance, model.covariance_root, errors.sensitivities
        )
        estimates = site_estimate(own.name, own.counts, own.findings, published)
        row = site_row(own.name, own.counts, estimates)
        if errors.sensitivities is None or shared.options.get("cluster"):
            notes = [*notes, ROUGH_INTERVALS]
    holdout = shared.holdout
    if results := own.findings and own.findings.own:
        model = with_personalized(model, {own.name: results}, is_wide=bool(shared.terms))
        if holdout and results.held_out:
            held_out = site_holdout(own.name, results.held_out, results.shrinkage)
            holdout = holdout.model_copy(update={"sites": [held_out]})
    changes = {"sites": [row], "holdout": holdout, "model": model, "notes": notes}
    return shared.model_copy(update=changes)


def _of_evaluation(
    shared: PolicyFindings, own: OwnAnswers, rows: dict[str, PolicySetResult], errors: ErrorTerms
) -> PolicyFindings:
    findings = {name: checks for one in own.contrasts for name, checks in one.candidates.items()}
    notes = [*shared.notes, ROUGH_INTERVALS] if findings.keys() - rows.keys() else shared.notes
    rows = rows | {
        name: _candidate_row(shared, name, own, checks, errors)
        for name, checks in findings.items()
        if name not in rows
    }
    policies = [
        policy.model_copy(update={"sites": [rows[policy.name]] if policy.name in rows else []})
        for policy in shared.policies
    ]
    gaps = {own.name: max((one.propensity_gap for one in own.contrasts), default=0.0)}
    warnings = [*shared.warnings, *propensity_warnings(gaps)]
    return shared.model_copy(update={"policies": policies, "warnings": warnings, "notes": notes})


def _candidate_row(
    shared: PolicyFindings,
    candidate: str,
    own: OwnAnswers,
    findings: dict[str, SiteFindings],
    errors: ErrorTerms,
) -> PolicySetResult:
    model = shared.candidate_models[candidate]
    terms = errors.candidates[candidate]
    published = {
        DOUBLY_ROBUST: PublishedErrors(model.theta, root=model.covariance_root),
        DIFFERENCE: PublishedErrors(model.theta - shared.model.theta, root=terms.difference_root),
    }
    checked: dict[str, SetEstimates] = {
        check: site_estimate(own.name, own.counts, findings[check], sandwich)
        for check, sandwich in published.items()
    }
    mean_start = own.counts.start_features / own.counts.episodes
    checked[DIFFERENCE] = widened(checked[DIFFERENCE], mean_start, terms.hidden_root)
    return set_row(site_key(own.name), checked, model.degrees_of_freedom or 1.0, terms.rounding)
