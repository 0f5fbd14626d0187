"""A whole fit, from the coordinator's side. It sees sums and model updates, never a row."""

import math
from collections.abc import Iterator

import numpy as np

from hftd.core.errors import listing
from hftd.core.types import Floats, Progress
from hftd.fitting import holdout
from hftd.fitting.intervals import Sandwich, Uncertainty, wrong_scores
from hftd.fitting.model import Model
from hftd.fitting.pooling import Agreement, agree
from hftd.fitting.protocol import Message, Sites
from hftd.fitting.results import FitResult, SiteResult
from hftd.fitting.training import State, Training, tolerance
from hftd.logs.options import FitOptions
from hftd.storage.checkpoints import Checkpoint

FEW_CLUSTERS = 20
KEPT_FOR_LATER = ("calibration", "personalized", "shrinkage", "squared_errors", "scored")


def coordinate(
    sites: Sites,
    options: FitOptions,
    checkpoint: Checkpoint,
    progress: Progress | None = None,
    seconds: float | None = None,
) -> FitResult:
    agreed, state = agree(sites, options), None
    theta, before_training = agreed.pooled.solution, sites.bytes_sent
    if options.method != "lstd":
        theta, state = Training(sites, agreed, options, seconds).run(checkpoint, progress)
    training_bytes = state.bytes_sent if state else 0
    after_training = sites.bytes_sent
    uncertainty, replies = _evaluate(sites, agreed, theta, options)
    lstd_bytes = before_training + sites.bytes_sent - after_training

    encoding, kept = agreed.encoding, agreed.pooled.kept
    model = Model(
        encoding=encoding,
        theta=theta,
        covariance=uncertainty and uncertainty.covariance,  # type: ignore[arg-type]
        clusters=uncertainty.clusters if uncertainty else 0,
        unseen=np.flatnonzero(np.diag(agreed.pooled.sums.C) == 0).tolist(),
        imputes=options.missing == "impute",
        site_column=options.site,
        personalized={
            name: r["personalized"] for name, r in replies.items() if "personalized" in r
        },
    )
    units, names = encoding.to_own_units()[kept], np.array(encoding.names(), object)[kept]
    variances = (
        ((units @ uncertainty.covariance) * units).sum(axis=1) if uncertainty else np.zeros(0)
    )

    def start(site: str | None) -> Message:
        (mean, episodes), known = (
            agreed.mean_start(site),
            uncertainty.start_variances if uncertainty else {},
        )
        return {
            "start_value": mean @ theta if episodes else None,
            "start_value_se": math.sqrt(known[site]) if site in known else None,
        }

    compared = holdout.holdout_result(replies, agreed) if agreed.training else None
    return FitResult(
        **start(None),
        interval_factor=float(model.half_widths(1.0)),
        coefficients=dict(zip(names, units @ theta, strict=True)),
        coefficient_se=dict(zip(names, np.sqrt(np.maximum(variances, 0)), strict=False)),
        episodes=agreed.total("episodes"),
        transitions=agreed.total("transitions"),
        censored_rows=agreed.total("censored"),
        rounds=state.rounds if state else 1,
        converged=state.converged if state else True,
        gaps=state.gaps if state else [],
        bytes_sent=lstd_bytes + training_bytes,
        lstd_bytes=lstd_bytes,
        sites=[
            SiteResult(
                name=name, episodes=own["episodes"], transitions=own["transitions"], **start(name)
            )
            for name, own in agreed.counts.items()
        ],
        holdout=compared,
        calibration=holdout.calibration_bins(replies),
        warnings=[
            *_data_warnings(agreed, options),
            *_training_warnings(state, options),
            *_evaluation_warnings(agreed, replies, uncertainty, compared),
            *sites.problems,
        ],
        notes=list(_notes(agreed, options, lstd_bytes, training_bytes)),
        options=options.as_json(),
        model=model,
    )


def _evaluate(
    sites: Sites, agreed: Agreement, theta: Floats, options: FitOptions
) -> tuple[Uncertainty | None, dict[str, Message]]:
    request, sandwich = holdout.evaluation_request(agreed, theta, options), Sandwich(agreed, theta)

    def check(_: str, reply: Message) -> str | None:
        return wrong_scores(reply, len(theta), bool(options.cluster)) or holdout.wrong_evaluation(
            reply, request
        )

    replies = {}
    for name, reply in sites.ask(
        "evaluate", agreed.setup, dict.fromkeys(agreed.counts, request), check
    ):
        sandwich.add(name, reply)
        replies[name] = {key: reply[key] for key in KEPT_FOR_LATER if key in reply}
    return sandwich.uncertainty(), replies


def _data_warnings(agreed: Agreement, options: FitOptions) -> Iterator[str]:
    if empty := [name for name in agreed.counts if name not in agreed.weights]:
        yield (
            f"These sites have no transitions, and take no part in training: {listing(empty, 20)}."
        )
    if dropped := agreed.total("dropped_episodes"):
        yield f"Episodes dropped for a missing value: {dropped:,}."
    if imputed := agreed.total("imputed"):
        yield f"Missing numbers replaced by their column's pooled mean: {imputed:,}."
    if not (options.episode or options.terminal or options.truncated):
        yield "Without --episode, all rows of a site count as one episode."
    yield from agreed.warnings


def _training_warnings(state: State | None, options: FitOptions) -> Iterator[str]:
    if state is None or state.gaps[-1] <= max(tolerance(options), 1e-9):
        return
    distance = f"{100 * state.gaps[-1]:.2g}% from the pooled solution"
    if state.converged:
        yield f"{options.method} settled {distance}."
    else:
        yield (
            f"Training had not converged after {state.rounds:,} rounds, and is {distance}. "
            "Allow more --rounds, or use --method lstd."
        )


def _evaluation_warnings(
    agreed: Agreement,
    replies: dict[str, Message],
    uncertainty: Uncertainty | None,
    compared: holdout.HoldoutResult | None,
) -> Iterator[str]:
    if silent := [name for name in agreed.counts if name not in replies]:
        yield (
            f"Intervals and comparisons leave out the sites that did not answer: {listing(silent)}."
        )
    if uncertainty is None:
        yield "There are no standard errors, since they need two or more episodes or clusters."
    elif uncertainty.clusters < FEW_CLUSTERS:
        yield f"Standard errors rest on only {uncertainty.clusters} clusters, and may be too small."
    if compared and not compared.groups[-1].rows:
        yield "No held-out episode has terminated, so there are no returns to compare with."
    elif compared and compared.censored_episodes:
        yield (
            "Held-out episodes that are censored, and so not scored: "
            f"{compared.censored_episodes:,}. "
            "The rest may be shorter than is typical."
        )


def _notes(
    agreed: Agreement, options: FitOptions, lstd_bytes: int, training_bytes: int
) -> Iterator[str]:
    yield "Intervals cover sampling noise. They do not cover the bias of the chosen features."
    if censored := agreed.total("censored"):
        yield f"Last rows of censored episodes, used only as next states: {censored:,}."
    if training_bytes:
        yield (
            f"lstd would have sent fewer bytes: {lstd_bytes:,} against "
            f"{lstd_bytes + training_bytes:,} "
            f"for {options.method}."
        )
