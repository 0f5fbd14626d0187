"""The main job from an installation outside the checkout, without the extras."""

import json
import os
import shutil
import subprocess

import pytest
from known import ROOT

pytestmark = pytest.mark.slow


def run(*arguments, cwd, check=True):
    done = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(tmp_path, source):
    uv = os.environ.get("UV") or shutil.which("uv") or pytest.skip("uv is not installed")
    copy = tmp_path / "repository"
    shutil.copytree(ROOT / "src", copy / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(uv, "build", "--wheel", cwd=copy)
        (requirement,) = (copy / "dist").glob("*.whl")
    else:
        identity = [
            "-c",
            "user.name=hftd",
            "-c",
            "user.email=hftd@localhost",
            "-c",
            "commit.gpgsign=false",
        ]
        for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
            run("git", *step, cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    run(uv, "venv", "installed", cwd=tmp_path)
    run(uv, "pip", "install", "--python", "installed", requirement, cwd=tmp_path)
    shutil.rmtree(copy)

    program = tmp_path / "installed/bin/hftd"
    run(program, "example", "mine", cwd=tmp_path)
    fit = run(
        program, "fit", "--config", "mine/flights.toml", "--json", "--out", "model", cwd=tmp_path
    )
    assert json.loads(fit.stdout)["start_value"] == pytest.approx(-16.756639, rel=0.01)
    if source == "wheel":
        run(program, "report", "model", cwd=tmp_path)
    else:
        refused = run(program, "study", "serve", "study", cwd=tmp_path, check=False)
        assert "pip install 'hftd[flower]'" in refused.stderr
