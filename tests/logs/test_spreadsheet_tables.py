"""Tables as spreadsheets leave them: merged cells, units, totals, amounts and short rows."""

import shlex

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from known import SMALL_FIT
from log_files import CSV, LOG, assert_same, by_site, fit, pandas, refusal, saved

import hftd
from hftd.cli import app
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sheets import Wanted
from hftd.logs.sources import TableFile, read_whole

CLEAN = fit(LOG)
HEADER, BODY = CSV.split("\n", 1)
SALES = pl.DataFrame({"customer": [f"C{n}" for n in range(6)], "sales": [3.5, 8, 1, 6.25, 2, 9]})
ONE_STEP = {"reward": "sales", "ends": "terminal", "gamma": 1, "horizon": 1}


def workbook(path, rows, first_row=0, first_column=0):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows, first_row):
            sheet.write_row(index, first_column, row)
    return path


def row_of(table, **cells):
    return [cells.get(column) for column in table.columns]


def as_csv(rows, separator=","):
    lines = (separator.join("" if cell is None else str(cell) for cell in row) for row in rows)
    return "\n".join(lines) + "\n"


@pytest.fixture(params=["CSV", "Excel"])
def written(request, tmp_path):
    def write(rows):
        if request.param == "CSV":
            return saved(tmp_path, as_csv(rows))
        return workbook(tmp_path / "log.xlsx", rows, 2, 1)

    return write


@pytest.mark.parametrize("name", ["log.xlsx", "log.ods"])
def test_merged_cells_stand_in_each_of_their_rows(tmp_path, name):
    indexed = pandas().set_index(["site", "episode", "ward", "step"])
    indexed.to_excel(tmp_path / name, startrow=2, startcol=1)
    assert_same(fit(tmp_path / name, missing="impute"), CLEAN)
    assert CLEAN.predict(tmp_path / name).values == pytest.approx(CLEAN.predict(LOG).values)
    assert "merged cells" in hftd.inspect(tmp_path / name).files[0].read_as


def test_a_merged_heading_is_read_and_a_merged_reward_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:A2", "customer")
        sheet.merge_range("B1:C1", "2024")
        sheet.write_row("B2", ["sales", "bonus"])
        sheet.write_row("A3", ["a", 1])
        sheet.write_row("A4", ["b", 3])
        sheet.merge_range("C3:C4", 10)
    assert hftd.fit(tmp_path / "log.xlsx", episode="customer", **ONE_STEP).mean_return == 2
    with pytest.raises(hftd.InputError, match="'bonus' has cells that are merged over rows"):
        hftd.fit(tmp_path / "log.xlsx", episode="customer", **ONE_STEP | {"reward": "bonus"})


@pytest.mark.parametrize(
    "above",
    [
        [[f"What the {column} is" for column in LOG.columns]],
        [row_of(LOG, x="kg", reward="USD")],
        [row_of(LOG, x="(1/min)")],
        [row_of(LOG, x="-", reward="-")],
        [[f"About {column}" for column in LOG.columns], row_of(LOG, x="kg", step="days")],
    ],
    ids=["descriptions", "units", "one unit", "dashes", "both"],
)
def test_descriptions_and_units_under_the_header(written, above):
    path = written([LOG.columns, *above, *LOG.rows()])
    result = fit(path)
    assert_same(result, CLEAN)
    assert "Skipped, since they are no data: descriptions or units in row" in result.summary()
    assert CLEAN.predict(path).values == pytest.approx(CLEAN.predict(LOG).values)


def test_a_description_above_the_durations_and_times_of_a_workbook(tmp_path):
    log = LOG.with_columns(days=pl.col("flag") + 0.5)
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(
            [log.columns, row_of(log, step="At", days="Stay"), *log.rows()]
        ):
            sheet.write_row(index, 0, row)
        clock, span = (book.add_format({"num_format": form}) for form in ("hh:mm", "[h]:mm"))
        for index, (step, days) in enumerate(log.select("step", "days").rows(), 2):
            sheet.write(index, log.columns.index("step"), (22.5 + step) % 24 / 24, clock)
            sheet.write(index, log.width - 1, days, span)
    options = {"duration": "days", "time_unit": "days"}
    assert "may pass midnight" in refusal(tmp_path / "log.xlsx", **options)
    assert_same(fit(tmp_path / "log.xlsx", **options, day_starts="12:00"), fit(log, **options))


@pytest.mark.parametrize("first", [["C9", "pending"], ["C9", "<5"]])
def test_a_first_row_of_data_with_a_slip_is_not_skipped(written, first):
    with pytest.raises(hftd.InputError, match="is not a finite number"):
        hftd.fit(written([SALES.columns, first, *SALES.rows()]), episode="customer", **ONE_STEP)


TOTAL = round(SALES["sales"].sum(), 2)


@pytest.mark.parametrize(
    "below",
    [
        [["Total", TOTAL]],
        [[None, None], ["Gesamt:", TOTAL]],
        [["Total sales", TOTAL], ["Average", round(TOTAL / 6, 2)]],
        [["All", TOTAL]],
        [[None, TOTAL]],
        [["Total", TOTAL], ["Source: the shop", None]],
    ],
)
def test_a_row_of_totals_is_no_customer(written, below):
    path = written([SALES.columns, *SALES.rows(), *below])
    result = hftd.fit(path, episode="customer", **ONE_STEP)
    assert (result.episodes, result.mean_return) == (6, pytest.approx(TOTAL / 6))
    assert "Skipped, since they are no data: totals in row" in result.summary()


def test_totals_above_the_rows_and_as_amounts(tmp_path):
    amounts = [
        [name, f"{1000 * sales:,.2f} €".translate(str.maketrans(",.", ".,"))]
        for name, sales in [("Summe", TOTAL), *SALES.rows()]
    ]
    path = saved(tmp_path, as_csv([SALES.columns, *amounts], ";"))
    assert hftd.fit(path, episode="customer", **ONE_STEP).mean_return == pytest.approx(
        1000 * TOTAL / 6
    )


def test_subtotals(written):
    rows = [LOG.columns]
    for (site,), part in LOG.partition_by("site", as_dict=True).items():
        rows += [*part.rows(), row_of(LOG, site=f"{site} Total", reward=part["reward"].sum())]
    path = written([*rows, row_of(LOG, site="Grand Total", reward=LOG["reward"].sum())])
    assert_same(fit(path), CLEAN)
    predicted = CLEAN.predict(path)
    assert predicted.values == pytest.approx(CLEAN.predict(LOG).values)
    assert "totals in rows" in predicted.skipped[0]


def test_the_totals_that_a_table_declares_need_no_label_or_value(tmp_path):
    SALES.with_columns(customer=pl.int_range(1, 7)).write_excel(
        tmp_path / "log.xlsx", column_totals=True
    )
    assert hftd.fit(tmp_path / "log.xlsx", episode="customer", **ONE_STEP).episodes == 6


def test_totals_as_a_survival_time_in_spss_and_in_a_frame(tmp_path):
    trial = pd.DataFrame(
        {"id": [*"abcde", "Total"], "days": [3, 5, 8, 2, 7, 25], "died": [1] * 5 + [5]}
    )
    pyreadstat.write_sav(trial, tmp_path / "trial.sav")
    for data in (trial, tmp_path / "trial.sav"):
        result = hftd.fit(data, stop="days", terminal="died", rate=1, gamma=1)
        assert result.mean_return == pytest.approx(5)


def test_a_policys_function_gets_the_frame_without_its_totals():
    log = LOG.with_columns(p=0.5)
    totals = pl.DataFrame({"site": "Total", "reward": log["reward"].sum()})
    options = SMALL_FIT | {"features": ["x"], "action": "flag", "propensity": "p"}
    options |= {"policy": {"some": lambda rows: (rows["x"] > 50).cast(int)}}
    found = hftd.evaluate(pl.concat([log, totals], how="diagonal"), **options)
    assert found.policies == hftd.evaluate(log, **options).policies


@pytest.mark.parametrize("last", [["Total", 12], ["Razem", TOTAL]])
def test_a_row_with_only_one_sign_of_totals_needs_the_option(written, last):
    path = written([SALES.columns, *SALES.rows(), last])
    with pytest.raises(hftd.InputError, match=r"may be a row of totals, or of data.*--totals"):
        hftd.fit(path, episode="customer", **ONE_STEP)
    for choice, episodes in {"skip": 6, "keep": 7}.items():
        assert hftd.fit(path, episode="customer", **ONE_STEP, totals=choice).episodes == episodes
    found = hftd.inspect(path)
    assert "may be a row of totals" in found.warnings[0]
    assert "--totals skip|keep" in found.command


@pytest.mark.parametrize("level", ["total", "Total hip", "all", "Max"])
def test_a_level_that_is_named_like_totals_is_data(level):
    assert_same(fit(LOG.with_columns(pl.col("ward").replace({LOG["ward"][-1]: level}))), CLEAN)


@given(st.integers(0, 2**32), st.integers(3, 30))
def test_no_row_of_a_random_log_is_skipped_or_refused(seed, rows):
    generator = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "episode": np.arange(rows) // 3,
            "step": np.arange(rows) % 3,
            "reward": generator.integers(-1, 3, rows),
            "dose": generator.choice([0.0, 1.0, 2.0, np.nan], rows),
        }
    )
    assert (
        read_whole(TableFile(table), Wanted(table.columns), ReadingOptions()).frame.height == rows
    )


AMOUNTS = {
    "dollars": ("${:,.2f}", "-${:,.2f}"),
    "a minus after the sign": ("£{:.2f}", "£-{:.2f}"),
    "brackets": ("{:,.2f}", "({:,.2f})"),
    "accounting": (" $ {:,.2f} ", " $ ({:,.2f})"),
    "a sign in brackets": ("US${:.2f}", "(${:.2f})"),
    "a trailing minus": ("{:.2f}", "{:.2f}-"),
    "a code": ("{:.2f} EUR", "-{:.2f} €"),
}
MONEY = LOG.with_columns(((pl.col("x") - 50) * 100).round(2))


@pytest.mark.parametrize("style", AMOUNTS)
@pytest.mark.parametrize("form", ["CSV", "JSON", "decimal commas"])
def test_amounts_as_a_feature(tmp_path, style, form):
    cells = [AMOUNTS[style][x < 0].format(abs(x)) for x in MONEY["x"]]
    if form == "decimal commas":
        cells = [cell.translate(str.maketrans(",.", ".,")) for cell in cells]
    log = MONEY.with_columns(x=pl.Series(cells))
    path = saved(tmp_path, log.write_ndjson() if form == "JSON" else log.write_csv())
    result = fit(path)
    assert result.coefficients == pytest.approx(fit(MONEY).coefficients)
    assert result.predict(path).values == pytest.approx(result.predict(MONEY).values)


def test_an_accountants_dash():
    def mean(*cells, **options):
        table = pl.DataFrame({"customer": range(len(cells)), "sales": cells})
        return hftd.fit(table, episode="customer", **ONE_STEP, **options).mean_return

    assert mean("$6.00", " $ -   ") == 3
    with pytest.raises(hftd.InputError, match="may be zero or missing"):
        mean("(6.00)", "-", missing="drop-episodes")
    assert mean("(6.00)", "-", recode={"sales": {"-": 0}}) == -3
    assert mean("(6.00)", "-", missing="drop-episodes", missing_values=["-"]) == -6


def test_two_currencies_are_never_added_up(tmp_path):
    dollars, euros = (pl.format(sign + "{}", "x").alias("x") for sign in "$€")
    files = by_site(tmp_path, north=dollars, south=euros)
    assert "'x' is in $ in " in refusal(files)
    one_file = pl.concat([pl.read_csv(file, infer_schema=False) for file in files])
    assert "Convert it to one currency" in refusal(one_file)
    with pytest.raises(hftd.InputError, match="is in \\$ in the fit, but in €"):
        fit(files[0]).predict(files[1])


def without_cell(text, row, position, separator):
    lines = text.split("\n")
    cells = lines[row].split(separator)
    del cells[position]
    lines[row] = separator.join(cells)
    return "\n".join(lines)


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize("quoting", ["necessary", "non_numeric"])
def test_a_row_that_lacks_a_cell_is_refused(tmp_path, separator, quoting):
    log = LOG.select(pl.exclude("x", "reward"), "x", "reward", age=pl.col("x") + 1)
    text = log.write_csv(separator=separator, quote_style=quoting)
    path = saved(tmp_path, without_cell(text, 5, -3, separator))
    assert f"row 6 has {log.width - 1} cells, but the header has {log.width}" in refusal(path)
    with pytest.raises(hftd.InputError, match="--short-rows pad"):
        CLEAN.predict(path)
    assert "--short-rows pad" in hftd.inspect(path).command
    assert_same(fit(saved(tmp_path, without_cell(text, 5, -1, separator)), short_rows="pad"), CLEAN)


@pytest.mark.parametrize("note", ["checked", '"a, b\nand c"', ""])
def test_rows_without_their_empty_notes_are_read(tmp_path, note):
    rows = BODY.splitlines()
    rows[3] += f",{note}"
    assert_same(fit(saved(tmp_path, "\n".join([f"{HEADER},note", *rows]))), CLEAN)
    for heading in ("", "comment"):
        assert_same(fit(saved(tmp_path, f"{HEADER},{heading}\n{BODY}")), CLEAN)


def test_the_flags_that_settle_a_file(tmp_path):
    rows = [["customer", "sales", "n"], ["a", "low", 1], ["b", "a:b"], ["Total", 5, 7]]
    fitting = shlex.split(
        "--episode customer --reward sales --ends terminal --gamma 1 --horizon 1 --out"
    )
    settling = ["--recode", "sales=low:1", "--recode", 'sales="a:b":3', "--short-rows", "pad"]
    arguments = [
        saved(tmp_path, as_csv(rows)),
        *settling,
        "--totals",
        "skip",
        *fitting,
        tmp_path / "out",
    ]
    done = CliRunner().invoke(app, ["fit", *map(str, arguments)])
    assert "totals in row 4 of log.csv" in done.output
    assert hftd.load(tmp_path / "out").mean_return == 2
    assert hftd.fit(tmp_path / "log.csv", config=tmp_path / "out/config.toml").mean_return == 2
