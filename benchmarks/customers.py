"""Simulated customers, whose true values are known.

A customer buys at sign-up, and then at a rate of Gamma(2, 0.01) a day, until quitting unseen after
an exponential time with a mean of 400 days. A purchase is Gamma(3, 10).
"""

import numpy as np
import polars as pl

MEAN_STAY = 400.0
OPTIONS = {"episode": "customer", "time": "day", "reward": "amount", "gamma": 1}


def true_value(horizon):
    """Return a new customer's mean purchases in so many days."""
    return 30 + 240 * (1 - np.exp(-horizon / MEAN_STAY))


def orders(generator, customers=20_000, span=1095.0, mean_stay=MEAN_STAY, mean_rate=0.02):
    """Sign-ups are uniform over the `span`, and observation ends with it."""
    signups = generator.uniform(0, span, customers)
    rates = generator.gamma(2, mean_rate / 2, customers)
    active = np.minimum(generator.exponential(mean_stay, customers), span - signups)
    later = np.repeat(np.arange(customers), generator.poisson(rates * active))
    customer = np.append(np.arange(customers), later)
    days = np.append(signups, signups[later] + generator.random(len(later)) * active[later])
    columns = {"customer": customer, "signup": signups[customer], "day": days}
    return pl.DataFrame(columns | {"amount": generator.gamma(3, 10, len(days))}).sort("day")


# Each changes how the stays, the rates or the gaps between purchases are drawn.
HABITS = {
    "stay 100 days on average": {"stays": lambda draw, size: draw.exponential(100, size)},
    "never quit": {"stays": lambda draw, size: np.full(size, np.inf)},
    "quit at very different rates": {
        "stays": lambda draw, size: draw.exponential(1, size) / draw.gamma(0.7, 1 / 200, size)
    },
    "quit more readily with age": {"stays": lambda draw, size: 400 * draw.weibull(1.5, size)},
    "buy a fifth as often": {"rates": lambda draw, size: draw.gamma(2, 0.002, size)},
    "buy at very different rates": {"rates": lambda draw, size: draw.gamma(0.4, 0.05, size)},
    "buy at regular intervals": {"gaps": lambda draw, size: draw.gamma(6, 1 / 6, size)},
}


def with_habit(generator, habit, span, beyond, customers=20_000):
    """Return the orders of such customers, up to so many days `beyond` the span of sign-ups."""
    draws = {
        "stays": lambda draw, size: draw.exponential(MEAN_STAY, size),
        "rates": lambda draw, size: draw.gamma(2, 0.01, size),
        "gaps": lambda draw, size: draw.exponential(1, size),
    } | HABITS[habit]
    signups = generator.uniform(0, span, customers)
    ends = np.minimum(signups + draws["stays"](generator, customers), span + beyond)
    rates = draws["rates"](generator, customers) + 1e-12
    buying = np.arange(customers)
    days = signups
    waves = []
    while len(buying):
        waves.append(pl.DataFrame({"customer": buying, "signup": signups[buying], "day": days}))
        days = days + draws["gaps"](generator, len(buying)) / rates[buying]
        goes_on = days <= ends[buying]
        buying, days = buying[goes_on], days[goes_on]
    table = pl.concat(waves)
    return table.with_columns(amount=generator.gamma(3, 10, len(table)))
