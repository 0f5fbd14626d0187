"""A site of a rehearsal reads its share of a file as the whole file was read."""

import numpy as np
import polars as pl
import pyreadstat
import pytest
from known import SMALL_FIT
from log_files import CODED, pandas, saved

from hftd.logs.log_files import typed_files
from hftd.logs.reading import read_logs
from hftd.logs.site_shares import shares
from hftd.options.fit import FitOptions
from hftd.options.log_format import log_format

SITE = pl.col("site")


def in_spss(folder):
    log = CODED.with_columns(pl.col("done") + 1)
    labels = {
        "done": {1: "Alive", 2: "Dead"},
        "ward": {0: "b", 1: "c", 2: "café"},
        "step": {step: f"Visit {step + 1}" for step in CODED["step"]},
    }
    pyreadstat.write_sav(pandas(log), folder / "log", variable_value_labels=labels)
    return folder / "log", {"by": ["done"], "categorical": ["step"]}


def settled_by_other_sites(folder):
    """Only the north's dates show that the day comes first, and only its amounts have cents."""
    day = pl.when(SITE == "north").then(20).otherwise(9) - pl.col("step")
    thousands = pl.format("$1,{}", pl.col("episode") + 100)
    log = CODED.with_columns(
        step=pl.format("{}/{}/2024", day, pl.col("step") + 1),
        x=pl.when(SITE == "north").then(pl.format("({})", "x")).otherwise(thousands),
    )
    return saved(folder, log.write_csv()), {"recode": {"ward": {0: 1, 1: 0}}}


@pytest.mark.parametrize("written", [in_spss, settled_by_other_sites])
def test_each_site_gets_the_log_that_one_process_has(tmp_path, written):
    path, given = written(tmp_path)
    options = FitOptions.checked(SMALL_FIT | given)
    logs, _ = read_logs({"log": path}, log_format(options))
    files = list(typed_files({"log": path}, log_format(options)))
    by_site = shares(files, log_format(options), [log.name for log in logs])
    for log in logs:
        reading = by_site[log.name].write(tmp_path / log.name)
        at_site = log_format(options.model_copy(update=reading).without_site_column())
        (own,), _ = read_logs({log.name: tmp_path / log.name}, at_site)
        np.testing.assert_equal(own.content(), log.content())
        assert [group.levels for group in own.groups.values()] == [
            group.levels for group in log.groups.values()
        ]
