"""A rule that is learned in a study."""

import numpy as np
import polars as pl
import pytest
from curious import Curious
from rule_logs import BEST_GAIN, ROLES, STATES, VISITS, picked, true_gain, visits
from whole_study import DefaultStudy, WholeStudy

import hftd
from hftd.protocol.query import Refusal
from hftd.site.learning.advantages import Contrasts

pytest.importorskip("flwr")


def test_under_masks_it_is_the_rule_of_the_pooled_rows(tmp_path):
    log = visits(900).with_columns(may=pl.lit("no;yes"))
    options = VISITS | {"cost": {"yes": 0.2}, "allowed": "may", "simple": 1}
    result = WholeStudy(tmp_path, log, **options).serve()
    pooled = hftd.learn(log, **options)
    assert result.difference == pytest.approx(pooled.difference, abs=1e-6)
    assert result.lines == pooled.lines
    np.testing.assert_allclose(result.predict(log).gains, pooled.predict(log).gains, atol=1e-6)


@pytest.mark.parametrize("secure", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_with_the_default_rules_each_site_gets_a_rule_that_knows_its_episodes(tmp_path, secure):
    log = visits(3000)
    study = DefaultStudy(tmp_path, log, **VISITS, learn=True, secure=secure)
    result = study.serve()
    assert true_gain(result) > 0.95 * BEST_GAIN
    assert result.difference == pytest.approx(BEST_GAIN, abs=3 * result.difference_se)
    own = study.own_result("west")
    assert picked(own).tolist() == picked(result).tolist()
    assert [row.name for row in own.policies[0].sites] == ["west"]
    with pytest.raises(hftd.InputError, match="was learned on about"):
        hftd.evaluate(log, **VISITS, policy={"x": f"rule:{own.save(tmp_path / 'own')}"})
    shared = hftd.evaluate(visits(300, 1), **VISITS, policy={"x": f"rule:{tmp_path / 'result'}"})
    assert "comes from a study" in shared.warnings[0]


def test_a_level_in_which_few_took_an_action_gives_no_sums_of_it():
    log = visits(3000, effect=lambda score: 1 + 0 * score)
    is_rare = (pl.col("ward") == "b") & (pl.col("drug") == "yes")
    log = log.filter(~is_rare | (is_rare.cum_sum() <= 12))
    study = Curious(log, **ROLES, features=["ward"], learn=True)
    result = study.run()
    assert picked(result, STATES[[0, -1]]).tolist() == ["yes", None]
    assert any("min_cell" in note for note in result.notes)

    setup, (query,) = next(each for each in study.seen if Contrasts in map(type, each[1]))
    study.announce(setup)
    scores = study.total(query)["all"].scores
    names = setup.design.names()
    assert not scores[names.index("ward=b")].any()
    assert scores[names.index("ward=a")].all()
    with pytest.raises(Refusal, match="before their cells were counted"):
        study.total(Contrasts(query.drafts, withheld=None))


def test_levels_that_a_study_has_pooled_get_the_rule_that_was_valued():
    log = visits(3000).with_columns(
        ward=pl.when(pl.col("id") % 2 == 0).then("ward").otherwise("w" + pl.col("id").cast(str))
    )
    result = Curious(log, **VISITS, learn=True, ridge=1).run()
    assert picked(result, pl.DataFrame({"score": [-1.0, 1.0], "ward": "w1"})).tolist() == [
        "no",
        "yes",
    ]


@pytest.mark.slow
def test_it_works_with_found_terms():
    log = visits(6000, effect=lambda score: 1.5 - 1.5 * abs(score))
    result = Curious(log, **ROLES, features=["score"], learn=True, auto=True).run()
    assert result.verdict == "better"
    assert picked(result, pl.DataFrame({"score": [-1.8, 0, 1.8]})).tolist() == ["no", "yes", "no"]


def test_a_study_refuses_a_stored_rule(tmp_path):
    with pytest.raises(hftd.InputError, match="cannot try a stored rule"):
        hftd.study.init(tmp_path / "study", list("abc"), **VISITS, policy={"x": "rule:folder"})
