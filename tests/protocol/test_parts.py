"""Parts add, travel and are checked, by their declared types alone."""

import json
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from hftd.protocol.fields import Count, Exact, Names, NumberByName, Shape, Square
from hftd.protocol.messages import (
    MalformedError,
    from_message,
    message_size,
    rejoined,
    text_and_arrays,
    to_message,
)
from hftd.protocol.parts import ByName, Part, Scattered, sum_of
from hftd.td.features import to_array
from hftd.types import Floats

SIZE = 40
LENGTHS = {"features": SIZE}


@dataclass(frozen=True)
class Inner(Part):
    count: Count
    exact: Exact


@dataclass(frozen=True)
class Everything(Part):
    number: float
    vector: Annotated[Floats, Shape("features")]
    matrix: Annotated[Any, Square("features")]
    names: Names
    by_name: NumberByName
    by_key: dict[str, Inner]
    optional: Inner | None


def random_part(seed):
    generator = np.random.default_rng(seed)
    names = generator.choice(list("abcdé=\0"), generator.integers(4), replace=False).tolist()
    matrix = generator.integers(1, 9, (SIZE, SIZE)) * (
        generator.random((SIZE, SIZE)) < seed % 3 / 2.5
    )
    return Everything(
        number=float(seed),
        vector=generator.integers(9, size=SIZE).astype(float),
        matrix=sparse.csr_array(matrix) if seed % 2 else matrix,
        names=frozenset(names),
        by_name=ByName(names, generator.integers(9, size=len(names)).astype(float)),
        by_key={name: Inner(1, 10**20 + Fraction(seed, 8)) for name in names},
        optional=Inner(seed, Fraction(0)) if seed % 2 else None,
    )


def travelled(part):
    text, arrays = text_and_arrays(to_message(part))
    return from_message(rejoined(json.dumps(json.loads(text)), arrays), Everything, LENGTHS)


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=20))
def test_the_total_of_parts_that_have_travelled_is_the_sum_field_by_field(seeds):
    parts = [random_part(seed) for seed in seeds]
    total = sum_of(map(travelled, parts))
    assert total.number == sum(seeds)
    assert np.array_equal(total.vector, sum(part.vector for part in parts))
    assert np.array_equal(to_array(total.matrix), sum(to_array(part.matrix) for part in parts))
    assert total.names == set().union(*(part.names for part in parts))
    by_name = Counter()
    exact = Counter()
    for part in parts:
        by_name.update(dict(zip(part.by_name.names, part.by_name.sums, strict=True)))
        exact.update({name: inner.exact for name, inner in part.by_key.items()})
    assert dict(zip(total.by_name.names, total.by_name.sums, strict=True)) == by_name
    assert {name: inner.exact for name, inner in total.by_key.items()} == exact
    assert (total.optional.count if total.optional else 0) == sum(s for s in seeds if s % 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"number": float("nan")}, "'number' holds NaN"),
        ({"vector": np.zeros(SIZE + 1)}, "'vector' has the wrong shape"),
        ({"vector": np.zeros((SIZE, 1))}, "'vector' has the wrong shape"),
        ({"vector": np.full(SIZE, np.inf)}, "'vector' holds NaN or infinity"),
        ({"vector": np.full(SIZE, "text")}, "wrong shape or type"),
        ({"matrix": {"values": np.ones(1), "places": np.array([SIZE**2])}}, "out of range"),
        ({"by_name": {"names": ["a", "a"], "sums": np.ones(2)}}, "repeats a name"),
        ({"by_name": {"names": ["a"], "sums": np.ones(2)}}, "wrong shape"),
        ({"by_name": 3}, "has no names"),
        ({"optional": {"count": -1, "exact": "0"}}, "'optional.count' is .* impossible"),
        ({"optional": {"count": 1, "exact": "1E+999999999"}}, "'optional.exact' is not a number"),
        ({"rows": [1, 2, 3]}, "'rows' is missing, unknown"),
    ],
)
def test_a_message_that_is_not_as_declared_is_refused(change, message):
    with pytest.raises(MalformedError, match=message):
        from_message(to_message(random_part(1)) | change, Everything, LENGTHS)


def test_a_mostly_empty_matrix_costs_its_entries():
    kind = Annotated[Any, Square("features")]
    assert message_size(to_message(np.eye(SIZE), kind)) == 16 * SIZE
    assert message_size(to_message(np.ones((SIZE, SIZE)), kind)) == 8 * SIZE**2


def test_large_matrices_are_added_in_place_and_the_parts_stay_as_they_were(monkeypatch):
    monkeypatch.setattr("hftd.protocol.parts.LARGE_MATRIX", 5)
    whole = np.ones((4, 2))
    rows = Scattered.at(4, np.array([1, 3]), np.array([[1.0, 2.0], [3.0, 4.0]]))
    total = sum_of({"sums": each, "sites": 1} for each in (Scattered.whole(whole), rows, rows))
    assert total["sums"].to_array().tolist() == [[1, 1], [3, 5], [1, 1], [7, 9]]
    assert (total["sites"], whole.sum()) == (3, 8)
