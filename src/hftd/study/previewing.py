"""`preview`: what would leave a site. The study is run on its log alone, and nothing is sent."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hftd.display.blocks import Block, Points, Table
from hftd.display.summary import Summarised
from hftd.errors import HftdError, InputError, listing
from hftd.inference.pooling import Pooled, pool
from hftd.logs.account import Account
from hftd.options.fit import FitOptions
from hftd.protocol.local_sites import LocalSites
from hftd.protocol.masks import fingerprint
from hftd.protocol.messages import Message, message_size
from hftd.protocol.query import Query, Refusal
from hftd.protocol.sites import Batches
from hftd.site.description import Describe
from hftd.site.moments import Moments
from hftd.site.naming import Introduce, NameCommon
from hftd.site.small_cells.coarsening import feature_key, group_key
from hftd.site.small_cells.rules import FEWEST_SITES
from hftd.storage.checkpoints import Checkpoint
from hftd.study.flower.processes import require_flower
from hftd.study.plans import note_as_previewed
from hftd.study.rosters import Roster
from hftd.study.settings import PLAN_FILE, SiteSettings
from hftd.study.site_rules import is_sent_openly, permitted_site
from hftd.tasks.catalogue import task_for
from hftd.tasks.configuration import fit_options
from hftd.types import Json, PathLike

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
    "calibrate": "predicted and observed returns by bin",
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


def preview(
    folder: PathLike, data: PathLike | None = None, *, config: PathLike | None = None
) -> Preview:
    """Show what would leave a site. It needs no network.

    It notes the plan in the site's folder, and from then on the site answers no other.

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
        ...     "study", ["north", "south", "west"],
        ...     episode="stay", reward="cost", features=["ward"], gamma=1, ends="terminal",
        ... )
        >>> hftd.study.preview(folders["north"], "log.csv").names
        {'ward': ['a', 'b']}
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
    withheld = []
    try:
        pooled = sites.pool(options)
        withheld = [*pooled.withheld.warnings(), *pooled.withheld.notes()]
        task_for(options).coordinate(pooled, lambda done, total: None)
    except Refusal as error:
        refusal = f"{error}. {error.details}".strip()
    except HftdError as error:
        if not sites.answers:
            raise
        warnings.append(
            f"The preview stopped early, so a study would ask more than is shown: {error} "
            "With the other sites' rows, that may not happen."
        )
    note_as_previewed(place, options)
    moments = sites.answers.get(Moments.name)
    description = sites.answers.get(Describe.name)
    introduction = sites.answers.get(Introduce.name)
    warnings += [text for read in sites.accounts for text in [*read.skipped, *read.warning_texts]]
    rare = _by_column(sites.answers.get(NameCommon.name, {}), options)
    return Preview(
        site=settings.name,
        secure=sites.secure,
        plan=options.changes(),
        rules=list(_rules(place, settings)),
        fingerprint=_fingerprint(place, settings),
        names=_by_column(introduction.levels, options) if introduction else {},
        values=dict(introduction.usual) if introduction else {},
        bounds=sorted(moments.proposed_bounds) if moments else [],
        times=sorted(description.times.censored_at) if description else [],
        queries=list(map(asdict, sites.queries.values())),
        withheld=[*map(_about_rare_levels, rare.items()), *withheld],
        refusal=refusal,
        warnings=warnings,
    )


class _Watched(LocalSites):
    """One site, with its last answer to each query, and a row of figures for each.

    Under masks, copies of it stand in for the others. So all that could leave it does.
    """

    in_study = True

    def __init__(self, settings: SiteSettings) -> None:
        super().__init__({})
        self.settings = settings
        self.secure = bool(settings.roster)
        self.accounts: list[Account] = []
        self.answers: dict[str, Any] = {}
        self.queries: dict[str, QueryUse] = {}

    def pool(self, options: FitOptions) -> Pooled:
        site = permitted_site(self.settings, options, self.secure, self.accounts.append)
        self.sites = {self.settings.name: site}
        return pool(self, options, Checkpoint())

    def gather(self) -> None:
        name = self.settings.name
        copies = max(FEWEST_SITES, self.settings.min_cell) if self.secure else 1
        self.members = [name, *(f"{name} ({number})" for number in range(1, copies))]

    def _exchange(self, batches: Batches) -> Iterator[tuple[str, list[Any]]]:
        name = self.settings.name
        ((_, parts),) = super()._exchange({name: batches[name]})
        return ((member, parts) for member in batches)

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
        return "masked" if query.content.adds_up else "not at all"


def _numbers_in(message: Message) -> int:
    if isinstance(message, dict | list):
        return sum(map(_numbers_in, message.values() if isinstance(message, dict) else message))
    return int(np.size(message)) if isinstance(message, np.ndarray | int | float) else 0


def _rules(place: Path, settings: SiteSettings) -> Iterator[str]:
    yield f"Only these columns may be read: {', '.join(settings.columns)}."
    if settings.min_cell > 1:
        yield f"No sum of outcomes or features rests on fewer than {settings.min_cell} episodes."
    else:
        yield "A sum may rest on one episode, and so show it. To forbid that, set min_cell = 5."
    if settings.cluster_sums:
        yield "Sums by cluster may leave. Within one, a level or group may have one episode."
    if not settings.roster:
        yield "The study has no masks, so the coordinator sees this site's own sums."
        return
    yield "Sums leave only under masks, so the coordinator learns their totals over all sites."
    if settings.own_levels:
        yield "A level that this site alone has may get totals, which are then its own sums."
    if settings.show_size:
        yield "This site's size may follow from the totals."
    shares = "go to the coordinator" if settings.share_results else "stay here"
    yield f"This site's own row and personalised model {shares}."
    yield Roster(place, settings).describe()


def _fingerprint(place: Path, settings: SiteSettings) -> str | None:
    keys = Roster(place, settings).keys
    return fingerprint(keys) if keys and all(keys.values()) else None


def _by_column(levels: Mapping[str, Collection[str]], options: FitOptions) -> dict[str, list[str]]:
    columns = {feature_key(column): column for column in options.feature_columns}
    columns |= {group_key(column): column for column in options.by}
    columns |= options.policies.decision_columns if options.policies else {}
    names: dict[str, set[str]] = {}
    for key, of_key in levels.items():
        names.setdefault(columns.get(key) or str(options.cluster), set()).update(of_key)
    return {column: sorted(of_column) for column, of_column in names.items()}


def _about_rare_levels(rare: tuple[str, list[str]]) -> str:
    column, levels = rare
    return (
        f"These levels of '{column}' are rare here. They are named only if they are common over "
        f"all sites: {listing(levels, MOST_NAMES)}."
    )
