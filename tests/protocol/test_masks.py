"""Fixed-point integers and their masks, against Python's own integers and fractions."""

import math
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hftd import limits
from hftd.protocol import fixed_point
from hftd.protocol.fixed_point import FULL, SHORT

x25519 = pytest.importorskip("cryptography.hazmat.primitives.asymmetric.x25519")
from hftd.protocol import masks  # noqa: E402

QUICK = settings(max_examples=60, derandomize=True, deadline=None)
DOUBLES = st.floats(allow_nan=False, allow_infinity=False)
MODERATE = st.floats(1e-22, 1e34) | st.floats(-1e34, -1e-22) | st.just(0.0)
KEYS = {name: x25519.X25519PrivateKey.from_private_bytes(name.encode() * 32) for name in "abcd"}
ROSTER = {name: masks.Peer(masks.public_key(key), "0" * 64) for name, key in KEYS.items()}


@QUICK
@given(st.lists(DOUBLES, min_size=1, max_size=6))
def test_the_total_of_any_doubles_is_exact(numbers):
    total = fixed_point.total([fixed_point.from_fractions([own], FULL) for own in numbers])
    assert fixed_point.to_fractions(total) == [sum(map(Fraction, numbers))]


@QUICK
@given(st.lists(MODERATE, min_size=1, max_size=6))
def test_the_short_width_keeps_double_precision(numbers):
    integers = fixed_point.from_floats(np.array(numbers), SHORT)
    assert (integers == fixed_point.from_fractions(numbers, SHORT)).all()
    assert fixed_point.to_floats(integers).tolist() == numbers
    (total,) = fixed_point.to_floats(fixed_point.total(list(integers.T[:, :, None])))
    assert total == pytest.approx(math.fsum(numbers), rel=4e-16, abs=0)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("width", [FULL, SHORT])
def test_the_largest_numbers_of_the_most_sites_do_not_wrap(width, sign):
    one_site = fixed_point.from_fractions([sign * width.largest], width)
    total = fixed_point.total([one_site] * limits.SITES)
    assert fixed_point.to_fractions(total) == [sign * width.largest * limits.SITES]


@pytest.mark.parametrize("number", [math.nan, math.inf, -2.0 * SHORT.largest, sys.float_info.max])
def test_a_number_that_could_wrap_is_refused(number):
    with pytest.raises(OverflowError):
        fixed_point.from_floats(np.array([1.0, number]), SHORT)
    with pytest.raises(OverflowError):
        fixed_point.from_fractions([number], SHORT)


def under_masks(name, numbers, roster=ROSTER, occasion=("study", 1)):
    integers = fixed_point.from_floats(numbers, SHORT)
    return masks.masked([integers], name, KEYS[name], roster, occasion)[0]


def test_masks_cancel_over_more_numbers_than_are_taken_at_once():
    shape = (len(KEYS), 2 * fixed_point.COLUMNS_IN_CACHE + 5)
    numbers = np.random.default_rng(0).integers(-(10**9), 10**9, shape) / 64
    total = fixed_point.total([under_masks(*own) for own in zip(KEYS, numbers, strict=True)])
    assert (fixed_point.to_floats(total) == numbers.sum(axis=0)).all()


@pytest.mark.parametrize(
    "change",
    [
        {"occasion": ("study", 2)},
        {"occasion": ("other", 1)},
        {"roster": ROSTER | {"d": masks.Peer(ROSTER["d"].key, "1" * 64)}},
        {"roster": {name: ROSTER[name] for name in "abc"}},
    ],
)
def test_another_exchange_study_nonce_or_roster_has_other_masks(change):
    zeros = np.zeros(100)
    assert (under_masks("a", zeros) == under_masks("a", zeros)).all()
    assert (under_masks("a", zeros) != under_masks("a", zeros, **change)).all()


def test_no_stretch_of_a_stream_hides_two_numbers():
    zeros = fixed_point.from_floats(np.zeros(fixed_point.COLUMNS_IN_CACHE + 5), SHORT)
    hidden = np.hstack(masks.masked([zeros, zeros], "a", KEYS["a"], ROSTER, ["study", 1]))
    assert len(np.unique(hidden[:2], axis=1).T) == hidden.shape[1]


def test_a_fingerprint_depends_on_every_name_and_key_but_not_on_their_order():
    keys = {name: peer.key for name, peer in ROSTER.items()}
    assert masks.fingerprint(dict(reversed(keys.items()))) == masks.fingerprint(keys)
    others = [keys, keys | {"a": keys["b"], "b": keys["a"]}, keys | {"e": keys["a"]}]
    assert len(set(map(masks.fingerprint, others))) == 3
