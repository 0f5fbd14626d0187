"""Points as Ray tasks. Ray runs a task again if its worker dies."""

import logging
import os
import site
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from hftd.core.errors import HftdError, InputError, missing_extra
from hftd.core.machine import available_threads
from hftd.core.types import Json
from hftd.methods.catalogue import Method, method_named, register_method
from hftd.runs.config import Config, checked_config
from hftd.runs.problem import Federations
from hftd.storage.checkpoints import Checkpoint

RETRIES, IN_FLIGHT, OBJECT_STORE_BYTES = 5, 2000, 100 * 2**20
SWITCHES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}

_federations = Federations()


@contextmanager
def connected(address: str, threads: int | None = None) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the caller has made is used as it is."""
    local = address == "local"
    # Ray reads these when it is imported. Without cluster mode it listens on loopback.
    with patch.dict(
        os.environ, SWITCHES | ({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if local else {})
    ):
        try:
            import ray
        except ImportError:
            raise missing_extra("ray", "A sweep on Ray") from None
        if ray.is_initialized():
            yield ray
            return
        with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
            try:
                _start(ray, Path(home), threads) if local else _join(ray, address)
                yield ray
            finally:
                ray.shutdown()


def _start(ray: Any, home: Path, threads: int | None) -> None:
    # Even with statistics off, Ray asks cloud metadata services where it runs, unless it finds
    # this file in the home folder.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    with patch.dict(
        os.environ, HOME=str(home), XDG_CACHE_HOME=cache, PYTHONUSERBASE=site.getuserbase()
    ):
        ray.init(
            "local",
            num_cpus=threads or available_threads(),
            num_gpus=0,
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _node_ip_address="127.0.0.1",
        )


def _join(ray: Any, address: str) -> None:
    import socket

    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if host and port.isdigit():
            # Ray itself would go on trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise HftdError(f"Cannot reach a Ray cluster at '{address}': {error}") from error


def _point(config: Json, method: Method, left_out: tuple[str, ...]) -> Json:
    from hftd.runs.simulate import simulate_point

    register_method(method)
    with threadpool_limits(1):
        try:
            return simulate_point(checked_config(config), _federations, left_out, Checkpoint(), 1)
        except HftdError as error:
            return {"refused": str(error)}


def on_ray(
    configs: dict[int, Config], address: str, left_out: tuple[str, ...], threads: int | None
) -> Generator[tuple[int, Json], None, None]:
    with connected(address, threads) as ray:
        task = ray.remote(num_cpus=1, max_retries=RETRIES)(_point)
        waiting, running = list(configs.items())[::-1], dict[Any, int]()
        while waiting or running:
            while waiting and len(running) < IN_FLIGHT:
                index, config = waiting.pop()
                running[
                    task.remote(config.as_json(), method_named(config.training.method), left_out)
                ] = index
            (done,), _ = ray.wait(list(running))
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                raise HftdError(
                    "Ray could not finish a point: "
                    f"{str(error).strip().splitlines()[-1]} Every node "
                    "needs this version of hftd. Finished points are kept for `hftd resume`."
                ) from error
            if "refused" in outcome:
                raise InputError(outcome["refused"])
            yield running.pop(done), outcome
