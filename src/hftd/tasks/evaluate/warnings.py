"""Warnings about a candidate: why it has no value, and what the data cannot settle."""

from collections.abc import Iterator

from hftd.errors import listing
from hftd.tasks.evaluate.estimates import CandidateEstimates
from hftd.tasks.evaluate.support import SOME_UNSUPPORTED, Supported, is_withheld, unsupported


def policy_warnings(
    estimates: CandidateEstimates, support: Supported, is_lopsided: bool
) -> Iterator[str]:
    """Yield the warnings about one candidate. A few episodes may decide its headline."""
    name = estimates.fitted.name
    if support.headline is None:
        yield f"'{name}' gets no value, since {support.cause}. {_remedy(estimates, support)}"
        return
    share, levels = unsupported(estimates)
    if share > SOME_UNSUPPORTED:
        where = f", as with {listing(levels, 3)}" if levels else ""
        yield (
            f"The logs never show about {share:.0%} of what '{name}' would do{where}. There, it is "
            "taken to do as well as what they do show."
        )
    if estimates.fitted.support.withheld_share():
        lacking = [str(key) for key in estimates.sets if is_withheld(estimates, key)]
        yield (
            f"In levels where too few episodes follow '{name}', or do not, it is taken to act as "
            f"was logged. That changes {estimates.fitted.support.withheld_share():.2%} of its "
            "decisions" + (f", and leaves no value for {listing(lacking)}." if lacking else ".")
        )
    if is_lopsided:
        yield (
            f"A few episodes with rare actions or extreme returns decide the result for '{name}', "
            "so its intervals may be too narrow on that side. Gather more episodes."
        )
    if clipped := estimates.fitted.support.clipped:
        yield (
            f"The ratios of '{name}' are clipped at {estimates.pooled.setup.policies.clip:g} in "
            f"{clipped:,} of {estimates.fitted.support.count:,.0f} decisions, so its figures are "
            "those of a policy closer to what was done. Compare with a run without --clip."
        )


def _remedy(estimates: CandidateEstimates, support: Supported) -> str:
    share, _ = unsupported(estimates)
    if estimates.fitted.support.withheld_share() > SOME_UNSUPPORTED >= share:
        return "Too few episodes follow it, or do not, in some levels. Merge those."
    if support.cause != support.flaw_of_td:
        return (
            "Add features that show what earlier steps left behind, or bring it closer to what was "
            "done. Or choose a shorter --horizon."
        )
    if share > SOME_UNSUPPORTED:
        return "Let it keep to actions that were tried."
    if estimates.pooled.setup.policies.propensity:
        return "Check that each propensity is the probability of the action that was taken."
    return "Use features that explain the actions. Or give --propensity."
