"""`Equations`: a problem's Aθ = b, as far as the pooled sums show it."""

from dataclasses import dataclass
from functools import cached_property

from hftd.design.design import Design
from hftd.site.moments import TDSums
from hftd.site.problem import TDProblem
from hftd.site.setup import Setup
from hftd.td.features import to_array
from hftd.td.linear_system import LinearSystem
from hftd.td.wide_system import WideSystem
from hftd.types import Floats


@dataclass(frozen=True, eq=False)
class Equations:
    """A and b are weighted sums, in which the ridge counts as so many rows of the mean weight.

    Attributes:
        sums: All of b, and A among the features of the setup's block.
        parent: Equations of more rows, by which the size of a model is judged: the logged
            policy's for a candidate, and the candidate's for one of its folds.
    """

    problem: TDProblem
    sums: TDSums
    setup: Setup
    parent: "Equations | None" = None

    @property
    def design(self) -> Design:
        return self.setup.chosen_design

    @cached_property
    def system(self) -> LinearSystem:
        """The equations in means, among the kept features of the block."""
        sums = self.sums
        block = self.setup.in_block
        A = to_array(sums.A) / sums.weight
        C = to_array(sums.C) / sums.weight
        system = LinearSystem(A, sums.b[block] / sums.weight, C, self.design.kept[block])
        ridges = self.problem.ridge / sums.transitions * self.design.ridges[block]
        system = system.with_ridge(ridges)
        # A candidate's own C is nearly singular where it lacks support, and would whiten badly.
        return system.whitened_like(self.parent.system) if self.parent else system

    @property
    def ridges(self) -> Floats:
        """What the ridge adds to the diagonal of the summed A."""
        sums = self.sums
        return self.problem.ridge * sums.weight / sums.transitions * self.design.ridges

    @cached_property
    def preconditioner(self) -> WideSystem:
        """The diagonal and the block, which guide a solver that only multiplies by A."""
        sums = self.sums
        block = self.setup.block
        assert block is not None
        return WideSystem(sums.squares, self.ridges, self.design.kept, block, to_array(sums.A))
