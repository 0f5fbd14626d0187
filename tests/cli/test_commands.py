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
    assert float(re.search(r"mean start value +(\S+)", done.stdout)[1]) == pytest.approx(
        -16.756639, rel=0.01
    )
    assert "hftd-wide (chosen automatically), converged" in done.stdout
    assert "16,230 features, ridge 100" in done.stdout
    assert len(done.stdout.splitlines()) < 120


def test_run_and_analyze_print_their_fields():
    settings = [
        "--set",
        "repeats=2",
        "--set",
        "training.local_steps={ low = 5, high = 55 }",
        "--set",
        "environment.kind=garnet",
    ]
    run = fields("run", *settings)
    analysis = fields("analyze", *settings)
    assert {"theta", "target", "error", "value_error", "curve", "updates", "seconds"} <= set(run)
    names = (
        "local_targets lambda dissimilarity kappa2 beta2 sigma2 limit predicted_error "
        "statistical_limit"
    )
    assert all(analysis[name] is not None for name in names.split())
    assert analysis["theorem"]["conditions_hold"] is False
    assert run["target"] == pytest.approx(analysis["target"])
    assert (len(run["theta"]), len(run["theta"][0])) == (2, 8)


def test_a_plans_printed_settings_run():
    garnet = ["--set", "environment.kind=garnet", "--set", "training.local_steps={low=2,high=10}"]
    printed = command("plan", "--error", 0.05, "--max-local-steps", 10, *garnet).stdout
    assert (
        fields(
            "run", *garnet, "--set", "repeats=200", *shlex.split(printed.split("Run it with:")[1])
        )["error"]
        < 0.05
    )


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
    assert {"hour=[15, inf)", "rain:overdue", "tiles(backlog,waited)[4]"} <= set(
        fit["coefficients"]
    )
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
