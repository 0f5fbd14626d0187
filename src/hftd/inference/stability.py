"""Equations on which TD is stable, or an error that says why there are none."""

from dataclasses import replace

import numpy as np

from hftd.design.coding import stiffer_designs
from hftd.errors import DivergenceError, listing
from hftd.solvers.equations import Equations
from hftd.td.linear_system import NEARLY_ZERO


def stable(equations: Equations) -> Equations:
    """Drop powers of time, which can run wild for a rare level, until TD is stable."""
    setup = equations.setup
    options = setup.options
    design = equations.design
    for stiffer in stiffer_designs(design):
        candidate = equations
        if stiffer is not design:
            candidate = replace(equations, setup=replace(setup, design=stiffer))
        system = candidate.system
        if design.windows:
            # A has the same block along its diagonal, and zeros below.
            system = system.keeping(design.kept & (np.arange(design.size) < design.static_size))
        if system.least_rate >= NEARLY_ZERO:
            return candidate
    if system.slowest_rate < -NEARLY_ZERO:
        raise DivergenceError(
            "TD is unstable on these data: A has an eigenvalue with real part "
            f"{system.slowest_rate:.3g}, so no step size helps. Censored episodes end in states "
            "unlike those they came from. Use a smaller gamma, bounded features such as bins, or "
            "longer recordings."
        )
    never_ending = np.zeros(design.size, bool)
    never_ending[setup.in_block] = system.never_ending
    features = np.flatnonzero((never_ending & design.kept)[: design.static_size])
    remedy = "Use a smaller gamma or " + ("fewer features." if options.horizon else "a --horizon.")
    if len(features) and not never_ending[0]:
        names = listing(np.array(design.names())[features])
        remedy = f"None does with {names}. Merge such levels with others, or use a smaller gamma."
    raise DivergenceError(
        f"TD is unstable on these data: with gamma = {options.gamma:g}, some values are not "
        f"determined. Without discounting, episodes must terminate. {remedy}"
    )
