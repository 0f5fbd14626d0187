"""The coordinator against sites that are watched, silent or limited in time."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from known import SMALL_FIT, small_log

import hftd
from hftd.fitting.coordinator import coordinate
from hftd.fitting.local_sites import LocalSites
from hftd.fitting.site import Site
from hftd.logs.options import FitOptions
from hftd.logs.reading import read_logs
from hftd.storage.checkpoints import Checkpoint


class Watched(LocalSites):
    """Records every exchange, and loses the replies of "west" in the given rounds."""

    def __init__(self, data, options, lost=()):
        super().__init__(
            [Site(log, options) for log in read_logs({"": data}, options)[0]], ThreadPoolExecutor(1)
        )
        self.lost, self.rounds, self.replies = lost, [], []

    def ask(self, query, setup, requests, check):
        if query == "step":
            self.rounds.append(
                {name: dict(r, correction=r["correction"].copy()) for name, r in requests.items()}
            )
        for name, reply in super().ask(query, setup, requests, check):
            self.replies.append((query, reply))
            if not (query == "step" and name == "west" and len(self.rounds) in self.lost):
                yield name, reply


def test_nothing_that_leaves_a_site_grows_with_its_rows():
    options, shapes = FitOptions.checked(SMALL_FIT | {"holdout": 0.3, "rounds": 3}), []
    for episodes in (20, 200):
        sites = Watched(small_log(episodes=episodes), options)
        coordinate(sites, options, Checkpoint())
        shapes.append(
            [
                (query, key, np.shape(value))
                for query, reply in sites.replies
                for key, value in reply.items()
            ]
        )
    assert shapes[0] == shapes[1]


def test_a_lost_reply_leaves_its_correction_alone_and_the_fit_still_converges():
    options = FitOptions.checked(SMALL_FIT)
    sites = Watched(small_log(), options, lost=(3, 4))
    result = coordinate(sites, options, Checkpoint())
    west, north = (
        [requests[name]["correction"].tolist() for requests in sites.rounds]
        for name in ("west", "north")
    )
    assert west[1] != west[2] == west[3] == west[4] != west[5]
    assert north[2] != north[3]
    assert result.start_value == pytest.approx(
        hftd.fit(small_log(), **SMALL_FIT, method="lstd").start_value, rel=1e-3
    )


def test_a_time_budget_reaches_the_pooled_solution():
    options = FitOptions.checked(SMALL_FIT | {"tolerance": 0.005})
    sites = Watched(small_log(), options)
    result = coordinate(sites, options, Checkpoint(), seconds=0.005)
    counts = {reply["steps"] for query, reply in sites.replies if query == "step"}
    assert len(counts) > 2
    assert result.converged
    assert result.gaps[-1] <= 0.005
