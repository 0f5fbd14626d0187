"""The three estimates, against exact values and against plain loops."""

import numpy as np
import polars as pl
import pytest
from decision_logs import (
    ACTIONS,
    CANDIDATES,
    EVALUATION,
    FIT,
    LOGGING,
    RULES,
    STATES,
    decision_log,
    figures,
    logged_value,
    state_values,
    value,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from known import FLIGHTS

import hftd

LOG = decision_log()
SOFT = EVALUATION | {"policy": {"soft": "probability:soft"}}
WIDE = {"method": "hftd-wide", "ridge": 2.0, "interactions": [["state", "tag"]]}
WIDE["categorical"] = ["tag"]


def assert_near_truth(result, **scope):
    for policy in result.policies:
        truth = value(CANDIDATES[policy.name], **scope)
        assert policy.headline
        for name, estimate in policy.estimates.items():
            assert estimate is None or abs(estimate - truth) < 3.5 * policy.estimates_se[name], (
                policy.name,
                name,
            )


@pytest.mark.parametrize(
    # Without a horizon, the products of a rigid rule's ratios have no finite variance.
    ("names", "scope"),
    [(RULES, {"horizon": 3}), (["soft", "any"], {})],
)
def test_all_three_converge_to_the_exact_value(names, scope):
    options = EVALUATION | scope | {"policy": {name: RULES[name] for name in names}}
    result = hftd.evaluate(decision_log(20_000), **options, by="state")
    assert_near_truth(result, **scope)
    assert not result.warnings
    for policy in result.policies:
        candidate = CANDIDATES[policy.name]
        assert max(policy.estimates_se.values()) < 0.06
        truth = value(candidate, **scope) - logged_value(**scope)
        assert abs(policy.difference - truth) < 3.5 * policy.difference_se
        assert abs(policy.doubly_robust_difference - truth) < 4 * policy.doubly_robust_difference_se
        for group, exact in zip(policy.groups, state_values(candidate, **scope), strict=True):
            assert abs(group.value - exact) < 3.5 * group.value_se


@pytest.mark.parametrize(
    ("lost", "options"),
    [(0.2, {}), (0.2, {"horizon": 3, "gamma": 1}), (0, {"trace": 0.5}), (0, {"weights": "sites"})],
)
def test_censoring_horizons_traces_and_weights_keep_the_truth(lost, options):
    result = hftd.evaluate(decision_log(6000, lost=lost), **SOFT | options)
    assert_near_truth(
        result, **{key: options[key] for key in options.keys() & {"horizon", "gamma"}}
    )


def test_estimated_propensities_follow_each_sites_own_policy():
    options = EVALUATION | {"propensity": None, "interactions": [["state", "site"]]}
    result = hftd.evaluate(decision_log(4000), **options | {"features": ["state", "site"]})
    assert_near_truth(result)
    assert not result.warnings
    assert abs(result.policy("greedy").unsupported_share) < 1e-3


def test_td_and_importance_sampling_are_those_of_a_plain_loop():
    A, b, start = np.zeros((4, 4)), np.zeros(4), np.zeros(4)
    weights, returns, ratios = [], [], []
    for rows in LOG.partition_by("site", "episode"):
        phi = rows["state"].to_numpy()[:, None] == STATES
        ratio = (rows["soft"] / rows["chance"]).to_numpy()
        for step, reward in enumerate(rows["reward"]):
            following = phi[step + 1] if step + 1 < len(rows) else 0
            A += ratio[step] * np.outer(phi[step], phi[step] - 0.9 * following)
            b += ratio[step] * phi[step] * reward
        start += phi[0]
        ratios += list(ratio)
        weights.append(ratio.prod())
        returns.append(0.9 ** np.arange(len(rows)) @ rows["reward"].to_numpy())
    (soft,) = hftd.evaluate(LOG, **SOFT, trace=0).policies
    assert soft.value == pytest.approx(start @ np.linalg.solve(A, b) / start.sum())
    assert soft.estimates["importance_sampling"] == pytest.approx(np.average(returns, 0, weights))
    assert soft.effective_episodes == pytest.approx(sum(weights) ** 2 / np.dot(weights, weights))
    assert soft.unsupported_share == pytest.approx(1 - np.mean(ratios))


def test_a_period_has_one_ratio_however_it_is_cut():
    generator = np.random.default_rng(0)
    treated = generator.random(4000) < 0.3
    lifetime = generator.exponential(np.where(treated, 4, 2))
    follow_up = generator.uniform(1, 8, 4000)
    columns = {"days": np.minimum(lifetime, follow_up), "died": lifetime < follow_up}
    columns |= {"arm": np.where(treated, "new", "old"), "chance": np.where(treated, 0.3, 0.7)}
    options = {"stop": "days", "terminal": "died", "rate": 1, "gamma": 1, "horizon": 3}
    options |= {"action": "arm", "policy": {"new": "always:new"}}
    for propensity in ("chance", None):
        (new,) = hftd.evaluate(pl.DataFrame(columns), **options, propensity=propensity).policies
        assert new.effective_episodes == pytest.approx(treated.sum())
        for name, estimate in new.estimates.items():
            assert abs(estimate - 4 * (1 - np.exp(-3 / 4))) < 3.5 * new.estimates_se[name]


@pytest.mark.parametrize(
    "options", [{}, {"cluster": "team"}, {"horizon": 3}, {"trace": 0.7}, {"ridge": 3.0}, WIDE]
)
def test_the_logged_policy_gets_the_fits_value_and_no_difference(options):
    log = decision_log(100, lost=0.1)
    options = {"trace": 0} | options
    fit = hftd.fit(log, **FIT | options)
    result = hftd.evaluate(log, **EVALUATION | options | {"policy": {"same": "probability:chance"}})
    (same,) = result.policies
    assert result.logged_value == fit.start_value
    assert (same.value, same.value_se) == pytest.approx((fit.start_value, fit.start_value_se))
    assert same.estimates["importance_sampling"] == pytest.approx(fit.mean_return)
    assert (same.difference, same.difference_se, same.verdict) == (0, 0, "unclear")
    assert (same.effective_episodes, same.unsupported_share, same.warnings) == (300, 0, [])
    assert [site.value for site in same.sites] == pytest.approx([s.start_value for s in fit.sites])


@pytest.mark.parametrize("cluster", [None, "team"])
def test_standard_errors_are_those_of_the_jackknife(cluster):
    log = decision_log(1200 if cluster else 600, logging={"west": LOGGING["west"]})
    (whole,) = hftd.evaluate(log, **SOFT, cluster=cluster).policies
    others = [hftd.evaluate(log.filter(pl.col("team") != k), **SOFT).policies[0] for k in range(40)]
    for figure in ("value", "difference"):
        jackknife = np.sqrt(39 * np.var([getattr(own, figure) for own in others]))
        # Without clusters, the teams are a noisy stand-in: 40 of them give 11%.
        tolerance = 0.05 if cluster else 0.3
        assert getattr(whole, f"{figure}_se") == pytest.approx(jackknife, rel=tolerance)


@pytest.mark.parametrize("propensity", ["chance", None])
def test_a_wide_evaluation_is_the_narrow_one(propensity, monkeypatch):
    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 8)
    options = SOFT | WIDE | {"propensity": propensity, "by": "state", "trace": 0}
    (wide,) = hftd.evaluate(LOG, **options, tolerance=1e-6).policies
    (narrow,) = hftd.evaluate(LOG, **options | {"method": "lstd"}).policies
    for one, other in zip([wide, *wide.groups], [narrow, *narrow.groups], strict=True):
        assert one.difference == pytest.approx(other.difference, abs=0.03 * other.difference_se)
        # What estimated propensities add to it rests on a rough Hessian.
        assert 0.99 < one.difference_se / other.difference_se < (1.01 if propensity else 1.3)
        assert one.value_se == pytest.approx(other.value_se, rel=0.01)
    assert wide.estimates == pytest.approx(narrow.estimates, abs=0.01)


def test_candidates_share_their_exchanges_or_take_turns(monkeypatch):
    together = hftd.evaluate(LOG, **EVALUATION)
    assert together.exchanges == hftd.evaluate(LOG, **SOFT).exchanges
    monkeypatch.setattr("hftd.solvers.solver.NUMBERS_AT_ONCE", 1)
    in_turns = hftd.evaluate(LOG, **EVALUATION)
    assert in_turns.exchanges > together.exchanges
    assert figures(in_turns) == pytest.approx(figures(together))


@pytest.mark.parametrize("kind", ["polars", "pandas", "file"])
def test_a_function_is_the_rule_that_it_computes(kind, tmp_path):
    def soft(rows):
        states = np.searchsorted(STATES, np.asarray(rows["state"], str))
        return dict(zip(ACTIONS, CANDIDATES["soft"][states].T, strict=True))

    functions = {"treat": lambda _: "treat", "greedy": lambda rows: rows["best"], "soft": soft}
    functions["any"] = lambda _: dict.fromkeys(ACTIONS, 1 / 3)
    shuffled = LOG.sample(fraction=1, shuffle=True, seed=0)
    shuffled.rename({"state": "STATE "}).write_csv(tmp_path / "log.csv", separator=";")
    data = {"polars": shuffled, "pandas": shuffled.to_pandas(), "file": tmp_path / "log.csv"}
    result = hftd.evaluate(data[kind], **EVALUATION | {"policy": functions})
    assert figures(result) == pytest.approx(figures(hftd.evaluate(LOG, **EVALUATION)))


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(0.01, 100), st.booleans())
def test_units_scale_every_estimate_and_one_site_is_as_good_as_three(seed, unit, censors):
    log = decision_log(30, seed, lost=0.1 * censors)
    (plain,) = hftd.evaluate(log, **SOFT, trace=0).policies
    (scaled,) = hftd.evaluate(log.with_columns(pl.col("reward") * unit), **SOFT, trace=0).policies
    assert scaled.estimates == pytest.approx(
        {k: v and v * unit for k, v in plain.estimates.items()}
    )
    assert scaled.difference_se == pytest.approx(plain.difference_se * unit)
    pooled = log.with_columns(episode=pl.format("{}{}", "site", "episode"), site=pl.lit("all"))
    (merged,) = hftd.evaluate(pooled, **SOFT, trace=0).policies
    assert merged.estimates["td"] == pytest.approx(plain.estimates["td"])
    assert merged.effective_episodes == pytest.approx(plain.effective_episodes)


def test_estimated_propensities_leave_chance_in_the_difference():
    """The candidate is the true policy, so its difference is the chance in the choices alone."""
    options = EVALUATION | {"propensity": None, "policy": {"same": "probability:chance"}}
    logs = [decision_log(400, seed, {"west": LOGGING["west"]}) for seed in range(40)]
    policies = [hftd.evaluate(log, **options).policies[0] for log in logs]
    spread = np.sqrt(np.mean([own.difference**2 for own in policies]))
    # 40 trials give the spread to 11%.
    assert np.mean([own.difference_se for own in policies]) == pytest.approx(spread, rel=0.3)


def test_many_states_without_support_are_solved_exactly():
    """Where a state never shows the candidate's action, it acts as the logged policy did."""
    config = FLIGHTS.with_name("sepsis.toml")
    log = pl.read_csv(config.with_suffix(".csv.gz"))
    state = np.unique(log["state"], return_inverse=True)[1]
    weights = np.maximum((log["treatment"] == 0) / log["propensity"], 1e-8).to_numpy()
    goes_on = np.append(np.diff(log["patient"]) == 0, False)
    A = np.diag(np.bincount(state, weights))
    np.add.at(A, (state, np.roll(state, -1)), -weights * goes_on)
    values = np.linalg.solve(A, np.bincount(state, weights * log["survived"].to_numpy()))
    (untreated,) = hftd.evaluate(config=config, policy={"untreated": "always:0"}, trace=0).policies
    assert untreated.value is None
    assert untreated.estimates["td"] == pytest.approx(
        values[state[log["step"] == 0]].mean(), abs=1e-4
    )
