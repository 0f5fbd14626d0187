"""A column across all files, and its levels and ranges by site."""

from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from hftd.logs.survey import Holds, Surveyed
from hftd.results.inspection import ColumnAtSite, InspectedColumn

SHOWN_LEVELS = 12


@dataclass
class Column:
    """`pieces` has, for each file with the column, the rows' sites and what was read."""

    name: str
    pieces: list[tuple[pl.Series, Surveyed]] = field(default_factory=list)

    @property
    def holds(self) -> set[Holds]:
        return {found.holds for _, found in self.pieces} - {"nothing"}

    @property
    def has_codes(self) -> bool:
        return any(found.has_codes for _, found in self.pieces)

    @property
    def is_labelled(self) -> bool:
        return any(found.is_labelled for _, found in self.pieces)

    @property
    def problem(self) -> str | None:
        return next((found.problem for _, found in self.pieces if found.problem), None)

    @cached_property
    def counts(self) -> pl.DataFrame:
        """The rows of each site with each value, which has a `label`, and may be a `number`."""
        counts = pl.concat([_counts(sites, found) for sites, found in self.pieces])
        return counts.group_by("site", "label", "number").agg(pl.sum("rows"))

    def result(self, missing_markers: set[str]) -> InspectedColumn:
        by_site = self.counts.sort("site").partition_by("site", as_dict=True)
        sites = [self._at_site(str(site), counts) for (site,), counts in by_site.items()]
        filled = [found for _, found in self.pieces if found.holds != "nothing"]
        return InspectedColumn(
            name=self.name,
            read_as=list(dict.fromkeys(found.description for found in filled)) or ["empty"],
            missing=sum(site.missing for site in sites),
            missing_markers=sorted(missing_markers),
            problem=self.problem,
            sites=sites,
        )

    def _at_site(self, site: str, counts: pl.DataFrame) -> ColumnAtSite:
        is_missing = pl.col("label").is_null() & pl.col("number").is_null()
        present = counts.filter(~is_missing)
        ordered = present.drop_nulls("number").sort("number")
        ends = ordered["label" if "times" in self.holds else "number"]
        named = present.drop_nulls("label") if "times" not in self.holds else present.clear()
        commonest = named.sort("rows", "label", descending=[True, False]).head(SHOWN_LEVELS)
        return ColumnAtSite(
            site=site,
            rows=int(counts["rows"].sum()),
            missing=0 if self.problem else int(counts.filter(is_missing)["rows"].sum()),
            low=ends[0] if len(ends) else None,
            high=ends[-1] if len(ends) else None,
            distinct=present.height,
            levels=dict(commonest.select("label", "rows").iter_rows()),
        )


def _counts(sites: pl.Series, found: Surveyed) -> pl.DataFrame:
    nothing = pl.Series(dtype=pl.Null).clear(len(sites))
    is_number = found.values.dtype.is_numeric()
    has_label = found.shown.dtype == pl.String
    table = pl.DataFrame(
        {
            "site": sites,
            "label": (found.shown.set(found.values.is_null(), None) if has_label else nothing).cast(
                pl.String
            ),
            "number": (found.values if is_number else nothing).cast(pl.Float64),
        }
    )
    return table.group_by(table.columns).agg(rows=pl.len())
