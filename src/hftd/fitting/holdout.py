"""Does sharing help? Models from the training episodes, against the held-out returns.

A site's personalised model is its own LSTD solution with κ transitions of the pooled data added:
θ + (Aᵢ + κA)⁻¹(bᵢ − Aᵢθ), with Aᵢ and bᵢ as sums. Only terminated episodes have returns.
"""

import math
from dataclasses import replace

import numpy as np

from hftd.core.features import Features
from hftd.core.moments import Moments, moments, whitening
from hftd.core.results import Result
from hftd.core.types import Bools, Floats, Ints
from hftd.fitting.pooling import Agreement
from hftd.fitting.protocol import Message, wrong_arrays
from hftd.logs.options import FitOptions
from hftd.logs.site_log import SiteLog

MODELS = ("shared", "own", "personalized", "constant")
SHRINKAGES = np.geomspace(10, 1e6, 11)
FOLDS, FEWEST_EPISODES = 5, 10
BIN_EDGES = np.arange(-3, 3.1, 0.5)


class HeldOut(Result):
    """Root mean squared errors of one site or a group of sites. `rows` were scored.

    `sharing` compares the shared model with the site's own, at two standard errors.
    `shrinkage` is κ; None means that the personalised model is the shared one.
    """

    name: str
    rows: int
    shared: float | None
    own: float | None
    personalized: float | None
    constant: float | None
    sharing: str
    shrinkage: float | None = None


class HoldoutResult(Result):
    sites: list[HeldOut]
    groups: list[HeldOut]
    censored_episodes: int


class CalibrationBin(Result):
    rows: int
    predicted: float
    realised: float


def evaluation_request(agreed: Agreement, model: Floats, options: FitOptions) -> Message:
    pooled, training = agreed.pooled, agreed.training
    mean = float(agreed.mean_row @ model)
    spread = math.sqrt(max(0.0, pooled.size_of(model) ** 2 - mean**2))
    request: Message = {"model": model, "edges": mean + spread * (BIN_EDGES + 0.25)}
    if training or options.personalize:
        request |= {"kept": pooled.kept, "basis": pooled.basis, "A": pooled.A}
    if training:
        request |= {"training_model": training.solution, "training_basis": training.basis}
        request |= {"training_A": training.A, "constant": agreed.constant}
    return request


def wrong_evaluation(reply: Message, request: Message) -> str | None:
    shapes: dict[str, tuple[int, ...]] = {"calibration": (3, len(BIN_EDGES) + 1)}
    shapes |= {"personalized": request["model"].shape, "shrinkage": ()} if "kept" in request else {}
    shapes |= {"squared_errors": (len(MODELS),), "scored": (4,)} if "constant" in request else {}
    return wrong_arrays(reply, shapes)


def site_calibration(
    log: SiteLog, features: Features, returns: Floats, request: Message, smallest_cell: int
) -> Message:
    """Rows, predictions and returns, summed by bin of prediction. On held-out rows, if any."""
    rows = ~np.isnan(returns) & (log.held[log.episode] | ("training_model" not in request))
    predicted = (features.matrix() @ request.get("training_model", request["model"]))[rows]
    bins = np.searchsorted(request["edges"], predicted)
    totals = np.array(
        [np.bincount(bins, x, len(BIN_EDGES) + 1) for x in (None, predicted, returns[rows])]
    )
    return {"calibration": totals * (totals[0] >= smallest_cell)}


def site_comparison(
    log: SiteLog, features: Features, returns: Floats, units: Floats, request: Message
) -> Message:
    phi, held = features.matrix(), log.held[log.episode]
    prefix = "training_" if "training_model" in request else ""
    prior = (request[prefix + "model"], request[prefix + "basis"], request[prefix + "A"])
    training = _sums(log, features, ~held)
    shrinkage = _chosen_shrinkage(log, features, returns, training, prior)
    everything = _sums(log, features, np.ones(log.rows, bool)) if prefix else training
    final = _personalized(everything, shrinkage, request["model"], request["basis"], request["A"])
    reply: Message = {
        "personalized": final,
        "shrinkage": shrinkage if shrinkage < math.inf else 0.0,
    }
    if not prefix:
        return reply
    rows = held & ~np.isnan(returns)
    models = (
        prior[0],
        _own(training, request["kept"], units),
        _personalized(training, shrinkage, *prior),
    )
    predictions = [*((phi @ model)[rows] for model in models), request["constant"]]
    squares = [np.square(returns[rows] - predicted) for predicted in predictions]
    cluster = (log.clusters.codes if log.clusters else log.episode)[rows]
    gain, spread = _paired(squares[1] - squares[0], cluster)
    scored = [
        rows.sum(),
        (log.held & ~log.complete).sum(),
        training.C.any(),
        gain / spread if spread else 0.0,
    ]
    return reply | {"squared_errors": np.sum(squares, axis=1), "scored": np.array(scored, float)}


def _sums(log: SiteLog, features: Features, rows: Bools) -> Moments:
    chosen = log.transitions[rows[log.transitions.state]]
    return moments(
        features, replace(chosen, weight=np.ones(len(chosen))), most_features=features.size
    )


def _own(sums: Moments, kept: Bools, units: Floats) -> Floats:
    """LSTD alone. Where the rows leave a choice, the least coefficients in their own units."""
    A, C = (matrix[np.ix_(kept, kept)] for matrix in (sums.A, sums.C))
    solution, seen = Moments(A, sums.b[kept], C).solution(), whitening(C)
    free = np.linalg.qr(seen, mode="complete")[0][:, seen.shape[1] :]
    model = np.zeros(len(kept))
    model[kept] = (
        solution - free @ np.linalg.lstsq(units[:, kept] @ free, units[:, kept] @ solution)[0]
    )
    return model


def _personalized(
    own: Moments, shrinkage: float, shared: Floats, basis: Floats, A: Floats
) -> Floats:
    if shrinkage == math.inf:
        return shared
    system = basis.T @ own.A @ basis + shrinkage * (A + 1e-10 * np.eye(len(A)))
    return np.asarray(shared + basis @ np.linalg.solve(system, basis.T @ (own.b - own.A @ shared)))


def _chosen_shrinkage(
    log: SiteLog,
    features: Features,
    returns: Floats,
    training: Moments,
    prior: tuple[Floats, Floats, Floats],
) -> float:
    """By cross-validation over episodes. It must beat the shared model by a standard error."""
    if (log.complete & ~log.held).sum() < FEWEST_EPISODES:
        return math.inf
    phi, usable = features.matrix(), ~log.held[log.episode]
    fold = (np.cumsum(~log.held) % FOLDS)[log.episode]
    predicted = np.zeros((log.rows, len(SHRINKAGES)))
    for index in range(FOLDS):
        rows = usable & (fold == index)
        part = _sums(log, features, rows)
        rest = Moments(training.A - part.A, training.b - part.b, training.C)
        predicted[rows] = phi[np.flatnonzero(rows)] @ np.transpose(
            [_personalized(rest, k, *prior) for k in SHRINKAGES]
        )
    rows = usable & ~np.isnan(returns)
    gains = np.square(returns - phi @ prior[0])[rows, None] - np.square(
        returns[rows, None] - predicted[rows]
    )
    best = int(gains.sum(axis=0).argmax())
    gain, spread = _paired(gains[:, best], log.episode[rows])
    return float(SHRINKAGES[best]) if gain > spread else math.inf


def _paired(gains: Floats, cluster: Ints) -> tuple[float, float]:
    """The sum of the rows' gains, and its standard error over clusters."""
    totals = np.bincount(np.unique(cluster, return_inverse=True)[1], gains)
    return float(totals.sum()), float(totals.std(ddof=1) * len(totals) ** 0.5) if len(
        totals
    ) > 1 else 0.0


def holdout_result(replies: dict[str, Message], agreed: Agreement) -> HoldoutResult:
    def scored(title: str, names: list[str]) -> HeldOut:
        rows = int(sum(replies[name]["scored"][0] for name in names))
        errors = np.sqrt(
            np.sum([replies[name]["squared_errors"] for name in names], axis=0) / max(1, rows)
        )
        fields: Message = {
            model: error if rows else None for model, error in zip(MODELS, errors, strict=True)
        }
        if not all(replies[name]["scored"][2] or not replies[name]["scored"][0] for name in names):
            fields["own"] = None
        return HeldOut(name=title, rows=rows, sharing="", **fields)

    sites = []
    for name, reply in replies.items():
        z = reply["scored"][3]
        verdict = {
            "sharing": "helps" if z > 2 else "hurts" if z < -2 else "unclear",
            "shrinkage": reply["shrinkage"] or None,
        }
        sites.append(scored(name, [name]).model_copy(update=verdict))
    by_size = sorted(replies, key=lambda name: agreed.counts[name]["transitions"])
    smallest = sorted(by_size[: math.ceil(len(by_size) / 4)])
    named = f" ({', '.join(smallest)})" if len(smallest) <= 6 else ""
    groups = [scored(f"the {len(smallest)} smallest{named}", smallest)] * (len(smallest) > 1)
    censored = int(sum(reply["scored"][1] for reply in replies.values()))
    return HoldoutResult(
        sites=sites, groups=[*groups, scored("all sites", by_size)], censored_episodes=censored
    )


def calibration_bins(replies: dict[str, Message]) -> list[CalibrationBin]:
    totals = np.sum([reply["calibration"] for reply in replies.values()], axis=0)
    return [
        CalibrationBin(rows=int(n), predicted=p / n, realised=r / n) for n, p, r in totals.T if n
    ]
