"""κ² of a federation, and the settings that give a wanted one.

κ² = 2 Σ pᵢ‖hᵢ‖²,    hᵢ = bᵢ − Aᵢθ*
"""

import math
from collections.abc import Callable
from dataclasses import replace

from scipy import sparse
from scipy.optimize import brentq

from hftd.environments.variation import even_spread
from hftd.errors import InputError
from hftd.td.features import to_array
from hftd.td.federation import Federation
from hftd.td.sums import pooled_system
from hftd.types import Floats

# How far κ² may miss, as a share. That of rollouts jumps a little with any change of a setting.
EXACT_TOLERANCE = 1e-9
ROLLOUT_TOLERANCE = 0.02
MOST_TRIALS = 40
# κ² need not rise all the way. If 1 gives this share of what is wanted, others are tried too.
NEAR_SHARE = 0.1
OTHER_HETEROGENEITIES = (0.75, 0.5, 0.25)


def kappa2_of(federation: Federation) -> float:
    gaps = _gaps(federation)
    return _twice_mean_product(federation, gaps, gaps)


def with_kappa2(
    make: Callable[[float], Federation], wanted: float, usual: float, widest_reward_spread: float
) -> Federation:
    """Search the heterogeneity that `make` is given.

    If none is enough, the `usual` one is taken, and rewards may be spread for the rest.
    """
    search = _Search(make, wanted)
    try:
        if (high := search.enough()) is None:
            if not widest_reward_spread:
                raise search.out_of_reach()
            return _with_reward_spread(make(usual), search, usual, widest_reward_spread)
        if search.miss(0.0) > 0:
            raise search.failure(
                f"Even at heterogeneity 0 it is {search.tried[0.0]:.3g}, through the other "
                "settings or the noise of rollouts. Ask for more, or record more steps."
            )
        brentq(search.miss, 0.0, high, xtol=1e-15, maxiter=MOST_TRIALS, disp=False)
    except _Found as found:
        return found.federation
    nearest = min(search.tried.values(), key=lambda kappa2: abs(kappa2 - wanted))
    raise search.failure(f"κ² jumps past it; the nearest is {nearest:.3g}. Record more steps.")


class _Found(Exception):
    """Ends the search at once, since each trial may take many rollouts."""

    def __init__(self, federation: Federation) -> None:
        self.federation = federation


class _Search:
    def __init__(self, make: Callable[[float], Federation], wanted: float) -> None:
        self.make = make
        self.wanted = wanted
        self.tried: dict[float, float] = {}

    def miss(self, heterogeneity: float) -> float:
        """Return the miss in κ, which is nearly linear in the heterogeneity."""
        if heterogeneity not in self.tried:
            federation = self.make(heterogeneity)
            if federation.agents == 1 and self.wanted > 0:
                raise self.failure("One agent differs from nobody. Use two or more.")
            kappa2 = self.tried[heterogeneity] = kappa2_of(federation)
            tolerance = ROLLOUT_TOLERANCE if federation.recorded else EXACT_TOLERANCE
            if math.isclose(kappa2, self.wanted, rel_tol=tolerance, abs_tol=1e-22):
                found = {"kappa2": kappa2, "heterogeneity": heterogeneity}
                raise _Found(replace(federation, found=found))
        return math.sqrt(self.tried[heterogeneity]) - math.sqrt(self.wanted)

    def enough(self) -> float | None:
        """A heterogeneity that gives more than is wanted."""
        if self.miss(1.0) > 0:
            return 1.0
        others = OTHER_HETEROGENEITIES if self.tried[1.0] > NEAR_SHARE * self.wanted else ()
        return next((other for other in others if self.miss(other) > 0), None)

    def out_of_reach(self) -> InputError:
        return self.failure(
            f"The most that 'heterogeneity' gives is {max(self.tried.values()):.3g}. Ask for less, "
            "or let the agents differ in more, such as in 'environment.reward_spread'."
        )

    def failure(self, reason: str) -> InputError:
        return InputError(f"'environment.kappa2' = {self.wanted:g} cannot be reached. {reason}")


def _with_reward_spread(
    federation: Federation, search: _Search, heterogeneity: float, widest: float
) -> Federation:
    """The hᵢ are linear in the rewards, so κ² is a parabola in their spread."""
    places = even_spread(federation.agents)
    gaps = _gaps(federation)
    slopes = _gaps(federation.shifted(places)) - gaps
    square = _twice_mean_product(federation, slopes, slopes)
    cross = _twice_mean_product(federation, gaps, slopes)
    missing = search.wanted - _twice_mean_product(federation, gaps, gaps)
    spread = (math.sqrt(max(0.0, cross**2 + square * missing)) - cross) / square
    if not spread <= widest:
        raise search.out_of_reach()
    most = max(search.tried.values())
    shifted = federation.shifted(spread * places)
    found = {"kappa2": kappa2_of(shifted), "heterogeneity": heterogeneity, "reward_spread": spread}
    return replace(shifted, found=found).warned(
        f"The dynamics alone reach κ² = {most:.3g} at most, so the agents' rewards differ too, "
        f"by up to ±{spread:.3g} a step. To forbid that, set 'environment.reward_spread' to 0."
    )


def _gaps(federation: Federation) -> Floats:
    """Each agent's hᵢ, shape (agents, features)."""
    phi = federation.features.matrix()
    transitions = federation.transitions
    td_errors = transitions.td_errors(phi @ pooled_system(federation).solution)
    entries = (transitions.weight * td_errors, transitions.state, federation.offsets)
    by_state = sparse.csr_array(entries, shape=(federation.agents, federation.features.states))
    return to_array(by_state @ phi)


def _twice_mean_product(federation: Federation, left: Floats, right: Floats) -> float:
    return float(2 * federation.weights @ (left * right).sum(axis=1))
