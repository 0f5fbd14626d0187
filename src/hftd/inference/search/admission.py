"""Which of the wanted terms get into a draft, and with which of their combinations."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hftd.design.terms import Term
from hftd.inference.search.draft import Draft, Piece
from hftd.protocol.sites import Sites
from hftd.site.search import CountCombinations
from hftd.types import Bools, Floats

MOST_FOUND_FEATURES = 2_000
MOST_FEATURES_OF_A_TERM = 400
FEWEST_ROWS_OF_A_COMBINATION = 5


def counted(sites: Sites, effects: Sequence[Sequence[Term]]) -> list[list[Piece]]:
    """Return each effect's terms with the combinations that are common enough for a feature."""
    terms = list(itertools.chain(*effects))
    if not terms:
        return []
    counts = sites.total(CountCombinations(terms))
    by_term = iter(np.split(counts, np.cumsum([term.size for term in terms[:-1]])))
    return [[_piece(term, next(by_term)) for term in effect] for effect in effects if effect]


def within_room(draft: Draft, effects: Sequence[Sequence[Piece]], most: int) -> list[Piece]:
    """Return the terms of at `most` so many effects. Each gets its coarse term before any finer."""
    clock = draft.given.clock
    room = MOST_FOUND_FEATURES // (clock.degree + 1 if clock else 1)
    room -= sum(len(piece.codes) for piece in draft.pieces if piece.is_found)
    admitted: dict[int, list[Piece]] = {}
    for fineness in range(max(map(len, effects), default=0)):
        for at, effect in enumerate(effects):
            is_wanted = at in admitted if fineness else len(admitted) < most
            for piece in effect[fineness : fineness + 1] if is_wanted else ():
                if len(piece.codes) <= min(room, MOST_FEATURES_OF_A_TERM):
                    admitted.setdefault(at, []).append(piece)
                    room -= len(piece.codes)
    return list(itertools.chain(*admitted.values()))


def lacking(piece: Piece, withheld: Bools) -> Piece:
    """Return the piece without the possible combinations that are flagged."""
    stays = ~withheld[piece.codes]
    return replace(piece, codes=piece.codes[stays], counts=piece.counts[stays])


def _piece(term: Term, counts: Floats) -> Piece:
    codes = np.flatnonzero(counts >= (FEWEST_ROWS_OF_A_COMBINATION if term.factors > 1 else 1))
    return Piece(term, codes, counts[codes])
