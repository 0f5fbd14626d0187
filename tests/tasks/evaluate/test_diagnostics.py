"""What an evaluation refuses, and what it warns of."""

import numpy as np
import polars as pl
import pytest
from decision_logs import CANDIDATES, EVALUATION, LOGGING, decision_log, value
from known import FLIGHTS

import hftd

LOG = decision_log()
column = pl.col


def evaluated(log=LOG, rule="probability:soft", **options):
    return hftd.evaluate(log, **EVALUATION | {"policy": {"new": rule}} | options)


def with_cell(name, cell):
    is_third = pl.int_range(pl.len()) == 2
    return LOG.with_columns(pl.when(is_third).then(pl.lit(cell)).otherwise(name).alias(name))


@pytest.mark.parametrize(
    ("log", "options", "cause"),
    [
        (with_cell("chance", 0.0), {}, "row 3.*'chance': the propensity is 0"),
        (with_cell("chance", -0.2), {}, "the propensity is -0.2"),
        (with_cell("chance", 35.0), {}, "percentages"),
        (with_cell("chance", None), {}, "'chance': the value is missing"),
        (with_cell("action", None), {}, "'action': the value is missing"),
        (with_cell("soft", 1.5), {}, "'soft': the probability is 1.5"),
        (with_cell("best", "pray"), {"rule": "column:best"}, "'pray', which never occurs"),
        (LOG, {"rule": "always:treet"}, "'treet', which never occurs.*treat"),
        (LOG.with_columns(soft=0.0), {}, "'new' has no support"),
        (LOG, {"rule": "sometimes:treat"}, "a rule is always:VALUE"),
        (LOG, {"rule": "column:nothing"}, "nothing"),
        (LOG, {"rule": "function"}, "Python function"),
        (LOG, {"rule": lambda _: ["treat"]}, "returns the shape"),
        (LOG, {"rule": lambda _: {"treat": 0.7}}, "add up to 0.7"),
        (LOG, {"rule": lambda _: {"pray": 1}}, "'pray', which never occurs"),
        (LOG, {"features": ["state", "action"]}, "not known before it is chosen"),
        (LOG, {"policy": {}}, "policy"),
        (LOG, {"policy": {str(name): "uniform" for name in range(51)}}, "limit of 50"),
        (LOG, {"action": "reward"}, "Cut amounts into classes"),
        (LOG, {"clip": 0.5}, "at least 1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(log, options, cause):
    with pytest.raises(hftd.InputError, match=cause):
        evaluated(log, **options)


def test_a_fit_points_policies_to_evaluate():
    with pytest.raises(hftd.InputError, match="hftd evaluate"):
        hftd.fit(LOG, **EVALUATION)


def test_a_censored_episodes_last_row_needs_no_action():
    log = decision_log(lost=0.2)
    is_last = column("step") == column("step").max().over("site", "episode")
    blanks = pl.when(~is_last | column("done")).then(column("action", "chance", "soft"))
    assert evaluated(log.with_columns(blanks)).policies == evaluated(log).policies


def test_spellings_of_an_action_are_one_action():
    shouted = pl.when(site="west").then(column("action").str.to_uppercase()).otherwise("action")
    result = evaluated(LOG.with_columns(action=shouted), "always:Treat")
    assert len(result.actions) == 3
    assert "One level in 'action'" in result.summary(full=True)
    assert result.policies[0].value == evaluated(rule="always:treat").policies[0].value


def test_a_site_with_its_own_codes_for_the_actions_is_named():
    coded = pl.when(site="west").then(column("action").str.head(1)).otherwise("action")
    with pytest.raises(hftd.InputError, match=r"'action' has .* at site 'west'.*--recode"):
        evaluated(LOG.with_columns(action=coded))


def test_a_policy_under_which_nothing_ends_is_an_error():
    waits = pl.DataFrame({"site": "a", "episode": np.repeat(range(30), 2), "step": [0, 1] * 30})
    waits = waits.with_columns(done=column("step") == 1, state=pl.lit("a"), reward=1, chance=0.5)
    waits = waits.with_columns(action=pl.when("done").then(pl.lit("go")).otherwise(pl.lit("wait")))
    with pytest.raises(hftd.DivergenceError, match="policy 'new'"):
        evaluated(waits, "always:wait", gamma=1)


@pytest.mark.parametrize("propensity", ["chance", None])
def test_actions_that_a_state_never_shows_leave_no_verdict(propensity):
    never_in_a = np.array([[0.5, 0, 0.5], *[[0.3, 0.4, 0.3]] * 3])
    log = decision_log(1000, logging={"west": never_in_a})
    (new,) = evaluated(log, "always:treat", propensity=propensity).policies
    assert new.unsupported_share == pytest.approx((log["state"] == "a").mean(), abs=0.07)
    assert (new.verdict, new.value, new.difference, new.headline) == ("unclear", None, None, None)
    assert "never show about" in new.warnings[0]
    assert "state=a" in new.warnings[0]


def test_propensities_that_are_too_small_are_noticed():
    (new,) = evaluated(LOG.with_columns(column("chance") / 2)).policies
    assert (new.verdict, new.value) == ("unclear", None)
    assert "its ratios average 1.9" in new.objection


def test_with_poor_features_the_doubly_robust_estimate_leads():
    log = decision_log(3000, seed=1)
    result = evaluated(log, "column:best", features=["tag"], by="state")
    (new,) = result.policies
    truth = value(CANDIDATES["greedy"])
    assert (new.headline, new.verdict, new.estimates["td"]) == ("doubly_robust", "better", None)
    assert abs(new.value - truth) < 3.5 * new.value_se
    assert new.difference == pytest.approx(new.value - result.logged_value)
    predicted = result.predict(log[:2])
    assert np.isnan(predicted.policies["new"].values).all()
    assert "miss part of the state" in predicted.warnings[0]

    (asked,) = evaluated(log, "column:best", features=["tag"], trace=0).policies
    assert abs(asked.estimates["td"] - truth) > 5 * asked.estimates_se["td"]
    assert asked.headline == "doubly_robust"


def test_a_site_where_the_action_works_in_another_way_gets_its_own_estimate():
    harm = 2 * (column("action") == "treat") * (column("site") == "west")
    log = decision_log(1500, seed=1).with_columns(column("reward") - harm)
    (new,) = evaluated(log, lambda _: {"wait": 0.2, "treat": 0.6, "refer": 0.2}, trace=0).policies
    west = new.sites[-1]
    assert (west.name, west.headline) == ("west", "doubly_robust")
    assert west.difference == pytest.approx(west.doubly_robust_difference)
    assert west.difference < new.difference - 3 * west.difference_se


def test_few_effective_episodes_leave_the_checks_out():
    (new,) = evaluated(decision_log(60), "always:refer").policies
    assert new.effective_episodes < 20
    assert [name for name, estimate in new.estimates.items() if estimate is not None] == ["td"]
    assert new.doubly_robust_difference is None


def test_unstable_td_gives_no_estimate():
    # A feature that doubles under the candidate's action, while the other action ends it all.
    first = pl.DataFrame({"episode": range(400), "step": 0, "x": 1.0, "action": "on"})
    second = first.with_columns(step=pl.lit(1, pl.Int32), x=2.0, action=pl.lit("off"))
    second = second.with_columns(
        action=pl.when(column("episode") < 4).then(pl.lit("on")).otherwise("action")
    )
    log = pl.concat([first, second], how="vertical_relaxed")
    log = log.with_columns(site=pl.lit("a"), done=column("step") == 1, reward=1, chance=0.505)
    result = evaluated(
        log, "always:on", features=["x"], intercept=False, standardize=False, method="lstd"
    )
    (new,) = result.policies
    assert new.estimates["td"] is None
    assert "TD is unstable" in result.candidate_models["new"].flaw


def test_clipping_is_the_users_choice_and_is_reported():
    (plain,) = evaluated(rule="column:best").policies
    result = evaluated(rule="column:best", clip=3)
    (clipped,) = result.policies
    share = ((LOG["action"] == LOG["best"]) & (LOG["chance"] < 1 / 3)).mean()
    assert (plain.clipped_share, clipped.clipped_share) == (0, pytest.approx(share))
    assert clipped.effective_episodes > plain.effective_episodes
    assert "are clipped at 3" in result.summary()


def test_only_sites_that_act_differently_get_their_own_propensities():
    differing = evaluated(decision_log(4000), propensity=None)
    (new,) = differing.policies
    assert "each site has its own" in differing.notes[0]
    assert abs(new.value - value(CANDIDATES["soft"])) < 3 * new.value_se
    alike = decision_log(1500, logging=dict.fromkeys(LOGGING, LOGGING["east"]))
    assert "its own" not in evaluated(alike, propensity=None).notes[0]


@pytest.mark.parametrize(
    "option",
    [
        {"holdout": 0.3},
        {"personalize": True},
        {"method": "fedtd"},
        {"rounds": 5},
        {"tolerance": 0.1},
        {"local_steps": 5},
        {"step_size": 0.1},
    ],
)
def test_an_option_that_would_be_ignored_is_refused(option):
    with pytest.raises(hftd.InputError, match="--" + next(iter(option)).replace("_", "-")):
        evaluated(**option)


def test_with_a_ridge_options_of_training_are_honoured():
    assert evaluated(ridge=1.0, tolerance=1e-4).method == "hftd-wide"


def test_one_tiny_propensity_or_a_few_episodes_leave_no_verdict():
    (new,) = evaluated(with_cell("chance", 1e-9)).policies
    assert (new.verdict, new.value) == ("unclear", None)
    assert "decisions would decide its value" in new.objection
    assert not evaluated(with_cell("chance", 1e-9), clip=5, rule="uniform").policies[0].objection
    assert evaluated(decision_log(2)).policies[0].objection == "too few episodes are independent"


def test_the_bias_of_many_rare_features_gives_no_verdict():
    """Coins decide the actions, so both differences are 0. TD alone would give about -1.4."""
    flights = pl.read_csv(FLIGHTS)
    flights = flights.with_columns(coin=np.random.default_rng(0).integers(2, size=len(flights)))
    options = {"action": "coin", "propensity": "half", "ridge": 10.0}
    options["policy"] = {"heads": "always:0", "tails": "always:1"}
    config = FLIGHTS.with_name("flights-wide.toml")
    policies = hftd.evaluate(flights.with_columns(half=0.5), config=config, **options).policies
    for policy in policies:
        assert (policy.verdict, policy.estimates["td"]) == ("unclear", None)
        assert policy.difference is None or abs(policy.difference) < 3 * policy.difference_se
