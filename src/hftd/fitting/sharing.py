"""A site's own and personalised models in a narrow fit, and how they do on its held-out rows."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.fitting.holdout import HeldOutErrors
from hftd.fitting.personalization import SharedModel, chosen_shrinkage, own_system
from hftd.fitting.pooling import Pooled
from hftd.fitting.setup import PerFeature
from hftd.fitting.site import Site
from hftd.protocol.fields import NonNegative, SomeRows
from hftd.protocol.parts import Scattered
from hftd.td.linear_system import LinearSystem
from hftd.types import Floats


@dataclass(frozen=True)
class OwnResults:
    """A site's personalised model: whole in a narrow fit, and as a `change` in a wide one.

    Without a `shrinkage`, it is the shared model.
    """

    personalized: PerFeature | None = None
    change: Annotated[Scattered, SomeRows("features")] | None = None
    shrinkage: NonNegative | None = None
    held_out: HeldOutErrors | None = None


@dataclass(frozen=True)
class NarrowSharing:
    """What a site needs of the shared fit.

    Attributes:
        training: With a holdout, the model of the training episodes.
        constant: With a holdout, their mean return.
        completes: Whether censored episodes are scored too, with a value for what is not seen.
    """

    shared: SharedModel
    training: SharedModel | None
    ridge: float
    constant: float
    completes: bool

    @classmethod
    def of(cls, pooled: Pooled, theta: Floats, training: LinearSystem | None) -> "NarrowSharing":
        return cls(
            shared=SharedModel.of(theta, pooled.system),
            training=SharedModel.of(training.solution, training) if training else None,
            ridge=pooled.ridge,
            constant=pooled.training_mean_return(training.solution if training else None),
            completes=pooled.completes_returns,
        )

    def results_at(self, site: Site) -> OwnResults:
        own = own_system(site, ~site.held_rows)
        shrinkage = chosen_shrinkage(site, own, self.training or self.shared, self.completes)
        held_out = None
        if training := self.training:
            personalized = training.personalized(own, shrinkage)
            models = (training.theta, self._own_model(site, own), personalized)
            has_own_model = bool(own.mean_squares.any())
            held_out = HeldOutErrors.of(site, models, has_own_model, self.constant, self.completes)
            own = own_system(site)
        return OwnResults(
            personalized=self.shared.personalized(own, shrinkage),
            shrinkage=shrinkage if shrinkage < math.inf else None,
            held_out=held_out,
        )

    def _own_model(self, site: Site, own: LinearSystem) -> Floats:
        """LSTD alone. Where the rows leave a choice, the least coefficients in their own units."""
        kept = site.design.kept
        system = own.keeping(kept).with_ridge(self.ridge * site.design.penalized)
        seen = system.basis[kept]
        unseen = np.linalg.qr(seen, mode="complete")[0][:, seen.shape[1] :]
        units = site.design.to_own_units()[:, kept]
        model = system.solution.copy()
        model[kept] -= unseen @ np.linalg.lstsq(units @ unseen, units @ model[kept])[0]
        return model
