"""Federations from a user's dense arrays, for N agents, S states and d features."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hftd import limits
from hftd.environments.chains import Edges, chain_federation, unvisited_warnings
from hftd.errors import InputError
from hftd.td.features import Features
from hftd.td.federation import Federation
from hftd.types import Bools, Floats

ROW_SUM_TOLERANCE = 1e-6


def from_arrays(
    transitions: ArrayLike,
    rewards: ArrayLike,
    features: ArrayLike,
    weights: ArrayLike | None = None,
    terminal: ArrayLike | None = None,
    start: ArrayLike | None = None,
    distribution: ArrayLike | None = None,
    heterogeneity: float = 1.0,
) -> Federation:
    """The keys of `UserArrays` say what each array is.

    A `heterogeneity` below 1 blends each agent with the mean of all.
    """
    P = _numbers("transitions", transitions)
    R = _numbers("rewards", rewards)
    phi = _numbers("features", features)
    _check_shapes(P, R, phi)
    ends = _terminal_states(terminal, len(phi))
    _check_probabilities(P, ends)

    def blended(by_agent: Floats) -> Floats:
        return np.asarray(heterogeneity * by_agent + (1 - heterogeneity) * by_agent.mean(axis=0))

    P = blended(P)
    P[:, ends] = 0
    starts = blended(_shares("start", ~ends if start is None else start, ends, len(P)))
    visits = None
    if distribution is None:
        _refuse_absorbing_states(P)
    else:
        visits = blended(_shares("distribution", distribution, ends, len(P)))
    edges = _edges(P, blended(R), ends, starts)
    federation = chain_federation(edges, Features.from_matrix(phi), visits)
    if weights is not None:
        federation = federation.reweighted(_numbers("weights", weights))
    if start is not None or ends.any():
        federation = replace(federation, start=federation.weights @ starts)
    return federation.warned(*_unused_parts(federation, R, ends))


def _edges(P: Floats, R: Floats, ends: Bools, starts: Floats) -> Edges:
    """A step into a terminal state has discount 0, and leads on to each first state."""
    agent, state, following = np.nonzero(P)
    probability = P[agent, state, following] / P.sum(axis=2)[agent, state]
    reward = R[agent, state] if R.ndim == 2 else R[agent, state, following]
    is_last = ends[following]
    firsts = np.flatnonzero(starts.any(axis=0))
    copies = np.where(is_last, len(firsts), 1)
    limits.check_transitions(int(copies.sum()), "Use fewer agents, or fewer states in 'start'.")
    agent, state, following, probability, reward, is_last = (
        np.repeat(column, copies)
        for column in (agent, state, following, probability, reward, is_last)
    )
    following[is_last] = np.resize(firsts, is_last.sum())
    probability[is_last] *= starts[agent[is_last], following[is_last]]
    return Edges(agent, state, following, probability, reward, 1.0 - is_last)


def _check_shapes(P: Floats, R: Floats, phi: Floats) -> None:
    if P.ndim != 3 or P.shape[1] != P.shape[2] or P.size == 0:
        raise InputError(f"transitions has shape {P.shape}; it must be (agents, states, states).")
    if R.shape not in (P.shape[:2], P.shape):
        raise InputError(
            f"rewards has shape {R.shape}; it must be {P.shape[:2]} by agent and state, or "
            f"{P.shape} by next state too."
        )
    if phi.ndim != 2 or len(phi) != P.shape[1] or phi.size == 0:
        raise InputError(f"features has shape {phi.shape}; it must be ({P.shape[1]}, features).")


def _check_probabilities(P: Floats, ends: Bools) -> None:
    if (P < 0).any():
        raise InputError(f"transitions has a negative probability at {_first(P < 0)}.")
    sums = P.sum(axis=2)
    if (off := (np.abs(sums - 1) > ROW_SUM_TOLERANCE) & ~ends).any():
        agent, state = _first(off)
        raise InputError(
            f"Row {state} of agent {agent}'s transitions sums to {sums[agent, state]:.8g}. "
            "Each row must sum to 1, unless its state is listed as 'terminal'."
        )


def _terminal_states(terminal: ArrayLike | None, states: int) -> Bools:
    """Return the terminal states from a flag per state, or from a list of states."""
    given = np.atleast_1d(_numbers("terminal", [] if terminal is None else terminal))
    are_flags = given.shape == (states,) and np.isin(given, (0, 1)).all()
    are_states = np.asarray(terminal).dtype != bool and np.isin(given, np.arange(states)).all()
    if not (are_flags or (are_states and given.ndim == 1)):
        raise InputError(f"terminal must list states from 0 to {states - 1}, or hold a flag each.")
    ends = given == 1 if are_flags else np.isin(np.arange(states), given)
    if ends.all():
        raise InputError("Every state is terminal, so there is nothing to learn.")
    return np.asarray(ends)


def _shares(name: str, values: ArrayLike, ends: Bools, agents: int) -> Floats:
    """Weights of the states, for all agents or for each, scaled to sum to 1."""
    given = _numbers(name, values)
    shape = (agents, len(ends))
    if given.shape not in (shape, shape[1:]):
        raise InputError(
            f"{name} has shape {given.shape}; it must be {shape[1:]} with a weight per state, "
            f"or {shape} by agent too."
        )
    shares = np.broadcast_to(given * ~ends, shape)
    if (given < 0).any() or not shares.any(axis=1).all():
        raise InputError(f"{name} needs weights of 0 or more, and some on a state that goes on.")
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _refuse_absorbing_states(P: Floats) -> None:
    """Refuse an absorbing state, since in the long run an agent would be in no other."""
    stays = (P.diagonal(axis1=1, axis2=2) > 0) & (np.count_nonzero(P, axis=2) == 1)
    stays &= np.count_nonzero(P.any(axis=2), axis=1)[:, None] > 1
    if stays.any():
        agent, state = _first(stays)
        raise InputError(
            f"State {state} of agent {agent} is absorbing, so its chain has no unique stationary "
            "distribution that visits other states, and their values would not be learned. List "
            "it as 'terminal' if it ends an episode, or give a 'distribution' to draw states from."
        )


def _unused_parts(federation: Federation, R: Floats, ends: Bools) -> list[str]:
    warnings = unvisited_warnings(federation, "To draw them, give a 'distribution'.", ends)
    if R.ndim == 2 and R[:, ends].any():
        warnings.append(
            "A terminal state has a reward, which is never paid, since no step leaves it. For a "
            "reward on arrival, give rewards the shape (agents, states, states)."
        )
    return warnings


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers.") from error
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity at {_first(~np.isfinite(array))}.")
    return array


def _first(flags: ArrayLike) -> tuple[int, ...]:
    return tuple(int(index) for index in np.argwhere(flags)[0])
