"""The coordinator against sites that are watched, forgetful or limited in time."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from known import SMALL_FIT, leaves, small_log

import hftd
from hftd.logs.reading import read_logs
from hftd.options.fit import FitOptions
from hftd.protocol.local_sites import LocalSites
from hftd.protocol.messages import to_message
from hftd.site.rounds.step import Step
from hftd.site.site import Site
from hftd.storage.jobs import Resources
from hftd.tasks.fit.task import FIT
from hftd.tasks.log_task import log_format


class Watched(LocalSites):
    """Records every answer."""

    def __init__(self, data, **options):
        self.options = FitOptions.checked(SMALL_FIT | {"method": "hftd-cv"} | options)
        logs, _ = read_logs({"": data}, log_format(self.options))
        super().__init__({log.name: Site.holding(log) for log in logs})
        self.answers = []
        self.corrections = []

    def fit(self, seconds=None):
        return FIT.run(self, self.options, Resources(), seconds).result

    def _exchange(self, batches):
        query = next(iter(batches.values()))[0]
        round_number = query.round_number if isinstance(query, Step) else None
        for name, parts in super()._exchange(batches):
            self.answers += zip(batches[name], parts, strict=True)
            yield name, parts
        if round_number:
            self.corrections.append({n: site.memory.correction for n, site in self.sites.items()})


def pooled_start_value():
    return pytest.approx(hftd.fit(small_log(), **SMALL_FIT, method="lstd").start_value, rel=1e-3)


def outline(episodes, **options):
    """The place and the shape of each value that left a site."""
    sites = Watched(small_log(episodes=episodes), rounds=3, **options)
    sites.fit()
    return [
        (query.name, path, np.shape(value))
        for query, part in sites.answers
        for path, value in leaves(to_message(part))
        # A personalised model has a number for each feature, or is left out.
        if (path, np.shape(value)) not in [(".correction", ()), (".correction", (7,))]
    ]


@pytest.mark.parametrize("method", ["hftd-cv", "hftd", "fedhsa"])
def test_nothing_that_leaves_a_site_grows_with_its_rows(method):
    options = {"method": method, "holdout": 0.3, "interactions": [["x", "flag"]], "local_steps": 40}
    few = outline(20, **options)
    assert ("describe", ".levels.ward[2]", ()) in few
    assert few == outline(200, **options)


def test_that_outline_would_show_a_value_per_episode():
    assert len(outline(20, cluster="episode")) < len(outline(30, cluster="episode"))


@pytest.mark.parametrize("method", ["lstd", "hftd-cv", "hftd", "fedtd", "scafflsa", "fedhsa"])
@pytest.mark.parametrize("options", [{}, {"weights": "sites", "cluster": "episode"}])
def test_the_model_needs_only_totals(method, options):
    class TotalsOnly(Watched):
        def _collect(self, batches):
            return replace(super()._collect(batches), per_site={})

    options = options | {"method": method, "rounds": 25}
    blind = TotalsOnly(small_log(), **options).fit()
    full = hftd.fit(small_log(), **SMALL_FIT | options)
    assert blind.sites == []
    own = {"errors": {"sites"}}
    assert blind.model.model_dump(exclude=own) == full.model.model_dump(exclude=own)
    assert blind.start_value_se == full.start_value_se
    assert blind.calibration == full.calibration


def test_a_site_that_loses_its_memory_makes_all_corrections_start_again():
    class Forgetful(Watched):
        def begin_round(self):
            if len(self.corrections) == 3:
                self.sites["west"].memory = None

    sites = Forgetful(small_log())
    result = sites.fit()
    assert np.any(sites.corrections[3]["north"])
    assert not np.any(list(sites.corrections[4].values()))
    assert result.converged
    assert result.start_value == pooled_start_value()


def test_a_time_budget_reaches_the_pooled_solution():
    sites = Watched(small_log(), tolerance=0.005)
    result = sites.fit(seconds=0.005)
    counts = {part.steps for query, part in sites.answers if query.name == "step"}
    assert len(counts) > 2
    assert result.converged
    assert result.gaps[-1] <= 0.005


def test_a_time_budget_asks_for_rounds_if_no_method_is_named():
    assert Watched(small_log(), method="auto").fit(seconds=0.002).method == "hftd-cv"


def test_a_wide_fit_keeps_to_a_time_budget_with_any_number_of_steps(monkeypatch):
    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 0)
    sites = Watched(small_log(), method="hftd-wide", ridge=2, local_steps=10**10)
    result = sites.fit(seconds=0.002)
    assert result.converged
    exact = hftd.fit(small_log(), **SMALL_FIT, ridge=2, trace=0)
    assert result.start_value == pytest.approx(exact.start_value, rel=1e-3)


def test_pooled_spreads_keep_their_digits_far_from_zero():
    log = small_log().with_columns(x=pl.col("x") + 1e11 + 40 * (pl.col("site") == "west"))
    term = hftd.fit(log, **SMALL_FIT, method="lstd").model.design.terms[1]
    assert term.scale == pytest.approx((log["x"] - 1e11).std(ddof=0), rel=1e-5)
