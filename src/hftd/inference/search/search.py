"""The rounds of the search. Each adds terms, fits all ridges, and drops what does not hold up."""

import itertools
import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hftd.design.terms import Term
from hftd.errors import InputError
from hftd.inference.agreement import Agreement
from hftd.inference.search import admission
from hftd.inference.search.candidates import Combination, Vocabulary, promising
from hftd.inference.search.draft import FIRST_RIDGE, Draft, Piece
from hftd.inference.search.evidence import Posterior, Regression
from hftd.inference.search.pruning import pruned_posterior, rent
from hftd.inference.small_cells.trials import vetted
from hftd.protocol.query import Objection
from hftd.protocol.sites import Sites
from hftd.site.screening import CountTables, Screen
from hftd.site.search import Compare, Gains, Regress
from hftd.types import Floats, Progress

ROUNDS = 4
EFFECTS_PER_ROUND = 10
# The search ends after a round that lowers the squared errors by less than this share.
LEAST_PROGRESS = 0.01
RIDGE_FACTORS = (0.25, 5.0, 40.0)
# In standard errors, the gain on the episodes set aside that overrules the evidence. It takes less
# where episodes share days, since the evidence counts them as independent.
CLEAR_GAIN = 2.0
CLEAR_GAIN_ON_SHARED_DAYS = 0.5


def with_found_terms(sites: Sites, agreement: Agreement, progress: Progress) -> Agreement:
    """Return the agreement with a design that has the found terms, and a ridge for each."""
    search = Search(sites, agreement)
    if agreement.description.has_later_steps(agreement.setup.options):
        search.fit_given_terms()
    for round_number in range(ROUNDS):
        progress(round_number, ROUNDS)
        if not search.take_round(round_number):
            break
    progress(ROUNDS, ROUNDS)
    setup = replace(search.setup, design=search.draft.design)
    return replace(agreement, setup=setup, counts=search.draft.counts)


class Search:
    """What the coordinator knows between two rounds.

    Attributes:
        setup: That of the given terms. In a study, it names those that have been tried.
        draft: The model so far.
    """

    def __init__(self, sites: Sites, agreement: Agreement) -> None:
        assert agreement.counts is not None
        self.setup = agreement.setup
        self.draft = Draft.of(self.setup.chosen_design, agreement.counts)
        self._sites = sites
        self._vocabulary = Vocabulary.of(agreement)
        self._wanted = self._vocabulary.curves()
        self._considered = sum(map(len, self._wanted))
        self._tried: set[Combination] = set()
        # What the episodes set aside have shown about the noise, as a factor on it.
        self._doubt = 1.0

    def fit_given_terms(self) -> None:
        """Fit a first model. It completes censored returns, and its errors show the noise."""
        regression = self._regression(self.draft)
        posterior = pruned_posterior(self.draft, regression, self._doubt, 0, 0)
        self.draft = self.draft.fitted(posterior.theta, {})

    def take_round(self, round_number: int) -> bool:
        """Try the terms that are wanted, and tell whether another round is worth it."""
        if (regressed := self._with_wanted_terms(round_number)) is None and round_number:
            return False
        draft, regression = regressed or (self.draft, self._regression(self.draft))
        posterior = pruned_posterior(draft, regression, self._doubt, round_number, self._considered)
        draft = draft.fitted(posterior.theta, posterior.ridges)

        has_gained = (
            regression.squares_at(posterior.theta) < (1 - LEAST_PROGRESS) * regression.squares
        )
        goes_on = round_number == 0 or (has_gained and round_number < ROUNDS - 1)
        tables = self._tables(draft, posterior) if goes_on else []
        gains, by_cell = self._judged(draft, posterior, tables)
        self.draft = self._revised(draft, posterior, gains)
        if by_cell is None:
            return False
        ranked = promising(
            tables, by_cell, posterior.noise, posterior.caution, rent(posterior, posterior.size)
        )
        # Some may be too large for the room that is left.
        best = itertools.islice(ranked, 2 * EFFECTS_PER_ROUND)
        self._wanted = list(map(self._vocabulary.terms, best))
        self._considered = len(tables)
        return True

    def _with_wanted_terms(self, round_number: int) -> tuple[Draft, Regression] | None:
        """There is none if no term is admitted, or if a site objects to them."""
        before = self.setup
        with suppress(Objection):
            if pieces := self._admitted(round_number):
                draft = self.draft.with_pieces(pieces)
                return draft, self._regression(draft)
        self.setup = before
        return None

    def _admitted(self, round_number: int) -> list[Piece]:
        self._sites.announce(self.setup)
        effects = admission.counted(self._sites, self._wanted)
        most = EFFECTS_PER_ROUND if round_number else len(effects)
        pieces = admission.within_room(self.draft, effects, most)
        self._tried |= {piece.columns for piece in pieces}
        if self._sites.in_study and pieces:
            terms = [piece.term for piece in pieces if piece.term]
            self.setup, withheld = vetted(self._sites, self.setup, terms)
            pieces = list(map(admission.lacking, pieces, withheld))
        ridge = FIRST_RIDGE * self._doubt
        shown = (piece for piece in pieces if len(piece.codes))
        return [replace(piece, ridge=ridge, round_number=round_number) for piece in shown]

    def _regression(self, draft: Draft) -> Regression:
        self._sites.announce(self.setup)
        sums = self._sites.total(Regress(draft.trial, draft.block))
        if not sums.rows:
            raise _too_few("episodes" if self.setup.options.cluster is None else "clusters")
        return Regression.of(sums, draft.trial.theta[draft.block])

    def _tables(self, draft: Draft, posterior: Posterior) -> list[Term]:
        section = draft.design.section_of_features[draft.block]
        importance: defaultdict[str, float] = defaultdict(float)
        for at, piece in enumerate(draft.pieces):
            own = np.flatnonzero(section == at)
            theta = posterior.theta[own]
            squares = float(theta @ posterior.regression.C[np.ix_(own, own)] @ theta)
            for column in piece.columns:
                importance[column] += squares
        kept = dict.fromkeys(draft.pieces[at].columns for at in posterior.terms)
        pairs = [columns for columns in kept if len(columns) == 2 and columns in self._tried]
        return self._vocabulary.tables(importance, pairs, self._tried)

    def _judged(
        self, draft: Draft, posterior: Posterior, tables: list[Term]
    ) -> tuple[Gains, Floats | None]:
        """Ask what other ridges and each term's removal gain, and for the errors in the tables."""
        others = map(posterior.with_ridges_times, RIDGE_FACTORS)
        changes: list[Floats] = [other.theta - posterior.theta for other in others]
        changes += map(posterior.change_without, posterior.terms)
        compare = Compare(draft.trial, draft.block, np.column_stack(changes))
        if not tables:
            return self._sites.total(compare), None
        counts = self._sites.total(CountTables(tables)) if self._sites.secure else None
        answers = self._sites.ask(compare, Screen(draft.trial, tables, counts))
        return answers.total(Compare), answers.total(Screen) / posterior.regression.mean_weight

    def _revised(self, draft: Draft, posterior: Posterior, gains: Gains) -> Draft:
        """Return the draft with what the episodes set aside call for."""
        if self.setup.options.cluster and not gains.rows:
            raise _too_few("clusters")
        clear = CLEAR_GAIN_ON_SHARED_DAYS if gains.shared_days else CLEAR_GAIN
        clear_gains = gains.totals * (gains.totals > clear * np.sqrt(gains.cluster_squares))
        of_factors, of_removals = np.split(clear_gains, [len(RIDGE_FACTORS)])
        factor = RIDGE_FACTORS[int(of_factors.argmax())] if of_factors.any() else 1.0
        # More noise also makes terms look smaller, which raises their ridges by itself.
        self._doubt = max(self._doubt * math.sqrt(factor), 1 / posterior.regression.dependence)
        stays = {at for at, gain in zip(posterior.terms, of_removals, strict=True) if not gain}
        gone = [at for at, piece in enumerate(draft.pieces) if piece.is_found and at not in stays]
        ridges = posterior.with_ridges_times(factor).ridges
        return draft.fitted(posterior.theta, ridges).without(gone)


def _too_few(what: str) -> InputError:
    return InputError(
        f"There are too few {what} for --auto, which fits its terms on some and judges them on "
        "others. Leave it out, or try another --seed."
    )
