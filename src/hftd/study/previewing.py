"""`preview`: what would leave a site. The study is run on its log alone, and nothing is sent."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from hftd.errors import HftdError, InputError, listing
from hftd.inference.pooling import Pooled, pool
from hftd.inference.small_cells.columns import columns_by_key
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
from hftd.site.small_cells.rules import FEWEST_SITES
from hftd.storage.checkpoints import Checkpoint
from hftd.study.flower.processes import require_flower
from hftd.study.plans import note_as_previewed
from hftd.study.preview_summary import MOST_NAMES, Preview, QueryUse
from hftd.study.rosters import Roster
from hftd.study.settings import PLAN_FILE, SiteSettings
from hftd.study.site_rules import is_sent_openly, permitted_site
from hftd.tasks.catalogue import task_for
from hftd.tasks.configuration import fit_options
from hftd.types import PathLike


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
    columns = columns_by_key(options)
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
