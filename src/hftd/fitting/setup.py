"""What the coordinator has announced to the sites, and the axes that it defines."""

from dataclasses import dataclass
from typing import Annotated, Any

from hftd.design.design import Design
from hftd.fitting.options import FitOptions
from hftd.logs.periods import Grid
from hftd.protocol.fields import Lengths, Shape, Square
from hftd.types import Floats

PerFeature = Annotated[Floats, Shape("features")]
FeatureMatrix = Annotated[Any, Square("features")]
# A vector in the basis that training runs in.
PerCoordinate = Annotated[Floats, Shape("coordinates")]


@dataclass(frozen=True, eq=False)
class Setup:
    """Periods are cut on `grid`. Training runs on the design's features times `basis`.

    A vector is a diagonal basis.
    """

    options: FitOptions
    design: Design | None = None
    basis: Annotated[Floats, Shape()] | None = None
    grid: Grid | None = None

    @property
    def chosen_design(self) -> Design:
        """For all that follows the first exchange, which has no design yet."""
        assert self.design is not None
        return self.design

    @property
    def lengths(self) -> Lengths:
        return {
            "features": self.design.size if self.design else 0,
            "coordinates": 0 if self.basis is None else self.basis.shape[-1],
        }
