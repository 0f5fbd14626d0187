"""What `inspect` shows, and what a fit's summary says about its reading."""

import json
import shlex

import polars as pl
import pytest
from click.testing import CliRunner
from known import FLIGHTS_CONFIG, SMALL_FIT
from log_files import CODED, LOG, by_site, fit, saved, with_cell

import hftd
from hftd.cli import app


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, done.exception
    return done


def test_levels_and_ranges_by_site(tmp_path):
    text = "Ward report\n\n" + LOG.write_csv(separator=";", decimal_comma=True)
    found = hftd.inspect(saved(tmp_path, text.encode("cp1252")))
    assert (
        found.files[0].read_as
        == "CSV with semicolons, Windows-1252, header in row 3, decimal commas"
    )
    assert found.warnings == []
    for index, rows in enumerate(LOG.partition_by("site")):
        x = found.column("x").sites[index]
        assert (x.site, x.rows, x.low, x.high) == (
            rows["site"][0],
            len(rows),
            rows["x"].min(),
            rows["x"].max(),
        )
        assert found.column("ward").sites[index].levels == dict(rows["ward"].value_counts().rows())


def test_the_suggested_command_runs(tmp_path):
    log = CODED.with_columns(pl.col("ward").cast(pl.String).str.zfill(2)).rename({"x": "x, in kg"})
    path = saved(
        tmp_path,
        log.with_columns(note=pl.format("row {}", pl.int_range(pl.len()))).write_csv(),
        "my log.csv",
    )
    found = json.loads(run("inspect", path, "--json").stdout)
    assert found["open_options"] == ["gamma"]
    words = shlex.split(found["command"].replace("--gamma G", "--gamma 0.9"))
    result = json.loads(run(*words[1:], "--json").stdout)
    assert result["start_value"] == pytest.approx(hftd.fit(LOG, **SMALL_FIT).start_value)


def test_no_column_stops_it(tmp_path):
    log = LOG.with_columns(
        step=pl.format("0{}/0{}/2024", pl.col("step") + 1, 9 - pl.col("step")),
        price=pl.format("1,{}", pl.col("episode") + 100),
        tags=pl.lit([1]),
        nothing=None,
    )
    found = hftd.inspect(log.select(pl.exclude("x", "reward")))
    problems = {own.name: own.problem for own in found.columns if own.problem}
    assert problems.keys() == {"price", "tags"}
    assert found.column("step").read_as == ["dates, day first; or dates, month first"]
    assert {"decimal", "date_format"} < set(found.open_options)
    assert found.column("nothing").read_as == ["empty"]
    assert "unreadable" in repr(found)

    found = hftd.inspect(saved(tmp_path, with_cell("x", "NA")), site="site")
    assert (found.column("x").missing, found.column("x").missing_markers) == (1, ["NA"])


def test_sites_that_disagree_are_named(tmp_path):
    south = pl.col("ward").replace_strict({0: "mild", 1: "moderate", 2: "[bold]severe"})
    done = run("inspect", *by_site(tmp_path, CODED, south=south))
    assert "whole numbers / category" in done.stdout
    assert "[bold]severe" in done.stdout
    assert "--categorical ward" in done.stdout
    assert "'ward' has '0', '1', '2' at sites 'north', 'west', but" in done.stderr


def test_it_takes_a_fits_configuration():
    found = hftd.inspect(config=FLIGHTS_CONFIG)
    assert (len(found.column("hour").sites), found.warnings) == (15, [])
    assert "<table" in found._repr_html_()


def test_a_fit_says_how_it_read_its_data(tmp_path):
    path = saved(tmp_path, LOG.write_csv(separator=";", decimal_comma=True))
    lines = [
        "How the data were read",
        f" log.csv: CSV with semicolons, UTF-8, decimal commas; {len(LOG)} rows.",
        " Order: by 'step', as numbers.",
        " Numbers: x, flag. Categories: ward (3 levels).",
    ]
    fit(path, out=tmp_path / "out")
    assert "\n".join(lines) in hftd.load(tmp_path / "out").summary(full=True)
    assert "<li>Order: by" in hftd.load(tmp_path / "out")._repr_html_()
