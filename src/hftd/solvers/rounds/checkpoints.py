"""The coordinator's state between rounds, and its checkpoint in each format.

Format 3 had the arrays under other names, and left the method `hftd-cv` out of its fingerprint.
Format 2 did not count exchanges. Format 1 held each site's correction at the coordinator.
"""

from dataclasses import dataclass, field

import numpy as np

from hftd.methods.hftd_cv import HFTD_CV
from hftd.site.rounds.memory import SiteMemory
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Coordinator
from hftd.storage.arrays import from_arrays, to_arrays
from hftd.storage.checkpoints import EarlierFormat, Schema, settings_known_to
from hftd.storage.files import digest
from hftd.types import Arrays, Floats, Ints

_KEYS_OF_FORMAT_1 = """
    version reward gamma site episode order ends terminal truncated duration missing features
    categorical interactions bins tiles intercept standardize method weights rounds tolerance
    step_size local_steps seed cluster holdout personalize decimal date_format sheet
"""
_OLD_DEFAULT = ("method", HFTD_CV.name)


@dataclass
class TrainingState:
    """All that the coordinator carries from round to round. Vectors are in `basis`.

    Attributes:
        basis: Training runs on the features times this.
        theta: The model.
        best: The model of `best_round`, to which a back-off returns.
        earlier: The model at the last look at whether training has settled.
        mean_steps: K̄.
        longest_row: A bound on ‖φ‖², or 0 if the step needs none.
        effective_step: The αK̄ that the automatic step aims at.
        counted_rounds: Per site, the last round that counted it.
        mean_directions: Per site, d̄ of that round.
        gaps: The relative distance from the pooled solution, before training and after each round.
        next_look: The round of the next look at whether training has settled.
        resets: How often the sites' corrections have been set back to zero.
    """

    basis: Floats
    theta: Floats
    best: Floats
    earlier: Floats
    mean_steps: float
    longest_row: float
    effective_step: float
    counted_rounds: Ints
    mean_directions: Floats
    gaps: list[float] = field(default_factory=lambda: [1.0])
    best_round: int = 0
    next_look: int = 10
    back_offs: int = 0
    resets: int = 0
    bytes_sent: int = 0
    exchanges: int = 0
    converged: bool = False

    @property
    def rounds(self) -> int:
        return len(self.gaps) - 1


@dataclass(frozen=True)
class SavedRounds:
    """The coordinator's state, and the `memory` of each site whose position is in `sites`."""

    state: TrainingState
    sites: list[int]
    memory: list[SiteMemory]

    def memories(self, names: list[str]) -> dict[str, SiteMemory]:
        return {names[site]: memory for site, memory in zip(self.sites, self.memory, strict=True)}


class RoundsCheckpoint:
    """The checkpoint of one fit, in which the sites called `names` train."""

    def __init__(self, coordinator: Coordinator, equations: Equations, names: list[str]) -> None:
        self._coordinator = coordinator
        self._options = coordinator.options
        self._equations = equations
        self._names = names
        # Training used to divide such sites' sums by their transitions, which gave another model.
        is_corrected = self._options.divides_by_episodes
        earlier = self._fingerprint_3("by episodes") if is_corrected else self._fingerprint_3()
        self._schema = Schema(
            fingerprint=coordinator.fingerprint,
            earlier=[
                EarlierFormat(self._fingerprint_1, self._from_format_1),
                EarlierFormat(lambda: earlier, self._from_format_2),
                EarlierFormat(lambda: earlier, _from_format_3),
            ],
            superseded=self._fingerprint_3() if is_corrected else None,
        )

    def load(self) -> SavedRounds | None:
        """Return what was saved, unless its model had other base levels in an interaction."""
        if not (arrays := self._coordinator.checkpoint.load(self._schema)):
            return None
        saved = from_arrays(SavedRounds, arrays)
        return None if saved.state.basis[~self._equations.design.kept].any() else saved

    def save_if_due(self, state: TrainingState) -> None:
        checkpoint = self._coordinator.checkpoint
        if checkpoint.due:
            memories = self._coordinator.sites.memories()
            sites = [site for site, name in enumerate(self._names) if name in memories]
            saved = SavedRounds(state, sites, [memories[self._names[site]] for site in sites])
            checkpoint.save(self._schema, to_arrays(saved))

    def _fingerprint_3(self, *marks: str) -> str:
        coordinator = self._coordinator
        changes = self._options.fingerprinted()
        changes = {key: value for key, value in changes.items() if (key, value) != _OLD_DEFAULT}
        checksum = coordinator.description.checksum
        return digest(changes, checksum, self._names, coordinator.time_budget, *marks)

    def _fingerprint_1(self) -> str:
        keys = _KEYS_OF_FORMAT_1.split()
        options = settings_known_to(keys, self._options.as_json(), self._options.fingerprinted())
        census = self._coordinator.census
        transitions = {name: counts.transitions for name, counts in census.items()}
        system = self._equations.system
        sums = [f"{number:.7g}" for number in (np.trace(system.A), np.abs(system.b).sum())]
        return digest(options, transitions, sums, self._coordinator.time_budget)

    def _from_format_2(self, old: Arrays) -> Arrays:
        """The exchange or two that chose the step go uncounted."""
        exchanges_per_round = 2 if self._options.algorithm.probes else 1
        return old | {"exchanges": np.array((len(old["gaps"]) - 1) * exchanges_per_round)}

    def _from_format_1(self, old: Arrays) -> Arrays:
        counts = [self._coordinator.census[name] for name in self._names]
        weights = [self._options.site_weight(site.transitions, site.episodes) for site in counts]
        counted_rounds = np.where(old["joined"] > 0, len(old["gaps"]) - 1, 0)
        no_counts = np.zeros(len(self._names), np.int64)
        no_vectors = np.zeros(old["corrections"].shape)
        unchanged = "basis theta best earlier gaps best_round next_look back_offs"
        unchanged += " bytes_sent converged"
        return {name: old[name] for name in unchanged.split()} | {
            "mean_steps": np.array(np.average(old["expected"], weights=weights)),
            "longest_row": 1 / old["largest_step"],
            "effective_step": old["reach"],
            "counted_rounds": counted_rounds,
            "mean_directions": no_vectors,
            "resets": np.array(0),
            "memory.sites": np.arange(len(self._names)),
            "memory.expected_steps": old["expected"],
            # A probed correction is made anew each round, from zero.
            "memory.correction": no_vectors
            if self._options.algorithm.probes
            else old["corrections"],
            "memory.steps_taken": old["taken"],
            "memory.rounds_joined": old["joined"],
            "memory.counted_round": counted_rounds,
            "memory.resets": no_counts,
            "memory.pending_round": no_counts,
            "memory.pending_direction": no_vectors,
            "memory.pending_steps": no_counts,
        }


def _from_format_3(old: Arrays) -> Arrays:
    def renamed(name: str) -> str:
        if name == "memory.sites":
            return "sites"
        return name if name.startswith("memory.") else f"state.{name}"

    return {renamed(name): array for name, array in old.items()}
