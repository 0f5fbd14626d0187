import pytest

from hftd.solvers import choice as occurring


@pytest.fixture
def small_block(monkeypatch):
    """So that most features of a small model lie outside the block, as in a wide one."""
    monkeypatch.setattr(occurring, "BLOCK_FEATURES", 10)
