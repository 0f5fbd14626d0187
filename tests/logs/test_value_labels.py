"""Labelled variables of Stata, SPSS and SAS mean their labels, in every role."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat
import pytest
from known import SMALL_FIT
from log_files import CODED, LOG, assert_same, fit, pandas, refusal

import hftd

CLEAN = fit(LOG)
# Written with ReadStat. YESNO has 1 = Yes and 2 = No, and WARD has 0 = b, 1 = c and 2 = café.
CATALOG = Path(__file__).with_name("formats.sas7bcat")
WRITERS = {"Stata": pyreadstat.write_dta, "SPSS": pyreadstat.write_sav}


@pytest.fixture(params=WRITERS)
def labelled(request, tmp_path):
    def write(log, **labels):
        WRITERS[request.param](pandas(log), tmp_path / "log", variable_value_labels=labels)
        return tmp_path / "log"

    return write


def coded(column, codes, log=LOG):
    return log.with_columns(pl.col(column).replace_strict(dict(enumerate(codes))))


@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        ((1, 0), ("No", "Yes")),
        ((1, 2), ("No", "Yes")),
        ((2, 1), ("2. Nein", "1. Ja")),
        ((5, 1), ("No, still alive", "Yes, died")),
        ((1, 2), ("0", "1")),
        ((0, 1), ("Censored", "Event")),
        ((0, 1), ("In hospital", "Discharged")),
        ((2, 1), ("Alive", "Dead")),
        ((0, 1), ("No response", "Response")),
    ],
)
def test_a_flag_means_its_labels(labelled, codes, labels):
    path = labelled(coded("done", codes), done=dict(zip(codes, labels, strict=True)))
    assert_same(fit(path), CLEAN)


@pytest.mark.parametrize("labels", [{0: "Dead", 1: "Alive"}, {0: "Tot", 1: "Lebt"}, {0: "Yes"}])
def test_a_flag_whose_labels_do_not_bear_out_its_codes_is_refused(labelled, labels):
    path = labelled(coded("done", (1, 0)), done=labels)
    assert "If the codes are meant, give --codes done" in refusal(path)
    recode = {"done": {labels[0]: 1, labels.get(1, 1): 0}}
    assert_same(fit(path, recode=recode), CLEAN)
    assert_same(fit(labelled(LOG, done=labels), codes=["done"]), CLEAN)


def test_a_flag_of_truncation_is_raised_by_censoring(labelled):
    log = LOG.with_columns(cut=pl.col("done") * (pl.col("episode") % 2))
    options = {"terminal": None, "ends": "terminal", "truncated": "cut"}
    path = labelled(log, cut={0: "Not censored", 1: "Censored"})
    assert_same(fit(path, **options), fit(log, **options))


GRADED = LOG.with_columns(reward=pl.int_range(pl.len()) % 3)


@pytest.mark.parametrize("labels", [("-5", "25", "1000"), ("($5)", "$25", "$1,000.00")])
def test_a_reward_means_its_labels(labelled, labels):
    path = labelled(GRADED, reward=dict(enumerate(labels)))
    assert_same(fit(path), fit(coded("reward", (-5, 25, 1000), GRADED)))
    assert_same(fit(path, codes=["reward"]), fit(GRADED))


@pytest.mark.parametrize("labels", [("poor", "fair", "good"), ("none", "$1 to $9", "$10 or more")])
def test_a_reward_with_words_for_labels_is_refused(labelled, labels):
    assert "give --codes reward" in refusal(labelled(GRADED, reward=dict(enumerate(labels))))


def test_labels_that_agree_with_their_codes_need_no_word(labelled):
    assert_same(fit(labelled(GRADED, reward={0: "0 days", 1: "1 day", 2: "2 days"})), fit(GRADED))
    assert_same(
        fit(labelled(LOG, done={0: "Alive", 1: "Dead"}), reward="done"), fit(LOG, reward="done")
    )


@pytest.mark.parametrize("labels", [{0: "Dead", 1: "Alive"}, {0: "Yes"}, {0: "Refused", 1: "Took"}])
def test_a_flag_as_a_reward_is_never_inverted_or_half_missing(labelled, labels):
    path = labelled(LOG, flag=labels)
    assert "--codes flag" in refusal(path, reward="flag", features=["x"], missing="drop-episodes")
    options = {"reward": "flag", "features": ["x"]}
    inverted = labelled(coded("flag", (1, 0)), flag={0: "Yes", 1: "No"})
    assert_same(fit(inverted, **options), fit(LOG, **options))


def test_times_mean_their_labels(labelled):
    visits = pl.DataFrame({"seen": [0, 1, 1, 2, 2], "died": [1, 0, 1, 1, 1]})
    path = labelled(visits, seen={0: "3", 1: "6", 2: "12"})
    result = hftd.fit(path, stop="seen", terminal="died", rate=1, gamma=1, horizon=10)
    assert result.mean_return == pytest.approx(3 + 3 * 0.8 + 4 * 0.8 * 0.75)


def test_an_order_that_was_encoded_by_the_alphabet(labelled):
    weeks = sorted(str(5 * step) for step in LOG["step"].unique())
    log = coded("step", [weeks.index(str(5 * step)) for step in range(len(weeks))])
    assert_same(fit(labelled(log, step=dict(enumerate(weeks)))), CLEAN)
    named = {code: f"Week {week}" for code, week in enumerate(weeks)}
    assert "as an order it can be read in two ways" in refusal(labelled(log, step=named))
    path = labelled(LOG, step={step: f"Week {5 * step}" for step in range(len(weeks))})
    assert_same(fit(path), CLEAN)
    assert "give --codes step" in refusal(path, holdout="step>5")


def test_a_code_that_is_labelled_as_missing_is_no_number(labelled):
    log = LOG.with_columns(LOG["x"].scatter(4, 999))
    gap = fit(LOG.with_columns(LOG["x"].scatter(4, None)), missing="impute")
    assert "('Refused' counts as that)" in refusal(labelled(log, x={999: "Refused"}))
    assert_same(fit(labelled(log, x={999: "Refused"}), missing="impute"), gap)
    assert "--missing-values" in refusal(labelled(log, x={999: "Weiß nicht"}))
    assert_same(
        fit(labelled(log, x={999: "Weiß nicht"}), missing="impute", missing_values=[999]), gap
    )


def test_a_scale_with_labels_at_its_ends_is_a_number(labelled):
    log = LOG.with_columns(x=pl.int_range(pl.len()) % 11)
    assert_same(fit(labelled(log, x={0: "No pain", 10: "Worst pain"})), fit(log))


def test_a_category_with_a_code_that_has_no_label(labelled):
    path = labelled(CODED, ward={0: "b", 1: "c"})
    assert "list it in --categorical" in refusal(path)
    assert fit(path, categorical=["ward"]).model.design.levels["ward"] == ["2", "b", "c"]


def test_bins_and_predictions_mean_the_labels(labelled):
    doses = coded("ward", (10, 25, 100), CODED)
    path = labelled(CODED, ward={0: "10", 1: "25", 2: "100"})
    assert_same(fit(path, bins={"ward": [20]}), fit(doses, bins={"ward": [20]}))
    assert fit(doses).predict(path).values == pytest.approx(fit(doses).predict(doses).values)
    by_codes = fit(path, codes=["ward"])
    assert by_codes.predict(path).values == pytest.approx(fit(CODED).predict(CODED).values)


def test_ids_that_share_a_label_do_not_become_one(labelled):
    path = labelled(LOG, episode={0: "Smith", 1: "Smith"})
    assert "Some codes share a label" in refusal(path)
    assert_same(fit(path, codes=["episode"]), CLEAN)


def test_actions_and_a_policys_function_get_the_labels(labelled):
    names = {0: "treat", 1: "wait"}
    log = LOG.with_columns(act="flag", p=0.5)
    path = labelled(log, act=names, flag={0: "low", 1: "high"})
    plain = log.with_columns(
        pl.col("act").replace_strict(names), pl.col("flag").replace_strict({0: "low", 1: "high"})
    )
    policies = {
        "all": "always:treat",
        "some": lambda rows: np.where(rows["flag"] == "low", "treat", "wait"),
    }
    options = SMALL_FIT | {
        "features": ["x"],
        "action": "act",
        "propensity": "p",
        "policy": policies,
    }
    for found, expected in zip(
        *(hftd.evaluate(data, **options).policies for data in (path, plain)), strict=True
    ):
        assert found.estimates == pytest.approx(expected.estimates)


def test_text_codes_of_spss_have_labels_too(tmp_path):
    labels = {"done": {"1": "Yes", "2": "No"}}
    log = pandas(coded("done", ("2", "1")))
    pyreadstat.write_sav(log, tmp_path / "log", variable_value_labels=labels)
    assert_same(fit(tmp_path / "log"), CLEAN)


def test_a_time_of_spss_beyond_a_day_is_a_duration(tmp_path):
    log = LOG.with_columns(days=pl.col("flag") + 0.5)
    seconds = pandas(log.with_columns(pl.col("days") * 86_400))
    pyreadstat.write_sav(seconds, tmp_path / "log", variable_format={"days": "TIME8"})
    assert_same(fit(tmp_path / "log", duration="days", time_unit="days"), fit(log, duration="days"))


def test_the_labels_of_sas_are_in_the_catalog_beside_the_file(tmp_path):
    formats = {"done": "YESNO", "ward": "WARD", "x": "BEST12", "reward": "DOLLAR8.2"}
    path = tmp_path / "log.xpt"
    pyreadstat.write_xport(pandas(coded("done", (2, 1), CODED)), path, variable_format=formats)
    assert "format YESNO, whose labels are in a catalog" in refusal(path)
    assert_same(fit(path, recode={"done": {2: 0}}, codes=["ward"]), fit(CODED))
    shutil.copy(CATALOG, tmp_path)
    assert fit(path).coefficients == pytest.approx(CLEAN.coefficients)


def test_inspect_shows_the_labels_and_the_refusal(labelled):
    found = hftd.inspect(labelled(LOG, done={0: "Dead", 1: "Alive"}))
    assert found.column("done").read_as == ["labelled: 0 = 'Dead', 1 = 'Alive'"]
    assert "give --codes done" in found.warnings[0]
    assert "--codes A,B" in found.command
