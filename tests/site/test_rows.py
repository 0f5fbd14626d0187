"""A site's sums are the same however its episodes are cut into batches."""

import numpy as np
import polars as pl
import pytest
from decision_logs import FIT, decision_log
from hypothesis import given, settings
from hypothesis import strategies as st
from local_fit import pooled_sums, site_logs

from hftd.inference.estimate import mean_return
from hftd.inference.fitted import episode_sets, fit_model
from hftd.site.batches import HeldBatches
from hftd.site.rows import Rows
from hftd.site.site import Site

LOG = decision_log(episodes=60, lost=0.1)


@settings(max_examples=8)
@given(
    st.integers(2, 5), st.sampled_from([{}, {"trace": 0.5}, {"ridge": 3, "method": "hftd-wide"}])
)
def test_batches_give_the_model_and_the_mean_returns_of_the_whole(batches, options):
    options = FIT | {"by": ["tag"], "tolerance": 1e-10} | options
    pieces = {}
    for batch in range(batches):
        for log in site_logs(LOG.filter(pl.col("episode") % batches == batch), options):
            pieces.setdefault(log.name, []).append(Rows(log.name, lambda log=log: log))
    cut = pooled_sums(
        LOG, options, {name: Site([name], HeldBatches(rows)) for name, rows in pieces.items()}
    )
    whole = pooled_sums(LOG, options)

    np.testing.assert_allclose(fit_model(cut).model.theta, fit_model(whole).model.theta, atol=1e-8)
    for key, episodes in episode_sets(whole).items():
        in_batches = episode_sets(cut)[key]
        assert in_batches.episodes == episodes.episodes
        assert mean_return(in_batches).known_value == pytest.approx(
            mean_return(episodes).known_value
        )
