"""A study as the manual has it: real Flower processes, behind a real nginx on loopback."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from known import HFTD, SMALL_FIT, processes_mentioning, small_log, wait_for

import hftd
from hftd.study.flower.processes import Child, free_port

LOG = small_log(episodes=40)
NAMES = ["north", "south", "west"]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("nginx") or os.environ.get("CI")), reason="It needs nginx."
    ),
]


class Deployed:
    """The sites have got their files and previewed, and nothing runs yet."""

    def __init__(self, place, stack):
        self.place = place
        self.stack = stack
        self.folder = place / "study"
        drafts = hftd.study.init(
            self.folder,
            public_keys={name: hftd.study.keygen(place / name) for name in NAMES},
            address=f"127.0.0.1:{free_port()}",
            port=free_port(),
            deadline=25,
            wait=200,
            **SMALL_FIT,
        )
        for name, draft in drafts.items():
            folder = shutil.copytree(draft, place / name, dirs_exist_ok=True)
            LOG.filter(site=name).drop("site").write_csv(folder / "log.csv")
            self.fingerprint = hftd.study.preview(folder, folder / "log.csv").fingerprint

    def nginx(self):
        command = ["nginx", "-p", self.folder, "-c", "nginx.conf"]
        return self.stack.enter_context(Child(command, self.place / "nginx.log"))

    def join(self, name):
        folder = self.place / name
        command = [*HFTD, "study", "join", folder, folder / "log.csv"]
        command += ["--fingerprint", self.fingerprint]
        return self.stack.enter_context(Child(command, folder / "join.log"))


def test_a_site_that_is_killed_in_mid_exchange_leaves_the_in_process_model(tmp_path):
    with ExitStack() as stack, ThreadPoolExecutor(1) as background:
        study = Deployed(tmp_path, stack)
        nginx = study.nginx()
        sites = list(map(study.join, NAMES))
        wait_for(lambda: nginx.output().count("Connection refused") > len(NAMES))
        told = []
        coordinator = background.submit(hftd.study.serve, study.folder, tell=told.append)

        # A reply is in the record just before it leaves.
        record = tmp_path / "west/sent.jsonl"
        wait_for(lambda: record.exists() and '"moments"' in record.read_text())
        os.killpg(sites[2]._process.pid, 9)
        wait_for(lambda: not processes_mentioning(f"HFTD_SITE={tmp_path / 'west'}"), 10)
        sites[2] = study.join("west")

        result = coordinator.result(300)
        wait_for(lambda: not any(site.running for site in sites))
        assert "own results are in" in sites[0].output()

    # On a busy machine it misses a deadline too. However often it is asked, its reply is the same.
    entries = map(json.loads, record.read_text().splitlines())
    replies = [entry["sent"] for entry in entries if entry["query"] == "masked"]
    with_moments = [reply["sha256"] for reply in replies if reply["exchange"] == 2]
    assert len(with_moments) > 1
    assert len(set(with_moments)) == 1
    assert any(text.startswith("Waiting for site 'west'") for text in told)
    expected = hftd.fit(LOG, **SMALL_FIT)
    assert (result.deployment["secure"], result.exchanges, result.sites) == (True, 6, [])
    for found in (result, hftd.load(tmp_path / "west/result")):
        assert found.coefficients == pytest.approx(expected.coefficients, rel=0, abs=1e-8)
        assert found.start_value_se == pytest.approx(expected.start_value_se, rel=1e-6)
    assert found.sites[0].start_value_se == pytest.approx(expected.sites[2].start_value_se)
    assert (study.folder / "state/serverapp.log").read_text()
    wait_for(lambda: not processes_mentioning(str(tmp_path)), 10)


def test_a_reply_that_a_proxy_turns_away_is_called_too_large(tmp_path):
    with ExitStack() as stack:
        study = Deployed(tmp_path, stack)
        settings = study.folder / "nginx.conf"
        settings.write_text(settings.read_text().replace("512m", "20k"))
        study.nginx()
        for name in NAMES:
            study.join(name)
        with pytest.raises(hftd.HftdError, match="its last reply was too large for a proxy"):
            hftd.study.serve(study.folder)
