"""A Minari data set as a log: episode, step, reward, terminal, and the observation's numbers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hftd.errors import InputError, missing_extra


def read_minari(folder: Path) -> pl.DataFrame:
    """An episode that did not terminate gets its last observation as a row without a reward."""
    places = (folder / "data", folder)
    data = next((place for place in places if (place / "metadata.json").is_file()), None)
    if data is None:
        raise InputError(f"{folder} is a folder, but not a Minari data set. Name the files in it.")
    try:
        import minari
    except ImportError:
        raise missing_extra("minari", "Reading a Minari data set") from None
    frames = []
    try:
        for episode in minari.MinariDataset(data).iterate_episodes():
            terminated = bool(episode.terminations[-1])
            rows = len(episode.rewards) + (not terminated)
            columns = {
                "episode": np.full(rows, episode.id),
                "step": np.arange(rows),
                "reward": np.append(episode.rewards, np.nan)[:rows],
                "terminal": (np.arange(rows) == rows - 1) & terminated,
                **{name: values[:rows] for name, values in _flattened("obs", episode.observations)},
            }
            frames.append(pl.DataFrame(columns))
    except (OSError, KeyError, ValueError, ImportError) as error:
        raise InputError(f"Minari cannot read {folder}: {error}") from error
    if not frames:
        raise InputError(f"{folder} holds no episodes.")
    return pl.concat(frames)


def _flattened(name: str, observations: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(observations, dict | tuple):
        parts = observations.items() if isinstance(observations, dict) else enumerate(observations)
        for key, part in parts:
            yield from _flattened(f"{name}_{key}", part)
    elif (values := np.asarray(observations)).ndim == 1:
        yield name, values
    else:
        yield from ((f"{name}_{i}", v) for i, v in enumerate(values.reshape(len(values), -1).T))
