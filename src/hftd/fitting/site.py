"""A site: it holds one log, and answers the coordinator's queries with sums."""

from dataclasses import replace

import numpy as np

from hftd.core.features import Features
from hftd.core.federation import Transitions
from hftd.core.moments import sums
from hftd.fitting import holdout, intervals
from hftd.fitting.protocol import Message, Setup, packed_matrix
from hftd.fitting.site_trainer import SiteTrainer
from hftd.logs.encoding import Encoding, column_sums
from hftd.logs.options import FitOptions
from hftd.logs.site_log import SiteLog


class Site:
    """A calibration bin with fewer than `smallest_cell` rows is not reported."""

    def __init__(self, log: SiteLog, options: FitOptions, smallest_cell: int = 1) -> None:
        self.log, self.options, self.smallest_cell = log, options, smallest_cell
        self._trainer: tuple[Setup, SiteTrainer] | None = None

    def answer(self, query: str, setup: Setup, request: Message) -> Message:
        if query == "describe":
            return self._describe()
        if query in ("pace", "step"):
            if self._trainer is None or self._trainer[0] is not setup:
                self._trainer = (
                    setup,
                    SiteTrainer(
                        self.log.name, self.features(setup), self.log.transitions, setup.options
                    ),
                )
            return self._trainer[1].answer(query, request)
        self._trainer = None
        features = self.features(replace(setup, basis=None))
        return (
            self._moments(features)
            if query == "moments"
            else self._evaluate(features, setup, request)
        )

    def features(self, setup: Setup) -> Features:
        encoded = Encoding.model_validate(setup.encoding).encode(self.log.columns, self.log.rows)
        return encoded if setup.basis is None else encoded.transformed(setup.basis)

    def _describe(self) -> Message:
        log = self.log
        return {
            "episodes": len(log.starts),
            "transitions": len(log.transitions),
            "censored": int((~log.complete).sum()),
            "dropped_episodes": log.dropped_episodes,
            "imputed": sum(
                int(np.isnan(v).sum()) for v in log.columns.values() if isinstance(v, np.ndarray)
            ),
            "columns": column_sums(log.columns, self.options),
        }

    def _moments(self, features: Features) -> Message:
        log, phi = self.log, features.matrix()
        reply = _totals("", features, log.transitions)
        reply["start_sum"] = np.asarray(phi[log.starts].sum(axis=0))
        reply["row_sum"] = phi.T @ np.bincount(log.transitions.state, minlength=log.rows)
        if self.options.holdout is not None:
            training = ~log.held[log.episode]
            chosen = log.transitions[training[log.transitions.state]]
            returns = log.returns()[training & log.complete[log.episode]]
            reply |= _totals("training_", features, chosen)
            reply["training_returns"] = np.array([len(returns), returns.sum()])
        return reply

    def _evaluate(self, features: Features, setup: Setup, request: Message) -> Message:
        reply = intervals.site_scores(self.log, features, request["model"], self.options.weights)
        returns = self.log.returns()
        reply |= holdout.site_calibration(self.log, features, returns, request, self.smallest_cell)
        if "kept" in request:
            units = Encoding.model_validate(setup.encoding).to_own_units()
            reply |= holdout.site_comparison(self.log, features, returns, units, request)
        return reply


def _totals(prefix: str, features: Features, transitions: Transitions) -> Message:
    A, b, C = sums(features, replace(transitions, weight=np.ones(len(transitions))))
    matrices = packed_matrix(prefix + "A", A) | packed_matrix(prefix + "C", C)
    return {**matrices, prefix + "b": b, prefix + "count": len(transitions)}
