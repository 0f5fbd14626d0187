"""A Minari data set as a log: episode, step, reward, terminal, and observations and actions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hftd.errors import HftdError, InputError, missing_extra
from hftd.logs.sheets import Sheet
from hftd.text import nesting
from hftd.text.decoding import read_bytes

METADATA = "metadata.json"
SPACES = ("observation_space", "action_space")
# Minari checks a data set by assertions, and lets the errors of its own libraries through.
_FAULTS = (OSError, LookupError, ValueError, TypeError, ImportError, AssertionError, RuntimeError)


class _Part(NamedTuple):
    """One column of the observations or of the actions."""

    name: str
    values: Any
    is_discrete: bool


def data_folder(folder: Path) -> Path | None:
    """Return where the data set in this folder is, if there is one."""
    return next(
        (place for place in (folder / "data", folder) if (place / METADATA).is_file()), None
    )


def read_minari(name: str, data: Path) -> Sheet:
    """An episode that did not terminate gets its last observation as a row of its own."""
    try:
        import minari
    except ImportError:
        raise missing_extra("minari", "Reading a Minari data set") from None
    frames = []
    try:
        _require_spaces(data / METADATA)
        dataset = minari.MinariDataset(data)
        for episode in dataset.iterate_episodes():
            parts = list(_parts("obs", episode.observations, dataset.observation_space))
            actions = list(_parts("action", episode.actions, dataset.action_space))
            frames.append(_rows(episode, parts, actions))
    except HftdError:
        raise
    except _FAULTS as error:
        raise InputError(f"Minari cannot read {name}: {error!r}") from error
    if not frames:
        raise InputError(f"{name} holds no episodes.")
    frame = pl.concat(frames, how="vertical_relaxed")
    sheet = Sheet.of(name, "Minari", frame.columns, frame)
    sheet.categories = [part.name for part in parts + actions if part.is_discrete]
    return sheet


def _require_spaces(path: Path) -> None:
    """Refuse a file without spaces, for which Minari would call the entry point that it names."""
    text = read_bytes(path)
    nesting.check_json(str(path), text)
    metadata = dict(json.loads(text))
    for space in SPACES:
        if not isinstance(metadata.get(space), str):
            raise InputError(
                f"{path} lacks its {space}. Minari would run the environment that it names to "
                "find that, and reading data never runs code. Save the data set with its spaces."
            )


def _rows(episode: Any, parts: list[_Part], actions: list[_Part]) -> pl.DataFrame:
    terminated = bool(episode.terminations[-1])
    rows = len(episode.rewards) + (not terminated)
    columns = {
        "episode": np.full(rows, episode.id),
        "step": np.arange(rows),
        "reward": np.append(episode.rewards, np.nan)[:rows],
        "terminal": (np.arange(rows) == rows - 1) & terminated,
        **{part.name: part.values[:rows] for part in parts},
    }
    taken = pl.DataFrame({part.name: part.values for part in actions})
    if len(actions) > 1 and all(part.is_discrete for part in actions):
        # A choice with several parts is one action too.
        taken = taken.with_columns(action=pl.concat_str(pl.all(), separator=" "))
    # The last observation of an episode that did not terminate has no action.
    return pl.DataFrame(columns).hstack(pl.concat([taken, taken.clear(rows - taken.height)]))


def _parts(name: str, recorded: Any, space: Any) -> Iterator[_Part]:
    from gymnasium.spaces import Discrete, MultiDiscrete

    if isinstance(recorded, dict | tuple):
        items = recorded.items() if isinstance(recorded, dict) else enumerate(recorded)
        for key, part in items:
            yield from _parts(f"{name}_{key}", part, space[key])
        return
    is_discrete = isinstance(space, Discrete | MultiDiscrete)
    values = np.asarray(recorded)
    if values.ndim == 1:
        yield _Part(name, values, is_discrete)
        return
    for index, column in enumerate(values.reshape(len(values), -1).T):
        yield _Part(f"{name}_{index}", column, is_discrete)
