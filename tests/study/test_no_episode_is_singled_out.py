"""Logs and options are drawn, and all that the coordinator sees is searched by linear algebra."""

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
from hypothesis import assume, given, settings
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


def leaks(study, change):
    moves, queries, is_linear = study.dependence(change)
    behind = episodes_behind(moves)
    found = {f"{query} rests on few" for query in queries[(behind > 0) & (behind < 5)]}
    if smallest_difference(moves[is_linear]) < 5:
        found.add("a difference rests on few")
    return found | {f"episode {episode}" for episode in singled_out(moves[is_linear])}


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    model=st.sampled_from(MODELS),
    extra=st.sampled_from(EXTRAS),
    longest=st.sampled_from([1, 6]),
    censored=st.sampled_from([0.0, 0.2]),
    pays_at_end=st.booleans(),
)
def test_no_total_or_combination_of_totals_shows_an_episode(
    seed, model, extra, longest, censored, pays_at_end
):
    study = Curious(drawn_log(seed, longest, censored, pays_at_end), **ROLES | model | extra)
    try:
        study.run()
    except hftd.HftdError:
        assume(False)
    assert leaks(study, other_rewards) == set()
    if "age" in model["features"]:
        assert leaks(study, other_ages) == set()


@pytest.mark.parametrize("extra", [{}, {"ridge": "auto"}])
def test_that_search_finds_the_patients_that_no_min_cell_protects(extra):
    study = Curious(drawn_log(0, 1, 0, False), min_cell=1, **ROLES, features=["ward"], **extra)
    study.rules = ...
