"""Candidates that are stored rules: their actions in other logs, unless they know those logs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hftd.design.design import Design
from hftd.errors import InputError, listing
from hftd.logs import spellings
from hftd.logs.buckets import BatchRows
from hftd.logs.columns import Labels
from hftd.logs.currencies import agreed_currencies
from hftd.logs.fingerprints import Episodes
from hftd.logs.plan import Plan
from hftd.logs.policies import NO_ACTION, RuleOptions, candidate_role
from hftd.logs.roles import LogFormat
from hftd.logs.site_log import SiteLog
from hftd.results.learning.result import Learning
from hftd.results.model import Model
from hftd.results.rule import StoredRule
from hftd.site.learning.rule import KEEP
from hftd.storage.folders import Folder
from hftd.tasks.holding.reader import Prepared


def format_for_rule(log_format: LogFormat, design: Design, rule: StoredRule) -> LogFormat:
    """Return the format that reads the same episodes, with the columns that a rule looks at."""
    assert log_format.policies is not None
    decisions = RuleOptions(action=log_format.policies.action, learn=True, allowed=rule.allowed)
    return replace(
        log_format,
        states=design.column_kinds,
        shrinks_levels=True,
        policies=decisions,
        functions={},
    )


class RuleNote(NamedTuple):
    """What one batch shows of a rule: its episodes, and the levels that the rule looks at."""

    episodes: Episodes
    levels: dict[str, set[str]]


@dataclass(frozen=True)
class _TriedRule:
    """A stored rule, with what its folder says of how it was learned."""

    path: str
    design: Design
    rule: StoredRule
    currencies: Mapping[str, str]
    costs: Mapping[str, float] | None

    @classmethod
    def stored_in(cls, path: str) -> "_TriedRule":
        folder = Folder.open(Path(path))
        if folder.kind != Learning.KIND:
            raise InputError(
                f"{path} holds the results of `hftd {folder.kind}`, not a learned rule."
            )
        model = Model.stored_in(folder)
        costs = folder.result()["options"].get("cost")
        return cls(path, model.design, StoredRule.stored_in(folder), model.currencies, costs)


@dataclass(frozen=True)
class TriedRules:
    """The candidates that are stored rules, by name. Their columns are read with all others."""

    rules: dict[str, _TriedRule]

    @classmethod
    def of(cls, log_format: LogFormat) -> "TriedRules":
        paths = log_format.policies.stored_rules if log_format.policies else {}
        return cls({name: _TriedRule.stored_in(str(path)) for name, path in paths.items()})

    def added_to(self, log_format: LogFormat) -> LogFormat:
        rules = self.rules.items()
        formats = {
            name: format_for_rule(log_format, each.design, each.rule) for name, each in rules
        }
        return replace(log_format, rules=formats)

    def prepared(self, batch: BatchRows) -> Prepared[dict[str, RuleNote]]:
        """Return the batch's log with those rules' actions as decisions."""
        log = batch.log()
        log_format = batch.plan.log_format
        notes = {}
        for name, tried in self.rules.items():
            assert log_format.policies is not None
            rows, own = batch.for_rule(name)
            _require_same_rows(name, log, own)
            own = _as_in_design(own, tried.design)
            role = candidate_role(list(log_format.policies.candidates).index(name))
            actions = _actions(tried.rule, tried.design, own)
            log = replace(log, decisions=log.decisions | {role: actions})
            labels = {
                column: each for column, each in own.columns.items() if isinstance(each, Labels)
            }
            levels = {column: set(each.levels) for column, each in labels.items()}
            notes[name] = RuleNote(Episodes.of(rows, log_format.rules[name]), levels)
        return Prepared(log, notes)

    def judged(self, notes: Sequence[Mapping[str, RuleNote]], plan: Plan) -> Iterator[str]:
        """Refuse a rule that these logs are no test of, and yield warnings about the others."""
        for name, tried in self.rules.items():
            assert plan.log_format.policies is not None
            _require_known_levels(name, tried.design, [note[name] for note in notes])
            agreed_currencies({"in the rule": tried.currencies, "here": plan.writing.currencies})
            episodes = Episodes.joined(note[name].episodes for note in notes)
            if tried.rule.episodes is None:
                yield (
                    f"The rule '{name}' comes from a study, whose episodes only each site's own "
                    "copy of the result knows. If these logs were in that study, its gain is "
                    "overstated."
                )
            elif known := tried.rule.episodes.recognised(episodes):
                raise InputError(
                    f"The rule '{name}' was learned on about {known:,} of these episodes, so it "
                    f"would look better here than it is. Its honest value on them is in "
                    f"{tried.path}. To try it, give logs that it has not seen."
                )
            if tried.costs and not plan.log_format.policies.cost:
                costs = tried.costs.items()
                flags = " ".join(f"--cost {action}={cost:g}" for action, cost in costs)
                yield (
                    f"The rule '{name}' was learned with costs, but no action costs anything here. "
                    f"To compare like with like, give {flags}."
                )


def _actions(rule: StoredRule, design: Design, log: SiteLog) -> Labels:
    codes, _ = rule.choices(design, log.columns, log.elapsed, log.allowed)
    names = [*rule.basis.actions, NO_ACTION]
    return Labels(np.where(codes == KEEP, len(names) - 1, codes), names).taking(np.arange(log.rows))


def _as_in_design(log: SiteLog, design: Design) -> SiteLog:
    columns = dict(log.columns)
    for column, known in design.levels.items():
        labels = columns[column]
        assert isinstance(labels, Labels)
        columns[column] = labels.renamed(spellings.known_spellings(labels.levels, known))
    return replace(log, columns=columns)


def _require_same_rows(name: str, log: SiteLog, other: SiteLog) -> None:
    if not np.array_equal(log.lasts, other.lasts):
        raise InputError(
            f"The rule '{name}' and this evaluation would drop different episodes for missing "
            "values. Give the same --features as it was learned with, or --missing impute."
        )


def _require_known_levels(name: str, design: Design, notes: Sequence[RuleNote]) -> None:
    """At a level that it never saw, a rule keeps the practice. That is no test of it, though."""
    for column, known in design.levels.items():
        levels = {level for note in notes for level in note.levels[column]}
        if levels.isdisjoint(known):
            raise InputError(
                f"The rule '{name}' knows none of the levels of '{column}' here, such as "
                f"{listing(sorted(levels), 3)}. It has {listing(known, 3)}. Say which is which, "
                "with --recode."
            )
