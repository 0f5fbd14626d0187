"""A summary fits a screen, and a report has one headline and names no flag in its prose."""

import re

import polars as pl
import pytest
from click.testing import CliRunner
from decision_logs import EVALUATION, decision_log
from known import FLIGHTS, SMALL_FIT, small_log

import hftd
from hftd.cli import app
from hftd.reports.wording import without_flags


@pytest.mark.parametrize(("verb", "example"), [("fit", "trial"), ("evaluate", "repairs")])
def test_the_command_prints_one_headline_and_the_tables_on_request(verb, example):
    arguments = [verb, "--config", str(FLIGHTS.with_name(f"{example}.toml"))]
    brief, full = (CliRunner().invoke(app, arguments + more).stdout for more in ([], ["--full"]))
    headline, *others = brief.splitlines()
    assert re.search(r"per (patient|machine).*\d \w* ?\(95% interval", headline)
    assert len(others) < 30
    assert "────" not in brief
    assert "────" in full
    assert headline in full


def test_many_sites_groups_and_candidates_still_fit():
    log = small_log(episodes=12, sites=[f"site {number}" for number in range(80)])
    log = log.with_columns(area=log["site"], reward=log["reward"] + 3 * (pl.col("site") > "site 4"))
    fit = hftd.fit(log, **SMALL_FIT, by=["area", "ward"], holdout=0.3)
    rules = {f"rule {number}": "uniform" for number in range(12)}
    evaluation = hftd.evaluate(decision_log(100), **EVALUATION | {"policy": rules})
    for result in (fit, evaluation):
        assert (
            len(result.summary().splitlines()) <= 30 < len(result.summary(full=True).splitlines())
        )


def test_a_reports_prose_names_no_flag(tmp_path):
    result = hftd.fit(small_log(), **SMALL_FIT, horizon=50, method="hftd-cv", rounds=1, holdout=0.3)
    assert "--rounds" in " ".join(result.warnings)
    page = hftd.report(result, tmp_path / "report").read_text()
    prose = re.sub(r"<(pre|style)>.*?</\1>|<[^>]*>", "", page, flags=re.S)
    assert "not converged" in prose
    assert not re.search(r"--[a-z]", prose)


def test_only_advice_about_flags_is_left_out():
    remark = "With --clip, level 'a--ridge' is odd. Check it. Or give --ridge 10."
    assert without_flags(remark) == "With the setting clip, level 'a--ridge' is odd. Check it."
