"""Decimal and thousands marks, long IDs, and numbers among text."""

import json

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from log_files import CODED, LOG, assert_same, fit, refusal, saved

import hftd

# Whole numbers on both sides of a thousand.
LARGE = LOG.with_columns((pl.col("x") * 20).round().cast(int), pl.col("reward").round().cast(int))


def grouped(mark, log=LARGE, pattern="{:,}"):
    return log.with_columns(x=pl.Series([pattern.format(x).replace(",", mark) for x in log["x"]]))


@pytest.mark.parametrize("mark", [" ", "\u00a0", "\u202f", "'", "’"])
def test_marks_that_can_only_group(tmp_path, mark):
    assert_same(fit(saved(tmp_path, grouped(mark).write_csv())), fit(LARGE))


def test_indian_groups(tmp_path):
    log = LOG.with_columns(x=pl.col("episode") * 100_000 + pl.col("step") + 123_000)
    written = log.with_columns(pl.col("x").cast(pl.String).str.replace(r"(\d\d)(\d{3})$", ",$1,$2"))
    assert_same(fit(saved(tmp_path, written.write_csv())), fit(log))


@pytest.mark.parametrize(
    ("mark", "separator", "decimal"), [(".", ";", ","), (",", ",", "."), (",", "\t", ".")]
)
def test_a_mark_that_may_be_either_needs_other_cells_or_the_option(
    tmp_path, mark, separator, decimal
):
    path = saved(tmp_path, grouped(mark).write_csv(separator=separator))
    with pytest.raises(hftd.InputError, match=r"column 'x'.*is ambiguous.*--decimal"):
        fit(path)
    assert_same(fit(path, decimal=decimal), fit(LARGE))
    proven = LARGE.with_columns(pl.col("reward") + 0.5)
    text = grouped(mark, proven).write_csv(separator=separator, decimal_comma=decimal == ",")
    assert_same(fit(saved(tmp_path, text)), fit(proven))


@pytest.mark.parametrize(("mark", "separator"), [(".", "\t"), (".", ","), (",", ";")])
def test_decimals_that_look_like_thousands_are_refused(tmp_path, mark, separator):
    path = saved(tmp_path, grouped(mark).write_csv(separator=separator))
    assert "Give --decimal" in refusal(path)
    assert_same(fit(path, decimal="." if mark == "," else ","), fit(LARGE))


def test_three_fixed_decimals_are_ordinary_where_anything_bears_them_out(tmp_path):
    log = LARGE.with_columns(pl.col("x") / 100)
    assert_same(fit(saved(tmp_path, log.write_csv(float_precision=3))), fit(log))
    tabs = {"separator": "\t", "float_precision": 3}
    assert_same(fit(saved(tmp_path, log.with_columns(share=0.5).write_csv(**tabs))), fit(log))
    assert "Give --decimal" in refusal(saved(tmp_path, log.write_csv(**tabs)))


def test_an_order_needs_no_decimal_mark_if_both_sort_alike(tmp_path):
    def written(pattern, first):
        steps = pl.Series([pattern.format(first + step) for step in LOG["step"]])
        return saved(tmp_path, LARGE.with_columns(step=steps).write_csv())

    assert_same(fit(written("{:,}", 1000)), fit(LARGE))
    assert "Give --decimal" in refusal(written("{:,}", 998))


def test_an_unused_column_may_bear_out_the_delimiter(tmp_path):
    text = grouped(".").with_columns(price=1.5).write_csv(separator=";", decimal_comma=True)
    assert_same(fit(saved(tmp_path, text)), fit(LARGE))


def test_ids_and_orders_with_thousands_marks(tmp_path):
    log = LOG.with_columns(pl.col("episode") + 995, pl.col("step") + 998)
    marked = pl.col("episode", "step").cast(pl.String).str.replace(r"(\d)(\d{3})$", "$1.$2")
    early = log.filter(pl.col("step") < 1001).with_columns(marked)
    german = saved(tmp_path, early.write_csv(separator=";", decimal_comma=True))
    assert_same(fit([german, log.filter(pl.col("step") >= 1001)]), fit(LOG))


def test_a_code_keeps_its_point_beside_decimal_commas(tmp_path):
    log = LOG.with_columns(pl.col("ward").replace({"b": "E.100", "c": "E100", "café": "1,5"}))
    path = saved(tmp_path, log.write_csv(separator=";", decimal_comma=True))
    assert fit(path, categorical=["ward"]).model.design.levels["ward"] == ["1.5", "E.100", "E100"]


def test_predictions_follow_the_decimal_mark_of_the_fit(tmp_path):
    doses = CODED.with_columns(pl.col("ward") + 0.5)
    path = saved(tmp_path, doses.write_csv(separator=";", decimal_comma=True))
    fit(path, categorical=["ward"], out=tmp_path / "model")
    new = pl.DataFrame({"x": [1250, 980], "flag": 0, "ward": 1.5})
    expected = fit(doses, categorical=["ward"]).predict(new).values
    for separator in ";\t":
        text = "x;flag;ward\n1.250;0;1,5\n980;0;1,5\n".replace(";", separator)
        predicted = hftd.predict(tmp_path / "model", saved(tmp_path, text, "new.csv"))
        assert predicted.values == pytest.approx(expected)
    with pytest.raises(hftd.InputError, match="is ambiguous"):
        hftd.predict(tmp_path / "model", saved(tmp_path, 'x,flag,ward\n1.250,0,"1,5"\n', "new.csv"))


def test_one_column_with_decimal_commas(tmp_path):
    result = fit(LOG, features=["x"])
    expected = result.predict(pl.DataFrame({"x": [1.5, 2.25]})).values
    assert list(result.predict(saved(tmp_path, "x\n1,5\n2,25\n")).values) == list(expected)


@pytest.mark.parametrize("first", [2**53, 2**63, 2**64, 10**40])
def test_long_ids_and_orders_keep_every_digit(tmp_path, first):
    step = min(first, 2**64)
    rows = [
        row | {"episode": row["episode"] + first, "step": row["step"] + step}
        for row in LOG.to_dicts()
    ]
    lines = "\n".join(map(json.dumps, rows))
    table = "\n".join(",".join(map(str, row)) for row in [LOG.columns, *map(dict.values, rows)])
    for text in (lines, json.dumps(rows), table):
        assert_same(fit(saved(tmp_path, text)), fit(LOG))


@pytest.mark.parametrize("pattern", ["{:.2E}", "{:.5E}", "{:.18e}"])
def test_ids_that_were_saved_rounded_are_refused(tmp_path, pattern):
    ids = pl.Series([pattern.format(39 * 10**15 + episode) for episode in LOG["episode"]])
    with pytest.raises(hftd.InputError, match=r"column 'episode'.*has been rounded"):
        fit(saved(tmp_path, LOG.with_columns(episode=ids).write_csv()))


@pytest.mark.parametrize(
    "rounded",
    [
        lambda ids: (ids * 32 + 2**57).cast(pl.Float64),
        lambda ids: (ids * 4 + 2**25).cast(pl.Float32),
        lambda ids: ids * 100 + 39 * 10**15,
    ],
)
def test_ids_as_close_as_rounding_leaves_them_are_refused(rounded):
    close = LOG.with_columns(episode=rounded(pl.col("episode")))
    assert "If they were rounded" in refusal(close)
    assert_same(fit(close, as_written=["episode"]), fit(LOG))
    far_apart = LOG.with_columns(episode=rounded(pl.col("episode") * 1000))
    assert_same(fit(far_apart), fit(LOG), "If they were rounded")


def test_the_exponents_of_r_and_numpy_are_no_rounding(tmp_path):
    log = LOG.with_columns(pl.col("episode") + 100_000, pl.col("site").rank("dense")).drop("ward")
    clean = fit(log, features=["x"])
    assert_same(
        fit(saved(tmp_path, log.write_csv().replace("100000", "1e+05")), features=["x"]), clean
    )
    for delimiter in ", ":
        np.savetxt(tmp_path / "log", log, delimiter=delimiter, header=delimiter.join(log.columns))
        assert_same(fit(tmp_path / "log", features=["x"]), clean)


@pytest.mark.parametrize("scale", [1e-12, 0.1])
def test_a_workbook_keeps_the_digits_of_numbers_among_text(tmp_path, scale):
    log = LOG.with_columns((LOG["x"] * scale).round_sig_figs(4).scatter(4, None), odd=1.5)
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate([log.columns, *log.rows()]):
            sheet.write_row(index, 0, ["n/a" if cell is None else cell for cell in row])
        # No one type holds both, but the column is not used.
        sheet.write(1, log.width - 1, 1.5, book.add_format({"num_format": "[h]:mm"}))
        sheet.write(2, log.width - 1, True)
    result = fit(tmp_path / "log.xlsx", missing="impute", decimal=",")
    clean = fit(log, missing="impute")
    assert result.coefficients == clean.coefficients
    assert list(result.predict(tmp_path / "log.xlsx").values) == list(clean.predict(log).values)
