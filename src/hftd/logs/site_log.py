"""One site's log in the order of time. A row is a state, with the reward for leaving it."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from hftd.logs.columns import NO_CAUSE, Columns, Labels, rows_of
from hftd.logs.policies import ALLOWED
from hftd.logs.spellings import by_value, plain
from hftd.types import Bools, Floats, Ints


class Draw(IntEnum):
    """What a site draws random numbers for. Each has a stream of its own."""

    HOLDOUT = 0
    SETTING_ASIDE = 1
    SIGNS = 2
    FOLDS = 3


def site_generator(seed: int, site: str, batch: int, draw: Draw) -> np.random.Generator:
    """A seed gives a site of one batch the same numbers in every release."""
    stream = [draw, batch] if batch else [draw] * bool(draw)
    return np.random.default_rng([seed, zlib.crc32(site.encode()), *stream])


@dataclass(frozen=True)
class Writing:
    """What a site's files show about their cells, as far as it bears on other sites' or a model.

    Attributes:
        decimal_marks: Those that its numbers were read with.
        kept_apart: The columns whose levels are taken as they are written.
        currencies: By column, the currency that its amounts name.
        uncertain_columns: The columns with a warning that only the site's operator has seen.
        dated: Whether its times are dates.
    """

    decimal_marks: frozenset[str] = frozenset()
    kept_apart: frozenset[str] = frozenset()
    currencies: dict[str, str] = field(default_factory=dict)
    uncertain_columns: frozenset[str] = frozenset()
    dated: bool = False


@dataclass(frozen=True)
class LeftOut:
    """What lies outside the time that a fit is about.

    Attributes:
        later_rows: The events or periods after the end of observation.
        later_episodes: The episodes that start after it.
        never_at_risk: Those that are not under way between the origin and the horizon.
    """

    later_rows: int = 0
    later_episodes: int = 0
    never_at_risk: int = 0

    def sentences(self, rows: str) -> list[str]:
        """Return that in words. `rows` is what the log's rows are called."""
        counts = {
            f"{rows} after the end of observation": self.later_rows,
            "episodes that start after it": self.later_episodes,
            "episodes that are never at risk after the origin": self.never_at_risk,
        }
        found = [f"{what}: {count:,}" for what, count in counts.items() if count]
        return [f"Left out are {'; and '.join(found)}."] if found else []


@dataclass(frozen=True)
class SiteLog:
    """Rows, cut into episodes.

    Attributes:
        name: The site's name.
        columns: What describes each row's state.
        reward: Each row's reward.
        duration: Each row's length in time, if rows differ in that.
        starts: Each episode's first row.
        complete: Whether each episode terminated. If not, its last row is only a next state.
        held: Whether each episode is held out.
        clusters: Each row's cluster, if clusters are other than episodes.
        dropped_episodes: How many episodes were left out for a missing value.
        groups: Each episode's level, in each column that puts episodes into groups.
        rate: Each row's reward per unit of time, on top of `reward`.
        time: When each row begins, counted from its episode's start, if that matters.
        written_time: What the file has in the column that may hold that time.
        periods: Whether rows are periods. Each then has its reward at its end, and counts even
            as the last of a censored episode.
        writing: What its files show about their cells.
        decisions: In an evaluation, by role: each row's action, and what policies make of it.
        continues: Once periods are cut, whether each row is a later piece of one.
        causes: What ended each episode, if that is more than `complete` tells.
        events: In an event table, whether each period ends with an event that does not terminate.
        days: The day on which each episode begins, if its rows have dates.
        left_out: What its files have besides.
        batch: Which of the site's batches it is, from 0.
        sites: If it holds several small sites, each episode's. The first gives it its name.
    """

    name: str
    columns: Columns
    reward: Floats
    duration: Floats | None
    starts: Ints
    complete: Bools
    held: Bools
    clusters: Labels | None
    dropped_episodes: int
    groups: dict[str, Labels] = field(default_factory=dict)
    rate: Floats | None = None
    time: Floats | None = None
    written_time: Floats | None = None
    periods: bool = False
    writing: Writing = field(default_factory=Writing)
    decisions: Columns = field(default_factory=dict)
    continues: Bools | None = None
    causes: Ints | None = None
    events: Bools | None = None
    days: Ints | None = None
    left_out: LeftOut = LeftOut()
    batch: int = 0
    sites: Labels | None = None

    @property
    def site_names(self) -> list[str]:
        return self.sites.levels if self.sites else [self.name]

    @property
    def site_of_episode(self) -> Ints:
        """Each episode's place among the `site_names`. A site's episodes follow each other."""
        return self.sites.codes if self.sites else np.zeros(self.episodes, np.int32)

    @cached_property
    def episodes_by_site(self) -> Ints:
        return np.bincount(self.site_of_episode, minlength=len(self.site_names))

    @property
    def transitions_by_site(self) -> Ints:
        lengths = self.lasts - self.starts + (self.complete | self.periods)
        return np.bincount(self.site_of_episode, lengths, len(self.site_names)).astype(np.int64)

    def generators(self, seed: int, draw: Draw) -> Iterator[tuple[np.random.Generator, slice]]:
        """Yield each site's own random numbers, with its episodes."""
        first = 0
        for name, episodes in zip(self.site_names, self.episodes_by_site.tolist(), strict=True):
            yield site_generator(seed, name, self.batch, draw), slice(first, first + episodes)
            first += episodes

    @property
    def rows(self) -> int:
        return len(self.reward)

    @property
    def episodes(self) -> int:
        return len(self.starts)

    @property
    def transitions(self) -> int:
        return self.rows if self.periods else self.rows - int((~self.complete).sum())

    @property
    def action_columns(self) -> dict[str, Labels]:
        """The decisions that name one action in each row, by role."""
        return {
            role: values
            for role, values in self.decisions.items()
            if isinstance(values, Labels) and role != ALLOWED
        }

    @property
    def allowed(self) -> Labels | None:
        """Each row's list of the actions that a rule may pick, if those are limited."""
        lists = self.decisions.get(ALLOWED)
        return lists if isinstance(lists, Labels) else None

    @cached_property
    def lasts(self) -> Ints:
        """Each episode's last row."""
        return np.append(self.starts - 1, self.rows - 1)[1:]

    @property
    def episode(self) -> Ints:
        """Each row's episode."""
        return np.repeat(np.arange(self.episodes), self.lasts + 1 - self.starts)

    @cached_property
    def ended_by(self) -> Ints:
        """Each episode's cause, from 0. One that is censored, or outlasts a horizon, has none."""
        return np.where(self.complete, 0, NO_CAUSE) if self.causes is None else self.causes

    @property
    def cluster(self) -> Ints:
        """Each row's cluster: its episode, unless a column says otherwise."""
        return self.clusters.codes if self.clusters else self.episode

    @property
    def step(self) -> Ints:
        """Each row's position in its episode, from 0."""
        return np.arange(self.rows) - self.starts[self.episode]

    @property
    def elapsed(self) -> Floats:
        """The time from its episode's start to each row's."""
        if self.time is not None:
            return self.time
        if self.duration is None:
            return self.step.astype(float)
        before = np.cumsum(self.duration) - self.duration
        return np.asarray(before - before[self.starts][self.episode])

    @property
    def stops(self) -> Floats:
        """The time from its episode's start to each row's end, if rows have durations."""
        assert self.duration is not None
        return self.elapsed + self.duration

    def taking(self, rows: Ints) -> "SiteLog":
        """These rows, which are in order and include each episode's first. They may repeat."""

        def taken(values: Floats | None) -> Floats | None:
            return None if values is None else values[rows]

        return replace(
            self,
            columns=rows_of(self.columns, rows),
            decisions=rows_of(self.decisions, rows),
            reward=self.reward[rows],
            duration=taken(self.duration),
            starts=np.searchsorted(rows, self.starts),
            clusters=self.clusters and self.clusters.taking(rows),
            rate=taken(self.rate),
            time=taken(self.time),
            written_time=taken(self.written_time),
            events=None if self.events is None else self.events[rows],
        )

    def without(self, episodes: Bools) -> "SiteLog":
        """Return the log without these episodes."""
        kept = np.flatnonzero(~episodes)
        rows = self.taking(np.flatnonzero(~episodes[self.episode]))
        return replace(
            rows,
            starts=rows.starts[kept],
            complete=self.complete[kept],
            causes=None if self.causes is None else self.causes[kept],
            held=self.held[kept],
            sites=self.sites and replace(self.sites, codes=self.sites.codes[kept]),
            days=None if self.days is None else self.days[kept],
            groups={column: labels.taking(kept) for column, labels in self.groups.items()},
        )

    def respelled(self, names: Mapping[str, Mapping[str, str]]) -> "SiteLog":
        """Return the log with the `names` that the sites have agreed on for levels, by column.

        Clusters' names are too many to agree on, so each site gives numbers their shortest.
        """
        columns = {
            column: values.renamed(names.get(column, {})) if isinstance(values, Labels) else values
            for column, values in self.columns.items()
        }
        groups = {
            column: labels.renamed(names.get(column, {})) for column, labels in self.groups.items()
        }
        clusters = self.clusters and _by_value(self.clusters)
        return replace(self, columns=columns, groups=groups, clusters=clusters)

    def content(self) -> list[object]:
        """Return all that training uses, as arrays and plain values, whatever file it came from."""
        content: list[object] = [self.name, self.starts, self.complete, self.held]
        columns = [
            values if column in self.writing.kept_apart else _plain(values)
            for column, values in self.columns.items()
        ]
        decisions = map(_plain, self.decisions.values())
        for values in (self.reward, self.duration, self.clusters, *columns, *decisions):
            content += [values.codes, values.levels] if isinstance(values, Labels) else [values]
        content += [self.sites.codes, self.sites.levels] if self.sites else []
        further = (self.rate, self.time, self.events)
        return content + [values for values in further if values is not None]


def _plain(values: Floats | Labels) -> Floats | Labels:
    """A level that was saved as `1.0` is the same content as `1`."""
    if not isinstance(values, Labels):
        return values
    return values.renamed({level: plain(level) for level in values.levels if plain(level) != level})


def _by_value(labels: Labels) -> Labels:
    """Unless that would join two of them."""
    values = {level: by_value(level) for level in labels.levels}
    if len(set(values.values())) < len(values):
        return labels
    return labels.renamed({level: value for level, value in values.items() if value != level})
