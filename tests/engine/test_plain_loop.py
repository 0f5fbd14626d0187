"""The compiled engine against a plain NumPy loop."""

from dataclasses import replace

import numpy as np
import pytest
from plain_loop import ENVIRONMENTS, check

from hftd.engine.engine import Engine
from hftd.environments.catalogue import environment_settings
from hftd.methods.catalogue import algorithm_named
from hftd.methods.schedule import LocalSteps, Schedule
from hftd.td.features import Features


@pytest.fixture(scope="module", params=ENVIRONMENTS)
def federation(request):
    return environment_settings(ENVIRONMENTS[request.param]).federation()


@pytest.mark.parametrize("sampling", ["iid", "markov"])
@pytest.mark.parametrize(
    "method", ["hftd", "fedtd", "hftd-cv", "scafflsa", "fedhsa", "scaffold", "local"]
)
def test_every_method(federation, method, sampling):
    check(federation, method, sampling)


@pytest.mark.parametrize(
    "method", ["hftd", "hftd-cv", "hftd-acv", "scafflsa", "fedhsa", "scaffold"]
)
def test_drawn_steps_partial_participation_decay_and_averaging(federation, method):
    drawn = LocalSteps(np.full(federation.agents, 2), np.full(federation.agents, 9))
    check(
        federation, method, "markov", local_steps=drawn, participation=0.6, hold=6.0, average=True
    )


@pytest.mark.parametrize("method", ["hftd", "hftd-cv"])
def test_traces_and_projection(federation, method):
    check(federation, method, "markov", trace=0.7, radius=0.2)


def test_more_steps_than_the_tape_holds():
    federation = environment_settings(ENVIRONMENTS["tabular"]).federation()
    check(
        federation,
        "hftd-cv",
        "markov",
        local_steps=LocalSteps.fixed(np.array([1500, 1, 700, 40])),
        step_size=0.002,
    )


def test_sparse_and_dense_tables_agree():
    sparse = environment_settings(ENVIRONMENTS["tiles"]).federation()
    dense = replace(sparse, features=Features.dense(sparse.features.to_array()))
    schedule = Schedule(
        algorithm_named("hftd"), "iid", 50, 0.02, LocalSteps.fixed(np.array([3, 9, 5]))
    )
    models = [Engine(own, schedule, 1).advance(np.array([50])) for own in (sparse, dense)]
    np.testing.assert_allclose(*models, atol=1e-12)
