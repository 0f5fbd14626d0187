"""The counts by step that the sites of a study need before they give rewards by step."""

from collections.abc import Sequence

import numpy as np

from hftd.protocol.sites import Answers, Sites
from hftd.site.description import Description
from hftd.site.episode_sets import ALL_EPISODES
from hftd.site.setup import Setup
from hftd.site.small_cells.steps import PRESENT
from hftd.site.statistics import MEAN_RETURN, Statistic
from hftd.site.step_sums import CountSteps, counted_as


def count_steps(
    setup: Setup, description: Description, statistics: Sequence[Statistic]
) -> list[CountSteps]:
    """Return the query for the counts that these statistics need, if they need any."""
    by_step = description.needs_sums_by_step(setup.options)
    counted = dict.fromkeys(counted_as(statistic, setup, by_step) for statistic in statistics)
    wanted = [statistic for statistic in counted if statistic]
    with_entries = setup.options.origin is not None
    return [CountSteps(wanted, by_step, setup.extent.columns, with_entries)] if wanted else []


def with_counted_steps(setup: Setup, answers: Answers) -> Setup:
    """Return the setup with the answer to that query, unless it stopped short or is missing."""
    steps = {}
    for statistic, sets in answers.totals.get(CountSteps.name, {}).items():
        present = sets[ALL_EPISODES][PRESENT]
        if present[-1] and len(present) < setup.extent.columns:
            return setup
        used = max(1, np.count_nonzero(present))
        steps[statistic] = {label: counts[:, :used] for label, counts in sets.items()}
    if not steps:
        return setup
    return setup.with_coarsening(steps=steps)


def with_steps(sites: Sites, setup: Setup, description: Description, answers: Answers) -> Setup:
    """Return the setup with the counts for the mean returns, from these answers if it can."""
    if not (queries := count_steps(setup, description, [Statistic(MEAN_RETURN)])):
        return setup
    if (counted := with_counted_steps(setup, answers)) is not setup:
        return counted
    sites.announce(setup)
    return with_counted_steps(setup, sites.ask(*queries))
