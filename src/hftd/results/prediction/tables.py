"""From a table of states or events to its predictions."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from hftd.errors import InputError
from hftd.logs.latest_states import LatestRows, LatestStates
from hftd.logs.reading import Scanner
from hftd.logs.sheets import MissingColumnError, is_listed
from hftd.logs.sources import Source, TableFile, files_of, name_of
from hftd.logs.states import states_of_file
from hftd.logs.witnesses import Deciding, settled
from hftd.results.prediction.batches import KeptPrediction, in_batches, joined
from hftd.results.prediction.events import episode_states, event_format
from hftd.results.prediction.predicting import Predicted, Predictor
from hftd.results.prediction.result import Prediction
from hftd.runtime.spill import Spill


def predicted(predictor: Predictor, data: Source) -> Prediction:
    """Return that of a whole table, in memory."""
    pieces = kept_predictions(predictor, data, Scanner(Spill()), Spill())
    return joined(list(in_batches(data, pieces)))


def kept_predictions(
    predictor: Predictor, data: Source, scanner: Scanner, spill: Spill
) -> list[KeptPrediction]:
    """Return one for each piece of the table, or one for all episodes of an event table."""
    if predictor.model.design.history:
        return [KeptPrediction(_of_episodes(predictor, data, scanner), spill)]

    def of_pieces(*where: Any) -> Iterator[Predicted]:
        return map(predictor.predicted, states_of_file(predictor.wanted, predictor.reading, *where))

    def of_file(file: TableFile, deciding: Deciding) -> list[KeptPrediction]:
        return [KeptPrediction(each, spill) for each in scanner.pieces(of_pieces, file, deciding)]

    by_file = (settled(partial(of_file, file)) for file in files_of(data))
    if pieces := list(itertools.chain.from_iterable(by_file)):
        return pieces
    raise InputError(f"{data} has a header but no rows.")


def _of_episodes(predictor: Predictor, data: Source, scanner: Scanner) -> Predicted:
    """An event table need not have the column of sites."""
    model = predictor.model
    wanted = event_format(model, predictor.options.until, predictor.reading)
    sources = {name_of(data): data}
    try:
        batches, plan = scanner.made_of(sources, wanted, LatestRows.of)
    except MissingColumnError as error:
        site = wanted.episodes.site
        if not site or is_listed(site, error.header):
            raise
        of_one_site = replace(wanted, episodes=wanted.episodes.without_site_column())
        batches, plan = scanner.made_of(sources, of_one_site, LatestRows.of)
    latest = LatestStates.of(batches, plan)
    episodes = episode_states(model, latest, predictor.reading, predictor.wanted)
    return predictor.predicted(episodes.states, episodes)
