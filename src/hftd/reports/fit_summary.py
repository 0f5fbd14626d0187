"""The summary of a fit, in the columns' own units."""

from hftd.core.types import Json
from hftd.reports.blocks import Block, Table, figures, shown

MOST_COEFFICIENTS = 60
MODELS = {"shared": "shared", "own": "own", "personalized": "personalised", "constant": "constant"}


def fit(result: Json) -> list[Block]:
    def interval(value: float, error: float | None) -> str | None:
        half = result["interval_factor"] * (error or 0)
        return None if error is None else f"{shown(value - half)} to {shown(value + half)}"

    options, value, error = result["options"], result["start_value"], result["start_value_se"]
    status = "converged" if result["converged"] else "NOT converged"
    coefficients = [
        (
            name,
            own,
            result["coefficient_se"].get(name),
            interval(own, result["coefficient_se"].get(name)),
        )
        for name, own in result["coefficients"].items()
    ]
    more = len(coefficients) - MOST_COEFFICIENTS
    sites = [
        (
            s["name"],
            s["episodes"],
            s["transitions"],
            s["start_value"],
            interval(s["start_value"], s["start_value_se"]),
        )
        for s in result["sites"]
    ]
    deployment = result["deployment"] or {}
    blocks: list[Block] = [
        figures(
            f"Value of '{options['reward']}' at gamma = {options['gamma']:g}",
            ("mean start value", f"{value:.6g}"),
            ("95% interval", interval(value, error)),
            (
                "standard error",
                None
                if error is None
                else f"{shown(error)}, clustered by {options.get('cluster', 'episode')}",
            ),
            (
                "data",
                f"{len(sites):,} sites, {result['episodes']:,} episodes, "
                f"{result['transitions']:,} transitions",
            ),
            ("training", f"{options['method']}, {status} in round {result['rounds']:,}"),
            ("seconds per round", deployment.get("seconds_per_round")),
            ("bytes per round and site", deployment.get("bytes_per_round_and_site")),
        ),
        Table(
            "Coefficients, in the columns' own units",
            ("feature", "coefficient", "std. error", "95% interval"),
            coefficients[:MOST_COEFFICIENTS],
            f"{more:,} more are in coefficients.csv and in --json." if more > 0 else "",
        ),
        Table(
            "Sites, under the shared model",
            ("site", "episodes", "transitions", "start value", "95% interval"),
            sites,
        ),
    ]
    if holdout := result["holdout"]:
        rows = [
            (row["name"], row["sharing"], *(row[model] for model in MODELS), row["rows"])
            for row in holdout["sites"] + holdout["groups"]
        ]
        caption = (
            "Root mean squared error against the held-out returns (holdout: "
            f"{options['holdout']}). "
            "The verdict compares shared with own, at two standard errors."
        )
        blocks.append(
            Table(
                "Does sharing help?", ("site", "sharing", *MODELS.values(), "rows"), rows, caption
            )
        )
    return blocks + list(result["notes"])
