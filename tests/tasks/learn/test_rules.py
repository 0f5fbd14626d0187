"""The rules that `learn` finds, against the best ones."""

import numpy as np
import polars as pl
import pytest
from rule_logs import (
    BEST_GAIN,
    ROLES,
    STATES,
    STEPS,
    VISITS,
    late_effects,
    no_effect,
    offers,
    picked,
    true_gain,
    visits,
)

import hftd

SCORE = STATES["score"].to_numpy()


def test_it_treats_those_who_gain_and_knows_by_how_much():
    result = hftd.learn(visits(6000), **VISITS)
    assert true_gain(result) > 0.98 * BEST_GAIN
    assert result.verdict == "better"
    assert result.difference == pytest.approx(BEST_GAIN, abs=3 * result.difference_se)
    assert result.value - result.logged_value == pytest.approx(result.difference)
    predicted = result.predict(STATES)
    departs = np.not_equal(predicted.actions, None)
    np.testing.assert_allclose(predicted.gains[departs], abs(SCORE[departs]) / 2, atol=0.1)
    assert not predicted.gains[~departs].any()
    for row in result.departures:
        assert (row.share, row.logged_share) == pytest.approx((0.5, 0.5), abs=0.05)
        assert row.gain == pytest.approx(0.5, abs=0.05 + 3 * row.gain_se)
    assert {place.where.split()[0] for place in result.places} == {"score"}


def test_confounding_with_a_curved_outcome_is_no_effect():
    log = visits(4000, effect=no_effect, chance=lambda score: 1 / (1 + np.exp(-score - 0.5)))
    result = hftd.learn(log, **VISITS)
    assert (result.verdict, result.difference, result.difference_se) == ("unclear", 0, 0)
    assert set(picked(result)) == {None}
    assert "keeps today's practice everywhere" in result.summary()


def test_a_column_of_propensities_undoes_what_the_features_miss():
    # The sickest get the drug, which does a little harm.
    log = visits(
        8000, effect=lambda score: 0 * score - 0.4, chance=lambda score: 0.15 + score**2 / 6
    )
    options = ROLES | {"features": ["ward"]}
    assert set(picked(hftd.learn(log, **options))) == {"yes"}
    assert set(picked(hftd.learn(log, **options, propensity="chance"))) == {"no"}


@pytest.mark.parametrize("trace", [0, 1])
def test_a_rule_that_ends_episodes_far_sooner_is_found(trace):
    result = hftd.learn(offers(1500, taking=0.05), **STEPS, features=["offer"], trace=trace)
    actions = picked(result, pl.DataFrame({"offer": [0.5, 3, 5.5, 8, 9.5]}))
    assert actions.tolist() == ["wait"] * 3 + ["take"] * 2


def test_an_effect_that_no_feature_carries_is_followed_to_the_horizon():
    result = hftd.learn(late_effects(2000), **STEPS, features=["ward"], horizon=3)
    states = pl.DataFrame({"ward": list("aaabbb"), "step": [0, 1, 2] * 2})
    assert picked(result, states).tolist() == ["yes"] + ["no"] * 5
    # In ward a, 1 at the first step. Else each step spares half a dose.
    assert result.difference == pytest.approx(1.75, abs=3 * result.difference_se)


def test_an_action_is_never_picked_where_the_logs_lack_it():
    log = visits(
        6000, effect=lambda score: 2 + score, chance=lambda score: 0.5 * (abs(score - 1) > 0.4)
    )
    result = hftd.learn(log, **VISITS)
    actions = picked(result)
    assert "yes" not in actions[abs(SCORE - 1) <= 0.4]
    assert set(actions[(SCORE > -1) & (SCORE < 0.3)]) == {"yes"}


def test_nor_where_they_lack_it_in_a_combination_of_columns():
    log = visits(6000, effect=lambda score: 1 + 0 * score)
    log = log.filter((pl.col("drug") == "no") | ((pl.col("ward") == "a") == (pl.col("score") > 0)))
    actions = picked(hftd.learn(log, **VISITS))
    is_shown = (STATES["ward"] == "a").to_numpy() == (SCORE > 0)
    assert "yes" not in actions[~is_shown & (abs(SCORE) > 0.5)]
    assert set(actions[is_shown & (abs(SCORE) > 0.9)]) == {"yes"}


def test_a_cost_is_a_smaller_reward():
    log = visits(3000)
    charged = log.with_columns(pl.col("reward") - (pl.col("drug") == "yes"))
    result = hftd.learn(log, **VISITS, cost={"Yes": 1})
    assert result.difference == pytest.approx(hftd.learn(charged, **VISITS).difference)
    assert set(picked(result)[SCORE < 0.7]) == {"no"}
    assert set(picked(result)[SCORE > 1.3]) == {"yes"}


@pytest.mark.parametrize("binds", [True, False])
def test_only_allowed_actions_are_picked_and_valued(binds):
    """Ward is no feature. If the limit binds, ward b never had the drug."""
    lists = pl.when(pl.col("ward") == "a").then(pl.lit("No; yes")).otherwise(pl.lit("['no']"))
    log = visits(8000, effect=lambda score: 1 + 0 * score).with_columns(may=lists)
    if binds:
        log = log.filter((pl.col("ward") == "a") | (pl.col("drug") == "no"))
    result = hftd.learn(log, **ROLES, features=["score"], allowed="may")
    actions = picked(result, STATES.with_columns(may=lists))
    assert actions.tolist() == ["yes"] * 41 + [None] * 41
    expected = 0.5 * (log["ward"] == "a").mean()
    assert result.difference == pytest.approx(expected, abs=3 * result.difference_se)


def test_a_simple_rule_has_few_conditions_and_its_own_value():
    log = visits(8000, effect=lambda score: 1.5 * (abs(score) < 1) - 0.75)
    options = VISITS | {"bins": {"score": [-1.5, -1, -0.5, 0, 0.5, 1, 1.5]}}
    results = [hftd.learn(log, **options, simple=conditions) for conditions in (1, 4)]
    # The right action gains 0.375 in every row. One condition gets a quarter of them wrong.
    for result, lines, gain in zip(results, (2, 3), (0.1875, 0.375), strict=True):
        assert [policy.name for policy in result.policies] == ["simple", "learned"]
        assert len(result.lines) == lines
        assert result.difference == pytest.approx(gain, abs=0.02 + 3 * result.difference_se)
    assert [line.action for line in results[1].lines].count("yes") == 1
    assert set(picked(results[1])[abs(SCORE) < 0.85]) == {"yes"}
    assert "If score is at least -" in results[1].summary()


def test_a_simple_rule_finds_conditions_that_gain_only_together():
    log = visits(8000, effect=no_effect)
    gains = (pl.col("ward") == "a") & (pl.col("score") > 1)
    log = log.with_columns(pl.col("reward") + (pl.col("drug") == "yes") * (2 * gains - 1.0))
    options = VISITS | {"bins": {"score": [-1, 0, 1]}, "interactions": [["score", "ward"]]}
    result = hftd.learn(log, **options, simple=2)
    (line,) = (line for line in result.lines if line.action == "yes")
    assert len(line.conditions) == 2
    assert (picked(result) == "yes")[abs(SCORE - 1) > 0.15].tolist() == STATES.select(
        gains
    ).to_series().filter(abs(SCORE - 1) > 0.15).to_list()


def test_it_works_with_found_terms():
    log = visits(8000, effect=lambda score: 1.5 - 1.5 * abs(score))
    actions = picked(hftd.learn(log, **VISITS, auto=True))
    assert set(actions[abs(SCORE) < 0.6]) == {"yes"}
    assert set(actions[abs(SCORE) > 1.4]) == {"no"}


def test_it_works_in_a_wide_model_whose_levels_do_not_matter():
    log = visits(6000).with_columns(ward="w" + (pl.col("id") % 1200).cast(str))
    result = hftd.learn(log, **VISITS, ridge="auto")
    assert (result.method, result.warnings) == ("hftd-wide", [])
    assert result.difference == pytest.approx(BEST_GAIN, abs=0.02 + 3 * result.difference_se)
    states = pl.DataFrame({"score": [-1.5, 1.5, 1.5], "ward": ["w1", "w1", "new"]})
    assert picked(result, states).tolist() == ["no", "yes", None]


def test_a_period_is_one_decision():
    log = visits(1500).with_columns(stop=1 + pl.col("id") % 5)
    result = hftd.learn(log, **VISITS, stop="stop", horizon=6)
    assert sum(row.decisions for row in result.departures) <= 1500
    assert result.difference == pytest.approx(BEST_GAIN, abs=0.05 + 3 * result.difference_se)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": {"yess": 1}}, "'yess' never occurs in 'drug'"),
        ({"cost": {"yes": "much"}}, "'cost' is"),
        ({"allowed": "ward"}, "names no action"),
        ({"allowed": "gaps"}, "row 1.*missing"),
        ({"simple": 21}, "from 0 to 20"),
        ({"policy": {"learned": "uniform"}}, "Rename"),
        ({"action": "same"}, "only action"),
        ({"cluster": "same"}, "one fold"),
    ],
)
def test_bad_options_are_refused(options, message):
    log = visits(100).with_columns(same=pl.lit("x"), gaps=pl.when(pl.col("id") > 0).then("drug"))
    with pytest.raises(hftd.InputError, match=message):
        hftd.learn(log, **VISITS | options)


def test_other_commands_refuse_its_options():
    with pytest.raises(hftd.InputError, match="hftd learn"):
        hftd.evaluate(visits(100), **VISITS, policy={"all": "always:yes"}, simple=2)
