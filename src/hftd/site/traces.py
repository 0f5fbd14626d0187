"""The query behind `--trace auto`: how TD(0)'s model and that of the returns differ."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.protocol.fields import NamedRows, NonNegative, Shape
from hftd.protocol.parts import ByName, Part
from hftd.site.rows import Rows
from hftd.site.scores import ModelScores, ValueModel
from hftd.site.site import SumOverRows
from hftd.td.traces import carried_shares, earlier_sums
from hftd.types import Floats

# Near 1, each step about doubles how far a trace reaches.
TRACES = (0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 1.0)
NUMBERS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class TraceSums(Part):
    """Sums about the difference Δ between the two models. A cluster moves it by d.

    Attributes:
        pulls: For each of the `TRACES`, Δᵀ Σ zδ under either model.
        noise: Σ ‖d‖² over the episodes; 0 if a column names the clusters.
        by_cluster: Each named cluster's d.
    """

    pulls: Annotated[Floats, Shape(len(TRACES), 2)]
    noise: NonNegative
    by_cluster: Annotated[ByName, NamedRows(None)] | None


@dataclass(frozen=True)
class TraceEvidence(SumOverRows[TraceSums]):
    """Asks for those sums.

    Attributes:
        models: That of trace 0, and that of trace 1.
        bases: If the noise is wanted, what turns a score under each into a move of its values.
    """

    models: list[ValueModel]
    bases: list[Annotated[Floats, Shape("features", None)]]

    def part(self, rows: Rows) -> TraceSums:
        pulls = self._pulls(rows)
        if not self.bases:
            return TraceSums(pulls, 0.0, None)
        # Scores are not centred at the site, so that it does not matter which site has an episode.
        of_td, of_returns = (ModelScores(rows, model).by_cluster for model in self.models)

        def moves(some: slice) -> Floats:
            return np.asarray(of_returns[some] @ self.bases[1] - of_td[some] @ self.bases[0])

        if named := rows.log.clusters:
            return TraceSums(pulls, 0.0, ByName(named.levels, moves(slice(None))))
        stride = NUMBERS_AT_ONCE // rows.design.size
        firsts = range(0, rows.log.episodes, stride)
        noise = sum(float(np.square(moves(slice(first, first + stride))).sum()) for first in firsts)
        return TraceSums(pulls, float(noise), None)

    def _pulls(self, rows: Rows) -> Floats:
        transitions = rows.transitions
        values = [rows.phi @ model.theta for model in self.models]
        errors = np.array([transitions.td_errors(each) for each in values]).T
        is_counted = rows.episodes_in(self.models[0].problem.episodes)[rows.log.episode]
        differences = (is_counted * (values[1] - values[0]))[transitions.state]
        weighted = rows.weight * transitions.weight * differences
        carried = carried_shares(transitions, 1.0)
        return np.array([earlier_sums(weighted, trace * carried) @ errors for trace in TRACES])
