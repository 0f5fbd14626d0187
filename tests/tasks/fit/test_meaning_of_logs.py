"""Small logs whose right results are known. "a:1" is a row in state a with reward 1."""

import polars as pl
import pytest
from known import ROLES

import hftd

NUMERIC = {"intercept": False, "standardize": False}


@pytest.fixture(params=[{"method": "hftd-cv"}, {"method": "lstd"}], ids=["hftd-cv", "lstd"])
def method(request):
    return request.param


def log(*sites, **columns):
    """Each site is a list of episodes like "a:1 b:2"."""
    rows = [
        (f"s{site}", episode, step, *row.split(":"))
        for site, episodes in enumerate(sites)
        for episode, text in enumerate(episodes)
        for step, row in enumerate(text.split())
    ]
    frame = pl.DataFrame(rows, ["site", "episode", "step", "state", "reward"], orient="row")
    return frame.with_columns(**{name: pl.Series(values) for name, values in columns.items()})


def fit(data, **options):
    ends = {} if "terminal" in options else {"ends": "terminal"}
    return hftd.fit(data, **{**ROLES, "features": ["state"], "gamma": 0.5, **ends, **options})


def assert_values(model, expected, method):
    values = hftd.predict(model, pl.DataFrame({"state": list(expected), "zero": 0})).values
    margin = 1e-6 if method == {"method": "lstd"} else 0.01 * max(expected.values())
    assert values.tolist() == pytest.approx(list(expected.values()), abs=margin)


CASES = {
    "a time limit is no ending": (log(["a:1 a:1 a:1"]), {"ends": "censored"}, {"a": 2}),
    "the last reward counts": (log(["a:0 b:10"]), {}, {"a": 5, "b": 10}),
    "one-row episodes": (log(["a:2", "a:4"]), {}, {"a": 3}),
    "both flags set": (
        log(["a:1"], end=[1], cut=[1]),
        {"terminal": "end", "truncated": "cut"},
        {"a": 1},
    ),
    "reward and state stay aligned": (log(["a:1 b:2"]), {}, {"a": 2, "b": 2}),
    "unequal lengths": (log(["a:1", "a:1 a:1 a:1"]), {}, {"a": 4 / 3}),
    "large features": (log(["1000:1"]), {}, {1000: 1}),
    "a truncated episode among terminal ones": (
        log(["a:1 a:9", "a:1"], cut=[0, 1, 0]),
        {"truncated": "cut"},
        {"a": 4 / 3},
    ),
    "a censored last row needs no reward": (log(["a:1 a:"]), {"ends": "censored"}, {"a": 2}),
    "durations": (log(["a:0 b:8"], time=[2, 1]), {"duration": "time"}, {"a": 2, "b": 8}),
    "the file's order does not matter": (
        log(["a:0 b:10", "b:10"]).reverse(),
        {},
        {"a": 5, "b": 10},
    ),
    "episode numbers repeat across sites": (log(["a:2"], ["b:4"]), {}, {"a": 2, "b": 4}),
    "flags alone can end episodes": (
        log(["a:0 b:10 a:0 b:6"], end=[0, 1, 0, 1]),
        {"terminal": "end", "episode": None},
        {"a": 4, "b": 8},
    ),
    "no discount": (log(["a:1 b:2"]), {"gamma": 1}, {"a": 3, "b": 2}),
    "dropping episodes with gaps": (log(["a:2", "a:9 a:"]), {"missing": "drop-episodes"}, {"a": 2}),
    "imputing the pooled mean": (
        log(["1:1", "3:3"], [":2"]),
        {"missing": "impute"},
        {1: 1, None: 2},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_values(case, method):
    data, options, expected = CASES[case]
    assert_values(fit(data, **options, **method), expected, method)


@pytest.mark.parametrize(("weights", "value"), [("transitions", 2), ("sites", 4)])
@pytest.mark.parametrize("local_steps", [None, 1, 7, 500])
def test_weights(weights, value, local_steps, method):
    model = fit(log(["a:0"] * 3, ["a:8"]), weights=weights, local_steps=local_steps, **method)
    assert_values(model, {"a": value}, method)


def test_scaling_is_saved(tmp_path, method):
    fit(log(["100:1", "300:5"]), out=tmp_path / "model", **method)
    assert_values(tmp_path / "model", {200: 3}, method)


def test_a_step_that_diverges_is_an_error_unless_no_step_is_taken():
    with pytest.raises(hftd.DivergenceError, match="diverged"):
        fit(log(["1000:1"]), step_size=0.1, **NUMERIC)
    assert_values(
        fit(log(["1000:1"]), step_size=0.1, method="lstd", **NUMERIC), {1000: 1}, {"method": "lstd"}
    )


def test_an_all_zero_feature_is_named(method):
    model = fit(log(["a:2", "a:4"], zero=[0, 0]), features=["state", "zero"], **method)
    assert_values(model, {"a": 3}, method)
    assert any("zero" in warning for warning in model.warnings)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (
            log(["1:1 2:0"]),
            {"ends": "censored", "gamma": 0.9, **NUMERIC},
            "TD is unstable on these data",
        ),
        (log(["a:1 a:1"]), {"ends": "censored", "gamma": 1}, "episodes must terminate"),
        (log(["a:1"], ["a:1 a:"]), {}, r"log.csv, row 4, site 's1', .*column 'reward'.* missing"),
        (log(["1:1 :1"]), {}, r"log.csv, row 3, site 's0', .*column 'state'.* missing"),
        (
            log(["a:1", "a:1 a:1"], end=[1, 1, 0]),
            {"terminal": "end"},
            "episode '1'.* rows after it",
        ),
        (log(["a:1", "a:2"]), {"ends": "censored"}, "no transitions"),
        (log(["a:1 a:1"], step=[0, 0]), {}, "row 3.*'step' is repeated, first seen at .*row 2"),
        (log(["a:1"]), {"ends": None}, "Say how episodes end"),
        (log(["a:1"]), {"reward": "rewards"}, "no column 'rewards'. Did you mean 'reward'"),
        (log(["a:1 a:1"], time=[-1, 1]), {"duration": "time"}, "duration is negative"),
        (log(["a:1"]), {"local_steps": 0}, "'local_steps' is 0"),
    ],
)
def test_errors_name_the_cause(tmp_path, data, options, message, method):
    data.write_csv(tmp_path / "log.csv")
    with pytest.raises(hftd.HftdError, match=message):
        fit(tmp_path / "log.csv", out=tmp_path / "model", **options, **method)
    assert not (tmp_path / "model").exists()


def test_an_empty_site_is_named(method):
    model = fit(log(["a:1 a:1"], ["a:5"]), ends="censored", **method)
    assert_values(model, {"a": 2}, method)
    assert "no transitions" in model.warnings[0]
    assert "s1" in model.warnings[0]
    assert model.censored_rows == 2


def test_a_level_not_seen_in_training(method):
    with pytest.raises(hftd.InputError, match="column 'state': the level 'c' was not seen"):
        hftd.predict(fit(log(["a:1 b:2"]), **method), pl.DataFrame({"state": ["a", "c"]}))


@pytest.mark.parametrize("name", ["fedhsa", "scafflsa", "hftd"])
def test_with_equal_steps_the_other_methods_reach_the_pooled_value(name):
    model = fit(log(["a:0"] * 3, ["a:8"]), method=name, local_steps=5)
    assert model.converged
    assert_values(model, {"a": 2}, None)


@pytest.mark.parametrize(("name", "value"), [("fedhsa", 2), ("scafflsa", 0.8)])
def test_with_unequal_steps_scafflsa_weighs_sites_by_them_and_fedhsa_does_not(name, value):
    """The sites have weights 3 and 1, and take 3 steps and 1."""
    assert_values(fit(log(["a:0"] * 3, ["a:8"]), method=name), {"a": value}, None)
