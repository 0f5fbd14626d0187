"""Wide fits of small logs, against plain NumPy and against the narrow path."""

import numpy as np
import polars as pl
import pytest
from known import ROLES, leaves
from wide_cases import OPTIONS, ExactFit, random_case, random_log
from wide_logs import MOUNTAIN_CAR, mountain_car

import hftd
from hftd.protocol.local_sites import LocalSites
from hftd.protocol.messages import to_message
from hftd.site.problem import Accuracy
from hftd.site.systems.effort import effort_for
from hftd.solvers import krylov
from hftd.storage.checkpoints import Checkpoint
from hftd.td import wide_system
from hftd.td.wide_solver import Effort

pytestmark = pytest.mark.usefixtures("small_block")

LOG = random_log(0, episodes=400, censored=0.1)
WIDE = OPTIONS | {"method": "hftd-wide", "gamma": 0.9, "ridge": 3}


@pytest.mark.parametrize("seed", [*range(24), 1531])  # The last overshoots just before it stops.
def test_it_converges_only_within_a_thousandth_of_the_exact_values(seed):
    log, options = random_case(seed)
    if options["gamma"] == 1 and options["ridge"] < 0.1:
        # Censoring would leave values undetermined, which has a test of its own.
        log = log.with_columns(done=(pl.col("step").shift(-1).fill_null(0) == 0).cast(int))
    result = hftd.fit(log, **options, method="hftd-wide")
    assert result.converged
    assert ExactFit(log, **options).gap(result.predict(log, raw=True).values) <= 1e-3


@pytest.mark.parametrize("options", [{}, {"trace": 0.6}, {"weights": "sites"}, {"gamma": 1}])
def test_coefficients_and_the_sets_standard_errors_are_exact(options):
    result = hftd.fit(LOG, **WIDE | options, tolerance=1e-9, by=["shift"])
    exact = ExactFit(LOG, **WIDE | options)
    assert result.coefficients == pytest.approx(exact.coefficients, abs=1e-6)
    starts = LOG.filter(pl.col("step") == 0)
    sets = [(result, np.ones(starts.height, bool))]
    sets += [(site, (starts["site"] == site.name).to_numpy()) for site in result.sites]
    sets += [(group, (starts["shift"] == group.level).to_numpy()) for group in result.groups]
    # With a trace, the textbook's scores add up alike over each episode.
    for figures, members in sets:
        assert figures.start_value_se == pytest.approx(exact.start_value_se(members), rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "unit"},
        {"horizon": 4, "gamma": 1},
        {"order": None, "stop": "stop", "rate": 1, "horizon": 6, "trace": 0.5},
        {"bins": {"step": [1, 3]}, "tiles": [{"columns": ["x", "step"]}], "intercept": False},
        {"interactions": [["x", "place"]], "standardize": False},
    ],
)
def test_the_rest_of_a_fit_works_as_on_the_narrow_path(options):
    log = LOG.with_columns(stop=(pl.col("step") + 1) * 1.5)
    options = WIDE | options | {"by": ["shift"], "tolerance": 1e-8}
    wide = hftd.fit(log, **options)
    narrow = hftd.fit(log, **options | {"method": "lstd"})
    assert wide.coefficients == pytest.approx(narrow.coefficients, abs=1e-5)
    for ours, theirs in zip(wide.sites + wide.groups, narrow.sites + narrow.groups, strict=True):
        for name in ("start_value", "start_value_se", "mean_return_se", "excess_se"):
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=0.01)
    assert [own.rows for own in wide.calibration] == [own.rows for own in narrow.calibration]


@pytest.mark.parametrize("cluster", [None, "week"])
def test_resampled_errors_are_the_exact_ones_on_average(cluster):
    log = LOG.with_columns(week=pl.col("episode") % 100)
    options = WIDE | {"cluster": cluster}
    exact = hftd.fit(log, **options | {"method": "lstd"}).predict(log[::40]).standard_errors
    fits = [hftd.fit(log, **options, seed=seed) for seed in range(12)]
    ratios = np.array([np.square(own.predict(log[::40]).standard_errors / exact) for own in fits])
    # Each is about χ² with 32 degrees, over 32, and widened by t₃₂/z.
    ratios /= (2.037 / 1.96) ** 2
    assert ratios.std() == pytest.approx(np.sqrt(2 / 32), rel=0.25)
    by_fit = ratios.mean(axis=1)
    assert abs(by_fit.mean() - 1) < 3 * by_fit.std(ddof=1) / np.sqrt(len(fits))


def test_sets_without_a_solve_of_their_own_get_resampled_errors(monkeypatch):
    solved = hftd.fit(LOG, **WIDE)
    monkeypatch.setattr("hftd.inference.sensitivity.MOST_SOLVED_SETS", 2)
    largest, *others = zip(hftd.fit(LOG, **WIDE).sites, solved.sites, strict=True)
    assert largest[0].start_value_se == pytest.approx(largest[1].start_value_se, rel=0.01)
    for resampled, exact in others:
        assert resampled.start_value_se != exact.start_value_se
        assert resampled.start_value_se == pytest.approx(exact.start_value_se, rel=3 / 8)


def test_columns_that_take_turns_give_the_same_errors(monkeypatch):
    together = hftd.fit(LOG, **WIDE, tolerance=1e-5)
    monkeypatch.setattr(krylov, "NUMBERS_AT_ONCE", 3 * together.features)
    in_turns = hftd.fit(LOG, **WIDE, tolerance=1e-5)
    assert in_turns.exchanges > 2 * together.exchanges
    errors = [
        [*own.predict(LOG).standard_errors, *(site.excess_se for site in own.sites)]
        for own in (in_turns, together)
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.01)


def test_the_holdout_scores_the_exact_shared_and_own_models():
    log = random_log(1, episodes=400)
    result = hftd.fit(log, **WIDE | {"gamma": 1}, holdout="episode>=300", tolerance=1e-8)
    training = log.filter(pl.col("episode") < 300)
    for row in result.holdout.sites:
        at_site = pl.col("site") == row.name
        held = log.filter(at_site, pl.col("episode") >= 300)
        returns = held.select(pl.col("reward").cum_sum(reverse=True).over("episode"))["reward"]
        for error, rows in ((row.shared, training), (row.own, training.filter(at_site))):
            effects = ExactFit(rows, gamma=1, ridge=3).coefficients
            values = [
                effects["intercept"]
                + effects["x"] * x
                + sum(
                    effects.get(name, 0)
                    for name in (f"unit={u}", f"place={p}", f"place={p}:shift={s}")
                )
                for x, u, p, s in held.select("x", "unit", "place", "shift").rows()
            ]
            assert error == pytest.approx(
                np.sqrt(np.mean((returns.to_numpy() - values) ** 2)), rel=1e-5
            )


def test_a_site_that_differs_gets_its_personalised_model_also_from_a_folder(tmp_path):
    different = pl.col("site") == "s1"
    log = LOG.with_columns(reward=pl.col("reward") + 20 * different)
    result = hftd.fit(log, **WIDE, holdout=0.3, out=tmp_path / "model")
    row = result.holdout.sites[1]
    assert row.sharing == "hurts"
    assert row.personalized < (row.own + row.shared) / 2
    rows = log.filter(different)
    own, shared = (
        hftd.predict(tmp_path / "model", rows, personalized=flag) for flag in (True, False)
    )
    assert (own.values - shared.values).mean() > 20
    assert np.array_equal(shared.low, result.predict(rows).low)


def test_local_steps_carry_news_through_long_episodes(monkeypatch):
    log = mountain_car(sites=2, episodes=15)
    tiles = [MOUNTAIN_CAR["tiles"][0] | {"tiles": 20, "tilings": 4}]
    options = MOUNTAIN_CAR | {"tiles": tiles}
    exact = hftd.fit(log, **options, method="lstd").predict(log, raw=True).values

    def gap(local_steps):
        effort = Effort(0, most_exchanges=25, window=48, local_steps=local_steps)

        def chosen(accuracy, *others):
            return effort if accuracy is Accuracy.MODEL else effort_for(accuracy, *others)

        monkeypatch.setattr(krylov, "effort_for", chosen)
        values = hftd.fit(log, **options, method="hftd-wide").predict(log, raw=True).values
        return np.linalg.norm(values - exact) / np.linalg.norm(exact)

    assert gap(True) < 0.01
    assert gap(False) > 0.1


def test_an_indefinite_system_is_refused_only_if_it_is_unstable(monkeypatch):
    monkeypatch.setattr(wide_system, "BLOCK_FEATURES", 0)
    log, options = random_case(3054)
    exact = ExactFit(log, **options)
    assert np.linalg.eigvalsh(exact.A + exact.A.T)[0] < 0 < exact.slowest_rate
    result = hftd.fit(log, **options, method="hftd-wide")
    assert exact.gap(result.predict(log, raw=True).values) < 1e-6

    # Each level leads to itself twice over, where the episodes are cut off.
    rows = [(n, 0, 1.0, n % 2, 0, 1.0) for n in range(40)]
    rows += [(n, 1, 3.0 if n % 2 else 0.1, n % 2, 0, 0.0) for n in range(40)]
    log = pl.DataFrame(rows, ["episode", "step", "x", "unit", "done", "reward"], orient="row")
    options = {"episode": "episode", "order": "step", "reward": "reward", "terminal": "done"}
    options |= {"gamma": 0.9, "categorical": ["unit"], "interactions": [["x", "unit"]]}
    result = hftd.fit(log, **options, centre=False, ridge=0.01, method="hftd-wide")
    assert "no answer, so it is not shown. TD is unstable" in result.warnings[0]


def test_values_that_nothing_determines_are_an_error():
    log, options = random_case(243)
    assert (
        "no answer, so it is not shown. TD is unstable"
        in hftd.fit(log, **options, method="lstd").warnings[0]
    )
    with pytest.raises(hftd.DivergenceError, match="episodes must terminate"):
        hftd.fit(
            LOG.with_columns(done=0), **WIDE | {"gamma": 1, "features": [], "interactions": []}
        )


def test_a_step_size_is_said_to_have_no_effect():
    result = hftd.fit(LOG, **WIDE, step_size=0.1)
    assert result.coefficients == hftd.fit(LOG, **WIDE).coefficients
    assert "--step-size has no effect" in result.warnings[0]


def test_a_site_without_transitions_changes_nothing():
    lone = LOG[:1].with_columns(site=pl.lit("idle"), done=pl.lit(0, pl.Int64))
    result = hftd.fit(pl.concat([LOG, lone]), **WIDE, personalize=True, tolerance=1e-9)
    assert result.coefficients == pytest.approx(ExactFit(LOG, **WIDE).coefficients, abs=1e-6)


def test_messages_grow_with_the_features_and_not_with_their_square(monkeypatch):
    exchange = LocalSites._exchange
    sizes = []

    def watched(self, batches):
        for name, parts in exchange(self, batches):
            sent = [to_message(query) for query in batches[name]]
            sent += self.sites[name].response(batches[name]).replies
            sizes.append(sum(np.size(value) for _, value in leaves(sent)))
            yield name, parts

    monkeypatch.setattr(LocalSites, "_exchange", watched)
    result = hftd.fit(random_log(0, episodes=3000, units=3000), **WIDE, holdout=0.2)
    assert result.features > 1500
    assert max(sizes) < 150 * result.features


@pytest.mark.parametrize("stop_after", [3, 12, 25])
def test_it_resumes_to_the_same_bits(tmp_path, monkeypatch, stop_after):
    LOG.write_csv(tmp_path / "log.csv")
    options = WIDE | {"ridge": "auto", "holdout": 0.2}
    monkeypatch.setattr(Checkpoint, "due", True)
    exchange = krylov.KrylovSolver._exchange
    made = []

    def counted(self, *arguments):
        made.append(None)
        if len(made) == stop_after + 1:
            raise KeyboardInterrupt
        exchange(self, *arguments)

    monkeypatch.setattr(krylov.KrylovSolver, "_exchange", counted)
    with pytest.raises(KeyboardInterrupt):
        hftd.fit(tmp_path / "log.csv", **options, out=tmp_path / "out")
    resumed = hftd.resume(tmp_path / "out")
    both_halves = len(made) - 1
    whole = hftd.fit(tmp_path / "log.csv", **options)
    assert resumed.to_dict() == whole.to_dict()
    assert len(made) - 1 == 2 * both_halves


def test_too_many_features_are_refused():
    rows = pl.select(reward=pl.int_range(130_000) % 7, x=pl.int_range(130_000) / 3)
    rows = rows.with_columns(y=pl.col("x") * 7919 % 1009, site=0, episode=0, step="x")
    tiles = [{"columns": ["x", "y"], "tiles": 1000, "tilings": 16}]
    with pytest.raises(hftd.InputError, match="features are more than the limit of 1,000,000"):
        hftd.fit(rows, **ROLES, tiles=tiles, gamma=0.5, ends="terminal", ridge=1)
