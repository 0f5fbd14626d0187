import gc
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from known import TWO_AGENTS

from hftd.runtime.allocator import reuse_freed_memory

# For the workers and the commands that they start: idle BLAS threads spin, and slow the others.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# On small tables, handing work to Polars' threads costs more than it saves.
os.environ["POLARS_MAX_THREADS"] = "1"
# Those commands share their bytecode, whatever the machine prefers.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# One worker runs all of these folders, so that two do not compile the same kernels side by side.
SIMULATING = {"engine", "environments", "methods", "paper", "problems", "simulate", "theory"}

settings.register_profile(
    "quick",
    max_examples=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file on one worker, where its tests share their fixtures."""
    for item in items:
        folder = item.path.parent.name
        group = "simulating" if folder in SIMULATING else f"{folder}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    """Spare the garbage collector the libraries' millions of lasting objects."""
    reuse_freed_memory()
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def two_agents(tmp_path_factory):
    """The configuration whose answers were computed apart from the project."""
    path = tmp_path_factory.mktemp("arrays") / "two.npz"
    np.savez(path, **TWO_AGENTS)
    return {
        "environment": {"kind": "arrays", "path": str(path), "gamma": 0.8},
        "training": {"local_steps": [2, 20], "step_size": 0.05, "rounds": 200},
    }
