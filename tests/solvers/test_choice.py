"""Which method a fit uses."""

import pytest
from known import SMALL_FIT, small_log
from wide_cases import OPTIONS, random_log
from wide_logs import MOUNTAIN_CAR, mountain_car

import hftd
from hftd.reports.small_print import command_of

LOG = small_log()


def test_a_small_model_is_solved_at_once_and_says_so():
    result = hftd.fit(LOG, **SMALL_FIT, trace=0)
    assert (result.method, result.rounds, result.exchanges, result.gaps) == ("lstd", 1, 3, [1, 0])
    assert (result.features, result.ridge, result.terms) == (5, 0, [])
    assert "lstd (chosen automatically), solved at once" in result.summary(full=True)
    assert result.coefficients == pytest.approx(
        hftd.fit(LOG, **SMALL_FIT, method="hftd-cv").coefficients, rel=0.01
    )


@pytest.mark.parametrize("option", [{"rounds": 7}, {"tolerance": 0.01}, {"step_size": "auto"}])
def test_a_limit_on_training_leaves_an_exact_fit_exact(option):
    result = hftd.fit(LOG, **SMALL_FIT, **option, trace=0)
    assert (result.method, result.exchanges) == ("lstd", 3)


@pytest.mark.parametrize("option", [{"step_size": 0.01}, {"local_steps": 9}])
def test_an_option_that_shapes_local_steps_asks_for_rounds(option):
    named = hftd.fit(LOG, **SMALL_FIT, **option, method="hftd-cv", rounds=5)
    assert hftd.fit(LOG, **SMALL_FIT, **option, rounds=5, trace=0).gaps == named.gaps


@pytest.mark.parametrize(
    ("units", "options", "method"),
    [
        (60, {"ridge": 1}, "lstd"),
        (60, {"ridge": 1, "local_steps": 2000, "rounds": 2}, "hftd-cv"),
        (3000, {"ridge": 1}, "hftd-wide"),
        (3000, {"ridge": 1, "local_steps": 50, "rounds": 2}, "hftd-wide"),
    ],
)
def test_under_a_ridge_the_width_decides(units, options, method):
    log = random_log(0, episodes=2000, units=units)
    assert hftd.fit(log, **OPTIONS, **options, gamma=0.9).method == method


def test_long_episodes_without_a_discount_take_one_round():
    options = MOUNTAIN_CAR | {"ridge": 0, "tiles": [{"columns": ["position", "velocity"]}]}
    result = hftd.fit(mountain_car(sites=2, episodes=10), **options)
    assert (result.rounds, result.converged) == (1, True)


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({}, "--gamma 0.9"),
        ({"rounds": 7}, "--rounds 7"),
        ({"method": "hftd-cv"}, "--method hftd-cv"),
    ],
)
def test_the_reports_command_and_the_stored_options_repeat_the_choice(tmp_path, options, ending):
    result = hftd.fit(LOG, **SMALL_FIT, **options, out=tmp_path / "out")
    assert command_of(result).endswith(ending)
    assert hftd.fit(LOG, config=tmp_path / "out/config.toml").to_dict() == result.to_dict()


def test_mistakes_are_named():
    with pytest.raises(hftd.InputError, match="needs a --ridge"):
        hftd.fit(LOG, **SMALL_FIT, method="hftd-wide")
    with pytest.raises(hftd.InputError, match="Did you mean 'auto'"):
        hftd.fit(LOG, **SMALL_FIT, method="atuo")
    with pytest.raises(hftd.InputError, match="'ridge' is -1, but it must be"):
        hftd.fit(LOG, **SMALL_FIT, ridge=-1)
