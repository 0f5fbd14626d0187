"""Starts a Ray cluster of two nodes, and compares its results with those of one process."""

import os
import signal
import sys
from pathlib import Path

import pytest
import ray
from large_logs import FIT, POLICIES, assert_agree, stays, use_small_batches
from ray.cluster_utils import Cluster

import hftd
from hftd.logs.site_log import SiteLog
from hftd.runtime.ray_cluster import OBJECT_STORE_BYTES, fetched
from hftd.tasks.holding import on_ray


def whereabouts(shard):
    return os.getpid(), ray.get_runtime_context().get_node_id()


def compare(path, address):
    """An evaluation begins with a fit."""
    in_process = hftd.evaluate(path, **FIT | POLICIES)
    killed = []
    announced = on_ray._Shards.announced

    def killing(shards, setup):
        """The first exchange is over when there is a design."""
        if setup.design and not killed:
            places = [fetched(actor.call(whereabouts)) for actor in shards._actors.values()]
            killed.extend(places)
            os.kill(places[-1][0], signal.SIGKILL)
        return announced(shards, setup)

    def no_rows_here(*arguments, **keywords):
        raise AssertionError("The driver holds rows.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(on_ray._Shards, "announced", killing)
        patch.setattr(SiteLog, "__init__", no_rows_here)
        assert_agree(hftd.evaluate(path, **FIT | POLICIES, ray=address, memory="2MB"), in_process)
        assert len({node for _, node in killed}) == 2
    predicted = hftd.predict(in_process, path, ray=address, memory="2MB")
    assert predicted.values == pytest.approx(in_process.predict(path).values)


if __name__ == "__main__":
    path = Path(sys.argv[1], "log.parquet")
    stays().write_parquet(path)
    use_small_batches()
    node = {"node_ip_address": "127.0.0.1", "object_store_memory": OBJECT_STORE_BYTES}
    cluster = Cluster(True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        in_workers = {"worker_process_setup_hook": "large_logs.use_small_batches"}
        ray.init(cluster.address, runtime_env=in_workers)
        compare(path, cluster.address)
    finally:
        ray.shutdown()
        cluster.shutdown()
