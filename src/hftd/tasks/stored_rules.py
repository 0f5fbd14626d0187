"""Candidates that are stored rules: their actions in other logs, unless they know those logs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hftd.design.design import Design
from hftd.errors import InputError, listing
from hftd.logs import spellings
from hftd.logs.columns import Labels
from hftd.logs.currencies import agreed_currencies
from hftd.logs.fingerprints import Episodes
from hftd.logs.policies import NO_ACTION, RuleOptions, candidate_role
from hftd.logs.reading import read_logs
from hftd.logs.roles import LogFormat
from hftd.logs.site_log import SiteLog
from hftd.logs.sources import Source
from hftd.results.learning.result import Learning
from hftd.results.model import Model
from hftd.results.rule import StoredRule
from hftd.site.learning.rule import KEEP
from hftd.storage.folders import Folder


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


def with_stored_rules(
    logs: list[SiteLog], sources: Mapping[str, Source], log_format: LogFormat
) -> tuple[list[SiteLog], list[str]]:
    """Return the logs with those rules' actions as decisions, and warnings about the rules."""
    policies = log_format.policies
    if policies is None:
        return logs, []
    warnings = []
    for name, path in policies.stored_rules.items():
        folder = Folder.open(Path(path))
        if folder.kind != Learning.KIND:
            raise InputError(
                f"{path} holds the results of `hftd {folder.kind}`, not a learned rule."
            )
        model = Model.stored_in(folder)
        rule = StoredRule.stored_in(folder)
        wanted = format_for_rule(log_format, model.design, rule)
        own_logs, _ = read_logs(sources, wanted)
        _require_same_rows(name, logs, own_logs)
        own_logs = [_as_in_design(log, model.design) for log in own_logs]
        _require_known_levels(name, model.design, own_logs)
        agreed_currencies({"in the rule": model.currencies, "here": own_logs[0].writing.currencies})
        if rule.episodes is None:
            warnings.append(
                f"The rule '{name}' comes from a study, whose episodes only each site's own copy "
                "of the result knows. If these logs were in that study, its gain is overstated."
            )
        elif known := rule.episodes.recognised(Episodes.read(sources, wanted)):
            raise InputError(
                f"The rule '{name}' was learned on about {known:,} of these episodes, so it would "
                f"look better here than it is. Its honest value on them is in {path}. To try it, "
                "give logs that it has not seen."
            )
        if (costs := folder.result()["options"].get("cost")) and not policies.cost:
            flags = " ".join(f"--cost {action}={cost:g}" for action, cost in costs.items())
            warnings.append(
                f"The rule '{name}' was learned with costs, but no action costs anything here. "
                f"To compare like with like, give {flags}."
            )
        role = candidate_role(list(policies.candidates).index(name))
        logs = [
            replace(log, decisions=log.decisions | {role: _actions(rule, model.design, own)})
            for log, own in zip(logs, own_logs, strict=True)
        ]
    return logs, warnings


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


def _require_same_rows(name: str, logs: Sequence[SiteLog], others: Sequence[SiteLog]) -> None:
    is_same = len(logs) == len(others) and all(
        np.array_equal(log.lasts, other.lasts) for log, other in zip(logs, others, strict=True)
    )
    if not is_same:
        raise InputError(
            f"The rule '{name}' and this evaluation would drop different episodes for missing "
            "values. Give the same --features as it was learned with, or --missing impute."
        )


def _require_known_levels(name: str, design: Design, logs: Sequence[SiteLog]) -> None:
    """At a level that it never saw, a rule keeps the practice. That is no test of it, though."""
    for column, known in design.levels.items():
        labels = (log.columns[column] for log in logs)
        levels = {level for each in labels if isinstance(each, Labels) for level in each.levels}
        if levels.isdisjoint(known):
            raise InputError(
                f"The rule '{name}' knows none of the levels of '{column}' here, such as "
                f"{listing(sorted(levels), 3)}. It has {listing(known, 3)}. Say which is which, "
                "with --recode."
            )
