import pytest


@pytest.fixture
def small_block(monkeypatch):
    """So that most features of a small model lie outside the block, as in a wide one."""
    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 10)
