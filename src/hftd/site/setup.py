"""What the coordinator has announced to the sites, and the axes that it defines."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from hftd.design.design import Design
from hftd.design.effects import effect_names
from hftd.logs.periods import Grid
from hftd.logs.policies import PolicyOptions
from hftd.logs.spellings import LevelNames
from hftd.options.fit import EvaluationOptions, FitOptions, LearningOptions
from hftd.protocol.fields import Count, Lengths, Positions, Shape, SomeRows, Square
from hftd.protocol.outlines import Extent
from hftd.protocol.parts import Scattered
from hftd.site.policies.actions import Actions
from hftd.site.small_cells.coarsening import Coarsening
from hftd.types import Floats, Ints

PerFeature = Annotated[Floats, Shape("features")]
PerOwnFeature = Annotated[Scattered, SomeRows("features")]
# Among the features of the setup's block, or among all if it has none.
BlockMatrix = Annotated[Any, Square("block")]
# A vector in the setup's basis.
PerCoordinate = Annotated[Floats, Shape("coordinates")]


@dataclass(frozen=True, eq=False)
class Setup:
    """What the sites must know to answer queries. The coordinator fills it in as the fit goes on.

    Attributes:
        design: Turns columns into features. The first exchange has none yet.
        grid: Where periods are cut.
        cuts: The times at which the mean return of periods is cut besides, in order.
        level_names: By column, the agreed name of each level that some site spells in another way.
        actions: In an evaluation, their agreed names and the model of their propensities.
        block: If A is too large to send, the only features whose part of it is sent. Sites then
            hold their rows sparse, and multiply by A on request.
        basis: Rounds of training run on the features times this. A vector is a diagonal matrix.
        score_bases: By `model_key`, the basis in which sites give that model's scores. Without
            one, they give them in the features.
        score_length: The length of the scores of all models that one sandwich joins.
        trace: The λ with which rounds of training run.
        extent: In a secure study, how far sites fill up their sums to be alike.
        group_levels: In a study, the groups that each site answers for, even without rows.
        coarsening: In a study, what keeps its cells large.
        exposing: An earlier setup to which a site objected. The episodes that it exposed are
            left out.
    """

    options: LearningOptions | EvaluationOptions | FitOptions
    design: Design | None = None
    grid: Grid | None = None
    level_names: LevelNames = field(default_factory=dict)
    actions: Actions | None = None
    block: Positions | None = None
    basis: Annotated[Floats, Shape()] | None = None
    score_bases: dict[str, Annotated[Floats, Shape(None, None)]] = field(default_factory=dict)
    score_length: Count = 0
    cuts: Annotated[Floats, Shape(None)] = field(default_factory=lambda: np.zeros(0))
    trace: float = 0.0
    extent: Extent = field(default_factory=Extent)
    group_levels: dict[str, list[str]] = field(default_factory=dict)
    coarsening: Coarsening | None = None
    exposing: "Setup | None" = None

    @property
    def chosen_design(self) -> Design:
        """The design, for code that runs after the first exchange."""
        assert self.design is not None
        return self.design

    @property
    def policies(self) -> PolicyOptions:
        """The options about policies, for code that runs in an evaluation only."""
        assert self.options.policies is not None
        return self.options.policies

    @property
    def agreed_actions(self) -> Actions:
        """The actions, for code that runs after an evaluation's first exchange."""
        assert self.actions is not None
        return self.actions

    @property
    def agreed_coarsening(self) -> Coarsening:
        """The coarsening, for code that runs after a study's first exchange."""
        assert self.coarsening is not None
        return self.coarsening

    def with_coarsening(self, **changes: Any) -> "Setup":
        """Return the setup with these fields of its coarsening changed."""
        return replace(self, coarsening=replace(self.agreed_coarsening, **changes))

    @property
    def in_block(self) -> Ints | slice:
        """The index of the features whose part of A is sent."""
        return slice(None) if self.block is None else self.block

    @property
    def lengths(self) -> Lengths:
        features = self.design.size if self.design else 0
        return {
            "features": features,
            "coordinates": features if self.basis is None else self.basis.shape[-1],
            "block": features if self.block is None else len(self.block),
            "scores": self.score_length,
            "effects": len(effect_names(self.design)) if self.design else 0,
            "actions": len(self.actions.names) if self.actions else 0,
        }


def model_key(policy: int | None) -> str:
    """Return what messages call the model of the logged policy, or of a candidate."""
    return "logged" if policy is None else f"candidate {policy}"
