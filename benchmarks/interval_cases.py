"""Logs whose true values are known, for `intervals.py`. Each function draws one trial."""

import math
from dataclasses import dataclass, field

import numpy as np
import polars as pl

STEPS = {"site": "site", "episode": "episode", "reward": "reward", "features": ["x"]}
ONE_ROW = {**STEPS, "gamma": 1, "ends": "terminal"}
SURVIVAL = {"site": "site", "stop": "time", "terminal": "died", "rate": 1, "gamma": 1}


@dataclass
class Trial:
    """`truths` is by figure: a field, "site FIELD", "group FIELD" or "coefficient NAME".

    The site and the group are the last ones.
    """

    log: pl.DataFrame
    options: dict
    truths: dict = field(default_factory=dict)


def overall(truth):
    return {"start_value": truth, "mean_return": truth}


def one_row(generator, reward, sites=4, **columns):
    count = len(reward)
    defaults = {"site": np.arange(count) % sites, "x": generator.normal(size=count)}
    return pl.DataFrame({"episode": np.arange(count), "reward": reward, **defaults, **columns})


def episodes_of(lengths, sites=4):
    """Each row's episode and step, and the table of them."""
    episode = np.repeat(np.arange(len(lengths)), lengths)
    step = np.arange(len(episode)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return episode, step, pl.DataFrame({"site": episode % sites, "episode": episode})


def with_noise(generator, log):
    return log.with_columns(x=generator.normal(size=len(log)))


def features_miss_the_state(generator, trace="auto"):
    """A stay costs 1 a step, and pays 8 on its fifth. The features do not show the step."""
    _, step, log = episodes_of(np.full(300, 5))
    log = log.with_columns(reward=np.where(step == 4, 8, -1) + generator.normal(size=len(step)))
    truth = 8 * 0.9**4 - sum(0.9**step for step in range(4))
    options = {**STEPS, "gamma": 0.9, "ends": "terminal", "trace": trace}
    log = log.with_columns(x=step == 0) if trace == 1 else with_noise(generator, log)
    return Trial(log, options, {"start_value": truth})


def the_same_with_a_trace_and_a_flag_for_the_start(generator):
    return features_miss_the_state(generator, trace=1)


def every_return_is_1(generator):
    _, step, log = episodes_of(np.full(100, 10))
    log = with_noise(generator, log.with_columns(reward=1.0 * (step == 0)))
    return Trial(log, {**STEPS, "gamma": 0.9, "ends": "terminal"}, {"start_value": 1})


def a_site_of_four_patients(generator):
    log = one_row(generator, 1.0 * (generator.random(404) < 0.8), site=np.arange(404) // 100)
    return Trial(log, ONE_ROW, {"site mean_return": 0.8, "site excess": 0})


def a_site_of_25_with_few_deaths(generator):
    log = one_row(generator, 1.0 * (generator.random(425) < 0.9), site=np.arange(425) // 100)
    return Trial(log, ONE_ROW, {"site mean_return": 0.9, "site excess": 0})


def a_group_of_five(generator):
    log = one_row(generator, generator.exponential(size=305), arm=np.arange(305) >= 300)
    return Trial(log, {**ONE_ROW, "by": ["arm"]}, {"group difference": 0})


def a_level_of_three_rows(generator):
    ward = np.where(np.arange(303) < 300, "a", "b")
    log = one_row(generator, generator.normal(size=303), ward=ward)
    return Trial(log, {**ONE_ROW, "features": ["ward"]}, {"coefficient ward=b": 0})


def clustered(generator, sizes):
    week = np.repeat(np.arange(len(sizes)), sizes)
    reward = generator.normal(size=len(sizes))[week] + generator.normal(size=len(week))
    return Trial(one_row(generator, reward, week=week), {**ONE_ROW, "cluster": "week"}, overall(0))


def one_cluster_holds_half(generator):
    return clustered(generator, [290] + [10] * 29)


def cluster_sizes_from_2_to_150(generator):
    return clustered(generator, np.geomspace(2, 150, 40).round().astype(int))


def six_clusters(generator):
    return clustered(generator, [50] * 6)


def lognormal_costs(generator, spread=2.0):
    log = one_row(generator, generator.lognormal(0, spread, 200))
    return Trial(log, ONE_ROW, overall(math.exp(spread**2 / 2)))


def milder_lognormal_costs(generator):
    return lognormal_costs(generator, spread=1.5)


def pareto_costs_without_a_variance(generator):
    return Trial(one_row(generator, 1 + generator.pareto(1.5, 500)), ONE_ROW, overall(3))


def events_in_1_of_100(generator, episodes=200):
    log = one_row(generator, 1.0 * (generator.random(episodes) < 0.01))
    return Trial(log, ONE_ROW, overall(0.01))


def about_ten_events(generator):
    return events_in_1_of_100(generator, episodes=1000)


def negative_lifetimes(generator):
    """Lifetimes fall exponentially with x, and the last group has a high x."""
    x = generator.uniform(0, 4, 600)
    log = one_row(generator, generator.exponential(np.exp(-x)), x=x, frail=x > 3.5)
    truth = 2 * (math.exp(-3.5) - math.exp(-4))
    return Trial(log, {**ONE_ROW, "by": ["frail"]}, {"group start_value": truth})


def ten_years_without_a_horizon(generator):
    """Whoever lives ten years is censored, and the question was about those ten."""
    lifetimes = generator.geometric(0.09, 400)
    episode, step, log = episodes_of(np.minimum(lifetimes, 11))
    log = log.with_columns(reward=1, died=(step + 1 == lifetimes[episode]) & (step < 10))
    options = {**STEPS, "gamma": 1, "terminal": "died"}
    return Trial(with_noise(generator, log), options, {"start_value": (1 - 0.91**10) / 0.09})


def survival(generator, lifetimes, leaves, **columns):
    count = len(lifetimes)
    times = {"time": np.minimum(lifetimes, leaves), "died": lifetimes <= leaves}
    return pl.DataFrame({"site": np.arange(count) % 4, **times, **columns})


def years_alive(mean_lifetime, horizon=5):
    return mean_lifetime * (1 - math.exp(-horizon / mean_lifetime))


def informative_censoring(generator):
    lifetimes = generator.exponential(5, 600)
    leaves = np.where(generator.random(600) < 0.4, 0.8 * lifetimes, np.inf)
    log = survival(generator, lifetimes, leaves)
    return Trial(log, {**SURVIVAL, "horizon": 5}, overall(years_alive(5)))


def two_arms(generator, mean_stay):
    treated = np.arange(600) >= 300
    lifetimes = generator.exponential(np.where(treated, 8, 4))
    log = survival(generator, lifetimes, generator.exponential(mean_stay, 600), treated=treated)
    gain = years_alive(8) - years_alive(4)
    truths = overall(years_alive(4) + gain / 2) | {"group start_value": years_alive(8)}
    truths |= {"group difference": gain, "coefficient treated": gain}
    return Trial(
        log, {**SURVIVAL, "horizon": 5, "features": ["treated"], "by": ["treated"]}, truths
    )


def half_are_censored_at_random(generator):
    return two_arms(generator, mean_stay=4)


def equal_sites_of_one_episode(generator, sites=100, episodes=1):
    _, _, log = episodes_of(generator.geometric(0.2, sites * episodes), sites)
    log = with_noise(generator, log.with_columns(reward=1))
    return Trial(log, {**ONE_ROW, "weights": "sites"}, {"start_value": 5})


def equal_sites_of_five_episodes(generator):
    return equal_sites_of_one_episode(generator, sites=20, episodes=5)


def rewards_near_a_million(generator):
    """With the default training, which must not stop before the effect is learned."""
    _, _, log = episodes_of(generator.geometric(0.5, 200))
    log = with_noise(generator, log)
    log = log.with_columns(reward=1e6 + pl.col("x") + generator.normal(size=len(log)))
    options = {**STEPS, "gamma": 0.5, "ends": "censored", "method": "hftd-cv"}
    return Trial(log, options, {"coefficient x": 1})


def a_discounted_chain(generator):
    _, _, log = episodes_of(generator.geometric(0.4, 300))
    log = with_noise(generator, log)
    log = log.with_columns(reward=1 + pl.col("x") + generator.normal(size=len(log)))
    value = 1 / (1 - 0.9 * 0.6)
    truths = {"site mean_return": value, "site excess": 0, "coefficient x": 1}
    return Trial(log, {**STEPS, "gamma": 0.9, "ends": "terminal"}, overall(value) | truths)


def deaths_at_a_worse_site(generator):
    site = np.arange(1200) % 4
    frail = generator.random(1200) < 0.5
    survives = generator.random(1200) < 0.8 - 0.2 * frail - 0.1 * (site == 3)
    log = one_row(generator, 1.0 * survives, x=frail)
    truths = {"site mean_return": 0.6, "site excess": -0.075, "group difference": -0.2}
    return Trial(log, {**ONE_ROW, "by": ["x"]}, overall(0.675) | truths)


def a_trial_with_a_horizon(generator):
    return two_arms(generator, mean_stay=40)


def steps_with_a_horizon(generator):
    lifetimes = generator.geometric(0.15, 400)
    leaves = 1 + generator.geometric(0.02, 400)
    episode, step, log = episodes_of(np.minimum(lifetimes, leaves))
    died = (step + 1 == lifetimes[episode]) & (lifetimes < leaves)[episode]
    log = with_noise(generator, log.with_columns(died=died))
    log = log.with_columns(reward=1 + 0.5 * pl.col("x"))
    truths = overall((1 - 0.85**6) / 0.15) | {"coefficient x": 0.5, "site excess": 0}
    return Trial(log, {**STEPS, "gamma": 1, "terminal": "died", "horizon": 6}, truths)


def fifty_equal_clusters(generator):
    return clustered(generator, [12] * 50)


HARD = (
    features_miss_the_state,
    the_same_with_a_trace_and_a_flag_for_the_start,
    every_return_is_1,
    a_site_of_four_patients,
    a_site_of_25_with_few_deaths,
    a_group_of_five,
    a_level_of_three_rows,
    one_cluster_holds_half,
    cluster_sizes_from_2_to_150,
    six_clusters,
    lognormal_costs,
    milder_lognormal_costs,
    pareto_costs_without_a_variance,
    events_in_1_of_100,
    about_ten_events,
    negative_lifetimes,
    ten_years_without_a_horizon,
    informative_censoring,
    half_are_censored_at_random,
    equal_sites_of_one_episode,
    equal_sites_of_five_episodes,
    rewards_near_a_million,
)
ORDINARY = (
    a_discounted_chain,
    deaths_at_a_worse_site,
    a_trial_with_a_horizon,
    steps_with_a_horizon,
    fifty_equal_clusters,
)
