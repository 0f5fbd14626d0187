"""The summary of an evaluation: a sentence for each candidate, and then the tables."""

from collections.abc import Iterator

from hftd.reports import evaluation_words
from hftd.reports.blocks import Block, Table, interval, rounded
from hftd.reports.fit_summary import MOST_SITES, basis, closing
from hftd.reports.fit_words import Words
from hftd.types import Json

LOGGED = "what was done"
ESTIMATES = {
    "td": "td",
    "doubly_robust": "doubly robust",
    "importance_sampling": "importance sampling",
}


def evaluation(result: Json) -> list[Block]:
    return [evaluation_words.answer(result), *tables(result)]


def tables(result: Json) -> list[Block]:
    columns = result["options"].get("by", [])
    sets = [_sets(own, column) for column in [*columns, None] for own in result["policies"]]
    return [
        _headline(result),
        _checks(result),
        _overlap(result),
        *(own for own in sets if own.rows),
        *closing(result),
    ]


def _with_ends(row: Json, field: str) -> tuple[str, str | None]:
    error = row[f"{field}_se"]
    return rounded(row[field], error), interval(row[field], error, row["interval_factor"])


def _with_error(value: float | None, error: float | None) -> str:
    return rounded(value, error) + (f" ± {rounded(error, error)}" if error else "")


def _headline(result: Json) -> Table:
    rows: list[tuple[str | None, ...]] = [(LOGGED, *_with_ends(result, "logged_value"), "", "", "")]
    rows += [
        (own["name"], *_with_ends(own, "value"), *_with_ends(own, "difference"), own["verdict"])
        for own in result["policies"]
    ]
    header = ("policy", "value", "95% interval", "difference", "95% interval", "verdict")
    caption = basis(result, result["policies"][0]["sites"], _about_actions(result))
    return Table(Words.of(result["options"]).title, header, rows, caption)


def _about_actions(result: Json) -> Iterator[str]:
    options = result["options"]
    column = options.get("propensity")
    source = f"from '{column}'" if column else "estimated from the features"
    yield f"Actions: {len(result['actions']):,} in '{options['action']}'. Propensities: {source}."
    if clip := options.get("clip"):
        yield f"Ratios: clipped at {clip:g}."
    yield f"Training: {result['method']}; {result['exchanges']:,} exchanges in all."


def _checks(result: Json) -> Table:
    clips = bool(result["options"].get("clip"))
    rows = [
        (
            own["name"],
            *(_with_error(own["estimates"][key], own["estimates_se"][key]) for key in ESTIMATES),
            round(own["effective_episodes"]),
            *[f"{own['clipped_share']:.1%}"] * clips,
        )
        for own in result["policies"]
    ]
    header = ("policy", *ESTIMATES.values(), "effective episodes")
    caption = (
        "Each estimate has its standard error. td is the value above, and relies on the features. "
        "The other two do not, but are as noisy as so many effective episodes."
    )
    return Table("Checks", (*header, *["clipped"] * clips), rows, caption)


def propensity_range(one: Json) -> str:
    return f"{one['low']:g} to {one['high']:g}"


def _overlap(result: Json) -> Table:
    policies = result["policies"]
    bins = policies[0]["overlap"]
    used = [place for place, one in enumerate(bins) if one["logged_share"]]
    rows = [(LOGGED, "", *(f"{bins[place]['logged_share']:.1%}" for place in used))]
    for policy in policies:
        shares = [policy["overlap"][place]["candidate_share"] for place in used]
        shares.insert(0, policy["unsupported_share"])
        rows.append((policy["name"], *(f"{share:z.1%}" for share in shares)))
    header = ("policy", "unsupported", *(propensity_range(bins[place]) for place in used))
    caption = (
        "The share of each policy's decisions, by how likely the logged policy was to make them. "
        "The more lie on the left, the fewer rows decide its value. The unsupported ones are never "
        "seen in the logs, give or take chance."
    )
    return Table("Overlap, by propensity", header, rows, caption)


def sets_of(policy: Json, column: str | None) -> list[Json]:
    """The groups by this column, or else the sites."""
    return [row for row in [*policy["groups"], *policy["sites"]] if row["column"] == column]


def _sets(policy: Json, column: str | None) -> Table:
    rows = [
        (
            row["name"],
            row["episodes"],
            *_with_ends(row, "value"),
            *_with_ends(row, "difference"),
            _with_error(row["doubly_robust_difference"], row["doubly_robust_difference_se"]),
        )
        for row in sets_of(policy, column)
    ]
    caption = (
        "The difference is from what all sites do with such cases. The doubly robust one, ± its "
        "standard error, is from what was done in these very episodes."
    )
    if (more := len(rows) - MOST_SITES) > 0:
        caption += f" {more:,} more are in sites.csv and in --json."
    title = f"'{policy['name']}' " + (f"by '{column}'" if column else "at each site")
    figures = ("value", "95% interval", "difference", "95% interval", "doubly robust")
    return Table(title, (column or "site", "episodes", *figures), rows[:MOST_SITES], caption)
