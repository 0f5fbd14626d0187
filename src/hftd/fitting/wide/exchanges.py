"""The coordinator's side of a wide solve: exchanges until it is done, with checkpoints."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hftd.fitting.describe import Description
from hftd.fitting.off_policy.ratios import Weighting
from hftd.fitting.options import FitOptions
from hftd.fitting.subsets import Subset
from hftd.fitting.wide.sweep import SentRequest, Sweep
from hftd.fitting.wide.workload import Workload
from hftd.protocol.parts import Scattered
from hftd.protocol.sites import Sites
from hftd.storage.checkpoints import Checkpoint, Schema
from hftd.storage.files import digest
from hftd.td.wide_solver import Effort, WideSolver, prefixed, under
from hftd.td.wide_system import WideSystem
from hftd.types import Arrays, Floats

# Lanes times features. More lanes take turns, which bounds memory and messages.
NUMBERS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Lanes:
    """Systems to solve, each with its right-hand side."""

    systems: Sequence[WideSystem]
    rights: Sequence[Scattered]
    effort: Effort
    transposed: bool = False
    weighting: Weighting | None = None

    def solver(self, some: slice) -> WideSolver:
        rights = [right.to_array() for right in self.rights[some]]
        return WideSolver(self.systems[some], rights, self.effort, self.transposed)


class Exchanges:
    """`seconds` is each site's time budget for local steps in an exchange, if it has one.

    `transitions` counts periods after they are cut.
    """

    def __init__(
        self,
        sites: Sites,
        options: FitOptions,
        description: Description,
        transitions: int,
        checkpoint: Checkpoint,
        seconds: float | None,
    ) -> None:
        self.sites = sites
        self.checkpoint = checkpoint
        self.workload = Workload.of(options, transitions, description.episodes, seconds)
        self.schema = Schema(
            digest(options.changes(), description.checksum, sites.members, seconds)
        )

    def run(
        self,
        stage: str,
        solvers: Mapping[str, WideSolver],
        subset: Subset = "all",
        after_each: Callable[[], None] = lambda: None,
        weightings: Mapping[str, Weighting] | None = None,
    ) -> None:
        """Until all solvers have finished. They go on from the checkpoint of this `stage`.

        The solvers of a candidate policy have their `weightings`.
        """
        sites = self.sites
        checkpoint = self.checkpoint.part(stage)
        before = sites.spent
        if saved := checkpoint.load(self.schema):
            sites.count_earlier(*saved["spent"].tolist())
            for name, solver in solvers.items():
                solver.restore(under(name, saved))
        while unfinished := {name: own for name, own in solvers.items() if not own.finished}:
            self._exchange(unfinished, subset, weightings or {})
            if checkpoint.due:
                arrays = {"spent": sites.spent - before}
                for name, solver in solvers.items():
                    arrays |= prefixed(name, solver.to_arrays())
                checkpoint.save(self.schema, arrays)
            after_each()

    def solve(
        self, stage: str, wanted: Mapping[str, Lanes], subset: Subset = "all"
    ) -> tuple[dict[str, Floats], bool]:
        """By name, a column for each lane; and whether all have converged."""
        size = next(iter(wanted.values())).rights[0].length
        solutions: Arrays = {
            name: np.empty((size, len(own.rights))) for name, own in wanted.items()
        }
        weightings = {name: own.weighting for name, own in wanted.items() if own.weighting}
        converged = True
        for number, turn in enumerate(_turns(wanted, lanes_at_once(size))):
            solvers = {name: wanted[name].solver(some) for name, some in turn.items()}
            self.run(f"{stage}-{number}", solvers, subset, weightings=weightings)
            for name, solver in solvers.items():
                solutions[name][:, turn[name]] = solver.solutions.T
                converged &= solver.converged
        return solutions, converged

    def _exchange(
        self, solvers: Mapping[str, WideSolver], subset: Subset, weightings: Mapping[str, Weighting]
    ) -> None:
        self.sites.begin_round()
        requests = {name: SentRequest(**vars(own.request())) for name, own in solvers.items()}
        round_number = max(solver.exchanges for solver in solvers.values())
        workload = replace(self.workload, round_number=round_number)
        sums = self.sites.complete_total(Sweep(requests, subset, workload, dict(weightings)))
        for name, solver in solvers.items():
            solver.absorb(sums.pop(name).response())


def lanes_at_once(size: int) -> int:
    """Sites multiply eight columns in a pass. A lane has two, and a request two more."""
    passes = max(1, (NUMBERS_AT_ONCE // size + 1) // 4)
    return 4 * passes - 1


def _turns(wanted: Mapping[str, Lanes], most: int) -> Iterator[dict[str, slice]]:
    if sum(len(lanes.rights) for lanes in wanted.values()) <= most:
        yield dict.fromkeys(wanted, slice(None))
        return
    for name, lanes in wanted.items():
        for first in range(0, len(lanes.rights), most):
            yield {name: slice(first, first + most)}
