"""Random numbers that depend on their seed alone, and are the same in compiled code."""

from typing import Any

import numpy as np

from hftd.types import Floats

u64 = np.uint64
GOLDEN = u64(0x9E3779B97F4A7C15)


def mix(bits: Any) -> Any:
    """The hash of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return bits ^ (bits >> u64(31))


def uniform_draws(seed: float, length: int) -> Floats:
    """The same numbers as compiled code draws."""
    stream = mix(np.array([seed], u64))
    bits = mix(stream + np.arange(1, length + 1, dtype=u64) * GOLDEN)
    return np.asarray((bits >> u64(11)) * 2.0**-53)
