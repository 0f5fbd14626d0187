"""A site's part in training. It needs the prepared transitions only, not the file."""

import time
import zlib

import numpy as np

from hftd.core.features import Features
from hftd.core.federation import Transitions
from hftd.core.moments import sums
from hftd.core.types import Json
from hftd.fitting.protocol import Message
from hftd.methods.catalogue import method_named

TIMED_STEPS = 200_000


def is_anchored(method: str) -> bool:
    """Tracking removes the differences between sites; anchoring then removes those between rows."""
    return method_named(method).correction == "tracking"


class SiteTrainer:
    def __init__(self, name: str, features: Features, transitions: Transitions, options: Json):
        from hftd.engines.compiled.solo import Stepper

        norms, largest_steps = features.squared_norms[transitions.state], None
        self.size, self.norm_sum = features.size, float(np.sum(norms**8))
        if is_anchored(options["method"]):
            self.A, self.b, _ = sums(features, transitions)
            largest_steps = 1 / np.maximum(
                norms if options["step_size"] == "auto" else 0 * norms, 1e-300
            )
        stream = zlib.crc32(name.encode())
        self.stepper = Stepper(features, transitions, options["seed"], stream, largest_steps)

    def answer(self, query: str, request: Message) -> Message:
        return self._pace(request["timed"]) if query == "pace" else self._step(request)

    def _pace(self, timed: bool) -> Message:
        """Σ‖φ‖¹⁶, a sum that bounds the longest row, and if asked the steps it makes a second."""
        if not timed:
            return {"norm_sum": self.norm_sum}
        zeros = np.zeros(self.size)
        self.stepper.change(zeros, zeros, 1e-12, 1, 0)
        began = time.perf_counter()
        self.stepper.change(zeros, zeros, 1e-12, TIMED_STEPS, 0)
        return {"norm_sum": self.norm_sum, "speed": TIMED_STEPS / (time.perf_counter() - began)}

    def _step(self, request: Message) -> Message:
        model, drift = request["model"], request["correction"]
        if self.stepper.anchored:
            drift = drift + self.b - self.A @ model
        change, steps = self.stepper.change(
            model,
            drift,
            request["step_size"],
            request["steps"],
            request["taken"],
            request.get("seconds"),
        )
        return (
            {"change": change, "steps": steps} if np.isfinite(change).all() else {"diverged": True}
        )
