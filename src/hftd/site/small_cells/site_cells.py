"""`SiteCells`: a site's rows by cell and by part, with the repairs that the marks call for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hftd.design.terms import UNKNOWN
from hftd.logs.columns import Columns
from hftd.logs.site_log import SiteLog
from hftd.site.learning.rule import LEARNING_FOLDS
from hftd.site.policies.ratios import FOLDS, folds_of, is_followed
from hftd.site.problem import episode_ranks, rank_of
from hftd.site.setup import Setup
from hftd.site.small_cells import coarsening as names
from hftd.site.small_cells.coarsening import CellCounts, Marks
from hftd.site.small_cells.columns import at_random
from hftd.site.small_cells.families import families_of
from hftd.site.small_cells.family import Families, Family, Role
from hftd.site.small_cells.judging import Flags, Judged, as_flags, unsafe_in_search
from hftd.site.small_cells.marking import Marking, judged_parts, parts_of
from hftd.site.small_cells.membership import Membership
from hftd.site.small_cells.rules import CellRule
from hftd.types import Bools, Floats, Ints

# A site weighs its rows by a secret factor of up to this, so that their weight is not its size.
LARGEST_FACTOR = 10.0


@dataclass(frozen=True)
class SiteCells:
    """The cells of one site. Outside a study it has no marks, and changes nothing.

    Attributes:
        secret_draws: Gives random numbers that the coordinator cannot know.
    """

    log: SiteLog
    setup: Setup
    rule: CellRule
    secret_draws: Callable[[], np.random.Generator]
    marks: Marks = field(default_factory=Marks)

    def settled_alone(self) -> "SiteCells":
        """Return them with the marks that this site's own counts call for."""
        marking = Marking(self.setup, self.judged, self.marks, self.log.episodes)
        if further := marking.further():
            return replace(self, marks=further).settled_alone()
        return replace(self, marks=marking.settled())

    @cached_property
    def families(self) -> dict[str, Family]:
        return families_of(self.setup)

    @cached_property
    def parts(self) -> dict[str, dict[str, Family]]:
        return parts_of(self.setup, self.families)

    @cached_property
    def counts(self) -> dict[str, CellCounts]:
        """This site's part in the counts."""
        return {part: self._members(part).counts(self.rule) for part in self.parts}

    @cached_property
    def judged(self) -> dict[str, Judged]:
        """The counts that decide: under masks the totals, and else this site's own."""
        totals = self.setup.agreed_coarsening.counts
        counts = totals if self.rule.masked and totals else self.counts
        return judged_parts(self.parts, counts, self.rule)

    @cached_property
    def exposed(self) -> Ints:
        """The episodes that the sums of some part would say too much about."""
        by_part = [
            self._members(part).exposed(
                judged, as_flags(self.marks.hidden.get(part, {}), judged.families)
            )
            for part, judged in self.judged.items()
        ]
        return np.unique(np.concatenate(by_part))

    def cells_to_give_up(self, first: int) -> Flags:
        """Return the cells that must go for no episode to be singled out.

        They are of the terms that have been tried from this position on.
        """
        given_up = {
            name: np.zeros(family.size, bool)
            for name, family in self.families.items()
            if family.searched > first and not family.within
        }
        for part, judged in self.judged.items():
            # Without masks, cells that differ enough in the totals may be close at this site.
            unsafe = unsafe_in_search(judged)
            given_up = {name: flags | unsafe[name] for name, flags in given_up.items()}
            hidden = as_flags(self.marks.hidden.get(part, {}), judged.families)
            owners = {name: judged.families[name].within or name for name in judged.spans}
            hidden |= {name: hidden[name] | given_up.get(of, False) for name, of in owners.items()}
            optional = {
                name: np.full(len(hidden[name]), of in given_up) for name, of in owners.items()
            }
            cells = self._members(part).cells_to_give_up(judged, hidden, judged.numbered(optional))
            for name, flags in judged.by_family(cells).items():
                if flags.any():
                    given_up[owners[name]] |= flags
        return given_up

    @property
    def shows_site(self) -> bool:
        """Whether the sums over some cells add up to this site's own."""
        return self._members(names.ALL).is_in_span(self.judged[names.ALL])

    def with_cover(self, episodes: Ints) -> Bools:
        """Return these episodes and some others, so that together they are not few.

        Each number's sum over all episodes is known, and the difference would be theirs.
        """
        chosen = np.bincount(episodes, minlength=self.log.episodes) > 0
        count = self.rule.min_cell if len(episodes) else 0
        if self.rule.masked:
            count = math.ceil(self.rule.min_cell / self.setup.agreed_coarsening.sites)
        chosen[at_random(np.flatnonzero(~chosen), count)] = True
        return chosen

    @cached_property
    def blanked(self) -> Bools:
        """Whether each episode's blankable numbers count as missing."""
        if names.BLANKED not in self.marks.repaired:
            return np.zeros(self.log.episodes, bool)
        return self.with_cover(np.flatnonzero(self._marked_episodes(names.BLANKED)))

    @property
    def columns(self) -> Columns:
        """What the features are made from."""
        if not self.blanked.any():
            return self.log.columns
        rows = self.blanked[self.log.episode]
        return self.log.columns | {
            column: np.where(rows, np.nan, np.asarray(self.log.columns[column]))
            for column in self.setup.agreed_coarsening.blankable
        }

    @cached_property
    def ranks(self) -> Ints:
        """For each episode, the rank of the smallest subset that holds it."""
        ranks = episode_ranks(self.log, self.setup.options)
        ranks[self._marked_episodes(names.NOT_HELD) & self.log.held] = rank_of("tuning")
        is_aside = ranks == rank_of("training")
        ranks[self._marked_episodes(names.NOT_ASIDE) & is_aside] = rank_of("tuning")
        return ranks

    @cached_property
    def untraced(self) -> Bools:
        """Whether each row ends all traces."""
        return self._marked_rows(names.UNTRACED)

    def as_logged(self, candidate: int) -> Bools:
        """Tell for each row whether the candidate is taken to act there as was logged."""
        return self._marked_rows(names.followed(candidate))

    def members(self, families: Families, rows: Bools) -> Membership:
        """Return these rows by cell. Only transitions are summed, and nothing that is repaired."""
        log = self.log
        is_transition = np.ones(log.rows, bool)
        is_transition[log.lasts] = log.complete | log.periods
        rows = rows & is_transition
        repaired = {Role.NUMBERS: self.blanked[log.episode[rows]], Role.TRACES: self.untraced[rows]}
        codes = {}
        for name, family in families.items():
            of_rows = (self._codes(name) if name in self.families else family.codes(log))[rows]
            codes[name] = np.where(repaired.get(family.role, False), UNKNOWN, of_rows)
        values = {name: each.values(log)[rows] for name, each in families.items() if each.values}
        return Membership(families, codes, values, log.episode[rows], self._weights[rows])

    def _members(self, part: str) -> Membership:
        return self.members(self.parts[part], self._rows_by_part[part])

    @cached_property
    def _rows_by_part(self) -> dict[str, Bools]:
        log = self.log
        rank = self.ranks[log.episode]
        rows = {
            names.ALL: np.ones(log.rows, bool),
            names.HELD: rank == rank_of("all"),
            names.TRAINING: rank < rank_of("all"),
            names.ASIDE: rank == rank_of("training"),
            names.TUNING: rank == rank_of("tuning"),
        }
        if self.setup.actions:
            folds = folds_of(log, self.setup.options.seed)
            for candidate, follows in enumerate(is_followed(log, self.setup)):
                counted = follows | self.as_logged(candidate)
                rows[names.followed(candidate)] = counted
                rows[names.not_followed(candidate)] = ~counted
                for fold in range(FOLDS):
                    rows[names.in_fold(candidate, fold)] = counted & (folds == fold)
        if self.setup.options.learning:
            folds = folds_of(log, self.setup.options.seed, LEARNING_FOLDS)
            rows |= {names.learning_fold(fold): folds == fold for fold in range(LEARNING_FOLDS)}
        return rows

    @cached_property
    def _weights(self) -> Floats:
        generator = self.secret_draws()
        return np.asarray(
            LARGEST_FACTOR ** generator.random() * generator.uniform(1, 2, self.log.rows)
        )

    @cached_property
    def _known_codes(self) -> dict[str, Ints]:
        return {}

    def _codes(self, name: str) -> Ints:
        if name not in self._known_codes:
            self._known_codes[name] = self.families[name].codes(self.log).astype(np.int32)
        return self._known_codes[name]

    def _marked_rows(self, repair: str) -> Bools:
        rows = np.zeros(self.log.rows, bool)
        for name, cells in self.marks.repaired.get(repair, {}).items():
            rows |= np.isin(self._codes(name), cells)
        return rows

    def _marked_episodes(self, repair: str) -> Bools:
        if repair not in self.marks.repaired:
            return np.zeros(self.log.episodes, bool)
        episodes = self.log.episode[self._marked_rows(repair)]
        return np.bincount(episodes, minlength=self.log.episodes) > 0
