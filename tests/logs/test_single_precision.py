"""A number in single precision means the decimal that was typed, wherever it is compared."""

import numpy as np
import polars as pl
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_files import LOG, assert_same, fit, pandas

import hftd
from hftd.logs.single_precision import as_doubles

TENTHS = LOG.with_columns(x=(pl.int_range(pl.len()) % 9 + 1) / 10).with_columns(
    pl.col("x").round(1)
)


@pytest.fixture(params=["Stata", "Parquet", "frame", "widened by SPSS", "widened in CSV"])
def in_single(request, tmp_path):
    def stored(table):
        single = table.cast({pl.Float64: pl.Float32})
        widened = single.cast({pl.Float32: pl.Float64})
        floats = {name: "f4" for name, kind in single.schema.items() if kind == pl.Float32}
        writers = {
            "Stata": pandas(table).astype(floats).to_stata,
            "Parquet": single.write_parquet,
            "widened by SPSS": lambda path: pyreadstat.write_sav(pandas(widened), path),
            "widened in CSV": widened.write_csv,
        }
        if request.param == "frame":
            return single
        writers[request.param](tmp_path / "log")
        return tmp_path / "log"

    return stored


@given(st.lists(st.tuples(st.integers(-999_999, 999_999), st.integers(-12, 12)), min_size=1))
def test_any_decimal_of_six_digits_comes_back(numbers):
    typed = [float(f"{digits}e{exponent}") for digits, exponent in numbers]
    assert as_doubles(pl.Series([*typed, None], dtype=pl.Float32)).to_list() == [*typed, None]


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1))
def test_no_number_becomes_another_of_single_precision(numbers):
    single = pl.Series(numbers, dtype=pl.Float32)
    assert as_doubles(single).cast(pl.Float32).equals(single)


def test_half_precision_and_true_doubles():
    assert as_doubles(pl.Series(np.array([0.3, 12.5], "f2"))).to_list() == [0.3, 12.5]
    doubles = pl.Series([float(np.float32(0.3)), 0.1])
    assert as_doubles(doubles).equals(doubles)
    exact = pl.Series([0.5, 2.0**-12, 2.0**30, 100_000.125])
    assert as_doubles(exact).equals(exact)


def test_events_at_the_horizon_count(in_single):
    trial = pl.DataFrame({"years": [0.1, 0.3, 0.3, 0.3, 0.7], "died": [1, 1, 1, 0, 1]})
    options = {"stop": "years", "terminal": "died", "reward": "died", "gamma": 1, "horizon": 0.3}
    assert hftd.fit(in_single(trial), **options).mean_return == pytest.approx(3 / 5)


def test_a_start_in_double_precision_meets_a_stop_in_single():
    periods = pl.DataFrame({"id": 1, "from": [0.0, 0.3], "to": [0.3, 0.7], "died": [0, 1]})
    options = {"episode": "id", "start": "from", "stop": "to", "terminal": "died", "rate": 1}
    result = hftd.fit(periods.cast({"to": pl.Float32}), **options, gamma=1)
    assert result.mean_return == pytest.approx(0.7, rel=1e-12)


def test_bin_edges_holdouts_and_codes_for_missing(in_single):
    options = {"bins": {"x": [0.3, 0.7]}, "holdout": "x>0.6", "missing_values": ["0.9"]}
    options |= {"missing": "drop-episodes"}
    log = TENTHS.with_columns(pl.col("x").clip(0, 0.8), pl.col("reward").round(2))
    log = log.with_columns(log["x"].scatter(4, 0.9))
    result, clean = fit(in_single(log), **options), fit(log, **options)
    assert_same(result, clean)
    assert result.holdout == clean.holdout
    rows = log.filter(pl.col("x") < 0.9)
    assert list(clean.predict(in_single(rows)).values) == list(clean.predict(rows).values)


def test_a_tie_between_two_files_is_a_repeated_position():
    log = LOG.with_columns((pl.col("step") / 10).round(1))
    again = log.filter(step=0.1).cast({"step": pl.Float32})
    with pytest.raises(hftd.InputError, match="is repeated"):
        fit([log, again])


def test_inspect_shows_the_decimals():
    x = hftd.inspect(TENTHS.cast({"x": pl.Float32})).column("x")
    assert (x.read_as, x.sites[0].high) == (["numbers, in single precision"], 0.9)
