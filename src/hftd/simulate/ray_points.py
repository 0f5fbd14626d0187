"""The points of a sweep as tasks on Ray."""

from collections.abc import Generator
from typing import Any

from hftd.runtime.ray_cluster import connected
from hftd.simulate.config import Config
from hftd.simulate.posing import Federations
from hftd.storage.checkpoints import Checkpoint
from hftd.types import Json

IN_FLIGHT = 2000
_federations = Federations()


def _point(config: Config, left_out: tuple[str, ...]) -> Json:
    """A checked configuration carries its method's functions, so no node needs the user's file."""
    from hftd.simulate.training import simulate_point

    return simulate_point(config, _federations, left_out, Checkpoint(), 1)


def on_ray(
    configs: dict[int, Config], address: str, left_out: tuple[str, ...], threads: int | None
) -> Generator[tuple[int, Json], None, None]:
    with connected(address, threads) as cluster:
        waiting = list(configs.items())[::-1]
        running = dict[Any, int]()
        while waiting or running:
            while waiting and len(running) < IN_FLIGHT:
                index, config = waiting.pop()
                running[cluster.submit(_point, config, left_out)] = index
            done = cluster.first_done(list(running))
            yield running.pop(done), cluster.result(done)
