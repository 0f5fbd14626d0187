"""A result in a notebook, and predictions for levels that it never saw."""

import json

import numpy as np
import polars as pl
import pytest
from known import SMALL_FIT, command, small_log

import hftd
from hftd.reports.small_print import command_of

LOG = small_log(episodes=40)
NEW = pl.DataFrame({"x": [40, 40, 60], "flag": 1, "ward": ["b", "annex", "tent"], "step": 1})


@pytest.fixture(scope="module")
def result():
    return hftd.fit(LOG, **SMALL_FIT, by="ward", method="lstd")


def test_it_shows_itself_briefly_and_as_tables(result):
    assert len(repr(result)) < 120
    assert str(result) == repr(result)
    assert repr(result.summary()) == str(result.summary())
    assert f"{result.mean_return:.6g}" in result.summary(full=True)
    assert f"{result.mean_return:.2f}" in result.summary().splitlines()[0]
    assert result.coefficient_frame()["coefficient"].to_list() == [*result.coefficients.values()]
    assert result.site_frame().to_dicts() == result.to_dict()["sites"]
    rows = [row | {"curve": None, "causes": []} for row in result.group_frame().to_dicts()]
    assert rows == result.to_dict()["groups"]
    assert (
        hftd.fit(LOG, **SMALL_FIT, method="lstd").group_frame().schema
        == result.group_frame().schema
    )


def test_saving_gives_the_folder_of_out(result, tmp_path):
    hftd.fit(LOG, **SMALL_FIT, by="ward", method="lstd", out=tmp_path / "out")
    saved = result.save(tmp_path / "saved")
    assert sorted(path.name for path in saved.iterdir()) == sorted(
        path.name for path in (tmp_path / "out").iterdir()
    )
    assert hftd.load(saved).to_dict() == result.to_dict()
    assert np.array_equal(hftd.predict(saved, LOG).high, result.predict(LOG).high)
    with pytest.raises(hftd.InputError, match="already holds results"):
        result.save(saved)


def test_a_report_overwrites_no_earlier_one(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hftd-report").mkdir()
    assert hftd.report(result).as_posix() == "hftd-report-2/report.html"
    with pytest.raises(hftd.InputError, match="no report for this Prediction"):
        hftd.report(result.predict(LOG))


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"bins": {"x": [45, 55.5]}, "intercept": False}, "--bins x=45,55.5 --no-intercept"),
        ({"tiles": [{"columns": ["x"], "tiles": 2, "tilings": 1}]}, "--tiles x=2x1"),
        ({"interactions": [["x", "ward"]]}, "--interactions x:ward"),
        ({"bins": {"x": [50]}}, "--config config.toml"),
        ({"tiles": [{"columns": ["x"], "low": [0]}]}, "--config config.toml"),
    ],
)
def test_the_reports_command_says_all_or_names_the_stored_options(options, flags):
    result = hftd.fit(LOG, **SMALL_FIT | options, method="lstd")
    assert flags in command_of(result)


def test_an_unseen_level_is_an_error_that_names_the_option(result):
    with pytest.raises(
        hftd.InputError, match=r"row 2.*'annex'.*--unseen empty or --unseen average"
    ):
        result.predict(NEW)
    with pytest.raises(hftd.InputError, match="'error', 'empty' or 'average'"):
        result.predict(NEW, unseen="skip")


def test_unseen_levels_can_be_left_empty(result, tmp_path):
    NEW.write_csv(tmp_path / "new.csv")
    arguments = ["predict", result.save(tmp_path / "model"), tmp_path / "new.csv", "--intervals"]
    done = command(*arguments, "--unseen", "empty")
    table = pl.read_csv(done.stdout.encode())
    assert table["value"].to_list() == [
        pytest.approx(result.predict(NEW[:1]).values[0]),
        None,
        None,
    ]
    assert table["value_low"].null_count() == 2
    assert "(ward=annex, ward=tent): 2. They are left empty." in done.stderr
    assert json.dumps(result.predict(NEW, unseen="empty").to_dict()["values"][1:]) == "[null, null]"


@pytest.mark.parametrize("horizon", [None, 4])
def test_unseen_levels_can_get_the_average(horizon):
    terms = {"categorical": ["flag"], "interactions": [["x", "ward"], ["flag", "ward"]]}
    result = hftd.fit(LOG, **SMALL_FIT, **terms, horizon=horizon, method="lstd")
    typical = LOG.filter(step=0) if horizon else LOG
    shares = typical["ward"].value_counts(normalize=True)
    expected = sum(
        share * result.predict(NEW.with_columns(ward=pl.lit(ward))).values
        for ward, share in shares.iter_rows()
    )
    known = result.predict(NEW[:1])
    predicted = result.predict(NEW, unseen="average")
    assert predicted.values == pytest.approx([*known.values, *expected[1:]])
    assert predicted.standard_errors[0] == pytest.approx(known.standard_errors[0])


def test_an_unseen_site_can_get_the_shared_model():
    result = hftd.fit(LOG, **SMALL_FIT, personalize=True, method="lstd")
    rows = NEW[:1].with_columns(site=pl.lit("east"))
    with pytest.raises(hftd.InputError, match="'east' has no personalised model"):
        result.predict(rows, personalized=True)
    averaged = result.predict(rows, personalized=True, unseen="average")
    assert averaged.values == result.predict(rows).values
