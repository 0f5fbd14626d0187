"""What can be done with an evaluation: print, store, resume, predict and report."""

import io
import json
import shlex

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from decision_logs import CANDIDATES, EVALUATION, STATES, decision_log, state_values

import hftd
from hftd.cli import app
from hftd.reports.small_print import command_of
from hftd.storage.checkpoints import Checkpoint

LOG = decision_log(1500, seed=1)
NEW = pl.DataFrame({"state": STATES})


@pytest.fixture(scope="module")
def result():
    return hftd.evaluate(LOG, **EVALUATION, by="tag")


def test_the_summary_leads_with_a_sentence_for_each_candidate():
    rules = {"greedy": "column:best", "first": "probability:worst", "near": "probability:near"}
    worst = pl.when(pl.col("action") == pl.col("best")).then(0.0).otherwise(0.5)
    log = LOG.with_columns(worst=worst, near=pl.col("chance"))
    lines = hftd.evaluate(log, **EVALUATION | {"policy": rules}).summary().splitlines()
    assert lines[0].startswith("'greedy' is better than what was done")
    assert lines[3].startswith(" 'near' is neither better nor worse")
    assert lines[4].startswith(" 'first' is worse than what was done")
    assert "whatever drove the logged actions is in the features or the propensities" in lines[7]
    few = hftd.evaluate(decision_log(8), **EVALUATION | {"policy": {"any": "uniform"}})
    assert "Whether 'any' is better or worse cannot be told from these data" in few.summary()


def test_a_stored_evaluation_predicts_each_candidates_values(result, tmp_path):
    folder = result.save(tmp_path / "stored")
    assert hftd.load(folder).to_dict() == result.to_dict()
    predicted = hftd.predict(folder, NEW)
    assert predicted.to_dict() == result.predict(NEW).to_dict()
    for name, policy in CANDIDATES.items():
        own = predicted.policies[name]
        assert (abs(own.values - state_values(policy)) < 3.5 * own.standard_errors).all()
        assert own.standard_errors.max() < 0.2
    table = pl.read_csv(io.BytesIO(predicted.to_csv()))
    assert table.columns == ["state", "value", *(f"value_{name}" for name in CANDIDATES)]


def test_predicted_columns_never_clash_and_a_new_level_can_be_averaged():
    result = hftd.evaluate(LOG, **EVALUATION | {"policy": {"se": "uniform", "x": "column:best"}})
    new = pl.DataFrame({"state": ["a", "z"], "value_x": 0})
    predicted = result.predict(new, unseen="average")
    header = predicted.to_csv(intervals=True).decode().splitlines()[0].split(",")
    assert len(set(header)) == len(header) == 14
    assert np.isfinite(predicted.policies["x"].values).all()
    assert np.isnan(predicted.policies["x"].low).tolist() == [False, True]


def test_frames_have_a_row_for_each_candidate_and_set(result):
    assert (
        result.policy_frame()["doubly_robust"][1] == result.policies[1].estimates["doubly_robust"]
    )
    assert (result.site_frame().height, result.group_frame().height) == (4 * 3, 4 * 7)


def test_the_command_that_the_report_shows_repeats_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    decision_log().write_csv("log.csv")
    result = hftd.evaluate("log.csv", **EVALUATION, clip=4)
    words = shlex.split(command_of(result))
    printed = CliRunner().invoke(app, [*words[1:], "--json"], catch_exceptions=False)
    assert json.loads(printed.stdout) == result.to_dict()


def test_the_report_has_the_assumption_by_its_figure_and_keeps_names_as_text(tmp_path):
    name = "=<b>$x^$</b>"
    result = hftd.evaluate(decision_log(), **EVALUATION | {"policy": {name: "uniform"}})
    page = hftd.report(result.save(tmp_path / "stored")).read_text()
    assert "<b>" not in page
    assert page.index("What we found") < page.index("<img")
    assert result.assumption in page.split('<section class="figure">')[1]
    assert (tmp_path / "stored/differences.pdf").exists()
    assert f"'{name}" in (tmp_path / "stored/policies.csv").read_text()


def test_an_interrupted_wide_evaluation_goes_on_from_its_checkpoints(tmp_path, monkeypatch):
    decision_log().write_csv(tmp_path / "log.csv")
    options = EVALUATION | {"propensity": None, "method": "hftd-wide", "ridge": 1.0}
    whole = hftd.evaluate(tmp_path / "log.csv", **options)
    monkeypatch.setattr(Checkpoint, "due", True)
    save = Checkpoint.save

    def save_and_stop(checkpoint, *arguments):
        save(checkpoint, *arguments)
        if "candidates" in checkpoint.path.name:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        hftd.evaluate(tmp_path / "log.csv", **options, out=tmp_path / "out")
    assert len(list((tmp_path / "out/checkpoints").iterdir())) == 4
    assert hftd.resume(tmp_path / "out").to_dict() == whole.to_dict()
