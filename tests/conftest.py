import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from known import TWO_AGENTS

# For the workers and the commands that they start: idle BLAS threads spin, and slow the others.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

settings.register_profile(
    "quick",
    max_examples=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def two_agents(tmp_path_factory):
    """The configuration whose answers were computed apart from the project."""
    path = tmp_path_factory.mktemp("arrays") / "two.npz"
    np.savez(path, **TWO_AGENTS)
    return {
        "environment": {"kind": "arrays", "path": str(path), "gamma": 0.8},
        "training": {"local_steps": [2, 20], "step_size": 0.05, "rounds": 200},
    }
