"""Programs written against release 1 keep working, and get its results.

The files in `release_1` were recorded from that release. Never regenerate them.
"""

import functools
import inspect
import json
import math
import re
import typing

import click
import pytest
from known import ROOT
from pydantic import BaseModel
from release_1_cases import cases

import hftd
from hftd.cli import app
from hftd.design.options import Tiles
from hftd.environments.catalogue import KINDS
from hftd.fitting.options import FitOptions
from hftd.simulate.config import Config, Training
from hftd.simulate.setting_tables import StepRange
from hftd.study.settings import SiteSettings, StudySettings

SURFACE = json.loads((ROOT / "tests/release_1/surface.json").read_text())
RESULTS = json.loads((ROOT / "tests/release_1/results.json").read_text())
CASES = cases()


def public(path):
    return functools.reduce(getattr, path.split(".")[1:], hftd)


def test_exports_and_errors():
    for module, names in SURFACE["exports"].items():
        assert set(names) <= set(public(module).__all__)
    for name, bases in SURFACE["errors"].items():
        assert set(bases) <= {base.__name__ for base in getattr(hftd, name).__mro__}
    assert isinstance(hftd.__version__, str)


@pytest.mark.parametrize("path", SURFACE["signatures"])
def test_signatures(path):
    recorded = SURFACE["signatures"][path]
    found = [
        [own.name, own.kind.name, None if own.default is own.empty else repr(own.default)]
        for own in inspect.signature(public(path)).parameters.values()
    ]
    positional = [own for own in recorded if own[1] == "POSITIONAL_OR_KEYWORD"]
    assert found[: len(positional)] == positional
    assert [own for own in recorded if own not in found] == []
    assert [own for own in found if own not in recorded and own[2] is None] == []


def result_within(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(result_within, typing.get_args(annotation))), None)


@pytest.mark.parametrize("path", SURFACE["results"])
def test_fields_of_results(path):
    name, *fields = path.split(".")
    result = getattr(hftd, name)
    for field in fields:
        result = result_within(result.model_fields[field].annotation)
    in_json = {key: own.serialization_alias or key for key, own in result.model_fields.items()}
    assert SURFACE["results"][path].items() <= in_json.items()


@pytest.mark.parametrize("line", SURFACE["commands"])
def test_commands_and_flags(line):
    command = functools.reduce(lambda group, name: group.commands[name], line.split()[1:], app)
    arguments = []
    flags = {}
    for own in command.get_params(click.Context(command)):
        if isinstance(own, click.Argument):
            arguments.append([own.required, own.nargs])
            continue
        kind = "switch" if own.is_flag else "repeated" if own.multiple else "value"
        flags |= dict.fromkeys(own.opts + own.secondary_opts, kind)
    assert arguments == SURFACE["commands"][line]["arguments"]
    assert SURFACE["commands"][line]["flags"].items() <= flags.items()


@pytest.mark.parametrize("name", SURFACE["keys"])
def test_keys_and_their_defaults(name):
    tables = {"fit": FitOptions, "tiles": Tiles, "study": StudySettings, "site": SiteSettings}
    tables |= {"config": Config, "training": Training, "local_steps": StepRange, **KINDS}
    recorded = SURFACE["keys"][name]
    if name == "fit":
        # It finds the same model. `fitting/test_choice.py` shows when the old default still holds.
        recorded = recorded | {"method": "auto"}
    fields = tables[name].model_fields
    assert set(recorded) <= set(fields)
    for key, field in fields.items():
        if recorded.get(key) != "required":
            assert not field.is_required()
            assert field.default == recorded.get(key, field.default)


def differences(found, recorded, tolerance, path=""):
    """Where `found` departs from `recorded`. It may have more fields."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            yield from differences(found[key], value, tolerance, f"{path}.{key}")
    elif isinstance(recorded, list) and len(found) == len(recorded):
        for index, value in enumerate(recorded):
            yield from differences(found[index], value, tolerance, f"{path}[{index}]")
    elif isinstance(recorded, float) and isinstance(found, float):
        if not math.isclose(found, recorded, rel_tol=tolerance, abs_tol=tolerance):
            yield path, found, recorded
    elif found != recorded:
        yield path, found, recorded


def corrected(name):
    """Matches the figures that release 1 had wrong. `fitting/test_uncertainty.py` has the right."""
    if name.endswith("equal sites"):
        # A site's weight depended on its outcomes, which moved all but the counts.
        return r"value|coefficient|calibration|gaps|rounds|predict"
    if name.endswith("clusters"):
        # Unequal clusters had no small-sample correction.
        return r"_se\b|interval_factor|standard_errors|low|high"
    if name in ("run hftd-cv auto", "run scafflsa auto", "run damped auto"):
        # With partial participation, an agent needs the mean as well as the next θ.
        return r"bytes_sent"
    if name == "run central traces":
        # It had a target of its own. `simulate/test_scores.py` has the right one.
        return r"target|error|warnings"
    return r"^$"


@pytest.mark.parametrize("name", RESULTS)
def test_results_are_those_of_release_1(name):
    function, keywords = CASES[name]
    result = function(**keywords)
    if name.endswith("clusters"):
        assert "is far from the mean return" in result["warnings"].pop()  # Release 1 was silent.
    if name.startswith("fit lstd"):
        assert result["gaps"] == [1, 0]
        result["gaps"] = []  # As release 1 had it.
    found = differences(result, RESULTS[name], 1e-9)
    assert [own for own in found if not re.search(corrected(name), own[0])] == []
