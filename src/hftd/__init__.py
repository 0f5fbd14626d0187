"""Federated policy evaluation: one value model from many sites, without sharing a transition.

The public interface is what this module exports, and `hftd.study`. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from hftd.core.errors import DivergenceError, HftdError, InputError, StorageError, TooCostlyError

if TYPE_CHECKING:
    from hftd.examples import example as example
    from hftd.fitting.results import FitResult as FitResult
    from hftd.methods.catalogue import Method as Method
    from hftd.methods.catalogue import register_method as register_method
    from hftd.reports.page import report as report
    from hftd.runs.analyze import Analysis as Analysis
    from hftd.runs.analyze import analyze as analyze
    from hftd.runs.compare import compare as compare
    from hftd.runs.fit import fit as fit
    from hftd.runs.plan import Plan as Plan
    from hftd.runs.plan import plan as plan
    from hftd.runs.predict import Prediction as Prediction
    from hftd.runs.predict import predict as predict
    from hftd.runs.reproduce import reproduce as reproduce
    from hftd.runs.results import Comparison as Comparison
    from hftd.runs.results import Reproduction as Reproduction
    from hftd.runs.results import RunResult as RunResult
    from hftd.runs.results import Sweep as Sweep
    from hftd.runs.resume import resume as resume
    from hftd.runs.run import run as run
    from hftd.runs.sweep import sweep as sweep

# Loaded at first use, so that `import hftd` and `hftd --help` are instant.
_HOMES = {
    "examples": ("example",),
    "fitting.results": ("FitResult",),
    "methods.catalogue": ("Method", "register_method"),
    "reports.page": ("report",),
    "runs.analyze": ("analyze", "Analysis"),
    "runs.compare": ("compare",),
    "runs.fit": ("fit",),
    "runs.plan": ("plan", "Plan"),
    "runs.predict": ("predict", "Prediction"),
    "runs.reproduce": ("reproduce",),
    "runs.results": ("Comparison", "Reproduction", "RunResult", "Sweep"),
    "runs.resume": ("resume",),
    "runs.run": ("run",),
    "runs.sweep": ("sweep",),
}
__all__ = ["DivergenceError", "HftdError", "InputError", "StorageError", "TooCostlyError"]
__all__ += [name for names in _HOMES.values() for name in names]


def __dir__() -> list[str]:
    return [*__all__, "study"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "study":
            return importlib.import_module("hftd.study")
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("hftd")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"hftd.{module}"), name)
        raise AttributeError(f"module 'hftd' has no attribute '{name}'")
