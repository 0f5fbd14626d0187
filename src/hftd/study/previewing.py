"""`preview`: what would leave a site. The study is run on its log alone, and nothing is sent."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hftd.display.blocks import Block, Points, Table
from hftd.display.summary import Summarised
from hftd.errors import HftdError, InputError, listing
from hftd.logs.account import Account
from hftd.options.fit import FitOptions
from hftd.protocol.local_sites import LocalSites
from hftd.protocol.messages import Message, message_size
from hftd.protocol.query import Content, Query, Refusal
from hftd.site.calibration import Calibrate
from hftd.site.description import Describe
from hftd.site.influences import Influences
from hftd.site.moments import Moments
from hftd.site.small_cells import account
from hftd.storage.jobs import Resources
from hftd.study.flower.processes import require_flower
from hftd.study.settings import PLAN_FILE, SiteSettings
from hftd.study.site_rules import is_sent_openly, permitted_site
from hftd.tasks.catalogue import task_for
from hftd.tasks.configuration import fit_options
from hftd.types import Json, PathLike

MOST_NAMES = 40
QUERIES = {
    "describe": "counts, and each numeric column's sum and sum of squares",
    "vocabulary": "the names above, and which columns were hard to read",
    "histogram": "how many values of a column, or ends of episodes, lie below some edges",
    "occurring": "how many rows have each level, combination and tile",
    "moments": "sums of products of features and rewards; returns, also by group and step",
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
    "site-influences": "this site's mean returns, and sums for their standard errors",
    "calibrate": "predicted and observed returns by bin, and counts beyond the returns' range",
    "personalize": "this site's personalised model, and its held-out errors",
    "holdout": "squared errors on held-out rows",
    "choices": "sums of features by action",
    "surpluses": "how far this site's actions are from the pooled model of them",
    "weigh": "the sums of moments, weighted for each policy",
    "outcomes": "weighted returns, for each policy",
    "corrections": "sums for each policy's bias and checks, and for estimated propensities",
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
        rules: Its settings, in sentences.
        names: By column, the levels, actions and clusters whose names would be seen.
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
        ...     "study", ["north"],
        ...     episode="stay", reward="cost", features=["age"], gamma=1, ends="terminal",
        ... )
        >>> hftd.study.preview(folders["north"], "log.csv").refusal
        'it has fewer than its minimum of 10 episodes.'
    """

    site: str
    secure: bool
    rules: list[str]
    names: dict[str, list[str]]
    bounds: list[float]
    times: list[float]
    queries: list[Json]
    withheld: list[str]
    refusal: str | None
    warnings: list[str]

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [Points(f"The rules of site '{self.site}'", self.rules)]
        names = [
            f"{column} ({len(levels):,}): {listing(levels, MOST_NAMES)}"
            for column, levels in self.names.items()
        ]
        if bounds := self.bounds:
            shared = " and ".join(f"{bound:g}" for bound in bounds)
            names.append(f"the lowest or highest return, which many episodes share: {shared}")
        if self.times:
            times = listing((f"{time:g}" for time in self.times), MOST_NAMES)
            names.append(f"times at which min_episodes episodes or more are censored: {times}")
        if self.queries:
            blocks.append(Points("Names that the coordinator would see", names or ["None."]))
            blocks.append(_query_table([QueryUse(**query) for query in self.queries]))
            blocks.append(Points("Pooled or withheld", self.withheld or ["Nothing."]))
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


def preview(
    folder: PathLike, data: PathLike | None = None, *, config: PathLike | None = None
) -> Preview:
    """Show what would leave a site. It needs no network, and writes nothing.

    Args:
        folder: The site's folder, with its `site.toml`.
        data: The site's log, unless `site.toml` names it.
        config: A TOML file with the study's options, in place of the folder's `fit.toml`.

    Returns:
        The names and sums that would leave, and what would be pooled, withheld or refused.

    Examples:
        >>> import polars as pl
        >>> wards = ["a"] * 12 + ["b"] * 7 + ["only one patient"]
        >>> pl.DataFrame({"stay": range(20), "ward": wards, "cost": range(20)}).write_csv("log.csv")
        >>> folders = hftd.study.init(
        ...     "study", ["north", "south", "west"], secure=True,
        ...     episode="stay", reward="cost", features=["ward"], gamma=1, ends="terminal",
        ... )
        >>> hftd.study.preview(folders["north"], "log.csv").names
        {'ward': ['(rare)', 'a', 'b']}
    """
    require_flower()
    place = Path(folder).resolve()
    settings = SiteSettings.read(place, data)
    if config is None and not (place / PLAN_FILE).exists():
        raise InputError(
            f"{place} has no {PLAN_FILE}. Ask the coordinator for the study's options, and give "
            "them with --config."
        )
    options, _ = fit_options(config or place / PLAN_FILE, {})
    sites = _Watched(settings)
    refusal = None
    warnings = []
    try:
        sites.run(options)
    except Refusal as error:
        refusal = f"{error}. {error.details}".strip()
    except HftdError as error:
        if not sites.answers:
            raise
        warnings.append(
            f"The preview stopped early, so a study would ask more than is shown: {error} "
            "With the other sites' rows, that may not happen."
        )
    moments = sites.answers.get(Moments.name)
    description = sites.answers.get(Describe.name)
    names = _names(sites.answers, options)
    warnings += [text for read in sites.accounts for text in [*read.skipped, *read.warning_texts]]
    if settings.secure:
        warnings += _telltale_columns(names)
    return Preview(
        site=settings.name,
        secure=settings.secure,
        rules=list(_rules(settings)),
        names=names,
        bounds=sorted(moments.proposed_bounds) if moments else [],
        times=sorted(description.times.censored_at) if description else [],
        queries=list(map(asdict, sites.queries.values())),
        withheld=_withheld(sites.answers),
        refusal=refusal,
        warnings=warnings,
    )


class _Watched(LocalSites):
    """One site, with its last answer to each query, and a row of figures for each."""

    def __init__(self, settings: SiteSettings) -> None:
        super().__init__({})
        self.settings = settings
        self.secure = settings.secure
        self.accounts: list[Account] = []
        self.answers: dict[str, Any] = {}
        self.queries: dict[str, QueryUse] = {}

    def run(self, options: FitOptions) -> None:
        site = permitted_site(self.settings, options, self.secure, self.accounts.append)
        self.sites = {self.settings.name: site}
        task_for(options).run(self, options, Resources())

    def _accept(self, queries: Sequence[Query[Any]], replies: Sequence[Message]) -> list[Any]:
        parts = super()._accept(queries, replies)
        for query, reply, part in zip(queries, replies, parts, strict=True):
            self.answers[query.name] = part
            use = self.queries.setdefault(query.name, QueryUse(query.name, self._how(query)))
            use.times += 1
            use.numbers = max(use.numbers, _numbers_in(reply))
            use.bytes = max(use.bytes, message_size(reply))
        return parts

    def _how(self, query: Query[Any]) -> str:
        if not self.secure or is_sent_openly(query, self.settings):
            return "openly"
        return "masked" if query.content is Content.SUMS else "not at all"


def _numbers_in(message: Message) -> int:
    if isinstance(message, dict | list):
        return sum(map(_numbers_in, message.values() if isinstance(message, dict) else message))
    return int(np.size(message)) if isinstance(message, np.ndarray | int | float) else 0


def _rules(settings: SiteSettings) -> Iterator[str]:
    from hftd.study.rosters import about_roster

    yield f"Only these columns may be read: {', '.join(settings.columns)}."
    if settings.min_cell > 1:
        yield f"Cells of fewer than {settings.min_cell} episodes are pooled or withheld."
    else:
        yield "No cell is pooled, so a level of one episode shows that episode. Set min_cell = 5."
    if not settings.secure:
        yield "The coordinator may see this site's own sums. To forbid that, set secure = true."
        return
    yield "Sums leave only under masks, so the coordinator learns their totals over all sites."
    shares = "go to the coordinator" if settings.share_results else "stay here"
    yield f"This site's own row and personalised model {shares}."
    yield about_roster(settings.roster)


def _names(answers: dict[str, Any], options: FitOptions) -> dict[str, list[str]]:
    names: dict[str, set[str]] = {}
    if description := answers.get(Describe.name):
        names = {column: set(levels) for column, levels in description.written_levels.items()}
        for actions in description.actions.values() if options.policies else ():
            names.setdefault(options.policies.action, set()).update(actions)  # type: ignore[union-attr]
    for sums in answers.get(Influences.name, {}).values() if options.cluster else ():
        names.setdefault(str(options.cluster), set()).update(sums.scores.by_cluster.names)
    return {column: sorted(levels) for column, levels in names.items()}


def _telltale_columns(names: dict[str, list[str]]) -> Iterator[str]:
    for column, levels in names.items():
        if len(levels) == 1:
            yield (
                f"All rows here have {column}={levels[0]}. If no other site has that level, its "
                "totals are this site's own sums, despite the masks. To prevent that, ask the "
                "coordinator to leave the column out."
            )


def _withheld(answers: dict[str, Any]) -> list[str]:
    if not (moments := answers.get(Moments.name)):
        return []
    checks = answers.get(Calibrate.name)
    calibration_rows = checks.calibration.withheld if checks else 0
    phrases = account.phrases(moments.withheld, account.CHANGES)
    phrases += account.slight_phrases(moments.withheld, calibration_rows)
    for column, levels in moments.groups.items():
        if left_out := moments.everyone.episodes - sum(sums.episodes for sums in levels.values()):
            phrases.append(f"{left_out:,} episodes are left out of the groups by '{column}'")
    return [f"{phrase[0].upper()}{phrase[1:]}." for phrase in phrases]
