"""The actions of an evaluation, under one name at all sites, and the model of their choice."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from hftd import limits
from hftd.errors import InputError, suggestion
from hftd.logs import spellings
from hftd.logs.allowed import allowed_actions, require_listable
from hftd.logs.columns import Labels
from hftd.logs.policies import ACTION, ALLOWED, ALWAYS, NO_ACTION, PolicyOptions, candidate_role
from hftd.logs.site_log import SiteLog
from hftd.protocol.fields import Positions, Shape
from hftd.site.learning.rule import KEEP, DecisionRule, RuleBasis, log_shares
from hftd.types import Bools, Floats, Ints

NUMBERS_AT_ONCE = 2_000_000
# As a candidate's action, this stands for whatever was logged.
UNDECIDED = KEEP


def written_actions(log: SiteLog) -> dict[str, frozenset[str]]:
    """Return, by role, the actions that were taken and those that candidates' columns name."""
    columns = log.action_columns.items()
    return {role: frozenset(values.levels) - {NO_ACTION} for role, values in columns}


@dataclass(frozen=True, eq=False)
class Actions:
    """What the sites have agreed on.

    Attributes:
        names: Those that were taken at some site.
        spelled: The name of each action that a log or a rule spells in another way.
        coefficients: If propensities are estimated, their model: features by actions.
        own_features: Those for which each site has coefficients of its own besides.
        own_variances: If sites have any, the prior variance of their own constant, and then of
            their coefficients for those features.
        binding: Those that were never taken where `--allowed` does not list them. They have no
            chance there.
        basis: What the rules that are being learned have in common.
        learned: By candidate, once they are learned: the rule for each fold of the episodes.
    """

    names: list[str]
    spelled: dict[str, str]
    coefficients: Annotated[Floats, Shape(None, None)] | None = None
    own_features: Positions | None = None
    own_variances: Annotated[Floats, Shape(None)] | None = None
    binding: Positions | None = None
    basis: RuleBasis | None = None
    learned: dict[str, list[DecisionRule]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        options: PolicyOptions,
        written: Mapping[str, Collection[str]],
        kept_apart: Collection[str],
    ) -> "Actions":
        """`written` is the union of the sites' `written_actions`."""
        taken = written.get(ACTION, ())
        spelled = spellings.level_names({options.action: taken}, kept_apart).get(options.action, {})
        names = sorted({spelled.get(action, action) for action in taken})
        limits.check_actions(options.action, len(names))
        for position, (name, rule) in enumerate(options.rules.items()):
            wanted = written.get(candidate_role(position), ())
            strangers = set([rule.argument] if rule.kind == ALWAYS else wanted).difference(taken)
            spelled |= spellings.known_spellings(strangers, names)
            if unknown := sorted(strangers.difference(spelled)):
                raise InputError(
                    f"The policy '{name}' takes the action '{unknown[0]}', which never occurs in "
                    f"'{options.action}', so the logs cannot tell what it does. "
                    f"{suggestion(unknown[0], names)}"
                )
        _require_known_costs(options, names)
        if ALLOWED in options.decision_columns:
            require_listable(names)
        return cls(names, dict(sorted(spelled.items())))

    def code(self, action: str) -> int:
        """Return an action's position among the names."""
        if action == NO_ACTION:
            return UNDECIDED
        return self.names.index(self.spelled.get(action, action))

    def codes(self, actions: Labels | Floats) -> Ints:
        assert isinstance(actions, Labels)
        return np.array([self.code(level) for level in actions.levels], np.int32)[actions.codes]

    def decisions(self, log: SiteLog) -> tuple[Ints, Bools]:
        """Each row's action, and whether it was chosen in that row."""
        taken = self.codes(log.decisions[ACTION])
        decides = taken != UNDECIDED
        return taken, decides if log.continues is None else decides & ~log.continues

    def log_probabilities(
        self, log: SiteLog, phi: Any, coefficients: Floats, own: Floats | None = None
    ) -> Iterator[tuple[Ints, Floats, Bools]]:
        """Some decisions at a time: their rows, and by action log p and whether it was taken.

        A site's `own` coefficients have a row for each of the `own_variances`.
        """
        taken, decides = self.decisions(log)
        decisions = np.flatnonzero(decides)
        for some, logarithms in self.log_probabilities_of(decisions, log, phi, coefficients, own):
            rows = decisions[some]
            yield rows, logarithms, taken[rows, None] == np.arange(len(self.names))

    def log_probabilities_of(
        self, rows: Ints, log: SiteLog, phi: Any, coefficients: Floats, own: Floats | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield a part of these rows at a time, with log p by action."""
        stride = NUMBERS_AT_ONCE // len(self.names)
        lists = log.allowed
        by_level = allowed_actions(lists, self.names) if lists else np.zeros(0, bool)
        for first in range(0, len(rows), stride):
            some = slice(first, first + stride)
            allowed = by_level[lists.codes[rows[some]]] if lists else None
            logits = self.logits(phi[rows[some]], coefficients, own)
            yield some, log_shares(logits, allowed, self.binding)

    def logits(self, phi: Any, coefficients: Floats, own: Floats | None) -> Floats:
        logits: Floats = phi @ coefficients
        if own is not None and len(own):
            logits += own[0] + phi[:, self.own_features] @ own[1:]
        return logits


def _require_known_costs(options: PolicyOptions, names: list[str]) -> None:
    costs = options.cost or {}
    spelled = spellings.known_spellings(costs, names)
    charged = [spelled.get(action, action) for action in costs]
    if unknown := [action for action in charged if action not in names]:
        raise InputError(
            f"In --cost, the action '{unknown[0]}' never occurs in '{options.action}'. "
            f"{suggestion(unknown[0], names)}"
        )
    if len(set(charged)) < len(charged):
        raise InputError("Two of the --cost are of one action. Give each action one.")


def latest_decisions(decides: Bools) -> Ints:
    """Return, for each row, the one in which its action was chosen."""
    return np.maximum.accumulate(np.arange(len(decides)) * decides)
