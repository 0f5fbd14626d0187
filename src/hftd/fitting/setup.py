"""What the coordinator has announced to the sites, and the axes that it defines."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from hftd.design.design import Design
from hftd.fitting.off_policy.actions import Actions
from hftd.fitting.options import EvaluationOptions, FitOptions
from hftd.logs.periods import Grid
from hftd.logs.policies import PolicyOptions
from hftd.logs.spellings import LevelNames
from hftd.protocol.fields import Lengths, Positions, Shape, SomeRows, Square
from hftd.protocol.outlines import Extent
from hftd.protocol.parts import Scattered
from hftd.types import Floats, Ints

PerFeature = Annotated[Floats, Shape("features")]
PerOwnFeature = Annotated[Scattered, SomeRows("features")]
# Among the features of the block, which in a narrow fit are all.
BlockMatrix = Annotated[Any, Square("block")]
# A vector in the setup's basis.
PerCoordinate = Annotated[Floats, Shape("coordinates")]


@dataclass(frozen=True, eq=False)
class Setup:
    """Periods are cut on `grid`. Training runs on the design's features times `basis`.

    A vector is a diagonal basis. After training, `basis` is that of the scores. A wide fit has a
    `block`: the only features whose products with each other are sent. `level_names` has, by
    column, the agreed name of each level that some site spells in another way. An evaluation has
    `actions`, and in the end the basis of each candidate's scores. In a secure study, sites fill up
    their sums to the `extent`, and give sums for all `group_levels`, also those that they lack.
    """

    options: EvaluationOptions | FitOptions
    design: Design | None = None
    basis: Annotated[Floats, Shape()] | None = None
    grid: Grid | None = None
    block: Positions | None = None
    level_names: LevelNames = field(default_factory=dict)
    actions: Actions | None = None
    candidate_bases: dict[str, Annotated[Floats, Shape(None, None)]] = field(default_factory=dict)
    extent: Extent = field(default_factory=Extent)
    group_levels: dict[str, list[str]] = field(default_factory=dict)

    @property
    def chosen_design(self) -> Design:
        """For all that follows the first exchange, which has no design yet."""
        assert self.design is not None
        return self.design

    @property
    def policies(self) -> PolicyOptions:
        """For an evaluation."""
        assert self.options.policies is not None
        return self.options.policies

    @property
    def agreed_actions(self) -> Actions:
        """For an evaluation, after the first exchange."""
        assert self.actions is not None
        return self.actions

    @property
    def is_wide(self) -> bool:
        return self.block is not None

    @property
    def in_block(self) -> Ints | slice:
        return slice(None) if self.block is None else self.block

    @property
    def lengths(self) -> Lengths:
        features = self.design.size if self.design else 0
        return {
            "features": features,
            "coordinates": features if self.basis is None else self.basis.shape[-1],
            "block": features if self.block is None else len(self.block),
            "sections": len(self.design.sections()) if self.design else 0,
            "actions": len(self.actions.names) if self.actions else 0,
        }
