"""Propensities where no column has them: a multinomial logistic model, fitted from sums.

Its whole Hessian would have (features × actions)² numbers. In its place sites send Σ pφφᵀ for each
action, which is as good for one feature per state. L-BFGS learns the rest from the gradients.
Where sites act differently, each then adds coefficients of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from hftd import limits
from hftd.site.policies.actions import Actions
from hftd.site.policies.choices import Choices, ChoiceSums, Surpluses, SurplusSums
from hftd.site.setup import Setup
from hftd.solvers.solver import Coordinator
from hftd.storage.checkpoints import Schema
from hftd.types import Arrays, Floats

# It keeps a coefficient finite where a state never shows an action.
SMALLEST_RIDGE = 1e-4
# A model that needs a ridge has rare levels, whose propensities would otherwise be 0 or 1.
RIDGE_ON_LEVELS = 1.0
# The gain in log-likelihood to stop at. A coefficient's standard error is worth a half.
SMALLEST_GAIN = 0.01
# Newton's step overshoots for a rare action, and a probability near 0 is slow to come back.
LONGEST_MOVE = 3.0
MOST_EXCHANGES = 100
REMEMBERED_MOVES = 6
LEAST_SHARE_OF_PROMISED_GAIN = 1e-4
SHORTENING = 0.3
# A constant of its own costs a site little, so slight evidence will do. It is in standard errors.
EVIDENCE_FOR_CONSTANTS = 1.0
CHANCE_OF_A_FALSE_ALARM = 1e-3
# What is shrunk away stays in as confounding, so the prior is wider than the sites' spread.
PRIOR_WIDENING = 4.0
LARGEST_PRIOR_VARIANCE = 25.0


@dataclass(frozen=True)
class _Point:
    """A model, with its penalised log-likelihood, the gradient of that, and a rough H⁻¹."""

    coefficients: Floats
    objective: float
    gradient: Floats
    scaled: Callable[[Floats], Floats]


@dataclass
class _Memory:
    """The latest moves, and by how much the gradient fell in each."""

    moves: list[Floats] = field(default_factory=list)
    falls: list[Floats] = field(default_factory=list)

    def remember(self, before: _Point, after: _Point) -> None:
        self.moves = [*self.moves, after.coefficients - before.coefficients][-REMEMBERED_MOVES:]
        self.falls = [*self.falls, before.gradient - after.gradient][-REMEMBERED_MOVES:]

    def direction(self, point: _Point) -> Floats:
        """The two loops of L-BFGS."""
        pairs = list(zip(self.moves, self.falls, strict=True))
        direction = point.gradient.copy()
        shares = []
        for move, fall in reversed(pairs):
            shares.append(np.vdot(move, direction) / np.vdot(move, fall))
            direction -= shares[-1] * fall
        direction = point.scaled(direction)
        for (move, fall), share in zip(pairs, reversed(shares), strict=True):
            direction += (share - np.vdot(fall, direction) / np.vdot(move, fall)) * move
        return direction


@dataclass(frozen=True)
class Propensities:
    """A `setup` in which sites know them. An estimate has `scaled`, which is roughly H⁻¹."""

    setup: Setup
    converged: bool = True
    scaled: Callable[[Floats], Floats] | None = None

    @property
    def sites_differ(self) -> bool:
        return self.setup.agreed_actions.own_variances is not None

    def explained_variance(self, with_choices: Floats) -> float:
        """The part of a figure's variance that the chance in the choice of actions explains."""
        if self.scaled is None:
            return 0.0
        sums = self.setup.chosen_design.kept[:, None] * with_choices
        return float(np.vdot(sums, self.scaled(sums)))


def find_propensities(coordinator: Coordinator, setup: Setup) -> Propensities:
    """They are estimated, unless a column has them."""
    if setup.policies.propensity:
        return Propensities(setup)
    return estimate_propensities(coordinator, setup)


def estimate_propensities(
    coordinator: Coordinator,
    setup: Setup,
    ridges: Floats | float = RIDGE_ON_LEVELS,
    stage: str = "propensities",
) -> Propensities:
    """Fit their model, whether or not a column has them. The `ridges` are for rare levels."""
    sites = coordinator.sites
    shape = _checked_shape(setup)
    schema = Schema(coordinator.fingerprint)
    checkpoint = coordinator.checkpoint.part(stage)
    start: Arrays = {"coefficients": np.zeros(shape), "asked": np.array(0)}
    saved = checkpoint.load(schema) or start
    memory = _Memory(list(saved.get("moves", [])), list(saved.get("falls", [])))
    asked = int(saved["asked"])
    before = sites.spent

    def point_at(coefficients: Floats) -> _Point:
        sites.begin_round()
        return _point(coefficients, sites.total(Choices(coefficients)), setup, ridges)

    def save() -> None:
        arrays = {"coefficients": point.coefficients, "asked": asked, **vars(memory)}
        arrays["spent"] = sites.spent - before
        checkpoint.save(schema, {name: np.array(value) for name, value in arrays.items()})

    sites.announce(setup)
    point = point_at(saved["coefficients"])
    if "spent" in saved:
        sites.count_earlier(*(saved["spent"] - (sites.spent - before)).tolist())
    move = memory.direction(point)
    converged = np.vdot(move, point.gradient) / 2 < SMALLEST_GAIN
    while not converged and asked < MOST_EXCHANGES:
        move *= min(1.0, LONGEST_MOVE / abs(move).max())
        tried = point_at(point.coefficients + move)
        asked += 1
        gain = tried.objective - point.objective
        if gain < LEAST_SHARE_OF_PROMISED_GAIN * np.vdot(move, point.gradient):
            move *= SHORTENING
            continue
        memory.remember(point, tried)
        point = tried
        move = memory.direction(point)
        converged = np.vdot(move, point.gradient) / 2 < SMALLEST_GAIN
        if checkpoint.due:
            save()
    save()
    actions = replace(setup.agreed_actions, coefficients=point.coefficients)
    if len(sites.members) > 1:
        surpluses = sites.total(Surpluses(point.coefficients))
        actions = _with_sites_own(actions, surpluses, setup, len(sites.members))
    return Propensities(replace(setup, actions=actions), bool(converged), point.scaled)


def _with_sites_own(actions: Actions, sums: SurplusSums, setup: Setup, sites: int) -> Actions:
    """Give sites a constant of their own, and a coefficient for each feature where they differ."""
    information = np.maximum(sums.information, SMALLEST_RIDGE)
    evidence = sums.excess / (2 * np.sqrt(information))
    # A sum of few squares has a long tail, and each feature may be a false alarm.
    surprise = np.log(len(evidence) / CHANCE_OF_A_FALSE_ALARM)
    is_clear = evidence[1:] > np.sqrt(2 * surprise) + surprise / sites
    is_clear[0] &= not setup.chosen_design.has_intercept or setup.chosen_design.clock is not None
    features = np.flatnonzero(is_clear)
    if not len(features) and evidence[0] <= EVIDENCE_FOR_CONSTANTS:
        return actions
    spreads = (sums.excess / information)[np.append(0, 1 + features)]
    variances = np.clip(PRIOR_WIDENING * spreads, SMALLEST_RIDGE, LARGEST_PRIOR_VARIANCE)
    return replace(actions, own_features=features, own_variances=variances)


def _checked_shape(setup: Setup) -> tuple[int, int]:
    actions = len(setup.agreed_actions.names)
    features = setup.chosen_design.size
    remedy = "Give the propensities in a column, with --propensity, or merge actions."
    if setup.options.learning:
        remedy = "A rule needs a model of them. Merge actions, or use fewer features."
    limits.check("actions to estimate propensities for", actions, limits.ESTIMATED_ACTIONS, remedy)
    limits.check("features × actions", features * actions, limits.PROPENSITY_COEFFICIENTS, remedy)
    return features, actions


def positive_solver(products: sparse.csc_array, ridges: Floats) -> Callable[[Floats], Floats]:
    """Return what solves equations whose matrix is sums of products, plus these on its diagonal."""
    from scipy.sparse.linalg import splu

    matrix = (products + sparse.diags_array(ridges)).tocsc()
    # These are SuperLU's settings for a positive definite matrix.
    return splu(matrix, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve  # type: ignore[no-any-return]


def _point(coefficients: Floats, sums: ChoiceSums, setup: Setup, ridges: Floats | float) -> _Point:
    design = setup.chosen_design
    ridge = np.where(design.penalized & design.has_ridge, ridges, SMALLEST_RIDGE)
    block = np.arange(design.size)[setup.in_block]
    kept = np.flatnonzero(design.kept[block])
    solved = block[kept]

    def factored(action: str) -> Callable[[Floats], Floats]:
        products = sparse.csc_array(sums.products[action])[np.ix_(kept, kept)]
        return positive_solver(products, ridge[solved])

    def scaled(gradient: Floats) -> Floats:
        direction: Floats = gradient / (sums.squares.to_array() + ridge[:, None])
        for column, action in enumerate(setup.agreed_actions.names):
            direction[solved, column] = factored(action)(gradient[solved, column])
        return direction

    pull = ridge[:, None] * coefficients
    objective = sums.log_likelihood - float(np.vdot(pull, coefficients)) / 2
    gradient = design.kept[:, None] * (sums.gradient.to_array() - pull)
    return _Point(coefficients, objective, gradient, scaled)
