"""The summary of a fit, in the columns' own units."""

from hftd.reports.blocks import Block, Table, figures, shown
from hftd.types import Json

MOST_COEFFICIENTS = 60
MODELS = {"shared": "shared", "own": "own", "personalized": "personalised", "constant": "constant"}


def fit(result: Json) -> list[Block]:
    blocks: list[Block] = [_headline(result), _coefficients(result), _sites(result)]
    if result["holdout"]:
        blocks.append(_holdout(result))
    return blocks + list(result["notes"])


def _interval(result: Json, value: float, standard_error: float | None) -> str | None:
    if standard_error is None:
        return None
    half_width = result["interval_factor"] * standard_error
    return f"{shown(value - half_width)} to {shown(value + half_width)}"


def _headline(result: Json) -> Table:
    options = result["options"]
    value = result["start_value"]
    error = result["start_value_se"]
    clustered = f"{shown(error)}, clustered by {options.get('cluster', 'episode')}"
    sites = f"{len(result['sites']):,} sites"
    status = "converged" if result["converged"] else "NOT converged"
    deployment = result["deployment"] or {}
    return figures(
        f"Value of '{options['reward']}' at gamma = {options['gamma']:g}",
        ("mean start value", f"{value:.6g}"),
        ("95% interval", _interval(result, value, error)),
        ("standard error", None if error is None else clustered),
        (
            "data",
            f"{sites}, {result['episodes']:,} episodes, {result['transitions']:,} transitions",
        ),
        ("training", f"{options['method']}, {status} in round {result['rounds']:,}"),
        ("seconds per round", deployment.get("seconds_per_round")),
        ("bytes per round and site", deployment.get("bytes_per_round_and_site")),
    )


def _coefficients(result: Json) -> Table:
    rows = []
    for name, value in result["coefficients"].items():
        error = result["coefficient_se"].get(name)
        rows.append((name, value, error, _interval(result, value, error)))
    more = len(rows) - MOST_COEFFICIENTS
    caption = f"{more:,} more are in coefficients.csv and in --json." if more > 0 else ""
    header = ("feature", "coefficient", "std. error", "95% interval")
    title = "Coefficients, in the columns' own units"
    return Table(title, header, rows[:MOST_COEFFICIENTS], caption)


def _sites(result: Json) -> Table:
    rows = []
    for site in result["sites"]:
        value = site["start_value"]
        interval = _interval(result, value, site["start_value_se"])
        rows.append((site["name"], site["episodes"], site["transitions"], value, interval))
    header = ("site", "episodes", "transitions", "start value", "95% interval")
    return Table("Sites, under the shared model", header, rows)


def _holdout(result: Json) -> Table:
    rows = [
        (row["name"], row["sharing"], *(row[model] for model in MODELS), row["rows"])
        for row in result["holdout"]["sites"] + result["holdout"]["groups"]
    ]
    caption = (
        "Root mean squared error against the held-out returns "
        f"(holdout: {result['options']['holdout']}). "
        "The verdict compares shared with own, at two standard errors."
    )
    header = ("site", "sharing", *MODELS.values(), "rows")
    return Table("Does sharing help?", header, rows, caption)
