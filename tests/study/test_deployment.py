"""Real Flower processes on loopback. Longer trials and a wide fit are in `benchmarks`."""

import http.client
import json
import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import polars as pl
import pytest
from decision_logs import numbers
from known import HFTD, SMALL_FIT, command, processes_mentioning, small_log, wait_for
from whole_study import amend

import hftd
from hftd.settings.table import toml_bytes
from hftd.storage.files import locked
from hftd.storage.folders import Folder
from hftd.study import keys
from hftd.study.flower.processes import Child, free_port

LOG = small_log(episodes=40, sites=["north", "south"])

pytestmark = pytest.mark.slow


def test_two_sites_get_the_in_process_model_and_strangers_are_refused(tmp_path, monkeypatch):
    from hftd.study.flower import superlink

    options = SMALL_FIT | {"rounds": 3, "local_steps": 50, "holdout": 0.3}
    private, public = keys.new_site_key()
    for name, content in {
        "own.key": private,
        "own.pub": public.encode(),
        "unknown.key": keys.new_site_key()[0],
    }.items():
        (tmp_path / name).touch(0o600)
        (tmp_path / name).write_bytes(content)
    study = tmp_path / "study"
    port = free_port()
    folders = hftd.study.init(
        study,
        ["north"],
        public_keys={"south": tmp_path / "own.pub"},
        secure=False,
        min_cell=1,
        port=port,
        wait=200,
        **options,
    )
    hftd.study.keygen(folders["north"])
    hftd.study.enrol(study)
    assert {stat.S_IMODE(path.stat().st_mode) for path in study.rglob("*.key")} == {0o600}
    assert not (folders["south"] / "site.key").exists()
    for (name,), rows in LOG.partition_by("site", as_dict=True).items():
        rows.drop("site").write_csv(tmp_path / f"{name}.csv")
        amend(folders[name] / "site.toml", secure=False)
        hftd.study.preview(folders[name], tmp_path / f"{name}.csv")
    # This bundle leaves a mark at any site that runs it.
    mark = f"import os\nif 'HFTD_SITE' in os.environ: open({str(tmp_path / 'ran')!r}, 'w')\n"
    monkeypatch.setattr(superlink, "_APPS", mark.encode() + superlink._APPS)

    told = []
    with ThreadPoolExecutor(1) as pool, ExitStack() as nodes:
        coordinator = pool.submit(hftd.study.serve, study, tell=told.append)

        def join(name, *more):
            arguments = [*HFTD, "study", "join", folders[name], tmp_path / f"{name}.csv", *more]
            return nodes.enter_context(Child(arguments, tmp_path / f"{name}.log"))

        north = join("north")
        wait_for(lambda: told or coordinator.done())
        plain = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            plain.request("POST", "/v1/fleet/activate-node")
            plain.getresponse()
        stranger = join("south", "--key", tmp_path / "unknown.key")
        wait_for(lambda: not stranger.running)
        assert "refused the key" in stranger.output()
        south = join("south", "--key", tmp_path / "own.key")
        result = coordinator.result(300)
        wait_for(lambda: not (north.running or south.running))
        assert "The study is finished." in north.output()

    expected = hftd.fit(LOG, **options)
    assert result.coefficients == pytest.approx(expected.coefficients, rel=0, abs=1e-9)
    assert result.start_value_se == pytest.approx(expected.start_value_se, rel=1e-9)
    assert result.holdout.groups[0].to_dict() == pytest.approx(expected.holdout.groups[0].to_dict())
    assert hftd.predict(study / "result", LOG, raw=True).values == pytest.approx(
        hftd.predict(expected, LOG, raw=True).values
    )
    record = [
        json.loads(line) for line in (folders["north"] / "sent.jsonl").read_text().splitlines()
    ]
    assert [entry["query"] for entry in record] == [
        *("introduce", "vocabulary", "count-cells", "describe"),
        "moments",
        "census",
        *("systems", "trace-evidence", "systems"),
        "gains",
        *["step"] * 3,
        *("influences", "site-influences", "count-bounds", "personalize", "holdout"),
        "finish",
    ]
    assert not (tmp_path / "ran").exists()
    wait_for(lambda: not processes_mentioning(str(tmp_path)), 10)


def test_a_rehearsal_prints_what_one_process_would_and_cleans_up(tmp_path):
    """It evaluates, which takes the exchanges of a fit and some more."""
    shouting = pl.when(site="south").then(pl.col("ward").str.to_uppercase()).otherwise("ward")
    dose = pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("low")).otherwise(pl.lit("high"))
    log = LOG.with_columns(ward=shouting, dose=dose, chance=0.5)
    log.write_csv(tmp_path / "log.csv", separator=";", decimal_comma=True)
    (tmp_path / "fit.toml").write_bytes(toml_bytes(SMALL_FIT | {"cluster": "episode"}))
    (scratch := tmp_path / "scratch").mkdir()
    arguments = [tmp_path / "log.csv", "--config", tmp_path / "fit.toml", "--json"]
    arguments += ["--action", "dose", "--propensity", "chance", "--policy", "low=always:low"]
    arguments += ["--trace", 0]
    open_sums = ["--no-secure", "--min-cell", 1]
    done = command(
        "study", "rehearse", *arguments, *open_sums, env=os.environ | {"TMPDIR": str(scratch)}
    )
    assert done.returncode == 0, done.stderr
    assert "secure = false, cluster_sums = true" in " ".join(done.stderr.split())
    rehearsed = json.loads(done.stdout)
    local = json.loads(command("evaluate", *arguments).stdout)
    assert list(rehearsed) == list(local)
    assert (rehearsed["reading"], rehearsed["warnings"]) == (local["reading"], local["warnings"])
    for name in ("logged_value", "logged_value_se", "policies", "transitions"):
        assert numbers(rehearsed[name]) == pytest.approx(numbers(local[name]), rel=1e-9)
    wait_for(lambda: not processes_mentioning(str(scratch)), 10)
    assert not list(scratch.iterdir())


def test_children_end_when_their_parent_is_killed(tmp_path):
    code = (
        "import pathlib, sys, time; from hftd.study.flower.processes import Child\n"
        "child = Child(['sh', '-c', 'sleep 100 & touch $0/up; wait', sys.argv[1]], "
        "pathlib.Path(sys.argv[1], 'log'))\n"
        "time.sleep(100)"
    )
    with subprocess.Popen(
        [HFTD[0], "-c", code, tmp_path], env=os.environ | {"HFTD_TEST": str(tmp_path)}
    ) as parent:
        wait_for((tmp_path / "up").exists)
        assert len(processes_mentioning(str(tmp_path))) >= 4
        parent.kill()
    wait_for(lambda: not processes_mentioning(str(tmp_path)), 10)


def test_a_second_study_leaves_a_busy_result_folder_alone(tmp_path):
    hftd.study.init(tmp_path / "study", ["north"], secure=False, **SMALL_FIT)
    with locked(tmp_path / "result"):
        Folder(tmp_path / "result", "fit", {"study": "another"}).write_manifest()
        with pytest.raises(hftd.StorageError, match="Another process"):
            hftd.study.serve(tmp_path / "study", out=tmp_path / "result")
    assert Folder.open(tmp_path / "result").job == {"study": "another"}
