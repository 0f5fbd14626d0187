"""The summary of an evaluation: its tables."""

from collections.abc import Iterator, Sequence

from hftd.display.blocks import Block, Table, interval, rounded
from hftd.logs.policies import PolicyOptions
from hftd.results.captions import MOST_SITES, Words, basis, closing
from hftd.results.evaluation.rows import OverlapBin, PolicyResult, PolicySetResult, sets_of
from hftd.results.log_result import LogResult, options_of

# A value, and its standard error.
WithError = tuple[float, float | None]

LOGGED = "what was done"
ESTIMATES = {
    "td": "td",
    "multi_step": "multi-step",
    "doubly_robust": "doubly robust",
    "importance_sampling": "importance sampling",
}


def all_tables(
    result: LogResult, policies: Sequence[PolicyResult], logged: WithError, actions: int
) -> list[Block]:
    """Return the tables. `logged` is that policy's value, and `actions` counts those taken."""
    options = options_of(result)
    assert options.policies is not None
    about_actions = _about_actions(result, options.policies, actions)
    caption = basis(result, len(policies[0].sites), about_actions)
    valued = [policy for policy in policies if policy.headline]
    sets = [_sets(policy, column) for column in [*options.by, None] for policy in valued]
    return [
        _headline(result, policies, logged, caption),
        _checks(policies, clips=bool(options.policies.clip)),
        _overlap(policies),
        *(table for table in sets if table.rows),
        *closing(result),
    ]


def _about_actions(result: LogResult, options: PolicyOptions, actions: int) -> Iterator[str]:
    source = f"from '{options.propensity}'" if options.propensity else "estimated from the features"
    yield f"Actions: {actions:,} in '{options.action}'. Propensities: {source}."
    if options.cost:
        costs = ", ".join(f"{cost:g} for '{action}'" for action, cost in options.cost.items())
        yield f"Costs, which are taken off every value: {costs}."
    if options.clip:
        yield f"Ratios: clipped at {options.clip:g}."
    yield f"Training: {result.method}; {result.exchanges:,} exchanges in all."


def _with_ends(value: float | None, error: float | None, factor: float) -> tuple[str, str | None]:
    return rounded(value, error), interval(value, error, factor)


def _value_and_difference(row: PolicyResult | PolicySetResult) -> tuple[str | None, ...]:
    value = _with_ends(row.value, row.value_se, row.interval_factor)
    return *value, *_with_ends(row.difference, row.difference_se, row.interval_factor)


def _with_error(value: float | None, error: float | None) -> str:
    return rounded(value, error) + (f" ± {rounded(error, error)}" if error else "")


def _headline(
    result: LogResult, policies: Sequence[PolicyResult], logged: WithError, caption: str
) -> Table:
    rows = [
        (LOGGED, *_with_ends(*logged, result.interval_factor), "", "", "", ""),
        *(
            (policy.name, *_value_and_difference(policy), policy.verdict, _estimator(policy))
            for policy in policies
        ),
    ]
    header = ("policy", "value", "95% interval", "difference", "95% interval", "verdict", "by")
    return Table(Words.of(result).title, header, rows, caption)


def estimates_of(policies: Sequence[PolicyResult]) -> dict[str, str]:
    """Return the label of each estimate that some candidate has a place for."""
    return {
        key: label
        for key, label in ESTIMATES.items()
        if any(key in each.estimates for each in policies)
    }


def _estimator(row: PolicyResult | PolicySetResult) -> str | None:
    return row.headline and ESTIMATES[row.headline]


def _checks(policies: Sequence[PolicyResult], clips: bool) -> Table:
    shown = estimates_of(policies)
    rows = [
        (
            policy.name,
            *(
                _with_error(policy.estimates.get(key), policy.estimates_se.get(key))
                for key in shown
            ),
            round(policy.effective_episodes),
            *[f"{policy.clipped_share:.1%}"] * clips,
        )
        for policy in policies
    ]
    header = ("policy", *shown.values(), "effective episodes")
    caption = (
        "Each estimate has its standard error. td relies on the features. The last two do not, but "
        "are as noisy as so many effective episodes. Those without support are left out."
    )
    return Table("Checks", (*header, *["clipped"] * clips), rows, caption)


def propensity_range(one: OverlapBin) -> str:
    return f"{one.low:g} to {one.high:g}"


def _overlap(policies: Sequence[PolicyResult]) -> Table:
    bins = policies[0].overlap
    used = [place for place, one in enumerate(bins) if one.logged_share]
    rows = [(LOGGED, "", *(f"{bins[place].logged_share:.1%}" for place in used))]
    for policy in policies:
        shares = [policy.overlap[place].candidate_share for place in used]
        shares.insert(0, policy.unsupported_share)
        rows.append((policy.name, *(f"{share:z.1%}" for share in shares)))
    header = ("policy", "unsupported", *(propensity_range(bins[place]) for place in used))
    caption = (
        "The share of each policy's decisions, by how likely the logged policy was to make them. "
        "The more lie on the left, the fewer rows decide its value. The unsupported ones are never "
        "seen in the logs, give or take chance."
    )
    return Table("Overlap, by propensity", header, rows, caption)


def _sets(policy: PolicyResult, column: str | None) -> Table:
    rows = [
        (
            row.name,
            row.episodes,
            *_value_and_difference(row),
            _estimator(row),
            _with_error(row.doubly_robust_difference, row.doubly_robust_difference_se),
        )
        for row in sets_of(policy, column)
    ]
    caption = (
        "By td, the difference is from what all sites do with such cases. The doubly robust one, "
        "± its standard error, is from what was done in these very episodes."
    )
    if (more := len(rows) - MOST_SITES) > 0:
        caption += f" {more:,} more are in sites.csv."
    title = f"'{policy.name}' " + (f"by '{column}'" if column else "at each site")
    figures = ("value", "95% interval", "difference", "95% interval", "by", "doubly robust")
    return Table(title, (column or "site", "episodes", *figures), rows[:MOST_SITES], caption)
