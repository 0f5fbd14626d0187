"""What `docs/architecture.md` shows how to add works as it says."""

import numpy as np
import polars as pl
import pytest
from decision_logs import EVALUATION, FIT, decision_log
from documented import extra_length, reward_by_level
from local_fit import pooled_sums
from whole_study import WholeStudy

import hftd

LOG = decision_log(episodes=100)


def test_the_new_solver_fits():
    direct = hftd.fit(LOG, **FIT, by="tag", holdout=0.2, trace=0)
    new = hftd.fit(LOG, **FIT, by="tag", holdout=0.2, method="gmres")
    assert new.method == "gmres"
    assert new.coefficients == pytest.approx(direct.coefficients)
    for one, other in zip([*new.sites, *new.groups], [*direct.sites, *direct.groups], strict=True):
        assert one.excess_se == pytest.approx(other.excess_se)
    assert new.holdout.groups[-1].shared == pytest.approx(direct.holdout.groups[-1].shared)


def test_the_new_solver_evaluates():
    direct = hftd.evaluate(LOG, **EVALUATION, trace=0).policy_frame()
    new = hftd.evaluate(LOG, **EVALUATION, trace=0, method="gmres").policy_frame()
    for column in ("value", "value_se", "difference", "difference_se"):
        np.testing.assert_allclose(new[column], direct[column])


def test_the_new_solver_works_under_masks(tmp_path):
    pytest.importorskip("flwr")
    result = WholeStudy(tmp_path, LOG, **FIT, method="gmres").serve()
    assert result.start_value_se == pytest.approx(hftd.fit(LOG, **FIT, trace=0).start_value_se)


def test_the_new_estimate_has_the_error_of_its_closed_form():
    episodes = LOG.group_by("site", "episode").agg(pl.len(), pl.first("tag"))
    lengths = episodes["len"].to_numpy().astype(float)
    chosen = (episodes["tag"] == 3).to_numpy()

    def influences(members):
        count = members.sum()
        return members * (lengths - lengths[members].mean()) / np.sqrt(count * (count - 1))

    value, error = extra_length(pooled_sums(LOG, FIT | {"gamma": 1, "by": ["tag"]}), "tag", "3")
    assert value == pytest.approx(lengths[chosen].mean() - lengths.mean())
    assert error == pytest.approx(np.linalg.norm(influences(chosen) - influences(lengths > 0)))


def test_the_new_sum_adds_up_over_sites_with_other_levels():
    log = LOG.filter((pl.col("site") != "north") | (pl.col("state") != "b"))
    expected = dict(log.group_by("state").agg(pl.sum("reward")).rows())
    assert reward_by_level(pooled_sums(log, FIT).sites, "state") == pytest.approx(expected)
