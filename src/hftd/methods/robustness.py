"""Agents that send false messages, and ways to combine messages that withstand them."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hftd.settings.table import Settings

AggregationName = Literal["mean", "median", "trimmed-mean", "median-of-means"]
DEFAULT_TRIMMED_SHARE = 0.2
DEFAULT_GROUP_SIZE = 3


class Corruption(Settings):
    """The first `share` of the agents send −`scale` times each vector. They remember the truth."""

    share: Annotated[float, Field(ge=0, le=1)]
    scale: float = 1.0

    def agents(self, everyone: int) -> int:
        return math.floor(self.share * everyone + 0.5)


class Aggregation(Settings):
    """Each is one rule, entry by entry: sort the groups' means, trim both ends, average the rest.

    With unequal weights, each end loses as much weight as that many groups have on average.
    """

    kind: AggregationName
    share: Annotated[float, Field(ge=0, lt=0.5)] | None = None
    group_size: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _has_its_own_keys(self) -> Self:
        if self.share is not None and self.kind != "trimmed-mean":
            raise ValueError("'training.aggregation' takes a share only for trimmed-mean.")
        if self.group_size is not None and self.kind != "median-of-means":
            raise ValueError("'training.aggregation' takes a group_size only for median-of-means.")
        return self

    @property
    def trimmed_share(self) -> float:
        """The share that is trimmed of the groups, at each end.

        One or two are always left, so a half gives the median.
        """
        if self.kind == "trimmed-mean":
            return DEFAULT_TRIMMED_SHARE if self.share is None else self.share
        return 0.5

    @property
    def agents_per_group(self) -> int:
        return self.group_size or DEFAULT_GROUP_SIZE if self.kind == "median-of-means" else 1
