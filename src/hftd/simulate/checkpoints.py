"""The checkpoints of simulations: their fingerprints, and their earlier formats.

A run's checkpoint holds the engine's state and the errors so far. A finished point of a sweep or
a comparison holds its result as JSON. Formats 1 and 2 differ in their fingerprints alone.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from hftd.decoding import read_bytes
from hftd.simulate.config import Config
from hftd.storage.checkpoints import EarlierFormat, Schema, settings_known_to
from hftd.storage.files import digest
from hftd.td.federation import Federation
from hftd.types import Json

_KEYS_OF_FORMAT_1 = """
    version seed repeats environment training sweep
    kind gamma agents heterogeneity weights winds states features branching active_features tiles
    tilings steps id policy policy_folder options vary exact path
    method sampling rounds step_size local_steps participation average trace projection
"""


def run_schema(config: Config, federation: Federation) -> Schema:
    transitions = federation.transitions
    inputs = [_file_digest(path) for path in config.environment.input_files()]
    content = [transitions.state, transitions.next_state, *_rounded_numbers(federation)]

    def fingerprint_1() -> str:
        return digest(_config_1(config), transitions.state, *_rounded_numbers(federation))

    return Schema(digest(config.changes(), inputs, *content), [EarlierFormat(fingerprint_1)])


def point_schemas(configs: list[Config]) -> list[Schema]:
    """They cover the files that a point reads, so that no federation has to be made again."""
    digest_once = cache(_file_digest)
    return [_point_schema(config, digest_once) for config in configs]


def _point_schema(config: Config, file_digest: Callable[[Path], str]) -> Schema:
    inputs = [file_digest(path) for path in config.environment.input_files()]
    format_1 = EarlierFormat(lambda: digest(_config_1(config)))
    return Schema(digest(config.changes(), inputs), [format_1])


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
