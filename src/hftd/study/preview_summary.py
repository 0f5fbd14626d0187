"""`Preview`: what would leave a site, as its operator is shown it."""

import json
from dataclasses import dataclass

from hftd.display.blocks import Block, Points, Table
from hftd.display.summary import Summarised
from hftd.errors import listing
from hftd.types import Json

MOST_NAMES = 40
QUERIES = {
    "introduce": "the names above, min_cell, and which numeric columns vary",
    "count-cells": "how many episodes have each level, bin and combination, and each two",
    "count-names": "the episodes of levels that no site could name, under a secret of the sites",
    "name-common": "the names of those that are common over all sites",
    "count-steps": "how many episodes reach each step, and end there",
    "count-bounds": "how many returns lie beyond some bounds",
    "count-bins": "how many episodes have predictions in each bin",
    "describe": "counts, and each numeric column's sum and sum of squares",
    "vocabulary": "the names above, currencies, and which columns were hard to read",
    "histogram": "how many values of a column, or ends of episodes, lie below some edges",
    "occurring": "how many rows have each level, combination and tile",
    "count-combinations": "how many rows are near each knot of the terms that --auto may try",
    "count-objections": "which features of those terms would help to single out an episode",
    "count-tables": "how many episodes have each combination of two or three coarse columns",
    "regress": "sums of products of features and errors, for the terms that --auto tries",
    "screen": "blurred sums of errors, by combination of two or three coarse columns",
    "compare": "how the squared errors change without each term, or with other ridges",
    "moments": "sums of products of features and rewards; returns and ends, also by group and step",
    "systems": "those sums of products again, under another trace",
    "census": "this site's counts, and its mean first row",
    "trace-evidence": "sums of errors under several traces, and of their squares",
    "validate": "squared errors of trial models",
    "pace": "a bound on the longest row, and the local steps",
    "gains": "how far local steps get",
    "step": "the change to the model in a round",
    "multiply": "sums of features times the coordinator's vectors",
    "resample": "sums of errors with random signs",
    "values": "sums of the model's values and of their squares",
    "influences": "sums for standard errors",
    "curves": "sums for the standard errors of the curves, and how many are at risk",
    "site-influences": "this site's mean returns, and sums for their standard errors",
    "calibrate": "predicted and observed returns by bin",
    "errors": "the sum of the model's errors, and of their squares",
    "site-errors": "those of this site alone",
    "personalize": "this site's personalised model, and its held-out errors",
    "holdout": "squared errors on held-out rows",
    "choices": "sums of features by action",
    "surpluses": "how far this site's actions are from the pooled model of them",
    "weigh": "the sums of moments, weighted for each policy",
    "outcomes": "weighted returns, for each policy",
    "corrections": "sums for each policy's bias and checks, and for estimated propensities",
    "count-breaches": "which actions were taken where --allowed does not list them",
    "count-decisions": "how often each action was taken in each level and bin, and in each two",
    "count-contrasts": "how many episodes of each fold have each feature with each action",
    "contrasts": "blurred sums of errors by feature and action, without each fold",
    "curvatures": "sums of features by action, times the coordinator's vectors",
    "bonuses": "blurred sums of features times what a rule expects to gain",
    "branches": "blurred sums of expected gains by level, bin and action, for a simple rule",
    "departures": "how often the rule picks each action, and what that gained",
}


@dataclass
class QueryUse:
    """One of a preview's `queries`, with types."""

    name: str
    leaves: str
    times: int = 0
    numbers: int = 0
    bytes: int = 0


class Preview(Summarised):
    """What would leave a site, under its settings as they are.

    Attributes:
        site: Its name.
        secure: Whether its sums would be masked.
        plan: The study's options, as far as they differ from the defaults.
        rules: Its settings, in sentences.
        fingerprint: That of the roster, to compare with the other sites and to give to `join`.
        names: By column, the levels, actions and clusters whose names would be seen.
        values: By column, the usual value of a flag or of a number that hardly varies.
        bounds: The lowest and the highest return, where so many episodes share it that it is seen.
        times: The times at which so many episodes are censored that they are seen.
        queries: For each: its `name`, how many `times` it was asked, the `numbers` and `bytes` of
            its largest answer, and whether that `leaves` "openly", "masked" or "not at all".
        withheld: What would be pooled or withheld, in sentences.
        refusal: Why the site would refuse, if it would.
        warnings: What to look into before joining.

    Examples:
        >>> import polars as pl
        >>> pl.DataFrame({"stay": range(3), "age": [40, 50, 60], "cost": 3}).write_csv("log.csv")
        >>> folders = hftd.study.init(
        ...     "study", ["north", "south", "west"],
        ...     episode="stay", reward="cost", features=["age"], gamma=1, ends="terminal",
        ... )
        >>> hftd.study.preview(folders["north"], "log.csv").refusal
        'it has fewer than its minimum of 10 episodes.'
    """

    site: str
    secure: bool
    plan: Json
    rules: list[str]
    fingerprint: str | None
    names: dict[str, list[str]]
    values: dict[str, str]
    bounds: list[float]
    times: list[float]
    queries: list[Json]
    withheld: list[str]
    refusal: str | None
    warnings: list[str]

    def _blocks(self) -> list[Block]:
        plan = [
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in self.plan.items()
        ]
        blocks: list[Block] = [
            Points("The plan, which is now the only one that the site answers", plan),
            Points(f"The rules of site '{self.site}'", self.rules),
        ]
        names = [
            f"{column} ({len(levels):,}): {listing(levels, MOST_NAMES)}"
            for column, levels in self.names.items()
        ]
        names += [f"the usual value of {column}: {value}" for column, value in self.values.items()]
        if bounds := self.bounds:
            shared = " and ".join(f"{bound:g}" for bound in bounds)
            names.append(f"the lowest or highest return, which many episodes share: {shared}")
        if self.times:
            times = listing((f"{time:g}" for time in self.times), MOST_NAMES)
            names.append(f"times at which min_cell episodes or more are censored: {times}")
        if self.queries:
            nothing = (
                "Only what turns out to be rare over all sites." if self.secure else "Nothing."
            )
            blocks.append(Points("Names that the coordinator would see", names or ["None."]))
            blocks.append(_query_table([QueryUse(**query) for query in self.queries]))
            blocks.append(Points("Pooled or withheld", self.withheld or [nothing]))
        if refusal := self.refusal:
            blocks.append(f"The site would refuse, since {refusal}")
        return [*blocks, "Nothing was sent. This is not differential privacy: no noise is added."]


def _query_table(queries: list[QueryUse]) -> Table:
    rows = [
        (query.name, QUERIES.get(query.name, ""), query.times, query.numbers, query.leaves)
        for query in queries
    ]
    caption = (
        "This is the study on this site's rows alone. With the other sites' levels there are more "
        "numbers, and training takes other rounds."
    )
    header = ("query", "the answer holds", "times", "numbers", "it leaves")
    return Table("Sums", header, rows, caption, prose=(0, 1, 4))
