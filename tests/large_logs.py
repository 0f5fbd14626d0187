"""A log that is large beside little memory and small batches, and a way to compare results."""

import numpy as np
import polars as pl
import pytest
from known import leaves

from hftd.logs import batches

ROLES = {"site": "site", "episode": "id", "order": "step", "reward": "reward", "terminal": "done"}
FIT = ROLES | {"gamma": 0.9, "features": ["x", "ward"]}
WIDE = {"categorical": ["unit"], "ridge": 3, "method": "hftd-wide", "tolerance": 1e-11, "trace": 0}
POLICIES = {"action": "drug", "propensity": "chance", "policy": {"all": "always:yes"}}
# What tells how the work was done, and not what came of it.
OF_THE_WORK = ("seconds", "bytes", "reading")


def stays(episodes=1500, sites=3, seed=0):
    """In random order. The first site has half of the rows, and a fifth of them are censored."""
    generator = np.random.default_rng(seed)
    lengths = generator.geometric(0.3, episodes)
    episode = np.repeat(np.arange(episodes), lengths)
    step = np.arange(len(episode)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    site = np.where(np.arange(episodes) % 2 | (sites > 9), np.arange(episodes) % sites, 0)[episode]
    x = generator.normal(size=episodes)[episode] + generator.normal(size=len(step))
    treated = generator.random(len(step)) < 0.5
    columns = {
        "site": np.char.add("s", site.astype(str)),
        "id": episode,
        "step": step,
        "x": x.round(3),
        "ward": generator.choice(["a", "b", "c"], len(step)),
        "unit": generator.integers(40, size=len(step)),
        "kind": generator.choice(["new", "old"], episodes)[episode],
        "day": generator.integers(30, size=episodes)[episode],
        "drug": np.where(treated, "yes", "no"),
        "chance": 0.5,
        "done": (step == lengths[episode] - 1) & (generator.random(episodes) < 0.8)[episode],
        "reward": (x + treated * x + site % 3 + generator.normal(size=len(step))).round(3),
    }
    return pl.DataFrame(columns).sample(fraction=1, shuffle=True, seed=seed)


def use_small_batches(patch=setattr):
    patch(batches, "MOST_ROWS", 700)


def figures(result):
    fields = dict(leaves(result.to_dict()))
    return {key: fields[key] for key in fields if not any(word in key for word in OF_THE_WORK)}


def _agree(one, other, relative):
    if isinstance(one, float) and isinstance(other, float):
        return one == pytest.approx(other, rel=relative, abs=relative)
    return one == other


def assert_agree(result, expected, apart_from=(), relative=1e-9):
    found, wanted = figures(result), figures(expected)
    assert found.keys() == wanted.keys()
    keys = [key for key in wanted if not any(word in key for word in apart_from)]
    differences = {
        key: (found[key], wanted[key])
        for key in keys
        if not _agree(found[key], wanted[key], relative)
    }
    assert not differences
