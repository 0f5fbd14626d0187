"""An evaluation leads with an estimate that holds the truth, or with none."""

import numpy as np
import polars as pl
import pytest
import verdict_cases as cases

import hftd

VERDICTS = {-1: "worse", 0: "unclear", 1: "better"}


def evaluated(trial, **options):
    return hftd.evaluate(trial.log, **trial.options | options)


@pytest.mark.parametrize("sign", VERDICTS)
@pytest.mark.parametrize(
    ("family", "headline"),
    [
        (cases.the_sick_are_treated_more, "td"),
        (cases.two_unlike_sites, "doubly_robust"),
        (cases.forty_small_unlike_sites, "doubly_robust"),
        (cases.sites_that_treat_opposite_cases, "doubly_robust"),
        (cases.late_payoff_in_4_steps, "doubly_robust"),
        (cases.late_payoff_in_40_steps, "multi_step"),
        (cases.wear_that_is_recorded, "td"),
        (cases.the_same_with_ridge_auto, "td"),
        (cases.censored_survival, "doubly_robust"),
    ],
)
def test_the_headline_holds_the_true_gain(family, headline, sign):
    trial = family(np.random.default_rng(3), sign)
    (policy,) = evaluated(trial).policies
    assert abs(policy.difference - trial.gain) < 3 * policy.difference_se
    assert (policy.headline, policy.verdict) == (headline, VERDICTS[sign])
    assert policy.value == policy.estimates[headline]


def test_a_payoff_that_is_too_late_for_any_estimate_gives_no_value(tmp_path):
    result = evaluated(
        cases.late_payoff(np.random.default_rng(0), 5.0, 2000, 40, lag=10), out=tmp_path / "out"
    )
    (policy,) = result.policies
    figures = [policy.value, policy.value_se, policy.difference, policy.difference_se]
    assert [policy.headline, *figures, *policy.estimates.values()] == [None] * 8
    assert policy.verdict == "unclear"
    assert {site.difference for site in policy.sites} == {None}
    assert "cannot be told from these data, since the features miss" in result.summary()
    assert result.logged_value == result.mean_return
    assert "no value" in hftd.report(tmp_path / "out").read_text()


def test_a_cost_that_only_the_candidates_own_errors_show_is_found():
    trial = cases.switching_costs(np.random.default_rng(1), 0)
    (policy,) = evaluated(trial, trace=0).policies
    assert policy.headline == "multi_step"
    assert abs(policy.difference) < 3 * policy.difference_se
    assert policy.value - policy.estimates["td"] > 3 * policy.value_se


def test_a_ridge_that_hides_the_state_makes_no_gain():
    trial = cases.wear_that_is_recorded(np.random.default_rng(0), 0)
    (policy,) = evaluated(trial, ridge=1e5).policies
    assert (policy.verdict, policy.estimates["td"]) == ("unclear", None)


@pytest.mark.parametrize("episodes", [30, 300, 3000])
def test_no_estimate_of_a_chance_lies_outside_0_and_1(episodes):
    shown = []
    for seed in range(6):
        generator = np.random.default_rng(seed)
        action = generator.random((episodes, 3)) < 0.4
        reward = np.outer(generator.random(episodes) < np.where(action[:, 0], 0.99, 0.7), [0, 0, 1])
        log = cases.as_log(generator, action, reward, chance=0.4)
        (policy,) = hftd.evaluate(log, **cases.KNOWN, trace=0).policies
        shown += [*policy.estimates.values(), *(site.value for site in policy.sites)]
    values = [value for value in shown if value is not None]
    assert 0 <= min(values) <= max(values) <= 1


def test_importance_sampling_is_left_out_where_only_short_episodes_follow_the_candidate():
    generator = np.random.default_rng(0)
    episode = np.repeat(np.arange(2000), generator.geometric(1 / 20, 2000))
    log = pl.DataFrame({"episode": episode, "action": generator.integers(2, size=len(episode))})
    log = log.with_columns(
        site=0, step=pl.int_range(pl.len()), chance=0.5, x=generator.normal(size=len(log))
    )
    (policy,) = hftd.evaluate(log.with_columns(reward=1 + pl.col("x")), **cases.KNOWN).policies
    assert (policy.estimates["importance_sampling"], policy.estimates["doubly_robust"]) == (
        None,
        None,
    )
    assert abs(policy.value - 20) < 3 * policy.value_se


def test_sites_keep_their_own_propensities_in_a_secure_study(tmp_path):
    pytest.importorskip("flwr")
    from whole_study import WholeStudy

    site = np.arange(1500)[:, None] % 3
    trial = cases.one_decision(
        np.random.default_rng(0), 0.2 + 0.3 * site, 0.3 * site, -0.05, site=site
    )
    log = trial.log.with_columns(pl.format("site-{}", "site").alias("site"))
    (local,) = hftd.evaluate(log, **trial.options).policies
    (deployed,) = WholeStudy(tmp_path, log, **trial.options).serve().policies
    assert deployed.verdict == "worse"
    assert deployed.difference == pytest.approx(local.difference, abs=1e-6)


def test_a_gain_beyond_every_logged_return_is_not_cut_down_to_them():
    """Each episode acts at most once, and earns 1 for it. Acting half of the time would earn 5."""
    generator = np.random.default_rng(0)
    action = generator.integers(100, size=(4000, 1)) == np.arange(10)
    log = cases.as_log(generator, action, 1.0 * action, chance=0.01)
    (policy,) = hftd.evaluate(log, **cases.KNOWN | {"policy": {"half": "uniform"}}).policies
    assert (policy.value, policy.verdict) == (None, "unclear")
    assert "outside the range" in policy.objection
