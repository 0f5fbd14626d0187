"""What the pages of fits and evaluations say of their source, and of what left the sites."""

from collections.abc import Iterator

from hftd.display.blocks import Block, Code, Points, figures
from hftd.errors import listing
from hftd.reports.command import command_of, file_names
from hftd.results.log_result import LogResult, deployment_of, options_of


def about_the_source(result: LogResult, further_sums: list[str]) -> list[Block]:
    """Return the last blocks of a page. `further_sums` left the sites besides those of any fit."""
    origin = result.origin
    in_study = "study" in origin.job
    files = "each site's own, which stayed there"
    if not in_study:
        files = listing(dict.fromkeys(name or "a data frame" for name in file_names(origin)), 40)
    source = figures(
        "Source",
        ("files", files),
        ("date of the fit", origin.date or "not recorded"),
        ("version", f"hftd {origin.version}"),
    )
    return [
        Points("What left the sites", list(_what_left(result, in_study, further_sums))),
        source,
        Code("Command", command_of(result)),
    ]


def about_episodes(result: LogResult) -> Iterator[str]:
    """Yield what is assumed of the episodes."""
    if cluster := options_of(result).cluster:
        yield f"Episodes with different values of '{cluster}' are independent of each other."
    else:
        yield "Episodes are independent. If many share a day or a cause, intervals are too narrow."
    if result.censored_rows:
        yield "Episodes that were not seen to their end would have gone on like those that were."


def _what_left(result: LogResult, in_study: bool, further_sums: list[str]) -> Iterator[str]:
    options = options_of(result)
    if deployment_of(result).secure:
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
    if result.ridge:
        sums.append("the number of rows with each level and combination")
    sums += further_sums
    if result.censored_rows:
        sums.append("sums by time step")
    sums += [f"sums by '{column}'" for column in options.by]
    sums += [f"sums by '{options.cluster}'"] if options.cluster else []
    when = "only if it chose to" if deployment_of(result).secure else "as shown here"
    yield f"Each site gave: {'; '.join(sums)}; and its own figures, {when}."
    yield f"Questions and answers came to {result.bytes_sent:,} bytes in all."


def about_warnings(result: LogResult) -> Iterator[str]:
    if count := len(result.warnings):
        those = "the warning" if count == 1 else f"the {count} warnings"
        yield f"Read {those} below before you rely on these figures."
