"""A secure study as the manual has it: real Flower processes, behind a real nginx on loopback."""

import os
import shutil
from contextlib import ExitStack

import pytest
from known import HFTD, SMALL_FIT, processes_mentioning, small_log, wait_for

import hftd
from hftd.study.flower.processes import Child, free_port

LOG = small_log(episodes=40)
NAMES = ["north", "south", "west"]

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not (shutil.which("nginx") or os.environ.get("CI")), reason="It needs nginx.")
def test_sites_that_join_first_behind_nginx_get_the_in_process_model(tmp_path):
    study = tmp_path / "study"
    drafts = hftd.study.init(
        study,
        public_keys={name: hftd.study.keygen(tmp_path / name) for name in NAMES},
        secure=True,
        address=f"127.0.0.1:{free_port()}",
        port=free_port(),
        wait=200,
        **SMALL_FIT,
    )
    with ExitStack() as stack:
        nginx = Child(["nginx", "-p", study, "-c", "nginx.conf"], tmp_path / "nginx.log")
        stack.enter_context(nginx)
        sites = []
        for name, draft in drafts.items():
            folder = shutil.copytree(draft, tmp_path / name, dirs_exist_ok=True)
            LOG.filter(site=name).drop("site").write_csv(folder / "log.csv")
            join = [*HFTD, "study", "join", folder, folder / "log.csv"]
            sites.append(stack.enter_context(Child(join, folder / "join.log")))
        wait_for(lambda: nginx.output().count("Connection refused") > len(NAMES))
        result = hftd.study.serve(study)
        wait_for(lambda: not any(site.running for site in sites))
        assert "own results are in" in sites[0].output()

    expected = hftd.fit(LOG, **SMALL_FIT)
    assert (result.deployment["secure"], result.exchanges, result.sites) == (
        True,
        expected.exchanges + 1,
        [],
    )
    for found in (result, hftd.load(tmp_path / "west/result")):
        assert found.coefficients == pytest.approx(expected.coefficients, rel=0, abs=1e-8)
        assert found.start_value_se == pytest.approx(expected.start_value_se, rel=1e-8)
    assert found.sites[0].start_value_se == pytest.approx(expected.sites[2].start_value_se)
    assert (study / "state/serverapp.log").read_text()
    wait_for(lambda: not processes_mentioning(str(tmp_path)), 10)
