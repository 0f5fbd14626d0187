import os
import signal
import sys

import numpy as np
import polars as pl
import pytest
from known import command, processes_mentioning, training, wait_for

import hftd

GRID = {"training.step_size": [0.1, "auto", 50], "environment.agents": [2, 5]}
SMALL = {"repeats": 3, "training": {"rounds": 100}}


def test_a_sweep_is_a_tidy_table_of_single_runs(tmp_path):
    result = hftd.sweep(SMALL, grid=GRID, out=tmp_path / "sweep")
    table = pl.read_parquet(tmp_path / "sweep/sweep.parquet")
    assert table.columns == [*GRID, "repeat", "error", "value_error", "diverged"]
    alone = hftd.run(SMALL, {"training.step_size": "auto", "environment.agents": 5})
    assert table[9:12]["error"].to_list() == alone.errors.tolist()
    assert (
        table["diverged"].to_list()
        == table["error"].is_null().to_list()
        == [False] * 12 + [True] * 6
    )
    assert "diverged" in result.warnings[-1]


def test_a_comparison_gives_every_method_the_same_samples(two_agents):
    result = hftd.compare(two_agents, step_sizes={"fedhsa": 40.0})
    rows = {row.method: row for row in result.methods}
    assert rows.pop("fedhsa").diverged
    assert {row.transitions for row in rows.values()} == {200 * 22}
    assert result.statistical_limit == pytest.approx(0.03013812)
    assert rows["hftd"].error == hftd.run(two_agents, {"repeats": 20}).error
    assert [rows[name].bytes_sent // (8 * 2) for name in ("hftd", "fedtd", "lstd")] == [
        200 * 5,
        200 * 4,
        8,
    ]


@pytest.mark.slow
def test_ray_gives_the_same_table_for_a_users_method_after_a_worker_is_killed(tmp_path):
    pytest.importorskip("ray")
    (tmp_path / "fatal.py").write_text(
        "import os, pathlib\n"
        "def policy(state):\n"
        "    victim = pathlib.Path(__file__).with_name('victim')\n"
        "    if victim.exists():\n"
        "        victim.rename(victim.with_name('killed'))\n"
        f"        os.kill(os.getpid(), {signal.SIGKILL.value})\n"
        "    return [0.25] * 4\n"
    )
    (tmp_path / "mine.py").write_text(
        "import hftd\n"
        "def halfway(server, mean):\n"
        "    server.theta += server.step_size * mean.direction / 2\n"
        "method = hftd.Method('mine', server_rule=halfway)\n"
    )
    config = tmp_path / "sweep.toml"
    config.write_text(
        'repeats = 2\n[environment]\nkind = "gymnasium"\nid = "FrozenLake-v1"\npolicy = '
        '"fatal:policy"\n[training]\nmethod = "mine.py:method"\n'
        "[sweep]\ntraining.step_size = [0.1, 0.2]\nenvironment.gamma = [0.5, 0.9]\n"
    )
    expected = hftd.sweep(config).table()
    (tmp_path / "victim").touch()
    environment = os.environ | {"HFTD_TEST": str(tmp_path)}
    done = command(
        "sweep",
        config,
        "--ray",
        "local",
        "--threads",
        1,
        "--out",
        tmp_path / "ray",
        env=environment,
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "killed").exists()
    assert pl.read_parquet(tmp_path / "ray/sweep.parquet").equals(expected)
    wait_for(lambda: not processes_mentioning(f"HFTD_TEST={tmp_path}"), 15)


def test_without_ray_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(hftd.InputError, match=r"hftd\[ray\]"):
        hftd.sweep(SMALL, grid=GRID, ray="local")


def test_a_curve_is_thinned_and_starts_at_the_initial_error():
    result = hftd.run(None, training(rounds=50_000, local_steps=1))
    assert len(result.curve.round) < 200
    assert (result.curve.round[0], result.curve.round[-1]) == (0, 50_000)
    assert result.curve.error[0] == pytest.approx(np.square(result.target).sum())
    assert result.curve.error[-1] == pytest.approx(np.square(result.theta - result.target).sum())
