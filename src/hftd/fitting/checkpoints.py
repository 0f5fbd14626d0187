"""The checkpoint of a narrow fit: its arrays, its fingerprint, and its earlier formats.

Format 3 holds each field of `TrainingState`. Under "memory." it holds each field of `Memory`,
with a row for each of the sites whose positions are in "memory.sites". Format 2 did not count
exchanges. Format 1 held every site's correction and step counts at the coordinator.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from hftd.fitting.memory import Memory
from hftd.fitting.pooling import Pooled
from hftd.fitting.state import TrainingState
from hftd.methods import choice
from hftd.storage.checkpoints import Checkpoint, EarlierFormat, Schema, settings_known_to
from hftd.storage.files import digest
from hftd.types import Arrays, Json

_KEYS_OF_FORMAT_1 = """
    version reward gamma site episode order ends terminal truncated duration missing features
    categorical interactions bins tiles intercept standardize method weights rounds tolerance
    step_size local_steps seed cluster holdout personalize decimal date_format sheet
"""


def training_schema(pooled: Pooled, names: list[str], seconds: float | None) -> Schema:
    """`names` are the sites that train, and `seconds` is their time budget."""
    format_1 = EarlierFormat(
        fingerprint=lambda: _fingerprint_1(pooled, seconds),
        migrate=lambda arrays: _from_format_1(arrays, pooled, names),
    )
    work = (_changes_from_earlier_defaults(pooled), pooled.description.checksum, names, seconds)
    # Earlier releases divided each site's sums by its transitions.
    corrected = pooled.options.divides_by_episodes
    fingerprint = digest(*work, "by episodes") if corrected else digest(*work)
    format_2 = EarlierFormat(lambda: fingerprint, lambda arrays: _from_format_2(arrays, pooled))
    return Schema(fingerprint, [format_1, format_2], digest(*work) if corrected else None)


def resumable(checkpoint: Checkpoint, schema: Schema, pooled: Pooled) -> Arrays | None:
    """The saved arrays, unless an earlier release chose other base levels in interactions."""
    saved = checkpoint.load(schema)
    return None if saved and saved["basis"][~pooled.design.kept].any() else saved


def to_arrays(state: TrainingState, memories: Mapping[str, Memory], names: list[str]) -> Arrays:
    arrays = {own.name: np.asarray(getattr(state, own.name)) for own in fields(TrainingState)}
    positions = [position for position, name in enumerate(names) if name in memories]
    arrays["memory.sites"] = np.array(positions, np.int64)
    for own in fields(Memory):
        rows = [getattr(memories[names[position]], own.name) for position in positions]
        arrays[f"memory.{own.name}"] = np.array(rows)
    return arrays


def from_arrays(arrays: Arrays, names: list[str]) -> tuple[TrainingState, dict[str, Memory]]:
    values = {own.name: _plain(arrays[own.name]) for own in fields(TrainingState)}
    state = TrainingState(**values | {"gaps": arrays["gaps"].tolist()})
    memories = {}
    for row, position in enumerate(arrays["memory.sites"]):
        values = {own.name: _plain(arrays[f"memory.{own.name}"][row]) for own in fields(Memory)}
        memories[names[position]] = Memory(**values)
    return state, memories


def _plain(array: Any) -> Any:
    return array.item() if array.ndim == 0 else array


def _changes_from_earlier_defaults(pooled: Pooled) -> Json:
    changes = pooled.options.changes()
    if choice.was_the_default(pooled.options.method):
        del changes["method"]
    return changes


def _from_format_2(old: Arrays, pooled: Pooled) -> Arrays:
    """The exchange or two that chose the step go uncounted."""
    exchanges_per_round = 2 if pooled.options.algorithm.probes else 1
    return old | {"exchanges": np.array((len(old["gaps"]) - 1) * exchanges_per_round)}


def _fingerprint_1(pooled: Pooled, seconds: float | None) -> str:
    keys = _KEYS_OF_FORMAT_1.split()
    options = settings_known_to(keys, pooled.options.as_json(), pooled.options.changes())
    transitions = {name: counts.transitions for name, counts in pooled.census.items()}
    system = pooled.system
    sums = [f"{number:.7g}" for number in (np.trace(system.A), np.abs(system.b).sum())]
    return digest(options, transitions, sums, seconds)


def _from_format_1(old: Arrays, pooled: Pooled, names: list[str]) -> Arrays:
    counts = [pooled.census[name] for name in names]
    weights = [pooled.options.site_weight(own.transitions, own.episodes) for own in counts]
    counted_rounds = np.where(old["joined"] > 0, len(old["gaps"]) - 1, 0)
    no_counts = np.zeros(len(names), np.int64)
    no_vectors = np.zeros(old["corrections"].shape)
    unchanged = "basis theta best earlier gaps best_round next_look back_offs bytes_sent converged"
    return {name: old[name] for name in unchanged.split()} | {
        "mean_steps": np.array(np.average(old["expected"], weights=weights)),
        "longest_row": 1 / old["largest_step"],
        "effective_step": old["reach"],
        "counted_rounds": counted_rounds,
        "mean_directions": no_vectors,
        "resets": np.array(0),
        "memory.sites": np.arange(len(names)),
        "memory.expected_steps": old["expected"],
        # A probed correction is made anew each round, from zero.
        "memory.correction": no_vectors if pooled.options.algorithm.probes else old["corrections"],
        "memory.steps_taken": old["taken"],
        "memory.rounds_joined": old["joined"],
        "memory.counted_round": counted_rounds,
        "memory.resets": no_counts,
        "memory.pending_round": no_counts,
        "memory.pending_direction": no_vectors,
        "memory.pending_steps": no_counts,
    }
