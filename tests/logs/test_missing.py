"""Missing values as each program writes them, in every kind of column."""

import pandas as pd
import polars as pl
import pytest
from log_files import CODED, LOG, assert_same, by_site, fit, refusal, saved, with_cell

import hftd

MARKERS = ["NA", "<NA>", "NaN", "nan", "NaT", ".", ".a", ".Z", "._", " ", "#NULL!", "NULL", r"\N"]
DROPPING = {"missing": "drop-episodes"}


def without_value(column, log=LOG):
    return log.with_columns(log[column].scatter(4, None))


@pytest.mark.parametrize(
    ("log", "column", "options"),
    [
        (LOG, "x", {}),
        (LOG, "reward", {}),
        (LOG, "done", {}),
        (LOG, "ward", {}),
        (CODED, "ward", {"categorical": ["ward"]}),
    ],
    ids=["a number", "a reward", "a flag", "a level", "a code"],
)
def test_each_marker_is_missing(tmp_path, log, column, options):
    clean = fit(without_value(column, log), **DROPPING, **options)
    for marker in MARKERS:
        path = saved(tmp_path, with_cell(column, marker, log))
        assert_same(fit(path, **DROPPING, **options), clean)
        with pytest.raises(hftd.InputError, match=f"row 6.*'{column}': the value is missing"):
            fit(path, **options)


@pytest.mark.parametrize("role", ["site", "episode", "order", "cluster"])
def test_no_marker_is_an_id_or_a_time(tmp_path, role):
    column = {"order": "step", "cluster": "flag"}.get(role, role)
    for marker in [*MARKERS, "None", "0000-00-00"]:
        with pytest.raises(hftd.InputError, match=f"row 6.*every row needs its {role}"):
            fit(saved(tmp_path, with_cell(column, marker)), **{role: column})


def test_the_summary_says_what_counted_as_missing(tmp_path):
    result = fit(saved(tmp_path, with_cell("ward", r"\N")), missing="impute")
    assert r"Read as missing: '\N' in 'ward'." in result.reading.files
    assert "ward=(missing)" in {*result.coefficients, f"ward={result.base_levels['ward']}"}


@pytest.mark.parametrize("categorical", [[], ["ward"]])
def test_a_file_without_any_level_in_a_column(tmp_path, categorical):
    files = by_site(tmp_path, south=pl.lit("NA").alias("ward"))
    unknown = LOG.with_columns(ward=pl.when(site="south").then(pl.lit("?")).otherwise("ward"))
    assert_same(fit(files, missing="impute", categorical=categorical), fit(unknown))


def test_levels_that_only_look_missing():
    clean = fit(LOG)
    assert_same(fit(LOG.with_columns(pl.col("ward").replace({"b": "None", "c": "Na"}))), clean)
    countries = LOG.with_columns(pl.col("ward").replace({"b": "NA", "c": "ZA", "café": "BW"}))
    assert_same(fit(countries), clean)
    assert "Read as a level: 'NA' in 'ward'." in fit(countries).reading.files
    assert "'NA' may be a level or mean missing" in refusal(countries, **DROPPING)
    assert_same(fit(countries, missing_values=[]), clean)
    with pytest.raises(hftd.InputError, match="the value is missing"):
        fit(countries, missing_values=["NA"])

    regions = LOG.with_columns(pl.col("ward").replace({"b": "NA"}))
    with pytest.raises(hftd.InputError, match=r"'NA' counts as that.*give --missing-values ''"):
        fit(regions)
    result = fit(regions, missing_values=[])
    assert result.predict(regions).values == pytest.approx(clean.predict(LOG).values)


def test_codes_for_missing_can_be_listed(tmp_path):
    result = fit(saved(tmp_path, with_cell("x", "-99")), missing="impute", missing_values=[-99, 3])
    clean = fit(without_value("x"), missing="impute")
    assert_same(result, clean)  # Episode 3 and step 3 are still there.
    coded = LOG.with_columns(LOG["x"].scatter(4, -99))
    assert result.predict(coded).values == pytest.approx(clean.predict(without_value("x")).values)


@pytest.mark.parametrize("form", ["blank line", "quotes", "Parquet", "Excel", "JSON"])
def test_a_blank_row_of_one_column_is_a_row(tmp_path, form):
    new = pl.DataFrame({"x": [40.5, None, 60.0]})
    path = tmp_path / "new.xlsx"
    writers = {
        "blank line": lambda path: path.write_text("x\n40.5\n\n60\n\n"),
        "quotes": lambda path: pd.DataFrame({"x": list(new["x"])}).to_csv(path, index=False),
        "Parquet": new.write_parquet,
        "Excel": new.write_excel,
        "JSON": new.write_ndjson,
    }
    writers[form](path)
    with pytest.raises(hftd.InputError, match=r"row [23], column 'x': the value is missing"):
        fit(LOG, features=["x"]).predict(path)
    imputing = fit(LOG, features=["x"], missing="impute")
    assert list(imputing.predict(path).values) == list(imputing.predict(new).values)


def test_a_row_is_empty_only_if_its_unused_columns_are_too(tmp_path):
    pl.concat([LOG, LOG.clear(1)]).write_parquet(tmp_path / "log")
    assert_same(fit(tmp_path / "log"), fit(LOG))
    pl.concat([LOG, LOG.clear(1)]).with_columns(note=1).write_parquet(tmp_path / "log")
    with pytest.raises(hftd.InputError, match="the value is missing"):
        fit(tmp_path / "log")
