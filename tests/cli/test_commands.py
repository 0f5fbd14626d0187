import json
import os
import pty
import re
import shlex
import subprocess
import sys

import pytest
from known import FLIGHTS, FLIGHTS_CONFIG, HFTD, ROOT, command

import hftd


def fields(*arguments):
    done = command(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_readmes_first_command():
    line = re.search(r"^uv run hftd (.*)$", (ROOT / "README.md").read_text(), re.M)[1]
    done = command(*shlex.split(line, comments=True), cwd=ROOT)
    headline, *others = done.stdout.splitlines()
    assert re.fullmatch(
        r"On average, the .* came to -16.76 \(95% interval -17.2\d to -16.2\d\)\.", headline
    )
    assert "The main drivers" in done.stdout
    assert len(others) < 30
    assert done.stderr == ""


def test_example_fit_and_predict(tmp_path):
    command("example", tmp_path / "mine")
    roles = [
        "--site",
        "site",
        "--episode",
        "episode",
        "--order",
        "step",
        "--reward",
        "reward",
        "--gamma",
        1,
    ]
    features = [
        "--features",
        "overdue,airport",
        "--bins",
        "hour=9,15",
        "--tiles",
        "backlog:waited=3x2",
        "--interactions",
        "rain:overdue",
    ]
    fit = fields(
        "fit",
        tmp_path / "mine/flights.csv.gz",
        *roles,
        *features,
        "--ends",
        "terminal",
        "--out",
        tmp_path / "model",
    )
    assert {
        "hour=[15, inf)",
        "rain:overdue",
    } <= set(fit["coefficients"])
    assert any(name.startswith("tiles(backlog,waited)[") for name in fit["coefficients"])
    assert (
        fit["sites"][0] | {"name": "9E", "episodes": 1362, "transitions": 3842} == fit["sites"][0]
    )
    values = fields("predict", tmp_path / "model", FLIGHTS)["values"]
    header, *rows = command("predict", tmp_path / "model", FLIGHTS).stdout.splitlines()
    assert header.endswith("plane,value")
    assert [float(row.rpartition(",")[2]) for row in rows] == values
    assert hftd.run(tmp_path / "mine/simulation.toml", {"repeats": 1}).error < 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--set", "training.step_size=30", "--json"], "diverged"),
        (["run", "--set", "rounds"], "NAME=VALUE"),
        (["run", "absent.toml"], "Cannot read absent.toml"),
        (["fit", "absent.csv", "--gamma", "1", "--ends", "terminal"], "'reward' is missing"),
        (["report", "."], "not a folder of hftd results"),
    ],
)
def test_a_mistake_gets_one_short_message(tmp_path, arguments, message):
    done = command(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_terminal_shows_progress():
    ours, theirs = pty.openpty()
    done = subprocess.run(
        [*HFTD, "run", "--json"],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    )
    assert b"Training" in os.read(ours, 10_000)
    assert json.loads(done.stdout)["updates"] == 100_000


def test_help_explains_arguments_and_flags():
    predict = command("predict", "--help").stdout
    assert re.search(r"MODEL_DIR +The --out of a fit", predict)
    plan = command("plan", "--help").stdout
    assert " [required]" in plan
    assert "\\[" not in predict + plan
    fit = " ".join(command("fit", "--help").stdout.split())
    assert "--rounds N Stop here at the latest. [default: 2000]" in fit


def test_flags_that_are_not_given_leave_the_configuration_alone(tmp_path):
    config = tmp_path / "fit.toml"
    config.write_text(FLIGHTS_CONFIG.read_text() + "intercept = false\npersonalize = true\n")
    flags = ["--method", "lstd", "--no-standardize", "--holdout", ".25", "--step-size", "1e-3"]
    options = fields("fit", FLIGHTS, "--config", config, *flags)["options"]
    expected = {"intercept": False, "personalize": True, "standardize": False}
    assert options | expected | {"holdout": 0.25, "step_size": 0.001} == options


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hftd", "--help"], capture_output=True, text=True
    ).stderr
    assert "click" in imports
    assert not re.findall(r"\| +(numpy|numba|polars|pydantic|rich|matplotlib|flwr)$", imports, re.M)


def test_it_runs_where_no_cache_can_be_written():
    """A path below a file cannot be made, even by root."""
    code = (
        "import tempfile, hftd; tempfile.tempdir = '/dev/null/none'\n"
        f"print(hftd.fit(config={str(FLIGHTS.with_name('flights.toml'))!r}).converged)"
    )
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], "/dev/null/none")
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | nowhere, capture_output=True, text=True
    )
    assert done.stdout == "True\n", done.stderr
