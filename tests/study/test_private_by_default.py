"""Studies with the defaults that once gave a site or a patient away, or changed the answer."""

import numpy as np
import polars as pl
import pytest
from curious import Curious, other_rewards, singled_out, smallest_difference
from decision_logs import EVALUATION, decision_log, numbers
from known import FLIGHTS, FLIGHTS_CONFIG, SMALL_FIT, command, leaves, small_log
from whole_study import DefaultStudy

import hftd
from hftd.protocol import fixed_point
from hftd.settings.table import read_toml
from hftd.site.description import NumberSums

ROLES = {"site": "site", "episode": "patient", "reward": "cost", "gamma": 1, "ends": "terminal"}
FIVE = ["a", "b", "c", "d", "e"]


def patients(sizes, seed=0):
    generator = np.random.default_rng(seed)
    count = sum(sizes)
    age = generator.normal(60, 10, count)
    return pl.DataFrame(
        {
            "site": np.repeat([f"site {place}" for place in range(len(sizes))], sizes),
            "patient": np.arange(count),
            "age": age,
            "ward": generator.choice(["x", "y", "z"], count),
            "cost": age / 10 + generator.normal(size=count),
        }
    )


def totals(study):
    """Every number that the coordinator gets by adding the sites' masked replies."""
    replies = [own.reply["masked"] for own in study.exchanges if own.reply["masked"]]
    sites = len(study.folders)
    for first in range(0, len(replies), sites):
        by_width = zip(*(own["integers"] for own in replies[first : first + sites]), strict=True)
        full, short = map(fixed_point.total, by_width)
        yield from map(float, fixed_point.to_fractions(full))
        yield from fixed_point.to_floats(short)


def is_among(number, seen):
    return bool(np.isclose(seen, number, rtol=1e-9, atol=0).any())


def test_three_sites_that_say_nothing_about_masks_are_masked(tmp_path):
    log = patients([40, 50, 60])
    study = DefaultStudy(tmp_path, log, **ROLES, features=["age"])
    result = study.serve()
    assert (result.deployment["secure"], result.sites) == (True, [])
    in_the_open = [
        value
        for own in study.exchanges
        for _, value in leaves(own.reply["parts"])
        if isinstance(value, float | np.ndarray)
    ]
    assert in_the_open == []
    assert is_among(log["cost"].sum(), list(totals(study)))


def test_init_makes_no_key_of_a_site(tmp_path):
    done = command(
        "study", "init", tmp_path / "study", "--sites", "a,b,c", "--config", FLIGHTS_CONFIG
    )
    assert "hftd study keygen" in done.stdout
    with_keys = [path for path in tmp_path.rglob("*.*") if b"PRIVATE" in path.read_bytes()]
    assert with_keys == [tmp_path / "study/certificates/server.key"]


@pytest.mark.parametrize("holders", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_sums_to_tune_a_ridge_on_do_not_lack_just_one_patient(holders, seed):
    log = patients([30, 30, 30], seed)
    five = [0, 1, 2, 3, 4] if holders == 1 else [0, 1, 30, 31, 60]
    log = log.with_columns(log["ward"].scatter(five, "burns"))
    study = Curious(log, **ROLES, features=["ward"], ridge="auto", seed=seed)
    study.run()
    moves, _, is_linear = study.dependence(other_rewards, directions=1)
    assert smallest_difference(moves[is_linear]) >= 5
    assert singled_out(moves[is_linear]) == []


@pytest.mark.parametrize("seed", range(20))
def test_the_sites_sizes_are_not_in_the_digits_of_a_sum_of_squares(seed):
    generator = np.random.default_rng(seed)
    parts = [generator.normal(60, 10, size).round(1) for size in (59, 137, 211)]
    sums = [NumberSums.of(values) for values in parts]
    total = sum(own.squares for own in sums)
    assert float(total) == pytest.approx(np.square(np.concatenate(parts)).sum(), rel=1e-14)
    assert total.denominator.bit_count() == 1
    # Nor does a quotient by the sizes go on beyond the last digit of a double.
    assert total.denominator < 2**45


@pytest.mark.parametrize("options", [{"features": ["age"]}, {"features": ["age"], "by": ["site"]}])
def test_no_total_is_a_sites_size_or_a_sum_over_the_sizes(tmp_path, options):
    sizes = np.array([59, 137, 211])
    study = DefaultStudy(tmp_path, patients(sizes), **ROLES, **options)
    study.serve()
    seen = list(totals(study))
    assert is_among(sizes.sum(), seen)
    for telltale in [*sizes, *(sizes.sum() - sizes), sizes @ sizes, (1 / sizes).sum()]:
        assert not is_among(telltale, seen)


@pytest.mark.parametrize("options", [{"method": "hftd-cv"}, {"weights": "sites"}])
def test_a_plan_that_shows_the_sizes_needs_each_sites_consent(tmp_path, options):
    log = patients([30, 40, 50])
    study = DefaultStudy(tmp_path, log, **ROLES, features=["age"], **options)
    assert "show_size" in hftd.study.preview(study.folders["site 0"]).refusal
    with pytest.raises(hftd.HftdError, match="show_size"):
        study.serve()
    for name in study.folders:
        study.set(name, show_size=True)
    assert study.serve().coefficients == pytest.approx(
        hftd.fit(log, **ROLES, features=["age"], **options).coefficients
    )


OF_ONE_SITE = {
    "the site": (pl.lit(0), {"features": ["age", "site"]}),
    "groups by site": (pl.lit(0), {"features": ["age"], "by": ["site"]}),
    "its wards": (pl.format("{} {}", "site", "ward"), {"features": ["age", "own"]}),
    "its flag": ((pl.col("site") == "site 1").cast(int), {"features": ["age", "own"]}),
    "its beds": (pl.col("site").str.tail(1).cast(int) * 70 + 90, {"features": ["age", "own"]}),
}


@pytest.mark.parametrize("case", OF_ONE_SITE)
def test_what_only_one_site_has_gets_no_figures_unless_it_agrees(tmp_path, case):
    column, options = OF_ONE_SITE[case]
    log = patients([60, 70, 80]).with_columns(own=column)
    study = DefaultStudy(tmp_path, log, **ROLES, **options)
    result = study.serve()
    assert list(result.coefficients) == ["intercept", "age"]
    assert [group.level for group in result.groups] in ([], ["(rare)"])
    assert any("too few episodes or sites" in warning for warning in result.warnings)
    assert result.mean_return == pytest.approx(log["cost"].mean())
    seen = list(totals(study))
    for keys in (["site"], ["site", "ward"]):
        assert not any(
            is_among(cost, seen) for cost in log.group_by(keys).agg(pl.sum("cost"))["cost"]
        )

    for name in study.folders:
        study.set(name, own_levels=True)
    agreed = study.serve("agreed")
    expected = hftd.fit(log, **ROLES, **options)
    assert agreed.coefficients == pytest.approx(expected.coefficients)
    assert [own.mean_return for own in agreed.groups] == pytest.approx(
        [own.mean_return for own in expected.groups]
    )


def test_two_columns_that_differ_by_one_site_are_refused(tmp_path):
    place = pl.col("site").str.tail(1).cast(int)
    log = patients([20] * 7).with_columns(
        north=pl.format("n{}", place < 3), state=pl.format("s{}", place < 4)
    )
    with pytest.raises(hftd.HftdError, match="'site 3': it refused, since some levels together"):
        DefaultStudy(tmp_path, log, **ROLES, features=["north", "state"]).serve()


@pytest.mark.parametrize("values", [(0, 1), ("no", "yes"), ("none", "sickle cell")])
def test_a_flag_on_four_patients_at_each_site_keeps_its_effect(tmp_path, values):
    log = patients([40] * 8)
    has_flag = log["patient"].to_numpy() % 40 < 4
    died = np.random.default_rng(1).random(len(log)) < np.where(has_flag, 0.9, 0.1)
    log = log.with_columns(flag=np.array(values)[has_flag.astype(int)], cost=died.astype(int))
    result = DefaultStudy(tmp_path, log, **ROLES, features=["flag"], by=["flag"]).serve()
    *_, effect = result.coefficients.values()
    assert effect == pytest.approx(died[has_flag].mean() - died[~has_flag].mean())
    assert effect > 0.7
    assert result.groups[1].difference == pytest.approx(effect)
    assert not any("too few" in warning for warning in result.warnings)


@pytest.mark.parametrize("digits", [0, 6])
def test_survival_at_small_sites_is_that_of_the_pooled_rows(tmp_path, digits):
    generator = np.random.default_rng(0)
    death, loss = (np.round(generator.exponential(mean, 240) + 0.5, digits) for mean in (14, 40))
    log = patients([12] * 20).with_columns(time=np.minimum(death, loss), died=death <= loss)
    options = {"site": "site", "episode": "patient", "stop": "time", "terminal": "died"}
    options |= {"rate": 1, "gamma": 1, "horizon": 24}
    result = DefaultStudy(tmp_path, log, **options).serve()
    expected = hftd.fit(log, **options)
    close = 1e-6 if digits == 0 else 1e-4
    assert result.mean_return == pytest.approx(expected.mean_return, rel=close)
    assert result.mean_return_se == pytest.approx(expected.mean_return_se, rel=10 * close)


@pytest.mark.parametrize("secure", [True, False])
def test_without_its_largest_site_a_study_has_no_result(tmp_path, secure):
    study = DefaultStudy(
        tmp_path, patients([20, 20, 20, 400]), **ROLES, features=["age"], secure=secure
    )
    study.offline.add("site 3")
    with pytest.raises(hftd.HftdError, match="lacks site 'site 3': it is not connected"):
        study.serve()
    assert not (tmp_path / "result/result.json").exists()
    assert study.exchanges == []


def figures(result):
    """All that a study has, apart from its cost and a calibration, whose outer bins are rare."""
    fields = result.to_dict()
    for name in (
        "sites",
        "exchanges",
        "bytes_sent",
        "lstd_bytes",
        "deployment",
        "calibration",
        "options",
    ):
        fields.pop(name, None)
    if fields.get("holdout"):
        fields["holdout"] = fields["holdout"]["groups"][-1]
    return {path: number for path, number in numbers(fields).items() if "/sites/" not in path}


MANY_STEPS = small_log(episodes=60, sites=FIVE)
NOTHING_RARE = {
    "one step": (patients([30, 40, 50, 60, 12]), ROLES | {"features": ["age", "ward"]}, 5),
    "a trace": (MANY_STEPS, SMALL_FIT, 6),
    "groups": (MANY_STEPS, SMALL_FIT | {"by": ["ward"]}, 6),
    "censored": (MANY_STEPS.remove(pl.col("episode") % 4 == 0, step=2), SMALL_FIT, 6),
    "holdout and ridge": (MANY_STEPS, SMALL_FIT | {"holdout": 0.3, "ridge": "auto"}, 9),
    "bins": (MANY_STEPS, SMALL_FIT | {"bins": {"x": 4}, "interactions": [["flag", "ward"]]}, 9),
    "horizon": (MANY_STEPS, SMALL_FIT | {"horizon": 3}, 7),
    "flights": (
        pl.read_csv(FLIGHTS).filter(pl.col("site").is_in(["AA", "AS", "MQ", "US", "VX"])),
        {key: value for key, value in read_toml(FLIGHTS_CONFIG).items() if key != "data"},
        6,
    ),
}


@pytest.mark.parametrize("case", NOTHING_RARE)
def test_five_sites_get_the_numbers_of_fit_in_few_exchanges(tmp_path, case):
    log, options, most_exchanges = NOTHING_RARE[case]
    study = DefaultStudy(tmp_path, log, **options)
    result = study.serve()
    expected = hftd.fit(log, **options)
    assert figures(result) == pytest.approx(figures(expected), rel=1e-6, abs=1e-9)
    assert result.warnings == expected.warnings
    assert result.exchanges == len(study.asked()) <= most_exchanges


def test_five_sites_get_the_values_of_evaluate(tmp_path):
    log = decision_log(200).with_columns(
        site=pl.format("site {}", pl.col("episode") % 5),
        episode=pl.format("{}{}", "site", "episode"),
    )
    found, expected = (
        DefaultStudy(tmp_path, log, **EVALUATION).serve(),
        hftd.evaluate(log, **EVALUATION),
    )
    for policy, known in zip(found.policies, expected.policies, strict=True):
        assert (policy.headline, policy.verdict) == (known.headline, known.verdict)
        assert numbers(policy.estimates) == pytest.approx(numbers(known.estimates), rel=1e-6)
        assert policy.difference_se == pytest.approx(known.difference_se, rel=1e-6)
