"""Logs and options are drawn, and all that the coordinator sees is searched by linear algebra."""

from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from curious import (
    Curious,
    episodes_behind,
    other_ages,
    other_rewards,
    singled_out,
    smallest_difference,
)
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import hftd

ROLES = {"site": "site", "episode": "patient", "order": "step", "reward": "cost"}
ROLES |= {"terminal": "done", "gamma": 1}
MODELS = [
    {"features": ["ward"]},
    {"features": ["ward", "wing", "flag", "age"]},
    {"features": ["stage", "age"]},
    {"features": ["ward", "stage"], "ridge": "auto"},
    {"features": ["wing", "flag"], "bins": {"score": [0.03, 0.1, 0.5, 0.95]}},
    {"features": ["wing", "stage"], "interactions": [["wing", "stage"]], "ridge": 1},
    {"features": ["wing", "age"], "interactions": [["wing", "age"]]},
    {"features": ["ward"], "ridge": 1, "method": "hftd-wide"},
]
POLICIES = {"action": "drug", "propensity": "chance", "policy": {"all": "always:yes"}}
EXTRAS = [{}, {"by": ["wing"]}, {"by": ["ward"]}, {"holdout": 0.3}, {"horizon": 4}, POLICIES]


def drawn_log(seed, longest, censored, pays_at_end, patients=30):
    """Wards of very unequal sizes lie in wings, and so do a few strays."""
    generator = np.random.default_rng(seed)
    rows = []
    for site in "abc":
        for patient in range(patients):
            ward = min(generator.geometric(0.45), 7)
            wing = ward % 2 if generator.random() < 0.97 else 1 - ward % 2
            length = generator.integers(1, longest + 1)
            ends = length == 1 or generator.random() > censored
            own = {"site": site, "patient": patient, "ward": f"w{ward}", "wing": f"wing {wing}"}
            own |= {"flag": int(generator.random() < 0.08), "age": generator.normal(60, 9)}
            own |= {"score": generator.random(), "chance": 0.5}
            for step in range(length):
                is_last = step == length - 1
                cost = generator.normal(10 + ward, 2) * (ends and is_last if pays_at_end else 1)
                stage = f"s{min(generator.geometric(0.6), 4)}"
                drug = str(generator.choice(["no", "yes"]))
                now = {"step": step, "stage": stage, "drug": drug, "done": int(ends and is_last)}
                rows.append(own | now | {"cost": cost})
    return pl.DataFrame(rows)


def leaks(study, change, apart=()):
    """What rests on fewer than five episodes, if the coordinator knows all features and weights.

    The totals of the queries that are kept `apart` are only looked at one by one.
    """
    moves, queries, is_linear = study.dependence(change)
    if change is other_ages:
        # A total that has unknown rewards too says nothing of an age.
        moves[study.moved_by_rewards()] = 0
    behind = episodes_behind(moves)
    found = {f"{query} rests on few" for query in queries[(behind > 0) & (behind < 5)]}
    is_linear &= [not query.startswith(apart) for query in queries]
    if smallest_difference(moves[is_linear]) < 5:
        found.add("a difference rests on few")
    return found | {f"episode {episode}" for episode in singled_out(moves[is_linear])}


def finished(study):
    """A study may refuse, as where no level is large enough to tune a ridge on."""
    with suppress(hftd.InputError):
        study.run()
    return study


WEIGHTED_BY_STEP = ("systems", "trace-evidence", "calibrate")
SEEDS = st.integers(0, 10**6)
DRAWN = settings(derandomize=True, deadline=None, phases=[Phase.generate])


@settings(DRAWN, max_examples=7)
@given(SEEDS, st.sampled_from(MODELS), st.sampled_from(EXTRAS))
def test_nothing_in_the_span_of_all_totals_shows_an_episode_of_one_step(seed, model, extra):
    study = finished(Curious(drawn_log(seed, 1, 0, False), **ROLES | model | extra))
    assert leaks(study, other_rewards) == set()
    if "age" in model["features"]:
        assert leaks(study, other_ages) == set()


@settings(DRAWN, max_examples=7)
@given(SEEDS, st.sampled_from(MODELS), st.sampled_from(EXTRAS[:-1]), st.booleans(), st.booleans())
def test_nor_one_of_many_steps(seed, model, extra, is_censored, chooses_trace):
    """Sums that weigh an episode's steps in other ways are a limit that the docs name."""
    options = ROLES | model | extra | {"trace": "auto" if chooses_trace else 0}
    study = finished(Curious(drawn_log(seed, 6, 0.2 * is_censored, False), **options))
    assert leaks(study, other_rewards, apart=WEIGHTED_BY_STEP) == set()


@pytest.mark.parametrize("model", MODELS[1:4])
def test_nor_its_age_or_what_it_pays_at_its_end(model):
    study = finished(Curious(drawn_log(1, 6, 0.2, True), **ROLES | model, trace=0))
    assert (
        leaks(study, other_ages if "age" in model["features"] else other_rewards, WEIGHTED_BY_STEP)
        == set()
    )


def test_nor_do_the_terms_that_auto_tries():
    log = drawn_log(0, 1, 0, False, patients=130)
    log = log.with_columns(pl.col("cost") + 12 * (6 * pl.col("score")).sin())
    study = Curious(log, **ROLES, features=["wing", "score"], auto=True)
    assert study.run().features > 8
    assert leaks(study, other_rewards) == set()


def test_that_search_finds_patients_where_min_cell_does_not_protect_them():
    log = drawn_log(0, 1, 0, False)
    study = finished(Curious(log, min_cell=1, **ROLES, features=["ward", "wing"], ridge="auto"))
    found = leaks(study, other_rewards)
    assert "a difference rests on few" in found
    assert any(each.startswith("episode") for each in found)
    assert any(each.startswith("moments") for each in found)
