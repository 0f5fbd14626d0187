"""What the options of a fit say about reading its logs."""

from collections.abc import Mapping

from hftd.logs.policies import PolicyFunction
from hftd.logs.roles import LogFormat
from hftd.options.fit import FitOptions


def log_format(
    options: FitOptions, functions: Mapping[str, PolicyFunction] | None = None
) -> LogFormat:
    return LogFormat(
        episodes=options,
        states=options.state_columns,
        reading=options,
        shrinks_levels=options.has_ridge,
        policies=options.policies,
        functions=functions or {},
        discounted=options.gamma != 1,
    )
