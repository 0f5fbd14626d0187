"""Neither memory nor batches change a result, and nothing that was spilled is left."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from known import wait_for
from large_logs import FIT, POLICIES, WIDE, assert_agree, stays, use_small_batches

import hftd
from hftd.logs import batches, large_files
from hftd.runtime import memory, spill
from hftd.site.batches import HeldBatches

LOG = stays()
TIGHT = "1MB"
EXAMPLES = Path(hftd.__file__).parent / "examples"
WRITERS = {
    "log.parquet": lambda log, path: log.write_parquet(path, row_group_size=700),
    "log.arrow": pl.DataFrame.write_ipc,
    "log.csv": pl.DataFrame.write_csv,
    "log.jsonl": pl.DataFrame.write_ndjson,
    "log.csv.gz": lambda log, path: path.write_bytes(gzip.compress(log.write_csv().encode())),
}


def saved(folder, name="log.parquet", log=LOG):
    WRITERS[name](log, folder / name)
    return folder / name


@pytest.fixture
def spilled(monkeypatch, tmp_path):
    """The sizes of what has been spilled, into a folder of its own."""
    sizes = []
    write = spill.Spill.write
    monkeypatch.setattr(
        spill.Spill, "write", lambda self, array: sizes.append(array.nbytes) or write(self, array)
    )
    monkeypatch.setattr(spill, "KEPT_SHARE", 0.05)
    (tmp_path / "spill").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "spill"))
    return sizes


def open_files(folder, process="self"):
    links = [os.path.realpath(link) for link in Path(f"/proc/{process}/fd").iterdir()]
    return [link for link in links if link.startswith(str(folder))]


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_in_pieces_gives_the_same_fit(tmp_path, spilled, name):
    expected = hftd.fit(LOG, **FIT)
    assert not spilled
    assert_agree(hftd.fit(saved(tmp_path, name), **FIT, memory=TIGHT), expected, relative=0)
    assert spilled


def test_the_model_of_a_split_site_is_that_of_plain_numpy(tmp_path, monkeypatch, spilled):
    use_small_batches(monkeypatch.setattr)
    result = hftd.fit(saved(tmp_path), **FIT | {"features": ["x"]}, trace=0, memory=TIGHT)
    log = LOG.sort("id", "step")
    phi = np.column_stack([np.ones(log.height), log["x"]])
    goes_on = (log["id"] == log["id"].shift(-1)).fill_null(False).to_numpy()
    counted = phi * (goes_on | log["done"].to_numpy())[:, None]
    A = counted.T @ (phi - 0.9 * goes_on[:, None] * np.roll(phi, -1, axis=0))
    theta = np.linalg.solve(A, counted.T @ log["reward"].to_numpy())
    assert list(result.coefficients.values()) == pytest.approx(theta, rel=1e-10)


KINDS = {
    "groups": {"by": ["kind"]},
    "clusters": {"cluster": "day", "by": ["kind"], "trace": 0.5},
    "equal sites": {"weights": "sites"},
    "a holdout": {"holdout": "kind=new", "trace": 1},
    "a horizon": {"horizon": 4, "bins": {"x": 4}},
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_site_in_several_batches_gives_what_it_gives_in_one(monkeypatch, spilled, kind):
    whole = hftd.fit(LOG, **FIT | KINDS[kind])
    use_small_batches(monkeypatch.setattr)
    sizes = []
    total = HeldBatches.total
    monkeypatch.setattr(
        HeldBatches, "total", lambda self, summand: sizes.append(len(self)) or total(self, summand)
    )
    # Each batch draws for itself which episodes choose a shrinkage.
    drawn = ["personalized", "shrinkage", "sharing"]
    assert_agree(hftd.fit(LOG, **FIT | KINDS[kind], memory=TIGHT), whole, drawn)
    assert max(sizes) > 3


def test_a_wide_model_depends_neither_on_batches_nor_on_memory(monkeypatch, spilled):
    whole = hftd.fit(LOG, **FIT | WIDE)
    use_small_batches(monkeypatch.setattr)
    split = hftd.fit(LOG, **FIT | WIDE)
    assert split.coefficients == pytest.approx(whole.coefficients, abs=1e-8)
    assert split.start_value_se == pytest.approx(whole.start_value_se, rel=1e-3)
    assert_agree(hftd.fit(LOG, **FIT | WIDE, memory=TIGHT), split, relative=0)


def test_periods_in_several_batches(monkeypatch):
    whole = hftd.fit(config=EXAMPLES / "trial.toml")
    monkeypatch.setattr(batches, "MOST_ROWS", 100)
    split = hftd.fit(config=EXAMPLES / "trial.toml")
    assert split.coefficients == pytest.approx(whole.coefficients, rel=1e-9)
    assert (split.mean_return, split.mean_return_se) == pytest.approx(
        (whole.mean_return, whole.mean_return_se), rel=1e-9
    )
    for own, expected in zip(split.sites, whole.sites, strict=True):
        assert own.mean_return == pytest.approx(expected.mean_return, rel=1e-3)


def test_evaluate_learn_and_check(tmp_path, monkeypatch, spilled):
    whole = hftd.evaluate(LOG, **FIT | POLICIES)
    checked = hftd.check(whole, stays(seed=1))
    use_small_batches(monkeypatch.setattr)
    path = saved(tmp_path)
    split = hftd.evaluate(path, **FIT | POLICIES, memory=TIGHT)
    assert split.policies[0].estimates["td"] == pytest.approx(
        whole.policies[0].estimates["td"], rel=1e-9
    )
    assert split.policies[0].estimates_se["td"] == pytest.approx(
        whole.policies[0].estimates_se["td"], rel=0.1
    )
    assert_agree(split, hftd.evaluate(LOG, **FIT | POLICIES), relative=0)
    learning = FIT | {"action": "drug", "propensity": "chance"}
    assert_agree(
        hftd.learn(path, **learning, memory=TIGHT), hftd.learn(LOG, **learning), relative=0
    )
    assert_agree(hftd.check(whole, saved(tmp_path, log=stays(seed=1)), memory=TIGHT), checked)


@pytest.mark.parametrize("kind", ["groups", "clusters"])
def test_small_sites_that_share_a_batch_keep_their_own_figures(monkeypatch, kind):
    log = stays(episodes=330, sites=101)
    together = hftd.fit(log, **FIT | KINDS[kind])
    monkeypatch.setattr(batches, "MANY_SITES", 10**6)
    alone = hftd.fit(log, **FIT | KINDS[kind])
    assert_agree(together, alone)
    assert together.bytes_sent < alone.bytes_sent / 5


@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_predictions_in_batches_keep_the_files_order(tmp_path, spilled, name):
    model = hftd.fit(LOG, **FIT)
    path = saved(tmp_path, name)
    parts = list(hftd.predict_batches(model, path, memory=TIGHT))
    expected = model.predict(LOG)
    assert len(parts) > 1
    assert np.concatenate([part.values for part in parts]) == pytest.approx(expected.values)
    written = b"".join(part.to_csv(header=part is parts[0]) for part in parts)
    assert pl.read_csv(written)["id"].equals(LOG["id"])


@pytest.mark.parametrize(
    ("column", "cells", "last"),
    [("ward", ["1", "2", "3"], "X"), ("x", ["1,250", "2,500", "3,125"], "1,5")],
)
def test_a_late_cell_decides_how_the_earlier_pieces_are_read(tmp_path, column, cells, last):
    written = pl.Series(column, [*np.resize(cells, LOG.height - 1), last])
    path = saved(tmp_path, "log.csv", LOG.with_columns(written))

    def outcome(**options):
        try:
            return hftd.fit(path, **FIT, **options).coefficients
        except hftd.InputError as error:
            return str(error)

    assert outcome(memory=TIGHT) == outcome()


def test_an_error_names_its_row_and_leaves_nothing(tmp_path, spilled):
    rewards = LOG["reward"].scatter(LOG.height - 2, None)
    path = saved(tmp_path, "log.csv", LOG.with_columns(rewards, done=False).sort("id", "step"))
    with pytest.raises(hftd.InputError) as at_once:
        hftd.fit(path, **FIT | {"reward": "x", "features": ["reward"]})
    with pytest.raises(hftd.InputError) as in_pieces:
        hftd.fit(path, **FIT | {"reward": "x", "features": ["reward"]}, memory=TIGHT)
    assert str(in_pieces.value) == str(at_once.value)
    assert spilled
    assert not list((tmp_path / "spill").iterdir())
    assert not open_files(tmp_path / "spill")


def test_a_killed_process_leaves_nothing(tmp_path):
    code = (
        "import time, numpy; from hftd.runtime.spill import Spill\n"
        "kept = Spill(0).write(numpy.ones(1000)); time.sleep(60)"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment) as process:
        wait_for(lambda: open_files(tmp_path, process.pid), 30)
        process.send_signal(signal.SIGKILL)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_take_the_rows_is_named(tmp_path, monkeypatch, spilled):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "none"))
    with pytest.raises(hftd.StorageError, match=r"cannot be kept in .*none.* Set TMPDIR"):
        hftd.fit(LOG, **FIT, memory=TIGHT)


def test_the_default_is_half_of_the_tightest_limit(tmp_path, monkeypatch):
    (tmp_path / "own").write_text("0::/jobs/mine\n")
    (tmp_path / "jobs/mine").mkdir(parents=True)
    (tmp_path / "jobs/mine/memory.max").write_text("max\n")
    (tmp_path / "jobs/memory.max").write_text("50000000\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    assert memory.bytes_allowed(None) == 25_000_000
    assert memory.bytes_allowed("2GiB") == 2**31
    with pytest.raises(hftd.InputError, match="--memory is '2', but it must be a size"):
        memory.bytes_allowed("2")


def test_a_line_break_within_quotes_ends_no_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(large_files, "FEWEST_CHARACTERS", 5000)
    log = LOG.with_columns(pl.col("ward") + '\n"x"\n,')
    assert_agree(
        hftd.fit(saved(tmp_path, "log.csv", log), **FIT, memory=TIGHT), hftd.fit(log, **FIT)
    )
