"""The paper's six claims, each put to a test on the measured curves.

A claim holds if it holds in every experiment that the paper makes it of. A difference counts if it
exceeds twice its standard error. The floor of a curve is its mean over the last quarter of the
rounds.
"""

from collections.abc import Callable, Iterable

import numpy as np

from hftd.paper.experiments import PAPERS_FIGURES
from hftd.results.simulations.reproduction import Verdict
from hftd.types import Floats, Json

STRAIGHT_ENOUGH = 0.95
LEVEL_ENOUGH = 1.3
Finding = tuple[bool, str]
Test = Callable[[list[Json]], Finding]


def verdicts(figures: Json) -> list[Verdict]:
    """`figures` maps a figure's name to its panels, and each panel to its lines."""

    def everywhere(claim: str, panel: str, test: Test) -> Verdict:
        findings = ((name, _tested(figures[name][panel], test)) for name in PAPERS_FIGURES)
        return _verdict(claim, findings)

    gridworld = figures["gridworld-iid"]
    car = figures["mountain-car-iid"]
    by_sampling = _larger(figures["gridworld-markov"], gridworld, "error_se", "spread")
    by_truth = _larger(_by(car, "true_curve"), _by(gridworld, "true_curve"), "error", "floor")
    by_target = _larger(car, gridworld, "error", "floor")
    return [
        everywhere("The error falls at a linear rate to a floor.", "Step size", _linear_then_level),
        everywhere("A smaller step gives a lower floor.", "Step size", _floors_rise),
        everywhere("More local steps converge in fewer rounds.", "Mean local steps", _sooner),
        everywhere("More agents give a lower floor.", "Agents", _floors_fall),
        _verdict(
            "On the gridworld, Markov sampling is less stable than iid.",
            [("gridworld", by_sampling)],
        ),
        _verdict(
            "Under iid sampling and at the same κ², Mountain Car's error is larger than the "
            "gridworld's.",
            [("against the true values", by_truth), ("against θ*", by_target)],
        ),
    ]


def _by(panels: Json, curve: str) -> Json:
    """The same panels, with another of each line's curves in place of the usual one."""
    return {name: _with_curve(lines, curve) for name, lines in panels.items()}


def _with_curve(lines: list[Json], curve: str) -> list[Json]:
    return [line | {"curve": line[curve]} for line in lines]


def _tested(lines: list[Json], test: Test) -> Finding:
    """Test a claim. If rare features were left out, the evidence also has them put in."""
    holds, text = test(lines)
    if all("whole_curve" in line for line in lines):
        holds_too, whole_text = test(_with_curve(lines, "whole_curve"))
        text += f". With the rare tiles: {'yes' if holds_too else 'no'}; {whole_text}"
    return holds, text


def _verdict(claim: str, findings: Iterable[tuple[str, Finding]]) -> Verdict:
    found = list(findings)
    evidence = [f"{name}: {'yes' if holds else 'no'}; {text}." for name, (holds, text) in found]
    return Verdict(claim=claim, holds=all(holds for _, (holds, _) in found), evidence=evidence)


def _mean_over(line: Json, field: str = "error", start: float = 0.75, end: float = 1.0) -> float:
    rounds, values = _series(line, field)
    return float(values[(rounds >= start * rounds[-1]) & (rounds <= end * rounds[-1])].mean())


def _late_fall(line: Json) -> float:
    return _mean_over(line, start=0.5, end=0.75) / _mean_over(line)


def _series(line: Json, field: str = "error") -> tuple[Floats, Floats]:
    return np.array(line["curve"]["round"], float), np.array(line["curve"][field])


def _linear_then_level(lines: list[Json]) -> Finding:
    """Test the claim at the largest step, which has had the most time to settle."""
    line = lines[-1]
    rounds, errors = _series(line)
    floor = _mean_over(line)
    falling = errors > 3 * floor
    if falling.sum() < 3:
        return False, "the error hardly falls"
    fit = np.corrcoef(rounds[falling], np.log(errors[falling] - floor))[0, 1] ** 2
    fall = _late_fall(line)
    text = f"R² {fit:.3f} of the log error against rounds, third quarter {fall:.2f} times the last"
    return bool(fit >= STRAIGHT_ENOUGH and fall <= LEVEL_ENOUGH), text


def _floors_fall(lines: list[Json]) -> Finding:
    floors = np.array([_mean_over(line) for line in lines])
    spreads = np.array([_mean_over(line, "error_se") for line in lines])
    holds = (floors[:-1] - floors[1:] > 2 * np.hypot(spreads[:-1], spreads[1:])).all()
    evidence = ", ".join(
        f"{floor:.3g} ± {spread:.2g} at {line['label']}"
        for floor, spread, line in zip(floors, spreads, lines, strict=True)
    )
    if falling := [line["label"] for line in lines if _late_fall(line) > LEVEL_ENOUGH]:
        evidence += f" (still falling at {', '.join(falling)})"
    return bool(holds), evidence


def _floors_rise(lines: list[Json]) -> Finding:
    return _floors_fall(lines[::-1])


def _sooner(lines: list[Json]) -> Finding:
    level = 2 * max(_mean_over(line) for line in lines)
    needed = [int(rounds[np.argmax(errors <= level)]) for rounds, errors in map(_series, lines)]
    shown = ", ".join(f"{n:,} at {line['label']}" for n, line in zip(needed, lines, strict=True))
    return bool((np.diff(needed) < 0).all()), f"rounds to an error of {level:.3g}: {shown}"


def _larger(first: Json, second: Json, field: str, what: str) -> Finding:
    """Compare over all distinct pairs of lines with the same settings."""
    ratios = [
        _mean_over(one, field) / _mean_over(other, field)
        for panel in first
        for one, other in zip(first[panel], second[panel], strict=True)
    ]
    logs = np.unique(np.log(ratios))
    margin = 2 * logs.std(ddof=1) / np.sqrt(len(logs)) if len(logs) > 1 else 0.0
    low, ratio, high = np.exp(logs.mean() + np.array([-margin, 0, margin]))
    return bool(low > 1), f"{ratio:.3g} times the {what} (from {low:.3g} to {high:.3g})"
