"""However a log was saved, it gives the clean file's result or a message that names the cause."""

import csv
import datetime
import gzip
import io
import string

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import ROLES, small_log
from log_files import CSV, LOG, START, fitted, refusal, saved, with_cell

import hftd
from hftd.logs.formats.delimited import read_delimited
from hftd.logs.sheets import Wanted
from hftd.text.decoding import decode


def dated(pattern, **each):
    times = [(START + step * datetime.timedelta(**each)).strftime(pattern) for step in LOG["step"]]
    return LOG.with_columns(step=pl.Series(times)).reverse().write_csv()


def spelled(yes, no):
    return LOG.with_columns(pl.col("done", "flag").replace_strict({1: yes, 0: no})).write_csv()


GERMAN = LOG.write_csv(separator=";", decimal_comma=True)
TEXTS = {
    "tabs": LOG.write_csv(separator="\t"),
    "gzip": gzip.compress(CSV.encode()),
    "decimal commas": GERMAN,
    "quoted decimal commas": LOG.write_csv(decimal_comma=True),
    "Excel's CSV": ("sep=;\n" + GERMAN).replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "UTF-16": LOG.write_csv(separator="\t").encode("utf-16"),
    "UTF-16 without a mark": CSV.encode("utf-16-be"),
    "UTF-32": CSV.encode("utf-32"),
    "inch marks": LOG.with_columns(note=pl.lit('5" pipe')).write_csv(quote_style="never"),
    "many trailing commas": CSV.replace("\n", ",,, ,\n").replace(",,, ,\n", "\n", 1),
    "one trailing comma": CSV.replace("\nwest,0,0", ",\nwest,0,0"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "title rows": 'Ward "report, by site\nreward\n,,,\n\n' + CSV,
    "empty rows": CSV.replace("\nsouth,0,0", "\n\n,,,,,,,\n  \nsouth,0,0") + "\n\n",
    "spaces": CSV.replace(",", " , "),
    "spaces before quotes": LOG.write_csv(quote_style="always").replace(",", ", "),
    "trailing commas": CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
    "capitals": CSV.split("\n", 1)[0].upper() + "\n" + CSV.split("\n", 1)[1],
    "a note over two lines": LOG.with_columns(**{"a\nnote": pl.lit('said "a,\nb"')}).write_csv(),
    "whole numbers as 1.0": LOG.with_columns(
        pl.col("episode", "step", "done").cast(pl.Float64)
    ).write_csv(),
    "invisible characters": CSV.replace("north", "north\0", 1).replace(",b,", ",\u200bb,", 1),
    "decomposed accents": CSV.replace("é", "e\u0301"),
    "true and false": spelled("TRUE", "false"),
    "yes and no": spelled("Yes", "no"),
    "ISO dates": dated("%Y-%m-%d", days=9),
    "ISO times with a zone": dated("%Y-%m-%dT%H:%M:%S+01:00", hours=7),
    "day first": dated("%d.%m.%Y %H:%M", days=9),
    "month first": dated("%m/%d/%Y", days=9),
    "month names": dated("%d-%b-%y", days=9),
    "clock times": dated("%I:%M %p", hours=2),
    "JSON Lines": LOG.write_ndjson(),
    "a JSON array": LOG.write_json(),
}


@pytest.mark.parametrize("variant", TEXTS)
def test_text_files(tmp_path, variant):
    assert fitted(saved(tmp_path, TEXTS[variant])) == fitted(LOG)


def test_parquet_excel_and_pandas(tmp_path):
    timed = LOG.with_columns(
        step=pl.lit(START) + pl.duration(hours=pl.col("step")), done=pl.col("done") == 1
    )
    timed.write_parquet(tmp_path / "log[1].parquet")
    timed.write_excel(tmp_path / "plain.xlsx")
    with pd.ExcelWriter(tmp_path / "titled.xlsx", engine="xlsxwriter") as book:
        book.book.add_worksheet("Cover").write("A1", "Quarterly report")
        sheet = book.book.add_worksheet("Data")
        sheet.write("A2", "Wards")
        for index, row in enumerate([LOG.columns, *LOG.rows()]):
            sheet.write_row(3 + index, 1, row)
    frame = pd.DataFrame(timed.to_dict(as_series=False)).astype({"ward": "category"})
    for data in (
        tmp_path / "log[1].parquet",
        tmp_path / "plain.xlsx",
        tmp_path / "titled.xlsx",
        frame,
    ):
        assert fitted(data) == fitted(LOG)


def test_one_file_per_site_in_different_formats(tmp_path):
    north, south, west = (rows.drop("site") for rows in LOG.partition_by("site"))
    west.write_parquet(tmp_path / "west.parquet")
    files = [
        saved(tmp_path, gzip.compress(north.write_csv().encode()), "north.csv.gz"),
        tmp_path / "west.parquet",
    ]
    assert fitted(
        [*files, saved(tmp_path, south.write_ndjson(), "south.jsonl")], site=None
    ) == fitted(LOG)


@given(
    st.randoms(),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_order_of_rows_and_columns(tmp_path, random, separator, encoding):
    shuffled = LOG[random.sample(range(len(LOG)), len(LOG))].select(
        random.sample(LOG.columns, LOG.width)
    )
    assert fitted(
        saved(tmp_path, shuffled.write_csv(separator=separator).encode(encoding))
    ) == fitted(LOG)


CELLS = ["a", "", '"b,c"', ' "b,c"', '"d" ', '"e""f"', '5" g', 'h"i"', '"j\nk"', '""', '"l"m']


@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=2), min_size=1, max_size=90))
def test_cells_are_split_as_pythons_own_reader_splits_them(rows):
    text = "id,x,y\n" + "".join(",".join(["1", *cells]) + "\n" for cells in rows)
    expected = list(csv.reader(io.StringIO(text), skipinitialspace=True))[1:]
    found = read_delimited("log", text, Wanted(["id", "x", "y"])).frame.fill_null("").rows()
    assert [list(row) for row in found] == [[*row, "", ""][:3] for row in expected]


@given(
    st.lists(st.sampled_from(["25°", "ÜÉ", "µg/l", "£5", "Malmö", "±", "–", "<$>#"]), min_size=3),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
)
def test_text_full_of_symbols_is_decoded(words, encoding):
    text = "site,episode,ward,reward\n" + "".join(f"north,1,{word},0.5\n" for word in words)
    assert decode(text.encode(encoding), "log").text == text


@given(st.text(string.punctuation + string.digits + "\n\x1bé", max_size=40))
def test_valid_utf_8_is_never_taken_for_anything_else(text):
    assert decode(f"a,b\n{text}".encode(), "log").text == f"a,b\n{text}"


def test_empty_rows_count_in_the_row_that_a_message_names(tmp_path):
    with pytest.raises(hftd.InputError, match="row 8, site 'north', column 'x'"):
        fitted(saved(tmp_path, with_cell("x", "inf").replace("\n", "\n\n\n", 1)))


def test_another_encoding_can_be_named(tmp_path):
    path = saved(tmp_path, CSV.replace("café", "кафе").encode("cp1251"))
    assert "ward=кафе" in fitted(path, encoding="cp1251")[1]
    with pytest.raises(hftd.InputError, match="not text in klingon"):
        fitted(path, encoding="klingon")


THOUSANDS = LOG.with_columns(
    x=pl.format("1,{}", pl.col("episode") + 100), reward=pl.col("step")
).write_csv()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell("x", "4O.1"), "row 6, site 'north', column 'x': '4O.1' is not a finite number"),
        (with_cell("x", "inf"), "'inf' is not a finite number"),
        (with_cell("x", "4,5"), "'4,5' is not a finite number"),
        (with_cell("x", "NA"), "row 6.*column 'x': the value is missing"),
        (with_cell("done", "maybe"), "'maybe' is not a flag"),
        (with_cell("site", ""), "row 6.*column 'site': the value is missing"),
        (LOG.with_columns(x=pl.format("{}%", "x")).write_csv(), "Remove the symbols"),
        (
            LOG.with_columns(step=pl.format("visit {}", "step")).write_csv(),
            "not a number, nor a date",
        ),
        (
            LOG.with_columns(
                step=pl.format("0{}/0{}/2024", pl.col("step") + 1, 9 - pl.col("step"))
            ).write_csv(),
            "day or the month",
        ),
        (THOUSANDS, "decimals or thousands"),
        (CSV + "north,1,2,3,4,5,6,7,8\n", "has 9 cells, but the header has 8"),
        (CSV + "north,1,2,3,4,5,6,7,,,8\n", "has 11 cells, but the header has 8"),
        (CSV.replace(",b,", ',"b,', 1), "quote that never closes"),
        (CSV.replace("flag", "x", 1), "2 columns called 'x'"),
        (CSV.split("\n")[0], "no rows"),
        ("", "is empty"),
        (gzip.compress(CSV.encode())[:-30], "damaged or cut short"),
        (b"PAR1 and no more", "damaged or cut short"),
        (b"PK\x03\x04 and no more", "damaged or cut short"),
        (LOG.write_ndjson() + '{"site": ', "is not valid JSON"),
        ("// A log\n" + LOG.write_ndjson(), "other text above its JSON"),
    ],
    ids=range(21),
)
def test_unclear_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(hftd.InputError, match=message):
        fitted(saved(tmp_path, content))


def test_an_option_settles_what_the_file_cannot(tmp_path):
    small, large = (fitted(saved(tmp_path, THOUSANDS), decimal=mark)[1]["x"] for mark in ",.")
    assert small == pytest.approx(1000 * large)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pl.format("row {}", pl.int_range(pl.len())), "looks like an ID"),
        (pl.col("episode") * 7 + 1000, "looks like an ID"),
    ],
)
def test_an_id_is_caught(values, message):
    with pytest.raises(hftd.InputError, match=message):
        fitted(small_log(episodes=40).with_columns(patient_id=values), features=["x", "patient_id"])


def test_sites_that_look_alike_are_named(tmp_path):
    path = saved(tmp_path, with_cell("site", "North"))
    assert "'North' and 'north' may be one site or two" in refusal(path)
    assert fitted(path, recode={"site": {"North": "north"}}) == fitted(LOG)
    assert len(fitted(path, as_written=["site"])[2]) == 4
    warning = fitted(saved(tmp_path, with_cell("site", "<b>north</b>")))[-1][0]
    assert "'north' and '<b>north</b>' count as two sites" in warning


def test_limits_refuse_at_once():
    many = pl.select(reward=pl.int_range(1_000_001)).with_columns(name=pl.format("n{}", "reward"))
    with pytest.raises(hftd.InputError, match="levels of 'name' are more than the limit of 1,000,"):
        hftd.fit(many, reward="reward", features=["name"], gamma=0, ends="terminal", ridge=1)
    with pytest.raises(hftd.InputError, match="features are more than the limit"):
        fitted(LOG, tiles=[{"columns": ["x", "flag"], "tiles": 1000}])


def test_interactions_and_bins_in_their_own_units():
    x = pl.col("x")
    flag = pl.col("flag")
    reward = 2 + 3 * x * flag - x * (pl.col("ward") == "c") + 7 * (pl.col("step") >= 2)
    features = {
        "features": ["x", "flag", "ward"],
        "interactions": [["x", "flag"], ["x", "ward"]],
        "bins": {"step": [2]},
    }
    result = hftd.fit(
        LOG.with_columns(reward=reward),
        **ROLES,
        **features,
        gamma=0,
        ends="terminal",
        method="lstd",
    )
    found = {
        name: round(value, 6) for name, value in result.coefficients.items() if abs(value) > 1e-6
    }
    assert found == {"intercept": 2, "step=[2, inf)": 7, "x:flag": 3, "x:ward=c": -1}
