"""Many simulations at once, on this machine's cores or on Ray. Each is kept when it finishes."""

import json
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import numpy as np
from threadpoolctl import threadpool_limits

from hftd.core.machine import available_threads
from hftd.core.types import Json
from hftd.runs.config import Config
from hftd.runs.jobs import Resources
from hftd.runs.problem import Federations
from hftd.storage.files import digest, json_bytes

Finished = Generator[tuple[int, Json], None, None]


def simulate_points(
    configs: list[Config],
    resources: Resources,
    federations: Federations | None = None,
    left_out: tuple[str, ...] = (),
) -> list[Json]:
    outcomes: dict[int, Json] = {}
    kept = [resources.checkpoint.part(f"point-{index}") for index in range(len(configs))]
    for index, config in enumerate(configs):
        if saved := kept[index].load(digest(config.as_json())):
            outcomes[index] = json.loads(saved["json"].tobytes())
    waiting = {index: config for index, config in enumerate(configs) if index not in outcomes}
    if resources.ray and waiting:
        from hftd.runs.ray_points import on_ray

        finished = on_ray(waiting, resources.ray, left_out, resources.threads)
    else:
        finished = _on_threads(waiting, resources, federations or Federations(), left_out)
    with closing(finished):
        for index, outcome in finished:
            arrays = {"json": np.frombuffer(json_bytes(outcome), np.uint8)}
            kept[index].save(digest(configs[index].as_json()), arrays)
            resources.checkpoint.part(f"run-{index}").discard()
            outcomes[index] = outcome
            if resources.progress:
                resources.progress(len(outcomes), len(configs))
    return [outcomes[index] for index in range(len(configs))]


def _on_threads(
    configs: dict[int, Config],
    resources: Resources,
    federations: Federations,
    left_out: tuple[str, ...],
) -> Finished:
    """Kernels release the interpreter lock, so threads are enough to fill the cores."""
    from hftd.runs.simulate import simulate_point

    threads = resources.threads or available_threads()
    workers, stopping = max(1, min(threads, len(configs))), threading.Event()

    def watch(done: float, total: float) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    def work(index: int) -> tuple[int, Json]:
        checkpoint, share = resources.checkpoint.part(f"run-{index}"), threads // workers
        return index, simulate_point(
            configs[index], federations, left_out, checkpoint, share, watch
        )

    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        try:
            for job in as_completed([pool.submit(work, index) for index in configs]):
                yield job.result()
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
