"""A Ray cluster: joining or starting one, and waiting for its tasks."""

import copy
import logging
import os
import site
import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import platformdirs

from hftd.errors import HftdError, missing_extra
from hftd.runtime.allocator import reuse_freed_memory
from hftd.runtime.threads import available_threads, one_blas_thread

RETRIES = 5
OBJECT_STORE_BYTES = 100 * 2**20
LARGEST_OBJECT_STORE = 2 * 2**30
SWITCHES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
CONSTANTS = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}
# Without cluster mode, Ray listens on loopback.
LOCAL_SWITCHES = SWITCHES | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
LOCAL_CONSTANTS = CONSTANTS | {"ENABLE_RAY_CLUSTER": False}


class ActorLost(Exception):
    """An actor has died, or cannot be reached."""


class Cluster:
    """Runs functions as tasks, and objects as actors. Ray runs a task again if its worker dies."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._task = ray.remote(num_cpus=1, max_retries=RETRIES)(_result_or_refusal)
        self._stream = ray.remote(num_cpus=1, max_retries=RETRIES)(_results_or_refusal)
        # An actor reserves no core, so that the nodes which are left can take a lost one's place.
        self._actor = ray.remote(num_cpus=0)(_Host)

    @property
    def cores(self) -> int:
        return max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    def shared(self, value: object) -> Any:
        """Return a stand-in for an argument, which is then sent to each node only once."""
        return self._ray.put(value)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns a handle on the task."""
        return self._task.remote(function, *arguments)

    def stream(self, generator: Callable[..., Iterable[Any]], *arguments: Any) -> Iterator[Any]:
        """Start a task at once, and return what it yields."""
        return map(fetched, self._stream.remote(generator, *arguments))

    def actor(self, value: object, number: int) -> "Actor":
        """Move a value to a process of its own. By their numbers, actors fill the nodes evenly."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        cores = sorted(
            (core, node["NodeID"])
            for node in self._ray.nodes()
            for core in range(int(node["Resources"].get("CPU", 0)) * node["Alive"])
        )
        # Ray's own spreading is only a preference, and may put all on one node.
        _, node = cores[number % len(cores)]
        there = NodeAffinitySchedulingStrategy(node, soft=True)
        return Actor(self._actor.options(scheduling_strategy=there).remote(value))

    def first_done(self, tasks: list[Any]) -> Any:
        (done,), _ = self._ray.wait(tasks)
        return done

    def result(self, task: Any) -> Any:
        return fetched(task)


@dataclass(frozen=True)
class Actor:
    """A value in a process of its own. Tasks may be given this too."""

    handle: Any

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Start the function on the value and the arguments, and return a handle on that."""
        return self.handle.call.remote(function, *arguments)

    def end(self) -> None:
        import ray

        ray.kill(self.handle)


def fetched(task: Any) -> Any:
    """Wait for a task or a stand-in, and return its value. Raises `ActorLost`."""
    import ray

    try:
        outcome = ray.get(task)
    except ray.exceptions.RayActorError as error:
        raise ActorLost(str(error).strip().splitlines()[-1]) from error
    except ray.exceptions.RayError as error:
        reason = str(error).strip().splitlines()[-1]
        raise HftdError(
            f"Ray could not finish a task: {reason} Every node needs this version of hftd. "
            "With --out, finished work is kept for `hftd resume`."
        ) from error
    if isinstance(outcome, HftdError):
        raise outcome
    # Its arrays would otherwise keep their room in Ray's store.
    return copy.deepcopy(outcome)


class _Host:
    def __init__(self, value: object) -> None:
        reuse_freed_memory()
        self._value = value

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _result_or_refusal(function, self._value, *arguments)


def _result_or_refusal(function: Callable[..., Any], *arguments: Any) -> Any:
    """Ray would bury a message that is meant for the user in a traceback."""
    with one_blas_thread():
        try:
            return function(*arguments)
        except HftdError as error:
            return error


def _results_or_refusal(generator: Callable[..., Iterable[Any]], *arguments: Any) -> Iterator[Any]:
    with one_blas_thread():
        try:
            # Ray sends into a generator, which `yield from` would pass on to a plain iterator.
            for result in generator(*arguments):  # noqa: UP028
                yield result
        except HftdError as error:
            yield error


@contextmanager
def connected(address: str, threads: int | None = None, in_transit: int = 0) -> Iterator[Cluster]:
    """A connection that the caller has made is used as it is.

    A local cluster has room for so many bytes `in_transit`. Ray writes any more to its own files.
    """
    try:
        import ray
        from ray._private import ray_constants
    except ImportError:
        raise missing_extra("ray", "Work on Ray") from None
    if ray.is_initialized():
        yield Cluster(ray)
        return
    local = address == "local"
    # Ray's own processes read the switches. This one made constants of them at its first import.
    with (
        patch.dict(os.environ, LOCAL_SWITCHES if local else SWITCHES),
        patch.dict(vars(ray_constants), LOCAL_CONSTANTS if local else CONSTANTS),
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home,
    ):
        try:
            if local:
                _start(ray, Path(home), threads, in_transit)
            else:
                _join(ray, address)
            yield Cluster(ray)
        finally:
            ray.shutdown()


def _start(ray: Any, home: Path, threads: int | None, in_transit: int) -> None:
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
            object_store_memory=min(max(OBJECT_STORE_BYTES, in_transit), LARGEST_OBJECT_STORE),
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _node_ip_address="127.0.0.1",
        )


def _join(ray: Any, address: str) -> None:
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if host and port.isdigit():
            # Ray itself would go on trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise HftdError(f"Cannot reach a Ray cluster at '{address}': {error}") from error
