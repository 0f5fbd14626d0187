"""Many simulations at once, on this machine's cores or on Ray. Each is kept when it finishes."""

import json
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import numpy as np

from hftd.runtime.threads import available_threads, one_blas_thread
from hftd.simulate.checkpoints import point_schemas
from hftd.simulate.config import Config
from hftd.simulate.posing import Federations
from hftd.storage.checkpoints import Schema
from hftd.storage.files import json_bytes
from hftd.storage.jobs import Resources
from hftd.types import Floats, Json

ONLY_OF_SINGLE_RUNS = (
    "theta",
    "target",
    "config",
    "iterates",
    "agent_errors",
    "agent_models",
    "local_targets",
    "server_state",
    "agent_state",
)
Finished = Generator[tuple[int, Json], None, None]


def simulate_points(
    configs: list[Config],
    resources: Resources,
    federations: Federations | None = None,
    left_out: tuple[str, ...] = ONLY_OF_SINGLE_RUNS,
    own_targets: Floats | None = None,
) -> list[Json]:
    """The outcome of `simulate_point` for each configuration, in their order."""
    outcomes: dict[int, Json] = {}
    kept = [resources.checkpoint.part(f"point-{index}") for index in range(len(configs))]
    schemas = point_schemas(configs) if resources.checkpoint.path else [Schema("")] * len(configs)
    for index, schema in enumerate(schemas):
        if saved := kept[index].load(schema):
            outcomes[index] = json.loads(saved["json"].tobytes())
    waiting = {index: config for index, config in enumerate(configs) if index not in outcomes}
    if resources.ray and waiting:
        from hftd.simulate.ray_points import on_ray

        finished = on_ray(waiting, resources.ray, left_out, resources.threads)
    else:
        finished = _on_threads(
            waiting, resources, federations or Federations(), left_out, own_targets
        )
    with closing(finished):
        for index, outcome in finished:
            arrays = {"json": np.frombuffer(json_bytes(outcome), np.uint8)}
            kept[index].save(schemas[index], arrays)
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
    own_targets: Floats | None,
) -> Finished:
    """Kernels release the interpreter lock, so threads are enough to fill the cores."""
    from hftd.simulate.training import simulate_point

    threads = resources.threads or available_threads()
    workers = max(1, min(threads, len(configs)))
    stopping = threading.Event()

    def watch(done: float, total: float) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    def work(index: int) -> tuple[int, Json]:
        checkpoint = resources.checkpoint.part(f"run-{index}")
        share = threads // workers
        config = configs[index]
        return index, simulate_point(
            config, federations, left_out, checkpoint, share, watch, own_targets
        )

    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        try:
            for job in as_completed([pool.submit(work, index) for index in configs]):
                yield job.result()
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
