"""The summary of a fit, in the columns' own units. Results of release 1 lack some fields."""

from collections.abc import Iterable, Iterator

from hftd.reports.blocks import Block, Points, Table, interval, rounded, shown
from hftd.reports.fit_words import (
    Words,
    about_rows,
    compares_sites,
    difference_factor,
    is_secure,
    own_site,
    site_count,
    took_rounds,
)
from hftd.types import Json

MOST_COEFFICIENTS = 60
MOST_SITES = 200
MOST_TERMS = 30
EFFECTS_PER_TERM = 2
IMPORTANCE = (
    "A term's importance is the standard deviation of its part in the rows' values. "
    "Terms that overlap share an effect between them."
)
ESTIMATES = {
    "mean_return": "what happened: mean return",
    "start_value": "what the model expects: mean start value",
}
MEASUREMENTS = {
    "seconds_per_round": "Seconds per round",
    "bytes_per_round_and_site": "Bytes per round and site",
}
MODELS = {"shared": "shared", "own": "own", "personalized": "personalised", "constant": "constant"}


def fit(result: Json) -> list[Block]:
    columns = dict.fromkeys(group["column"] for group in result.get("groups", []))
    blocks: list[Block] = [_headline(result), *(_groups(result, column) for column in columns)]
    if result["sites"]:
        blocks.append(_sites(result))
    if result.get("terms"):
        blocks += [_terms(result), _largest_effects(result)]
    else:
        blocks.append(_coefficients(result))
    if result["holdout"]:
        blocks.append(_holdout(result))
    return [*blocks, *closing(result)]


def closing(result: Json) -> Iterator[Block]:
    yield from result["notes"]
    if reading := result.get("reading"):
        yield Points("How the data were read", [*reading["files"], *reading["columns"]])


def _headline(result: Json) -> Table:
    rows = []
    for name, label in ESTIMATES.items():
        if (value := result.get(name)) is not None:
            error = result[f"{name}_se"]
            ends = interval(value, error, result["interval_factor"])
            rows.append((label, f"{value:.6g}", ends, error))
    header = ("", "estimate", "95% interval", "std. error")
    caption = basis(result, result["sites"], [_training(result)])
    return Table(Words.of(result["options"]).title, header, rows, caption)


def basis(result: Json, site_rows: list[Json], further_lines: Iterable[str]) -> str:
    """The caption that says what the headline rests on."""
    options = result["options"]
    count = site_count(result, site_rows)
    sites = f"{count:,} site" + "s" * (count != 1)
    lines = [
        f"Data: {sites}, {result['episodes']:,} episodes, {result['transitions']:,} transitions.",
        f"Standard errors: clustered by {options.get('cluster', 'episode')}.",
        *_model(result),
        *further_lines,
    ]
    deployment = result["deployment"] or {}
    lines += [
        f"{label}: {shown(deployment[key])}."
        for key, label in MEASUREMENTS.items()
        if deployment.get(key) is not None
    ]
    if is_secure(result):
        lines.append(
            "Secure: the sites masked their sums, and the coordinator learnt totals alone."
        )
    return "\n".join([*lines, *about_rows(result, site_rows)])


def _model(result: Json) -> Iterator[str]:
    options = result["options"]
    if features := result.get("features"):
        ridge = f", ridge {result['ridge']:,g}" if result["ridge"] else ""
        chosen = ", chosen on episodes set aside" if options["ridge"] == "auto" else ""
        yield f"Model: {features:,} feature{'s' * (features != 1)}{ridge}{chosen}."


def _training(result: Json) -> str:
    options = result["options"]
    method = result.get("method") or options["method"]
    if method != options["method"]:
        method += " (chosen automatically)"
    status = "converged" if result["converged"] else "NOT converged"
    status += f" in round {result['rounds']:,}"
    if not took_rounds(result):
        status = "solved at once"
    in_all = f"; {result['exchanges']:,} exchanges in all" if result.get("exchanges") else ""
    return f"Training: {method}, {status}{in_all}."


def _finest_error(rows: list[Json]) -> float | None:
    """The standard error by which all figures of a table are rounded alike."""
    return min((row["mean_return_se"] for row in rows if row["mean_return_se"]), default=None)


def _groups(result: Json, column: str) -> Table:
    groups = [group for group in result["groups"] if group["column"] == column]
    finest = _finest_error(groups)
    rows = []
    for group in groups:
        observed = group["mean_return"]
        ends = interval(observed, group["mean_return_se"], group["interval_factor"], finest)
        row = [group["level"], group["episodes"], rounded(observed, finest), ends]
        if group["level"] == group["reference"]:
            row += ["reference", ""]
        else:
            factor = difference_factor(group, groups)
            ends = interval(group["difference"], group["difference_se"], factor, finest)
            row += [rounded(group["difference"], finest), ends]
        rows.append([*row, rounded(group["start_value"], finest)])
    header = (column, "episodes", "observed", "95% interval", "difference", "95% interval")
    caption = (
        "Observed is the mean return, and the difference is in that. Expected is the model's start "
        "value. A difference is a description, not a cause."
    )
    return Table(f"Groups by '{column}'", (*header, "expected"), rows, caption)


def _sites(result: Json) -> Table:
    sites = result["sites"][:MOST_SITES]
    more = len(result["sites"]) - len(sites)
    rest = f" {more:,} more are in sites.csv and in --json." if more else ""
    if all(site.get("mean_return") is None for site in sites):
        return _expected_at_sites(result, sites, rest)
    finest = _finest_error(sites)
    rows = [
        (
            site["name"],
            site["episodes"],
            *(rounded(site[field], finest) for field in ("mean_return", "start_value", "excess")),
            interval(site["excess"], site["excess_se"], site["interval_factor"], finest),
            rounded(site["shrunk_excess"], finest),
        )
        for site in sites
    ]
    header = ("site", "episodes", "observed", "expected", "excess", "95% interval", "shrunk excess")
    advice = " Rank by the shrunk excess, which allows for chance."
    ranks = compares_sites(result["options"]) and not own_site(result)
    caption = (
        "Observed is the site's mean return. Expected is the shared model's start value for its "
        "mix of cases. Excess is observed minus expected."
        f"{advice * ranks}{rest}"
    )
    return Table("Sites: observed against expected", header, rows, caption)


def _expected_at_sites(result: Json, sites: list[Json], rest: str) -> Table:
    rows = [
        (
            *(site[field] for field in ("name", "episodes", "transitions", "start_value")),
            interval(site["start_value"], site["start_value_se"], result["interval_factor"]),
        )
        for site in sites
    ]
    header = ("site", "episodes", "transitions", "start value", "95% interval")
    caption = f"This is what the model expects of each site's cases, not what happened there.{rest}"
    return Table("Sites, under the shared model", header, rows, caption)


def _coefficients(result: Json) -> Table:
    rows = []
    for name, value in result["coefficients"].items():
        error = result["coefficient_se"].get(name)
        rows.append((name, value, error, interval(value, error, result["interval_factor"])))
    caption = []
    if bases := result.get("base_levels"):
        levels = ", ".join(f"{column}={level}" for column, level in bases.items())
        caption.append(f"Base levels, which the others are measured from: {levels}.")
    if result["options"].get("horizon"):
        caption.append("These are the effects at an episode's start. They change with time.")
    if (more := len(rows) - MOST_COEFFICIENTS) > 0:
        caption.append(f"{more:,} more are in coefficients.csv and in --json.")
    header = ("feature", "coefficient", "std. error", "95% interval")
    title = "Coefficients, in the columns' own units"
    return Table(title, header, rows[:MOST_COEFFICIENTS], " ".join(caption))


def _terms(result: Json) -> Table:
    terms = result["terms"][:MOST_TERMS]
    rows = [(term["name"], term["features"], f"{term['importance']:.3g}") for term in terms]
    more = len(result["terms"]) - len(terms)
    caption = IMPORTANCE + (f" {more:,} more terms are in --json." if more else "")
    return Table(
        "Terms, the most important first", ("term", "features", "importance"), rows, caption
    )


def _largest_effects(result: Json) -> Table:
    rows = []
    for term in result["terms"][:MOST_TERMS]:
        for name, value in list(term["largest"].items())[:EFFECTS_PER_TERM]:
            error = result["coefficient_se"].get(name)
            ends = interval(value, error, result["interval_factor"])
            rows.append((name, rounded(value, error), ends))
    at_start = " They are those at an episode's start." * bool(result["options"].get("horizon"))
    caption = (
        f"The largest of many effects owe some of their size to chance.{at_start} "
        f"All {len(result['coefficients']):,} are in coefficients.csv and in --json."
    )
    header = ("feature", "coefficient", "95% interval")
    return Table("Each term's largest effects, in the columns' own units", header, rows, caption)


def _holdout(result: Json) -> Table:
    holdout = result["holdout"]
    rows = [
        (row["name"], row["sharing"], *(row[model] for model in MODELS), row["rows"])
        for row in holdout["sites"] + holdout["groups"]
    ]
    caption = (
        "Root mean squared error against the held-out returns "
        f"(holdout: {result['options']['holdout']}). "
        "The verdict compares shared with own, at two standard errors."
    )
    if completed := holdout.get("completed_episodes"):
        caption += (
            f" Censored episodes ({completed:,}) count their rewards so far, and then the mean of "
            "those two models' values, so all errors are smaller than against whole returns."
        )
    header = ("site", "sharing", *MODELS.values(), "rows")
    return Table("Does sharing help?", header, rows, caption)
