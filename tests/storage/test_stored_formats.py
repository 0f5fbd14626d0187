"""What a release has stored opens in every later one. Never regenerate a folder in `stored`."""

import json
import shutil

import numpy as np
import pytest
from known import ROOT

import hftd
from hftd.core.settings import read_toml
from hftd.study.settings import SiteSettings, StudySettings


@pytest.fixture
def stored(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "tests/stored/1", tmp_path / "stored")
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("kind", ["run", "sweep", "compare", "fit"])
def test_finished_work_opens_whole(stored, kind):
    assert hftd.resume(kind).to_dict() == json.loads((stored / kind / "result.json").read_text())
    assert hftd.report(kind).stat().st_size > 10_000


def test_a_model_predicts_what_it_did(stored):
    then = np.loadtxt("predictions.csv", delimiter=",").T
    shared, personal = (hftd.predict("fit", "log.csv", personalized=flag) for flag in (False, True))
    np.testing.assert_allclose([shared.values, shared.standard_errors, personal.values], then)


@pytest.mark.parametrize("kind", ["run", "sweep", "fit"])
def test_checkpoints_and_configurations_give_the_stored_result(stored, kind):
    config = f"{kind}/config.toml"
    again = hftd.fit("log.csv", config=config) if kind == "fit" else getattr(hftd, kind)(config)
    figure = {
        "run": lambda r: r.theta,
        "sweep": lambda r: r.table()["error"],
        "fit": lambda r: r.gaps,
    }[kind]
    for result in (again, hftd.resume(f"interrupted-{kind}")):
        np.testing.assert_allclose(figure(result), figure(hftd.resume(kind)), rtol=1e-6)


def test_a_checkpoint_survives_another_choice_of_eigenvectors(stored, monkeypatch):
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: (eigh(matrix)[0], -eigh(matrix)[1]))
    np.testing.assert_allclose(
        hftd.resume("interrupted-fit").gaps, hftd.resume("fit").gaps, rtol=1e-6
    )


def test_a_checkpoint_is_not_used_for_other_data_or_when_damaged(stored):
    (stored / "log.csv").write_text("".join((stored / "log.csv").read_text().splitlines(True)[:-1]))
    with pytest.raises(hftd.StorageError, match="have changed since the checkpoint"):
        hftd.resume("interrupted-fit")
    checkpoint = stored / "interrupted-run/checkpoints/run.npz"
    checkpoint.write_bytes(checkpoint.read_bytes()[:500])
    with pytest.raises(hftd.StorageError, match="checkpoint is damaged"):
        hftd.resume("interrupted-run")


def test_a_later_format_asks_for_an_upgrade(stored):
    manifest = stored / "run/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(hftd.StorageError, match="Upgrade hftd"):
        hftd.resume("run")


def test_study_settings_open_whole(stored):
    assert StudySettings.read(stored).as_json() == read_toml("study.toml")
    assert SiteSettings.checked(read_toml("site.toml")).as_json() == read_toml("site.toml")
