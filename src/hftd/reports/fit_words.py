"""A fit in plain sentences, for someone who did not run it."""

from collections.abc import Iterator
from dataclasses import dataclass

from hftd.errors import listing
from hftd.reports.blocks import LIMIT_95, Block, Code, Points, figures, interval, rounded
from hftd.types import Json

# The outer limits of a funnel plot, in standard errors of the normal distribution.
LIMIT_99_8 = 3.09
MOST_DIFFERENCES = 6


@dataclass(frozen=True)
class Provenance:
    """A study has no `files`, since each stays at its site."""

    files: list[str] | None
    date: str | None
    version: str
    command: str


@dataclass(frozen=True)
class Words:
    """What the user calls a return and an episode, or else what the options make of them."""

    outcome: str
    episode: str
    scope: str

    @classmethod
    def of(cls, options: Json) -> "Words":
        scope = []
        if horizon := options.get("horizon"):
            timed = options.get("stop") or options.get("duration")
            scope.append(
                f"up to time {horizon:,g}" if timed else f"in the first {horizon:,g} steps"
            )
        if options["gamma"] < 1:
            scope.append(f"discounted at gamma = {options['gamma']:g}")
        outcome = options.get("reward_label") or _unlabelled_outcome(options)
        return cls(outcome, options.get("episode_label") or "episode", ", ".join(scope))

    @property
    def measure(self) -> str:
        return f"{self.outcome} per {self.episode}"

    @property
    def title(self) -> str:
        title = ", ".join(filter(None, [self.measure, self.scope]))
        return title[0].upper() + title[1:]


def _unlabelled_outcome(options: Json) -> str:
    rate = options.get("rate")
    parts = [f"total '{options['reward']}'"] if "reward" in options else []
    if isinstance(rate, str):
        parts.append(f"accrued '{rate}'")
    elif rate is not None:
        parts.append("time" if rate == 1 else f"time × {rate:g}")
    return " plus ".join(parts)


def took_rounds(result: Json) -> bool:
    """Whether the model was trained, and not solved at once."""
    return bool(result["bytes_sent"] > result["lstd_bytes"])


def site_count(result: Json, rows: list[Json]) -> int:
    """Of all that took part. A study's result may have `rows` for only some."""
    return int((result["deployment"] or {}).get("sites", len(rows)))


def is_secure(result: Json) -> bool:
    return bool((result["deployment"] or {}).get("secure"))


def own_site(result: Json) -> str | None:
    """The site whose copy of a study's result this is, if it is one."""
    site: str | None = (result["deployment"] or {}).get("site")
    return site


def about_rows(result: Json, rows: list[Json]) -> Iterator[str]:
    """Why the table of sites lacks some, if it does."""
    if own := own_site(result):
        yield f"This is the copy of site '{own}': the shared model, with its own results alone."
    elif is_secure(result) and (hidden := site_count(result, rows) - len(rows)):
        yield f"Sites that keep their own results to themselves, and so have no row here: {hidden}."


def compares_sites(options: Json) -> bool:
    """Not if the model has an effect for each site, which then takes the place of its excess."""
    combined = [column for factors in options.get("interactions", []) for column in factors]
    return options.get("site") not in [*options["features"], *options["categorical"], *combined]


def standing(row: Json) -> float | None:
    """A site's excess on the scale of the funnel's limits, if it has a standard error."""
    if not row.get("excess_se"):
        return None
    return float(LIMIT_95 * row["excess"] / (row["interval_factor"] * row["excess_se"]))


def difference_factor(group: Json, groups: list[Json]) -> float:
    """Times the standard error of a group's difference, it is half its interval's width."""
    pair = [(group["column"], group["level"]), (group["column"], group["reference"])]
    return float(
        max(own["interval_factor"] for own in groups if (own["column"], own["level"]) in pair)
    )


def answer(result: Json) -> Points:
    words = Words.of(result["options"])
    sentences = [*_overall(result, words), *_about_groups(result), *_about_sites(result)]
    return Points("What we found", [*sentences, *about_warnings(result)])


def about_warnings(result: Json) -> Iterator[str]:
    if count := len(result["warnings"]):
        those = "the warning" if count == 1 else f"the {count} warnings"
        yield f"Read {those} below before you rely on these figures."


def with_interval(value: float, standard_error: float | None, factor: float) -> str:
    ends = interval(value, standard_error, factor)
    return rounded(value, standard_error) + (f" (95% interval {ends})" if ends else "")


def _overall(result: Json, words: Words) -> Iterator[str]:
    factor = result["interval_factor"]
    scope = f", {words.scope}," if words.scope else ""
    expected = with_interval(result["start_value"], result["start_value_se"], factor)
    if result.get("mean_return") is None:
        yield (
            f"On average, the model expects the {words.measure}{scope} to be {expected}. "
            "There is no observed average to set beside that."
        )
    else:
        observed = with_interval(result["mean_return"], result["mean_return_se"], factor)
        yield f"On average, the {words.measure}{scope} came to {observed}."
        yield f"From how each {words.episode} began, the model expects {expected}."
    each = "" if words.episode == "episode" else f", one per {words.episode},"
    sites = site_count(result, result["sites"])
    basis = f"This rests on {result['episodes']:,} episodes{each} at {sites:,} site"
    basis += "." if sites == 1 else "s."
    if censored := result["censored_rows"]:
        basis += f" Of these, {censored:,} were not seen to their end, and count as far as seen."
    yield basis


def _about_groups(result: Json) -> Iterator[str]:
    groups = result.get("groups", [])
    compared = [
        own for own in groups if own["level"] != own["reference"] and own["difference"] is not None
    ]
    for group in compared[:MOST_DIFFERENCES]:
        difference = group["difference"]
        error = group["difference_se"]
        factor = difference_factor(group, groups)
        verdict = "That could be chance."
        if error and abs(difference) > factor * error:
            verdict = "That is more than chance explains."
        size = rounded(abs(difference), error) + (" higher" if difference >= 0 else " lower")
        ends = interval(difference, error, factor)
        yield (
            f"Where {group['column']} is {group['level']}, the average is {size} than where it is "
            f"{group['reference']}"
            + (f" (95% interval of the difference: {ends}). {verdict}" if ends else ".")
        )
    if (more := len(compared) - MOST_DIFFERENCES) > 0:
        yield f"The table of groups has {more:,} more comparisons."


def _about_sites(result: Json) -> Iterator[str]:
    standings = {site["name"]: standing(site) for site in result["sites"]}
    judged = {name: own for name, own in standings.items() if own is not None}
    if (name := own_site(result)) in judged:
        (site,) = result["sites"]
        excess = with_interval(site["excess"], site["excess_se"], site["interval_factor"])
        yield f"At {name}, what happened less what its mix of cases predicts is {excess}."
    if len(judged) < 2 or not compares_sites(result["options"]):
        return
    ranked = sorted(result["sites"], key=lambda site: -abs(site["shrunk_excess"] or 0))
    clear = [site for site in ranked if abs(judged.get(site["name"], 0)) > LIMIT_99_8]
    for side, sign in (("above", 1), ("below", -1)):
        named = [
            f"{site['name']} (by {rounded(abs(site['excess']), site['excess_se'])})"
            for site in clear
            if sign * site["excess"] > 0
        ]
        if named:
            yield f"Sites clearly {side} what their mix of cases predicts: {listing(named)}."
    if not clear:
        yield "No site is clearly above or below what its mix of cases predicts."


def small_print(result: Json, provenance: Provenance) -> list[Block]:
    sums = ["changes to the model"] * took_rounds(result)
    return [
        Points("Assumptions", list(_assumptions(result))),
        *about_the_source(result, provenance, sums),
    ]


def about_the_source(result: Json, provenance: Provenance, further_sums: list[str]) -> list[Block]:
    """`further_sums` left the sites besides those of any fit."""
    in_study = provenance.files is None
    files = (
        "each site's own, which stayed there" if in_study else listing(provenance.files or [], 40)
    )
    source = figures(
        "Source",
        ("files", files),
        ("date of the fit", provenance.date or "not recorded"),
        ("version", f"hftd {provenance.version}"),
    )
    return [
        Points("What left the sites", list(_what_left(result, in_study, further_sums))),
        source,
        Code("Command", provenance.command),
    ]


def about_episodes(result: Json) -> Iterator[str]:
    """What is assumed of them."""
    if cluster := result["options"].get("cluster"):
        yield f"Episodes with different values of '{cluster}' are independent of each other."
    else:
        yield "Episodes are independent. If many share a day or a cause, intervals are too narrow."
    if result["censored_rows"]:
        yield "Episodes that were not seen to their end would have gone on like those that were."


def _assumptions(result: Json) -> Iterator[str]:
    yield from about_episodes(result)
    yield (
        "What is expected of a site allows only for the model's features. Any other difference "
        "between its cases and the others' shows as its excess."
    )
    yield "The figures describe what was done in these data. A difference does not prove a cause."
    yield "Intervals are for these sites, and not for sites in general."


def _what_left(result: Json, in_study: bool, further_sums: list[str]) -> Iterator[str]:
    options = result["options"]
    if is_secure(result):
        yield (
            "No row left its site. Sums left it under masks, so the coordinator learnt only their "
            "totals over all sites, and each site's names of levels. A total over few rows can "
            "still reveal them."
        )
    elif in_study:
        yield "No row left its site, only sums. A sum over few rows can still reveal them."
    else:
        yield "All rows were read on one computer, but the fit used only sums from each site."
    sums = ["counts and the names of levels", "sums of features and rewards"]
    if result.get("ridge"):
        sums.append("the number of rows with each level and combination")
    sums += further_sums
    if result["censored_rows"] and "mean_return" in result:
        sums.append("sums by time step")
    sums += [f"sums by '{column}'" for column in options.get("by", [])]
    sums += [f"sums by '{options['cluster']}'"] if options.get("cluster") else []
    own = "only if it chose to" if is_secure(result) else "as shown here"
    yield f"Each site gave: {'; '.join(sums)}; and its own figures, {own}."
    yield f"Questions and answers came to {result['bytes_sent']:,} bytes in all."
