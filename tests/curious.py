"""A curious coordinator: it keeps every total, and works out how each depends on each episode."""

from dataclasses import replace
from functools import partial

import numpy as np

from hftd.logs.reading import read_logs
from hftd.options.log_format import log_format
from hftd.protocol.local_sites import LocalSites
from hftd.protocol.outlines import Split
from hftd.site.calibration import Bins
from hftd.site.rows import RowCache, Rows
from hftd.site.site import Site
from hftd.site.small_cells.rules import CellRule, SiteRules
from hftd.storage.jobs import Resources
from hftd.tasks.catalogue import task_for
from hftd.tasks.configuration import fit_options

ROUNDING = 1e-9


class Curious(LocalSites):
    """A study under masks, without the masks themselves. `seen` has all that was answered."""

    in_study = secure = True

    def __init__(self, log, min_cell=5, **options):
        self.options, _ = fit_options(None, options)
        logs, _ = read_logs({"log": log}, log_format(self.options))
        self.logs = {own.name: own for own in logs}
        self.rules = SiteRules(CellRule(min_cell, masked=True, own_levels=min_cell == 1))
        super().__init__({name: self._site(own) for name, own in self.logs.items()})
        self.seen = []
        self.kept = {}

    def run(self):
        return task_for(self.options).run(self, self.options, Resources()).result

    def announce(self, setup):
        super().announce(setup)
        self.setup = setup

    def _exchange(self, batches):
        parts = list(super()._exchange(batches))
        queries = [query for query in batches[self.members[0]] if query.content.adds_up]
        self.seen.append((self.setup, queries))
        return iter(parts)

    def _site(self, log, cache=None):
        return Site.of(Rows(log.name, lambda: log, self.rules, cache))

    def _draws(self, site, secret, purpose="weights"):
        """The site's draws stay as they were when its log changes, unless the `secret` does."""
        draws = self.sites[site].all_rows.secret_draws(purpose)
        return draws.spawn(1)[0] if secret and purpose != "weights" else draws

    def totals_at(self, site, log, cache, secret=0):
        """A site's part in every total, by exchange and query, if it had this log."""
        numbers = {}
        for exchange, (setup, queries) in enumerate(self.seen):
            cache.key = (site, id(setup))
            replay = self._site(log, cache)
            replay.all_rows.secret_draws = partial(self._draws, site, secret)
            replay.all_rows._content = self.sites[site].all_rows._content
            replay.adopt(setup)
            # Bare counts are an exception, and depend on no outcome or number but by steps.
            for query in (each for each in queries if each.name not in BARE_COUNTS):
                if query.name == "calibrate":
                    query = self._with_rows_kept_in_their_bins(query, site, setup)
                split = _Numbers([query.answer(replay)], setup.extent, setup.lengths["features"])
                numbers[exchange, query.name] = split.numbers
        return numbers

    def _with_rows_kept_in_their_bins(self, query, site, setup):
        rows = self._site(self.logs[site]).all_rows
        rows.adopt(setup)
        if (key := (site, id(query))) not in self.kept:
            self.kept[key] = query.bins.codes(rows)
        return replace(query, bins=_FixedBins(query.bins.theta, self.kept[key]))

    def moved_by_rewards(self):
        """Whether each number depends on any reward."""
        moved = False
        for site, log in self.logs.items():
            logs = [log, other_rewards(log, np.linspace(1, 2, log.rows))]
            before, after = (_joined(self.totals_at(site, own, _Remembering())) for own in logs)
            moved |= before != after
        return moved

    def dependence(self, change, directions=2):
        """Return how the numbers move with the episodes, as (number, episode, direction).

        With it come each number's query, and whether it is linear with factors that are no secret.
        """
        generator = np.random.default_rng(0)
        cache = _Remembering()
        columns = []
        is_linear = True
        for site, log in self.logs.items():
            base = self.totals_at(site, log, cache)
            names = np.array([f"{name} {at}" for (at, name), each in base.items() for _ in each])
            base = _joined(base)

            def moved(amounts, secret=0, site=site, log=log):
                return _joined(self.totals_at(site, change(log, amounts), cache, secret))

            slack = ROUNDING * (1 + abs(base))
            for episode in range(log.episodes):
                draws = generator.uniform(1, 2, (directions, log.rows)) * (log.episode == episode)
                moves = np.array([moved(amounts) - base for amounts in draws])
                columns.append(np.where(abs(moves) > slack, moves, 0.0).T)
            everywhere = generator.uniform(1, 2, log.rows)
            once = moved(everywhere)
            is_linear &= abs(moved(2 * everywhere) - 2 * once + base) < 1e3 * slack
            is_linear &= abs(moved(everywhere, secret=1) - once) < 1e3 * slack
        # Sums for standard errors are centred on each site's own means, which nobody else knows.
        is_linear &= ~np.char.startswith(names, "influences")
        return np.stack(columns, axis=1), names, is_linear


BARE_COUNTS = {"count-cells", "count-names", "count-steps", "count-bins", "count-bounds"}
BARE_COUNTS |= {"histogram", "occurring", "count-combinations", "count-objections", "count-tables"}
BARE_COUNTS |= {"count-breaches", "count-decisions", "count-contrasts"}


class _Numbers(Split):
    """The numbers as they are before they are masked."""

    @property
    def numbers(self):
        return np.concatenate([np.array(self._full, float), *self._short])


class _FixedBins(Bins):
    """Its `edges` are each row's bin."""

    def codes(self, rows):
        return self.edges


class _Remembering(RowCache):
    """The guard looks at no outcome and no value, so it need not look again when they change."""

    def __init__(self):
        self.key = None
        self.kept = {}

    def fetch(self, name, kind, prepare):
        if name != "clearance":
            return prepare()
        if self.key not in self.kept:
            self.kept[self.key] = prepare()
        return self.kept[self.key]


def _joined(numbers):
    return np.concatenate(list(numbers.values()))


def other_rewards(log, amounts):
    """A reward of 0 stays, so that a log which pays only at the end goes on doing so."""
    return replace(log, reward=log.reward + amounts * (log.reward != 0))


def other_ages(log, amounts):
    return replace(
        log, columns=log.columns | {"age": log.columns["age"] + amounts[log.starts][log.episode]}
    )


def episodes_behind(moves):
    """How many episodes each number rests on."""
    return moves.any(axis=2).sum(axis=1)


def smallest_difference(moves):
    """The fewest episodes by which two of these numbers differ, if they differ at all."""
    rows = np.unique(np.round(moves[moves.any(axis=(1, 2))], 7), axis=0)
    apart = [(abs(rows - row) > 1e-6).any(axis=2).sum(axis=1) for row in rows]
    return min((count for each in apart for count in each if count), default=np.inf)


def singled_out(moves):
    """The episodes of which some combination of these numbers moves with that one alone."""
    _, episodes, directions = moves.shape
    matrix = moves.reshape(len(moves), -1)
    matrix = matrix[matrix.any(axis=1)]
    matrix = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    _, values, basis = np.linalg.svd(matrix, full_matrices=False)
    blocks = basis[values > 1e-6].reshape(-1, episodes, directions).transpose(1, 0, 2)
    return [episode for episode, block in enumerate(blocks) if np.linalg.norm(block, 2) > 1 - 1e-7]
