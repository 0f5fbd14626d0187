"""A real Ray cluster of two nodes, and a real object store. Both listen on loopback alone."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from known import wait_for
from large_logs import FIT, assert_agree, stays

import hftd
from hftd.runtime.ray_cluster import LOCAL_SWITCHES

LOG = stays()


@pytest.mark.slow
def test_two_nodes_give_the_same_results_though_a_worker_is_killed(tmp_path):
    pytest.importorskip("ray")
    # With this file in its home, Ray asks no cloud service where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}\n")
    tests = Path(__file__).parent.parent
    environment = os.environ | LOCAL_SWITCHES | {"HOME": str(tmp_path), "PYTHONPATH": str(tests)}
    script = [sys.executable, tests / "two_nodes.py", tmp_path]
    subprocess.run(script, env=environment, check=True, timeout=300)


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    if not (shutil.which("minio") or os.environ.get("CI")):
        pytest.skip("MinIO is not installed")
    folder = tmp_path_factory.mktemp("minio")
    (folder / "data/logs").mkdir(parents=True)
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        port = free.getsockname()[1]
    settings = {
        "MINIO_ROOT_USER": "tester",
        "MINIO_ROOT_PASSWORD": "only-for-tests",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": "only-for-tests",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    serve = ["timeout", "200", "minio", "server", "--address", f"127.0.0.1:{port}", folder / "data"]

    def listens():
        with closing(socket.socket()) as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        at_home = os.environ | {"HOME": str(folder)}
        with subprocess.Popen(serve, env=at_home, stdout=subprocess.DEVNULL) as server:
            try:
                wait_for(listens, 60)
                yield "s3://logs"
            finally:
                server.terminate()


def test_files_and_folders_in_object_storage(bucket):
    expected = hftd.fit(LOG, **FIT)
    LOG.write_parquet(f"{bucket}/all.parquet")
    LOG.write_csv(f"{bucket}/all.csv")
    for (site,), rows in LOG.partition_by("site", as_dict=True, include_key=False).items():
        rows.write_parquet(f"{bucket}/parts/site={site}/part-0.parquet")
    for name, memory in (("all.parquet", "1MB"), ("all.csv", "1MB"), ("parts", None)):
        assert_agree(hftd.fit(f"{bucket}/{name}", **FIT, memory=memory), expected)
    predicted = expected.predict(f"{bucket}/all.parquet")
    assert predicted.values == pytest.approx(expected.predict(LOG).values)


def test_an_object_that_is_missing_is_named(bucket):
    pl.DataFrame({"a": [1]}).write_csv(f"{bucket}/other.csv")
    with pytest.raises(hftd.InputError, match=r"Cannot read s3://logs/none\.csv"):
        hftd.fit(f"{bucket}/none.csv", **FIT)
