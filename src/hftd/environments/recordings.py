"""Federations of recorded steps. Termination has discount 0; truncation does not."""

from collections.abc import Sequence

import numpy as np

from hftd import limits
from hftd.td.features import Features
from hftd.td.federation import Federation, agent_weights
from hftd.td.transitions import Transitions
from hftd.types import Bools, Floats, Ints


def check_recording(agents: int, steps: int, numbers_per_step: int = 0) -> None:
    """`numbers_per_step` are those of wide features, which take memory of their own."""
    remedy = "Use fewer agents, or record fewer steps: 'steps', or if live 'reference_steps'."
    limits.check_transitions(agents * steps, remedy, numbers_per_step)


def recorded_federation(
    features: Features,
    here: Ints,
    reward: Floats,
    terminated: Bools,
    ends: Bools,
    steps: Sequence[int],
) -> Federation:
    """Step t leads from row `here[t]` of the features to the next. Agents follow each other.

    `steps` says how many each agent has.
    """
    states, state_of_row = _distinct(features)
    state = state_of_row[here]
    weight = np.repeat(1 / np.array(steps), steps)
    transitions = Transitions(state, state_of_row[here + 1], reward, 1.0 - terminated, weight, ends)
    first_states = state[np.roll(ends, 1)]
    return Federation(
        states,
        transitions,
        np.append(0, np.cumsum(steps)),
        agent_weights(None, len(steps)),
        np.bincount(first_states, minlength=states.states) / len(first_states),
    )


def _distinct(features: Features) -> tuple[Features, Ints]:
    """Equal sparse rows become one state, and states are sorted by their columns."""
    if features.columns is None:
        return features, np.arange(features.states, dtype=np.int32)
    state = np.zeros(features.states, np.int64)
    for column in features.columns.T:
        state = np.unique_inverse(state * features.size + column).inverse_indices
    columns = np.empty((state.max() + 1, features.columns.shape[1]), np.int32)
    columns[state] = features.columns
    return Features.binary(columns, features.size), state.astype(np.int32)
