import polars as pl
import pytest
from known import SMALL_FIT, small_log
from new_sum import RewardByLevel, reward_by_level

from hftd.tasks.jobs import log_format
from hftd.options.fit import FitOptions
from hftd.site.setup import Setup
from hftd.site.site import Site
from hftd.logs.reading import read_logs
from hftd.protocol.local_sites import LocalSites


def test_the_documented_query_works_in_one_process():
    log = small_log().filter((pl.col("site") != "north") | (pl.col("ward") != "b"))
    options = FitOptions.checked(SMALL_FIT)
    logs, _ = read_logs({"": log}, log_format(options))
    sites = LocalSites({own.name: Site.holding(own) for own in logs})
    sites.gather()
    sites.announce(Setup(options))
    expected = dict(log.group_by("ward").agg(pl.sum("reward")).rows())
    assert reward_by_level(sites, "ward") == pytest.approx(expected)
    _, by_site = sites.total_and_each(RewardByLevel("ward"), RewardByLevel("ward"))
    assert by_site["north"].names == ["c", "café"]
