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

import platformdirs

from hftd.errors import HftdError, InputError, missing_extra
from hftd.simulate.config import Config
from hftd.simulate.problem import Federations
from hftd.storage.checkpoints import Checkpoint
from hftd.threads import available_threads, one_blas_thread
from hftd.types import Json

RETRIES = 5
IN_FLIGHT = 2000
OBJECT_STORE_BYTES = 100 * 2**20
SWITCHES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# Without cluster mode, Ray listens on loopback.
LOCAL_SWITCHES = SWITCHES | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

_federations = Federations()


@contextmanager
def connected(address: str, threads: int | None = None) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the caller has made is used as it is."""
    local = address == "local"
    # Ray reads these when it is imported.
    with patch.dict(os.environ, LOCAL_SWITCHES if local else SWITCHES):
        try:
            import ray
        except ImportError:
            raise missing_extra("ray", "A sweep on Ray") from None
        if ray.is_initialized():
            yield ray
            return
        with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
            try:
                if local:
                    _start(ray, Path(home), threads)
                else:
                    _join(ray, address)
                yield ray
            finally:
                ray.shutdown()


def _start(ray: Any, home: Path, threads: int | None) -> None:
    # Even with statistics off, Ray asks cloud metadata services where it runs, unless it finds
    # this file in the home folder.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    real_places = {
        "XDG_CACHE_HOME": platformdirs.user_cache_dir(),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    with patch.dict(os.environ, real_places, HOME=str(home)):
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


def _point(config: Config, left_out: tuple[str, ...]) -> Json:
    """A checked configuration carries its method's functions, so no node needs the user's file."""
    from hftd.simulate.training import simulate_point

    with one_blas_thread():
        try:
            return simulate_point(config, _federations, left_out, Checkpoint(), 1)
        except HftdError as error:
            return {"refused": str(error)}


def on_ray(
    configs: dict[int, Config], address: str, left_out: tuple[str, ...], threads: int | None
) -> Generator[tuple[int, Json], None, None]:
    with connected(address, threads) as ray:
        task = ray.remote(num_cpus=1, max_retries=RETRIES)(_point)
        waiting = list(configs.items())[::-1]
        running = dict[Any, int]()
        while waiting or running:
            while waiting and len(running) < IN_FLIGHT:
                index, config = waiting.pop()
                running[task.remote(config, left_out)] = index
            (done,), _ = ray.wait(list(running))
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                reason = str(error).strip().splitlines()[-1]
                raise HftdError(
                    f"Ray could not finish a point: {reason} Every node needs this version of "
                    "hftd. Finished points are kept for `hftd resume`."
                ) from error
            if "refused" in outcome:
                raise InputError(outcome["refused"])
            yield running.pop(done), outcome
