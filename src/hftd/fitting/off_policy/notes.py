"""What always holds of an evaluation's figures."""

from collections.abc import Iterator

from hftd.errors import listing
from hftd.fitting import remarks
from hftd.fitting.options import OF_ROUNDS
from hftd.fitting.pooling import Pooled
from hftd.fitting.wide.resampling import REPLICATES
from hftd.fitting.wide.solving import MOST_SOLVED_SETS


def notes(pooled: Pooled) -> Iterator[str]:
    options = pooled.options
    yield remarks.what_intervals_cover(pooled)
    if not pooled.setup.policies.propensity:
        yield (
            "The propensities are estimated from the features. Intervals allow for that where it "
            "widens them, and not where it would narrow them."
        )
    if len(pooled.census) + sum(map(len, pooled.groups.values())) >= MOST_SOLVED_SETS:
        yield (
            f"Standard errors of all but the {MOST_SOLVED_SETS - 1} largest sites and groups come "
            f"from {REPLICATES} resamples."
        )
    idle = ["holdout", "personalize", *(() if pooled.is_wide else OF_ROUNDS)]
    flags = [options.flag(key) for key in idle if key in options.changes()]
    if not pooled.is_wide and options.method != pooled.method and "method" in options.changes():
        flags.append(f"--method {options.method}")
    if flags:
        yield f"An evaluation solves for shared models on all episodes, without {listing(flags)}."
