import os

import pytest

from hftd.study.flower.processes import QUIET

os.environ.update(QUIET)


@pytest.fixture(autouse=True)
def needs_flower():
    pytest.importorskip("flwr")
