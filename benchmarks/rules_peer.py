"""d3rlpy's discrete CQL and BCQ on a log of numbered states. `rules.py` runs this.

It needs an interpreter of its own, since d3rlpy pins another Gymnasium. It reads a job as JSON,
and writes the greedy actions and the seconds so far after each stretch of training.
"""

import dataclasses
import json
import sys
import time
from pathlib import Path

import d3rlpy
import numpy as np
import torch

WIDTH = 64
BATCH = 512
STRETCH = 500


class StateEncoder(torch.nn.Module):
    """A layer on one feature per state, without the dense table that those would take."""

    def __init__(self, states):
        super().__init__()
        self.table = torch.nn.Embedding(states, WIDTH)
        torch.nn.init.normal_(self.table.weight, std=0.1)

    def forward(self, observations):
        return torch.relu(self.table(observations[:, 0].long()))


@dataclasses.dataclass()
class StateEncoderFactory(d3rlpy.models.EncoderFactory):
    states: int = 0

    def create(self, observation_shape):
        return StateEncoder(self.states)

    @staticmethod
    def get_type():
        return "states"


def trained(log, states, method, settings, steps):
    began = time.perf_counter()
    observations = log["state"][:, None].astype(np.float32)
    dataset = d3rlpy.dataset.MDPDataset(
        observations,
        log["action"],
        log["reward"].astype(np.float32),
        log["last"],
        action_space=d3rlpy.ActionSpace.DISCRETE,
        action_size=int(log["action"].max()) + 1,
    )
    d3rlpy.seed(0)
    algorithm = getattr(d3rlpy.algos, f"Discrete{method}Config")(
        encoder_factory=StateEncoderFactory(states),
        gamma=1.0,
        batch_size=BATCH,
        target_update_interval=50,
        **settings,
    ).create(device="cpu:0")
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    for _ in algorithm.fitter(dataset, steps, STRETCH, **quiet):
        actions = algorithm.predict(np.arange(states, dtype=np.float32)[:, None])
        yield {"actions": actions.tolist(), "seconds": time.perf_counter() - began}


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder = Path(sys.argv[1])
    job = json.loads((folder / "job.json").read_text())
    stretches = list(trained(np.load(folder / "log.npz"), **job))
    (folder / "result.json").write_text(json.dumps(stretches))
