"""Programs written against release 1 keep working, and get its results.

The files in `release_1` were recorded from that release. Never regenerate them.
"""

import json
import math

import pytest
from known import ROOT
from release_1_cases import cases

RESULTS = json.loads((ROOT / "tests/release_1/results.json").read_text())
CASES = cases()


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


@pytest.mark.parametrize("name", RESULTS)
def test_results_are_those_of_release_1(name):
    function, keywords = CASES[name]
    assert list(differences(function(**keywords), RESULTS[name], 1e-9)) == []
