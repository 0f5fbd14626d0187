"""`--auto` finds what is there, and nothing else."""

import itertools

import auto_tables as cases
import numpy as np
import polars as pl
import pytest
from auto_tables import held_out_error
from hypothesis import given
from hypothesis import strategies as st
from known import FLIGHTS_CONFIG, ROLES, SMALL_FIT, small_log

import hftd
from hftd.design.knots import on_knots
from hftd.design.terms import Group, Term
from hftd.inference.search.evidence import TRIED_RIDGES, Posterior, Regression
from hftd.logs.columns import Labels
from hftd.results.fit.shapes import shape_of


def fit(table, **options):
    return hftd.fit(table.train, **table.options, **options)


def found(result):
    return {term.name for term in result.model.design.terms if term.found}


@pytest.fixture(scope="module")
def friedman():
    table = cases.simulated(cases.friedman, 4000, tested=4000)
    return table, fit(table, auto=True)


def test_it_finds_friedmans_curve_and_pair(friedman):
    table, result = friedman
    # The noise is 1, and its estimate from 4,000 rows has a standard error of 0.011.
    assert held_out_error(result, table) < 1.07
    assert held_out_error(fit(table), table) > 2.5
    assert {"x3", "x1:x2"} <= found(result)
    assert {term.name for term in result.terms[:6]} == {"x1", "x2", "x3", "x4", "x5", "x1:x2"}
    assert "The main drivers" in result.summary()


def test_a_curve_and_its_importance_are_the_true_ones(friedman):
    _, result = friedman
    shape = shape_of(result.model, "x3")
    truth = 20 * (shape.axes[0].points - 0.5) ** 2 - 20 / 12
    assert abs(shape.values - truth).max() < 0.35
    assert (shape.half_widths > 0.02).all()
    importance = {term.name: term.importance for term in result.terms}
    assert importance["x3"] == pytest.approx(20 / np.sqrt(180), abs=0.06)
    assert importance["x4"] == pytest.approx(10 / np.sqrt(12), abs=0.08)


def test_the_model_solves_a_ridge_regression_on_hat_functions(friedman):
    table, result = friedman
    design = result.model.design
    columns = []
    for term, codes in zip(design.terms, design.codes_of_features(), strict=True):
        block = np.ones((table.train.height, 1))
        for name in term.numbers:
            block = block * table.train[name].to_numpy()[:, None]
        for group in term.groups:
            x = table.train[group.column].to_numpy()
            hats = np.array([np.interp(x, group.knots, peak) for peak in np.eye(len(group.knots))])
            block = np.einsum("ri,jr->rij", block, hats).reshape(len(x), -1)
        columns.append(block[:, codes])
    phi = np.hstack(columns)
    theta = np.linalg.solve(
        phi.T @ phi + np.diag(design.ridges), phi.T @ table.train["outcome"].to_numpy()
    )
    np.testing.assert_allclose(result.predict(table.train, raw=True).values, phi @ theta, atol=1e-6)


def test_a_terms_evidence_is_the_ratio_of_two_gaussian_likelihoods():
    generator = np.random.default_rng(0)
    phi = generator.normal(size=(40, 7))
    y = phi @ generator.normal(size=7) + generator.normal(size=40)
    start = generator.normal(size=7)
    errors = y - phi @ start
    regression = Regression(phi.T @ phi, start, phi.T @ errors, errors @ errors, 40, 1.0, 1.0)
    terms = {0: np.arange(3), 1: np.arange(3, 7)}
    posterior = Posterior(regression, np.zeros(0, int), terms, {0: 2.0, 1: 5.0}, caution=1.0)

    def likelihood(ridge):
        variances = np.repeat([1 / 0.3, 1 / ridge], [3, 4])
        covariance = posterior.noise * (np.eye(40) + phi * variances @ phi.T)
        return -(y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(covariance)[1]) / 2

    best = max(map(likelihood, TRIED_RIDGES[:, 0]))
    for visit in posterior.visits():
        visit.ridge = 0.3
    assert visit.best()[1] == pytest.approx(best - likelihood(np.inf), rel=1e-6)
    alone = np.linalg.solve(phi[:, :3].T @ phi[:, :3] + 2 * np.eye(3), phi[:, :3].T @ y)
    without = posterior.theta + posterior.change_without(1)
    np.testing.assert_allclose(without, [*alone, 0, 0, 0, 0], atol=1e-7)


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=40, unique=True), st.integers(2, 9))
def test_a_row_is_shared_among_the_knots_around_it(values, most):
    x = np.array(values).round(3)
    if len(set(x)) < 2:
        return
    group = on_knots("x", np.sort(x), most)
    term = Term(groups=[Group(column="c", levels=["a", "b", "c"]), group])
    labels = Labels(np.arange(len(x)) % 3, ["a", "b", "c"])
    entries = term.entries({"x": x, "c": labels}, len(x))
    knots = np.tile(group.knots, 3)
    np.testing.assert_allclose(sum(entry.shares for entry in entries), 1)
    np.testing.assert_allclose(sum(e.shares * knots[e.codes] for e in entries), x, atol=1e-6)
    for slot, entry in enumerate(entries):
        assert (term.slot_of_combinations()[entry.codes[entry.shares > 0]] == slot).all()


@pytest.mark.parametrize("truth", [cases.noise, cases.straight])
def test_without_curves_it_is_the_plain_list(truth):
    for seed in range(5):
        table = cases.simulated(truth, 200, seed, tested=1000)
        assert held_out_error(fit(table, auto=True), table) < 1.01 * held_out_error(
            fit(table), table
        )


def test_it_finds_a_triple_of_levels_and_a_number():
    def truth(x):
        return 6 * (x[0] - 0.5) * (x[1] > 0.5) * (1 + (x[2] > 0.5))

    table = cases.simulated(truth, 4000, tested=10)
    as_levels = (pl.col("x2", "x3") > 0.5).cast(pl.String) + "!"
    result = hftd.fit(table.train.with_columns(as_levels), **table.options, auto=True)
    assert "x1:x2:x3" in found(result)


@pytest.mark.parametrize("named", [{"cluster": "day"}, {"order": "date"}])
def test_it_does_not_learn_the_noise_of_shared_days(named):
    tables = [cases.shared_days(seed, rows_a_day=50) for seed in range(3)]

    def error(**options):
        return np.mean([held_out_error(fit(table, **options), table) for table in tables])

    assert error(auto=True, **named) < error() < error(auto=True)


def drifting(episodes, seed):
    """Each step pays sin 6x, and x stays. So the value is that over 1 − γ, or up to the horizon."""
    generator = np.random.default_rng(seed)
    episode, step = np.divmod(np.arange(5 * episodes), 5)
    x = generator.random(episodes)[episode]
    reward = np.sin(6 * x) + generator.normal(size=len(x))
    return pl.DataFrame(
        {"site": episode % 3, "episode": episode, "step": step, "x": x, "reward": reward}
    )


@pytest.mark.parametrize(
    ("options", "steps_ahead"),
    [
        ({"gamma": 0.8, "ends": "censored"}, 5),
        ({"gamma": 0.8, "ends": "censored", "trace": 0, "weights": "sites"}, 5),
        ({"gamma": 1, "ends": "terminal", "horizon": 3}, 3),
    ],
)
def test_it_learns_values_under_censoring_and_horizons(options, steps_ahead):
    result = hftd.fit(drifting(1500, 0), **ROLES, features=["x"], auto=True, **options)
    x = np.linspace(0.02, 0.98, 50)
    predicted = result.predict(pl.DataFrame({"x": x}), at_start=True)
    errors = predicted.values - steps_ahead * np.sin(6 * x)
    assert np.sqrt(np.mean(errors**2)) < 2.5 * predicted.standard_errors.mean() < 0.15 * steps_ahead


def test_a_trials_arms_are_not_shrunk_away():
    config = FLIGHTS_CONFIG.with_name("trial.toml")
    effects = hftd.fit(config=config, auto=True).coefficients
    plain = hftd.fit(config=config).coefficients["arm=new"]
    assert effects["arm=new"] - effects["arm=standard"] == pytest.approx(plain, rel=0.05)


def test_thousands_of_levels_make_a_wide_model_with_curves():
    table = cases.simulated(cases.friedman, 9000, tested=3000)
    effects = np.random.default_rng(1).normal(size=1500)

    def with_planes(rows):
        plane = np.arange(rows.height) % len(effects)
        return rows.with_columns(pl.col("outcome") + 2 * effects[plane], plane=plane)

    table = cases.Table(with_planes(table.train), with_planes(table.test), table.options)
    result = fit(table, auto=True, categorical=["plane"])
    assert result.method == "hftd-wide"
    # Each plane's effect rests on six rows, which leaves an error of about 1.08.
    assert held_out_error(result, table) < 1.2


def test_an_evaluation_has_the_curves():
    log = drifting(1500, 1).filter(pl.col("step") == 0)
    treated = np.random.default_rng(2).random(log.height) < 0.5
    log = log.with_columns(pl.col("reward") + treated, act=np.where(treated, "a", "b"), chance=0.5)
    options = ROLES | {"features": ["x"], "gamma": 1, "ends": "terminal", "auto": True}
    result = hftd.evaluate(
        log, **options, action="act", propensity="chance", policy={"all": "always:a"}
    )
    (policy,) = result.policies
    assert found(result) == {"x"}
    assert policy.difference == pytest.approx(0.5, abs=3 * policy.difference_se)


def test_the_search_tells_its_progress_and_is_the_same_on_any_threads():
    table = cases.simulated(cases.friedman, 24_000, tested=10)
    shares = []
    result = fit(
        table, auto=True, threads=2, progress=lambda done, total: shares.append(done / total)
    )
    assert all(one <= other for one, other in itertools.pairwise(shares))
    assert len(set(shares)) > 3
    assert shares[-1] == 1
    assert result.to_dict() == fit(table, auto=True, threads=1).to_dict()


@pytest.mark.parametrize("reward", [pl.lit(0.0), 2 * pl.col("x"), 1e12 + pl.col("x")])
def test_returns_without_noise_are_fitted_exactly(reward):
    log = small_log(episodes=60).with_columns(reward=reward)
    result = hftd.fit(log, **SMALL_FIT | {"gamma": 0}, auto=True)
    np.testing.assert_allclose(result.predict(log).values, log["reward"], rtol=1e-13, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"ridge": 10}, "Leave out --ridge"), ({"cluster": "done"}, "cluster")],
)
def test_what_it_cannot_do_is_refused(options, message):
    log = small_log().with_columns(done=1).filter(pl.col("step") == 0)
    with pytest.raises(hftd.InputError, match=message):
        hftd.fit(log, **SMALL_FIT, auto=True, **options)


def test_the_report_draws_each_main_term(friedman, tmp_path):
    page = hftd.report(friedman[1].save(tmp_path / "model"))
    assert "x1 with x2" in page.read_text()
    assert len(list(page.parent.glob("term-*.png"))) == 8
