"""The checkpoints of simulations: their fingerprints, and their earlier formats.

A run's checkpoint holds the engine's state and the scores so far. A finished point of a sweep or
a comparison holds its result as JSON. Formats 1 and 2 differ in their fingerprints alone. Format 3
of a run holds each part of the state under its own name, without padding.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from hftd.simulate.config import Config
from hftd.storage.checkpoints import EarlierFormat, Schema, settings_known_to
from hftd.storage.files import digest
from hftd.td.federation import Federation
from hftd.text.decoding import read_bytes
from hftd.types import Arrays, Json

_NAMES_IN_FORMAT_3 = {
    "theta": "servers.theta",
    "lag": "servers.tail lag",
    "corrections": "agents.correction",
    "traces": "agents.eligibility trace",
}
_KEYS_OF_FORMAT_1 = """
    version seed repeats environment training sweep
    kind gamma agents heterogeneity weights winds states features branching active_features tiles
    tilings steps id policy policy_folder options vary exact path
    method sampling rounds step_size local_steps participation average trace projection
"""


def run_schema(config: Config, federation: Federation) -> Schema:
    transitions = federation.transitions
    inputs = [_file_digest(path) for path in config.input_files()]
    content = [transitions.state, transitions.next_state, *_rounded_numbers(federation)]

    def fingerprint_1() -> str:
        return digest(_config_1(config), transitions.state, *_rounded_numbers(federation))

    fingerprint = digest(config.changes(), inputs, *content)
    format_2 = EarlierFormat(lambda: fingerprint, partial(_named, federation.features.size))
    return _schema(config, fingerprint, [EarlierFormat(fingerprint_1), format_2])


def point_schemas(configs: list[Config]) -> list[Schema]:
    """They cover the files that a point reads, so that no federation has to be made again."""
    digest_once = cache(_file_digest)
    return [_point_schema(config, digest_once) for config in configs]


def _point_schema(config: Config, file_digest: Callable[[Path], str]) -> Schema:
    inputs = [file_digest(path) for path in config.input_files()]
    format_1 = EarlierFormat(lambda: digest(_config_1(config)))
    return _schema(config, digest(config.changes(), inputs), [format_1])


def _schema(config: Config, fingerprint: str, earlier: list[EarlierFormat]) -> Schema:
    if config.training.algorithm.centralised and config.training.trace > 0:
        # Errors that were taken against the mixture's own solution cannot be carried on.
        return Schema(digest(fingerprint, "shared target"), earlier, superseded=fingerprint)
    return Schema(fingerprint, earlier)


def _named(features: int, arrays: Arrays) -> Arrays:
    """Format 2 held flat vectors, each padded to a multiple of eight numbers."""
    named = dict(arrays)
    for old, new in _NAMES_IN_FORMAT_3.items():
        if (flat := named.pop(old)).size:
            named[new] = flat.reshape(-1, features + -features % 8)[:, :features]
    return named


def _file_digest(path: Path) -> str:
    return digest(read_bytes(path))


def _rounded_numbers(federation: Federation) -> list[object]:
    """Coarse enough that another processor's rounding passes."""
    transitions = federation.transitions
    arrivals = np.round(np.bincount(transitions.next_state, transitions.weight), 5)
    features = federation.features.values
    numbers = (transitions.reward, transitions.discount, features, federation.weights)
    return [arrivals, *(values.astype(np.float32) for values in numbers)]


def _config_1(config: Config) -> Json:
    keys = _KEYS_OF_FORMAT_1.split()
    written = settings_known_to(keys, config.as_json(), config.changes())
    for name, table in (("environment", config.environment), ("training", config.training)):
        written[name] = settings_known_to(keys, table.as_json(), table.changes())
    return written
