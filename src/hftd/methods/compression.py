"""Compression of each vector that an agent sends. Numbers go as they are."""

import math
from collections.abc import Callable
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from hftd.methods.records import Value
from hftd.settings.table import Settings

BYTES_PER_NUMBER = 8
DEFAULT_BITS = 4


class Compression(Settings):
    """How messages shrink.

    With `feedback`, what one loses goes into the next (Seide et al., 2014).
    """

    kind: Literal["top-k", "sign", "quantize"]
    k: Annotated[int, Field(ge=1)] | None = None
    bits: Annotated[int, Field(ge=1, le=32)] | None = None
    feedback: bool = False

    @model_validator(mode="after")
    def _has_its_own_keys(self) -> Self:
        if (self.k is None) == (self.kind == "top-k"):
            raise ValueError("'training.compression' needs k for top-k, and for no other kind.")
        if self.bits is not None and self.kind != "quantize":
            raise ValueError("'training.compression' takes bits only for quantize.")
        return self

    def apply(self, vector: Value, draw: Callable[[], Value]) -> Value:
        """The vector as the server decodes it. `draw` gives uniform numbers, one per entry."""
        if self.k is not None:
            return top_k(vector, self.k)
        if self.kind == "sign":
            return scaled_sign(vector)
        return quantized(vector, self.bits or DEFAULT_BITS, draw())

    def bytes_sent(self, features: int) -> int:
        """Return the size of one vector: values and indices, or bits and their scale."""
        if self.k is not None:
            index_bits = (features - 1).bit_length()
            return self.k * BYTES_PER_NUMBER + math.ceil(self.k * index_bits / 8)
        bits = 1 if self.kind == "sign" else self.bits or DEFAULT_BITS
        return BYTES_PER_NUMBER + math.ceil(features * bits / 8)


def top_k(vector: Value, k: int) -> Value:
    """The k entries of largest size; among equals, the first."""
    largest = np.argsort(-np.abs(vector), kind="stable")[:k]
    kept = np.zeros_like(vector)
    kept[largest] = vector[largest]
    return kept


def scaled_sign(vector: Value) -> Value:
    """Each entry's sign, times their mean size. One bit has no room for 0, which counts as plus."""
    return np.abs(vector).mean() * np.where(vector < 0, -1.0, 1.0)


def quantized(vector: Value, bits: int, uniform: Value) -> Value:
    """Rounded at random, and so without bias, to 2^bits even levels between ±max|vector|."""
    scale = np.abs(vector).max()
    spacing = 2 * np.where(scale > 0, scale, 1.0) / (2**bits - 1)
    level = np.floor((vector + scale) / spacing + uniform)
    return level * spacing - scale
