import json
import random
import resource
import signal
import subprocess
import time
from functools import partial

import pytest
from known import FLIGHTS_CONFIG, HFTD, SMALL_FIT, command, small_log, wait_for

import hftd
from hftd.storage import folders
from hftd.storage.files import locked
from hftd.storage.folders import Folder

LONG_RUN = [
    "--set",
    "repeats=3",
    "--set",
    "training.method=hftd-cv",
    "--set",
    "training.step_size=auto",
]
LONG_RUN += [
    "--set",
    "training.average=true",
    "--set",
    "training.sampling=markov",
    "--set",
    "training.participation=0.8",
]
JOBS = {
    "run": ["run", *LONG_RUN, "--set", "training.rounds=2000000", "--threads", "1"],
    "sweep": [
        "sweep",
        *LONG_RUN,
        "--set",
        "training.rounds=500000",
        "--grid",
        "seed=1,2,3,4",
        "--threads",
        "1",
    ],
    "fit": [
        "fit",
        "--config",
        str(FLIGHTS_CONFIG),
        "--method",
        "hftd",
        "--tolerance",
        "0",
        "--rounds",
        "600",
    ],
}


def printed(done):
    assert done.returncode == 0, done.stderr
    return {key: value for key, value in json.loads(done.stdout).items() if key != "seconds"}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.slow
def test_work_killed_at_a_random_moment_resumes_to_the_same_bits(tmp_path, job):
    alone = printed(command(*JOBS[job], "--json"))
    folder = tmp_path / job
    moments = random.Random(job)
    for arguments, sign in (
        ([*JOBS[job], "--out"], "manifest.json"),
        (["resume", "--threads", "1"], "checkpoints/*.npz"),
    ):
        with subprocess.Popen([*HFTD, *arguments, folder], stdout=subprocess.DEVNULL) as process:
            wait_for(lambda sign=sign: any(folder.glob(sign)))
            time.sleep(moments.uniform(0, 0.2))
            process.kill()
    assert Folder.open(folder).files is None
    assert printed(command("resume", folder, "--json")) == alone
    assert printed(command("resume", folder, "--json")) == alone
    assert not (folder / "checkpoints").exists()


def test_ctrl_c_stops_a_run_and_says_how_to_go_on(tmp_path):
    arguments = [
        "run",
        "--set",
        "training.rounds=2000000000",
        "--set",
        "training.local_steps=100000",
        "--out",
        tmp_path / "run",
    ]
    # A shell's background job ignores Ctrl-C, and so would its children.
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*HFTD, *arguments], stderr=subprocess.PIPE, text=True, preexec_fn=listening
    ) as process:
        wait_for((tmp_path / "run/manifest.json").exists)
        assert "Another process" in command("resume", tmp_path / "run").stderr
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert "hftd resume" in process.communicate(timeout=60)[1]
    assert process.returncode == 130


def test_a_full_disk_spoils_nothing(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    expected = hftd.run()
    done = command("run", "--out", tmp_path / "run", preexec_fn=small_disk)
    assert done.returncode == 1
    assert "Cannot write" in done.stderr
    assert "Traceback" not in done.stderr
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["manifest.json"]
    assert hftd.resume(tmp_path / "run").error == expected.error


def test_earlier_results_are_never_overwritten(tmp_path):
    hftd.fit(small_log(), **SMALL_FIT, out=tmp_path / "model")
    before = {path: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    for place in (tmp_path / "model", tmp_path, tmp_path / "model/model.json"):
        with pytest.raises(hftd.InputError, match="already"):
            hftd.run(out=place)
    assert before == {path: path.read_bytes() for path in (tmp_path / "model").iterdir()}


@pytest.mark.parametrize("name", ["manifest.json", "model.json", "model.npz"])
@pytest.mark.parametrize("harm", ["cut", "gone"])
def test_damage_is_named(tmp_path, name, harm):
    hftd.fit(small_log(), **SMALL_FIT, out=tmp_path / "model")
    path = tmp_path / "model" / name
    path.write_bytes(path.read_bytes()[:-9]) if harm == "cut" else path.unlink()
    with pytest.raises(hftd.StorageError, match=name):
        hftd.predict(tmp_path / "model", small_log())


def test_a_second_command_leaves_a_busy_folder_alone(tmp_path):
    with locked(tmp_path / "busy"):
        done = command("run", "--out", tmp_path / "busy")
        assert "Another process" in done.stderr
        assert not (tmp_path / "busy/manifest.json").exists()
        (tmp_path / "busy/manifest.json").write_text("{}")
        with pytest.raises(hftd.StorageError, match="Another process"):
            hftd.run(out=tmp_path / "busy")


def test_of_two_commands_that_find_a_folder_free_the_later_is_refused(tmp_path, monkeypatch):
    def locked_after_a_rival(path):
        monkeypatch.undo()
        hftd.run({"seed": 7}, out=path)
        return locked(path)

    monkeypatch.setattr(folders, "locked", locked_after_a_rival)
    with pytest.raises(hftd.InputError, match="already holds results"):
        hftd.run(out=tmp_path / "run")
    assert hftd.load(tmp_path / "run").config["seed"] == 7
