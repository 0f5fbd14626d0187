"""Logs of decisions, for `verdicts.py`. The candidate always acts.

Each function draws one trial, in which that gains `sign` times the family's own amount.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

DECISIONS = {"site": "site", "episode": "episode", "action": "action", "gamma": 1}
DECISIONS |= {"reward": "reward", "policy": {"act": "always:1"}}
ESTIMATED = {**DECISIONS, "order": "step", "ends": "terminal", "features": ["x"]}
KNOWN = {**ESTIMATED, "propensity": "chance"}


@dataclass
class Trial:
    log: pl.DataFrame
    options: dict
    gain: float


def as_log(generator, action, reward, chance=0.5, **columns):
    """All arrays have a row for each episode. `chance` is that of acting."""
    episode, step = np.indices(action.shape)
    columns = {"site": episode % 3, "x": generator.normal(size=action.shape), **columns}
    columns |= {"episode": episode, "step": step, "action": 1 * action, "reward": reward}
    columns["chance"] = np.where(action, chance, 1 - chance)
    return pl.DataFrame(
        {name: np.broadcast_to(values, action.shape).ravel() for name, values in columns.items()}
    )


def one_decision(generator, chance, outcome, gain, **columns):
    """The effect is the same for all, and the mean chance of acting is a half."""
    action = generator.random(chance.shape) < chance
    reward = outcome + 2 * gain * action + generator.normal(0, 0.3, chance.shape)
    return Trial(as_log(generator, action, reward, **columns), ESTIMATED, gain)


def the_sick_are_treated_more(generator, sign):
    x = generator.normal(size=(2000, 1))
    return one_decision(generator, expit(x), -x, 0.05 * sign, x=x)


def two_unlike_sites(generator, sign):
    site = np.arange(2000)[:, None] % 2
    return one_decision(generator, 0.2 + 0.6 * site, 0.45 * site, 0.05 * sign, site=site)


def forty_small_unlike_sites(generator, sign):
    site = np.arange(2000)[:, None] % 40
    chance = np.linspace(0.2, 0.8, 40)[site]
    return one_decision(generator, chance, 0.75 * chance, 0.05 * sign, site=site)


def sites_that_treat_opposite_cases(generator, sign):
    site = np.arange(2000)[:, None] % 2
    x = generator.normal(size=site.shape)
    leaning = (2 * site - 1) * x
    return one_decision(generator, expit(leaning), 0.3 * leaning, 0.1 * sign, site=site, x=x)


def late_payoff(generator, gain, episodes, steps, lag):
    """Acting costs 0.3 now and pays later, through a state that no column shows."""
    action = generator.random((episodes, steps)) < 0.5
    reward = -0.3 * action + generator.normal(0, 0.5, action.shape)
    reward[:, lag:] += (2 * gain + 0.3 * steps) / (steps - lag) * action[:, :-lag]
    return Trial(as_log(generator, action, reward), KNOWN, gain)


def late_payoff_in_4_steps(generator, sign):
    return late_payoff(generator, 0.3 * sign, 3000, 4, lag=1)


def late_payoff_in_few_short_episodes(generator, sign):
    return late_payoff(generator, 0.3 * sign, 300, 4, lag=1)


def late_payoff_in_40_steps(generator, sign):
    return late_payoff(generator, 3.0 * sign, 500, 40, lag=2)


def payoff_ten_steps_later(generator, sign):
    return late_payoff(generator, 3.0 * sign, 500, 40, lag=10)


def payoff_at_the_end(generator, sign):
    action = generator.random((500, 20)) < 0.5
    reward = -0.3 * action + generator.normal(0, 0.5, action.shape)
    reward[:, -1] += (0.3 + 0.1 * sign) * action.sum(axis=1)
    return Trial(as_log(generator, action, reward), KNOWN, 1.0 * sign)


def switching_costs(generator, sign):
    """Under the logged coin, the last action says nothing about the next reward on average."""
    action = generator.random((500, 21)) < 0.5
    reward = (0.1 * sign - 0.4) * action + generator.normal(0, 0.5, action.shape)
    reward[:, 1:] -= 0.42 * (action[:, 1:] != action[:, :-1])
    return Trial(as_log(generator, action, reward), KNOWN, 1.05 * sign)


def wear_that_is_recorded(generator, sign, **options):
    """Acting earns now, and leaves the machine worn for a step. The feature shows that."""
    action = generator.random((500, 30)) < 0.5
    worn = np.pad(action[:, :-1], [(0, 0), (1, 0)])
    reward = (0.29 + 0.1 * sign) * action - 0.3 * worn + generator.normal(0, 0.5, action.shape)
    options = {**KNOWN, "categorical": ["x"], "horizon": 30, **options}
    return Trial(as_log(generator, action, reward, x=1 * worn), options, 1.5 * sign)


def the_same_with_ridge_auto(generator, sign):
    return wear_that_is_recorded(generator, sign, ridge="auto")


def a_rare_action_and_an_outcome_of_0_or_1(generator, sign):
    action = generator.random((1000, 6)) < 0.3
    reward = np.zeros(action.shape)
    reward[:, -1] = generator.random(len(action)) < 0.6 + 0.3 * sign * action.mean(axis=1)
    return Trial(as_log(generator, action, reward, chance=0.3), KNOWN, 0.21 * sign)


def censored_survival(generator, sign):
    """One decision at the start, which changes the hazard for good."""
    action = generator.random((1500, 1)) < 0.5
    means = np.array([500.0, 500.0 + 200 * sign])
    death = generator.exponential(means[1 * action])
    lost = generator.uniform(100, 1200, action.shape)
    log = as_log(generator, action, 0.0, stop=np.minimum(death, lost), died=death < lost)
    options = {**DECISIONS, "stop": "stop", "terminal": "died", "rate": 1, "horizon": 730}
    options |= {"features": ["x"], "propensity": "chance"}
    return Trial(log, options, float(np.diff(means * (1 - np.exp(-730 / means)))[0]) / 2)


FAMILIES = (
    the_sick_are_treated_more,
    two_unlike_sites,
    forty_small_unlike_sites,
    sites_that_treat_opposite_cases,
    late_payoff_in_4_steps,
    late_payoff_in_few_short_episodes,
    late_payoff_in_40_steps,
    payoff_ten_steps_later,
    payoff_at_the_end,
    switching_costs,
    wear_that_is_recorded,
    the_same_with_ridge_auto,
    a_rare_action_and_an_outcome_of_0_or_1,
    censored_survival,
)
