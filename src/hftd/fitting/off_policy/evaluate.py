"""`evaluate`: what other policies would have done, from the logs of many sites in this process."""

from collections.abc import Mapping
from typing import Unpack

from hftd.fitting.jobs import EVALUATION
from hftd.fitting.keywords import EvaluationKeywords
from hftd.fitting.off_policy.evaluation import Evaluation
from hftd.fitting.options import EvaluationOptions, fit_options
from hftd.logs.sources import Data, named_sources
from hftd.storage.jobs import Resources
from hftd.types import PathLike, Progress


def evaluate(
    data: Data = None,
    *,
    config: PathLike | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[EvaluationKeywords],
) -> Evaluation:
    """Estimate what other policies would have done, from the logs of many sites.

    Args:
        data: As for `hftd.fit`. Without it, the data that `config` names.
        config: A TOML file with options. Keywords override it.
        out: A new folder for the results, from which the work can also be resumed.
        threads: At most this many threads; by default, one per core. The result is the same.
        progress: Called with how much is done, and of how much.
        **options: The options of a fit, and `action`, `policy`, `propensity` and `clip`. `policy`
            maps each candidate's name to a rule or a function. A function gets the rows of each
            source: a data frame as it was given, and a file as a Polars frame. It returns an
            action for each row, or a dict from each action to its probabilities.

    Returns:
        Each candidate's value and its difference from the logged policy's, overall and by site
        and group, with standard errors, checks and diagnostics.

    Raises:
        InputError: An option or the data cannot be used, or the logs never show what a candidate
            does. The message says where and why.
        DivergenceError: The data do not determine the values of a policy.

    Examples:
        >>> import polars as pl
        >>> log = pl.DataFrame({
        ...     "visit": range(40), "pain": ["mild", "severe"] * 20, "chance": 0.5,
        ...     "drug": ["no", "no", "yes", "yes"] * 10, "relief": [2, 0, 1, 5] * 10,
        ... })
        >>> def if_severe(rows):
        ...     return rows["pain"].replace({"mild": "no", "severe": "yes"})
        >>> result = hftd.evaluate(
        ...     log, episode="visit", reward="relief", features=["pain"], gamma=1, ends="terminal",
        ...     action="drug", propensity="chance", policy={"all": "always:yes", "some": if_severe},
        ... )
        >>> {policy.name: round(policy.difference, 2) for policy in result.policies}
        {'all': 1.0, 'some': 1.5}
    """
    given = options.get("policy")
    rules = given.items() if isinstance(given, Mapping) else ()
    functions = {name: rule for name, rule in rules if callable(rule)}
    settings, configured = fit_options(config, options, EvaluationOptions, functions)
    sources = named_sources(configured if data is None else data)
    return EVALUATION.start(sources, settings, out, Resources(threads, progress), functions)
