"""Logs whose best rules are known in closed form."""

import numpy as np
import polars as pl

ROLES = {"site": "site", "episode": "id", "reward": "reward", "gamma": 1, "ends": "terminal"}
ROLES |= {"action": "drug"}
VISITS = ROLES | {"features": ["score", "ward"]}
STEPS = ROLES | {"order": "step"}
STATES = pl.DataFrame(
    {"score": np.tile(np.linspace(-2, 2, 41), 2), "ward": ["a"] * 41 + ["b"] * 41}
)
# The gain of treating where the score is positive, over `visits` with a fair coin: E|score| / 2.
BEST_GAIN = 0.5


def visits(count, seed=0, effect=lambda score: score, chance=lambda score: 0.5 + 0 * score):
    """One decision each. The score is uniform from -2 to 2, and the outcome is curved in it."""
    generator = np.random.default_rng(seed)
    score = generator.uniform(-2, 2, count)
    treated = generator.random(count) < chance(score)
    return pl.DataFrame(
        {
            "site": generator.choice(["east", "north", "west"], count),
            "id": range(count),
            "score": score,
            "ward": generator.choice(["a", "b"], count),
            "drug": np.where(treated, "yes", "no"),
            "chance": np.where(treated, chance(score), 1 - chance(score)),
            "reward": score**2 + treated * effect(score) + generator.normal(size=count),
        }
    )


def no_effect(score):
    return 0 * score


def offers(count, seed=0, taking=0.1):
    """Take an offer that is uniform from 0 to 10, or pay 0.5 for the next.

    It is best to take those above 10 − √10, which is also the value of waiting.
    """
    generator = np.random.default_rng(seed)
    lengths = generator.geometric(taking, count)
    episode = np.repeat(np.arange(count), lengths)
    step = np.arange(len(episode)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    offer = generator.uniform(0, 10, len(episode))
    takes = step == lengths[episode] - 1
    columns = {"site": np.array(list("abc"))[episode % 3], "id": episode, "step": step}
    columns |= {"offer": offer, "drug": np.where(takes, "take", "wait")}
    return pl.DataFrame(columns | {"reward": np.where(takes, offer, -0.5)})


def late_effects(count, seed=0):
    """Three steps. The first one's drug costs 1, and pays 3 in the last if the ward is a."""
    generator = np.random.default_rng(seed)
    treated = generator.random((count, 3)) < 0.5
    ward = generator.choice(["a", "b"], count)
    reward = generator.normal(size=(count, 3)) - treated
    reward[:, 2] += 3 * treated[:, 0] * (ward == "a")
    episode = np.repeat(np.arange(count), 3)
    columns = {"site": np.array(list("abc"))[episode % 3], "id": episode, "ward": ward[episode]}
    columns |= {"step": np.tile([0, 1, 2], count), "drug": np.where(treated.ravel(), "yes", "no")}
    return pl.DataFrame(columns | {"reward": reward.ravel()})


def picked(result, states=STATES, **options):
    return np.array(result.predict(states, **options).actions)


def true_gain(result):
    """Over the fair coin of `visits`, under its usual effect."""
    states = pl.DataFrame({"score": np.linspace(-2, 2, 2001), "ward": "a"})
    actions = picked(result, states)
    change = np.select([actions == "yes", actions == "no"], [0.5, -0.5], 0.0)
    return float(np.mean(change * states["score"].to_numpy()))
