"""What a study's result says of all that its small cells have changed."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from hftd.design.building import natural_order
from hftd.errors import listing
from hftd.logs.columns import RARE_LEVEL

WHY = "too few episodes or sites"


@dataclass
class Withheld:
    """What was changed. It is nothing outside a study.

    Attributes:
        pooled: By column, the named levels that count as rare.
        with_rare: The columns in which any level does.
        flags: The numeric columns that are withheld since few episodes or sites differ in them.
        revealing: Those that are withheld since they would have to be blanked too often.
        binned: The columns whose bins were merged.
        knots: How many of the clock's were taken out.
        features: How many combinations and tiles a ridge does without.
        left_out: The episodes that are in no sum.
        blanked: Those whose numbers count as missing.
    """

    pooled: dict[str, set[str]] = field(default_factory=dict)
    with_rare: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    revealing: list[str] = field(default_factory=list)
    binned: list[str] = field(default_factory=list)
    knots: int = 0
    features: int = 0
    left_out: int = 0
    blanked: int = 0
    has_smaller_holdout: bool = False
    tunes_on_fewer: bool = False
    is_untuned: bool = False

    def warnings(self) -> Iterator[str]:
        """Yield those about figures that are missing, or are of other episodes than all."""
        for column in self.with_rare:
            names = sorted(self.pooled.get(column, ()), key=natural_order)
            among = f", among them {listing(names)}" if names else ""
            yield (
                f"Levels of '{column}' that {WHY} have get no figures of their own{among}. "
                f"They count as {RARE_LEVEL}, with as much of another as it takes to hide them. "
                "A level needs min_cell episodes, and three sites unless they set own_levels."
            )
        if self.flags:
            yield (
                f"There is no effect of {listing(self.flags)}, since {WHY} differ from the "
                "others there."
            )
        if self.revealing:
            yield (
                f"There is no effect of {listing(self.revealing)}: so few episodes start or end "
                "in some levels that their values would show. Merge those levels, or use --bins."
            )
        if self.features:
            yield (
                f"{self.features:,} combinations or tiles have no effect of their own, since {WHY} "
                "have them, or to hide those."
            )
        if self.is_untuned:
            yield (
                "The ridge is a slight one and was not tuned: each level has too few episodes to "
                "set some aside without singling them out. To choose it, give a number."
            )
        if self.left_out:
            yield (
                f"Episodes left out of all figures: {self.left_out:,}. The sums would have singled "
                "out some of them, and the others hide those."
            )

    def notes(self) -> Iterator[str]:
        """Yield those about changes that leave each figure what it says."""
        changes = {
            f"bins of {listing(self.binned)} are merged": self.binned,
            f"the model has {self.knots:,} fewer points in time": self.knots,
            f"some numbers of {self.blanked:,} episodes count as missing": self.blanked,
            "episodes in small cells of the holdout are trained on": self.has_smaller_holdout,
            "the model is tuned without its rarer levels": self.tunes_on_fewer
            and not self.is_untuned,
        }
        if made := [change for change, is_made in changes.items() if is_made]:
            yield f"So that no sum rests on {WHY}, {'; '.join(made)}."
