"""Each part of a schedule, with each method, against the plain NumPy loop."""

import numpy as np
import pytest
from plain_loop import ENVIRONMENTS, check

from hftd.environments.catalogue import environment_settings
from hftd.methods.compression import Compression
from hftd.methods.robustness import Aggregation, Corruption
from hftd.methods.schedule import Delays, LocalSteps

AGENTS = 9
METHODS = ["hftd", "fedtd", "hftd-cv", "hftd-acv", "scafflsa", "fedhsa", "scaffold"]
GARNET = {"kind": "garnet", "agents": AGENTS, "features": 11, "weights": [*range(1, AGENTS + 1)]}
EVERYONE = np.ones(AGENTS, int)
PARTS = {
    "top-k": {"compression": Compression(kind="top-k", k=3)},
    "top-k with feedback": {"compression": Compression(kind="top-k", k=3, feedback=True)},
    "sign with feedback": {"compression": Compression(kind="sign", feedback=True)},
    "quantize": {"compression": Compression(kind="quantize", bits=3)},
    "fixed delays": {"delays": Delays(np.arange(AGENTS), np.arange(AGENTS))},
    "drawn delays": {"delays": Delays(EVERYONE, 30 * EVERYONE)},
    "median": {"aggregation": Aggregation(kind="median"), "participation": 0.7},
    "trimmed mean": {"aggregation": Aggregation(kind="trimmed-mean", share=0.25)},
    "median of means": {"aggregation": Aggregation(kind="median-of-means", group_size=2)},
    "corrupted agents": {"corruption": Corruption(share=0.2, scale=3.0)},
    "personal models": {"personal_pull": 0.5, "average": True, "participation": 0.5},
    "step schedule": {"step_factor": lambda t: (1 + t / 3) ** -0.7},
    "chances": {"chances": np.linspace(0.02, 0.3, AGENTS), "average": True},
    "initial": {"initial": np.linspace(-1, 2, 11), "average": True},
}
ALL_AT_ONCE = {
    **PARTS["top-k with feedback"],
    **PARTS["drawn delays"],
    **PARTS["trimmed mean"],
    **PARTS["corrupted agents"],
    **PARTS["step schedule"],
    **PARTS["initial"],
    "personal_pull": 0.5,
    "chances": np.linspace(0.3, 1, AGENTS),
    "local_steps": LocalSteps(EVERYONE, 7 * EVERYONE),
    "trace": 0.5,
    "radius": 3.0,
}


@pytest.fixture(scope="module")
def federation():
    return environment_settings(GARNET).federation()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("part", PARTS)
def test_each_part_with_each_method(federation, part, method):
    check(federation, method, "iid", **PARTS[part])


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_all_parts_at_once(federation, method, compiled):
    check(federation, method, "markov", **ALL_AT_ONCE, compiled=compiled)


@pytest.mark.parametrize("method", ["hftd", "scaffold"])
@pytest.mark.parametrize(
    "part",
    ["quantize", "trimmed mean", "corrupted agents", "personal models", "step schedule", "chances"],
)
def test_parts_on_sparse_features(part, method):
    sparse = environment_settings(GARNET | {"features": 300, "active_features": 3}).federation()
    check(sparse, method, "markov", **PARTS[part])


@pytest.mark.parametrize("part", ["median", "trimmed mean", "median of means"])
def test_wild_messages_leave_no_trace_among_equal_agents(part):
    equal = environment_settings({"kind": "garnet", "agents": 12}).federation()
    check(equal, "hftd", "iid", **PARTS[part], corruption=Corruption(share=0.1, scale=1e30))


def test_late_agents_and_a_start_on_sparse_features():
    tiles = environment_settings(ENVIRONMENTS["tiles"]).federation()
    start = np.linspace(-1, 0, tiles.features.size)
    check(tiles, "hftd", "iid", initial=start, average=True)
    check(tiles, "hftd-cv", "iid", initial=start, delays=Delays(np.arange(3), np.arange(3) + 2))


@pytest.mark.parametrize(
    "parts",
    [{}, PARTS["chances"], {"participation": 0.5, "local_steps": ALL_AT_ONCE["local_steps"]}],
)
def test_tallies_count_what_the_loop_did(federation, parts):
    engine, loop = check(federation, "hftd", "iid", **parts)
    step_time, turn_time = np.random.default_rng(0).random((2, AGENTS))
    by_round = [
        (
            sum(steps.values()),
            len(steps),
            max((count * step_time[i] + turn_time[i] for i, count in steps.items()), default=0),
        )
        for steps in loop.tallies
    ]
    found = engine.tallies(np.array([5, 20]), step_time, turn_time)
    np.testing.assert_allclose(found.T, np.cumsum(by_round, axis=0)[[4, 19]])
