"""The summary of a preview: what would leave a site, for its operator and its data officer."""

from hftd.errors import listing
from hftd.reports.blocks import Block, Points, Table
from hftd.types import Json

MOST_NAMES = 40
QUERIES = {
    "describe": "counts, and each numeric column's sum and sum of squares",
    "vocabulary": "the names above, and which columns were hard to read",
    "occurring": "how many rows have each level, combination and tile",
    "moments": "sums of products of features and rewards; returns, also by group and step",
    "census": "this site's counts, and its mean first row",
    "validate": "squared errors of trial models",
    "pace": "a bound on the longest row, and the local steps",
    "gains": "how far local steps get",
    "step": "the change to the model in a round",
    "sweep": "sums of features times the coordinator's vectors",
    "resample": "sums of errors with random signs",
    "evaluate": "sums for standard errors and calibration",
    "profile": "this site's mean return, errors and personalised model",
    "choices": "sums of features by action",
    "weigh": "the sums of moments, weighted for each policy",
    "check": "weighted returns, for each policy",
    "contrast": "sums for each policy's standard errors",
    "own-contrast": "this site's own figures for each policy",
}


def preview(result: Json) -> list[Block]:
    blocks: list[Block] = [Points(f"The rules of site '{result['site']}'", result["rules"])]
    names = [
        f"{column} ({len(own):,}): {listing(own, MOST_NAMES)}"
        for column, own in result["names"].items()
    ]
    if bounds := result["bounds"]:
        shared = " and ".join(f"{bound:g}" for bound in bounds)
        names.append(f"the lowest or highest return, which many episodes share: {shared}")
    if result["queries"]:
        blocks.append(Points("Names that the coordinator would see", names or ["None."]))
        blocks.append(_queries(result))
        blocks.append(Points("Pooled or withheld", result["withheld"] or ["Nothing."]))
    if refusal := result["refusal"]:
        blocks.append(f"The site would refuse, since {refusal}")
    return [*blocks, "Nothing was sent. This is not differential privacy: no noise is added."]


def _queries(result: Json) -> Table:
    rows = [
        (own["name"], QUERIES.get(own["name"], ""), own["times"], own["numbers"], own["leaves"])
        for own in result["queries"]
    ]
    caption = (
        "This is the study on this site's rows alone. With the other sites' levels there are more "
        "numbers, and training takes other rounds."
    )
    header = ("query", "the answer holds", "times", "numbers", "it leaves")
    return Table("Sums", header, rows, caption, prose=(0, 1, 4))
