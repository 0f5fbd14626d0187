"""Random logs with many levels, and their exact ridge fits by plain NumPy, apart from hftd."""

import numpy as np
import polars as pl

OPTIONS = {"site": "site", "episode": "episode", "order": "step", "reward": "reward"}
OPTIONS |= {"terminal": "done", "features": ["x"], "categorical": ["unit", "place"]}
OPTIONS["interactions"] = [["place", "shift"]]


def random_log(seed, episodes=150, length=4, censored=0.0, mean=0.0, units=60, sites=3):
    """An episode keeps its unit, and walks along a line of places, mostly one way."""
    generator = np.random.default_rng(seed)
    places = 5 + length
    unit_effects = generator.normal(size=units)
    place_effects = generator.normal(size=places)
    rows = []
    for episode in range(episodes):
        site = min(generator.integers(sites, size=2))
        unit = int(units * generator.random() ** 2)
        place = int(generator.integers(5))
        steps = int(generator.geometric(1 / length))
        terminates = generator.random() >= censored
        for step in range(steps):
            x = generator.normal(5 + site)
            reward = mean + x / 2 + unit_effects[unit] + place_effects[place] + generator.normal()
            shift = "abc"[generator.integers(3)]
            done = int(terminates and step == steps - 1)
            rows.append((f"s{site}", episode, step, x, unit, place, shift, done, reward))
            place = int(np.clip(place + generator.choice([-1, 1, 1, 1]), 0, places - 1))
    names = ["site", "episode", "step", "x", "unit", "place", "shift", "done", "reward"]
    return pl.DataFrame(rows, names, orient="row")


def random_case(seed):
    """A log and the options of its fit, of every kind that makes a solve slow."""
    generator = np.random.default_rng([seed, 1])
    length = int(generator.choice([2, 5, 20, 80]))
    log = random_log(
        seed,
        episodes=1200 // (length + 4) + 20,
        length=length,
        censored=generator.choice([0, 0, 0.3]),
        mean=generator.choice([0, 3, 1000]),
        sites=int(generator.choice([1, 3, 12])),
    )
    choices = {
        "gamma": [0.5, 0.95, 1, 1],
        "ridge": [0.01, 0.3, 10, 300],
        "trace": [0, 0, 0, 0.5, 1],
        "weights": ["transitions", "transitions", "sites"],
        "local_steps": [None, None, None, 30, 5000],
    }
    return log, OPTIONS | {key: own[generator.integers(len(own))] for key, own in choices.items()}


def indicators(log):
    """By name, the columns of the model in `OPTIONS`."""
    columns = {"intercept": np.ones(log.height), "x": log["x"].to_numpy()}
    for factors in (["unit"], ["place"], ["place", "shift"]):
        parts = [pl.format(f"{name}={{}}", name) for name in factors]
        names = log.select(pl.concat_str(parts, separator=":")).to_series().to_numpy()
        columns |= {name: (names == name).astype(float) for name in np.unique(names)}
    return columns


class ExactFit:
    """LSTD(λ) with a ridge, and its sandwich. The log has its episodes' rows in order."""

    def __init__(self, log, gamma, ridge, trace=0, weights="transitions", **_):
        columns = indicators(log)
        self.log = log
        self.phi = phi = np.column_stack(list(columns.values()))
        self.first = (log["step"] == 0).to_numpy()
        last = np.roll(self.first, -1)
        self.counted = ~last | (log["done"] == 1).to_numpy()
        self.weight = self.counted.astype(float)
        if weights == "sites":
            self.weight /= log.select(pl.col("episode").n_unique().over("site")).to_numpy()[:, 0]
        # The trace of the textbook, which looks back.
        self.traces = phi.copy()
        for row in np.flatnonzero(~self.first):
            self.traces[row] += gamma * trace * self.traces[row - 1]
        self.traces *= self.weight[:, None]
        differences = phi - gamma * ~last[:, None] * np.roll(phi, -1, axis=0)
        ridges = ridge * self.weight[self.counted].mean() * (np.arange(len(columns)) > 1)
        self.A = self.traces.T @ differences + np.diag(ridges)
        self.C = phi.T @ (self.weight[:, None] * phi) + np.diag(ridges)
        rewards = log["reward"].to_numpy()
        self.theta = np.linalg.solve(self.A, self.traces.T @ rewards)
        self.coefficients = dict(zip(columns, self.theta, strict=True))
        self.values = phi @ self.theta
        self.errors = rewards - differences @ self.theta

    @property
    def slowest_rate(self):
        return float(np.linalg.eigvals(np.linalg.solve(self.C, self.A)).real.min())

    @property
    def is_stable(self):
        return np.linalg.eigvalsh(self.A + self.A.T)[0] > 0 or self.slowest_rate > 0

    def gap(self, values):
        squares = [self.weight @ np.square(own) for own in (values - self.values, self.values)]
        return float(np.sqrt(squares[0] / squares[1]))

    def standard_error(self, gradient, direct=0.0):
        """Of a number that each episode also moves by `direct`. Sites are fixed."""
        episode = np.cumsum(self.first) - 1
        through_model = self.errors * (self.traces @ np.linalg.solve(self.A.T, gradient))
        influences = np.bincount(episode, through_model) + direct
        site = self.log["site"].to_numpy()[self.first]
        by_site = [influences[site == name] for name in np.unique(site)]
        return float(np.sqrt(sum(len(own) * own.var(ddof=1) for own in by_site)))

    def start_value_se(self, members):
        """`members` says of each episode whether it belongs to the set."""
        starts = self.phi[self.first]
        values = starts @ self.theta
        direct = members * (values - values[members].mean()) / members.sum()
        return self.standard_error(starts[members].mean(axis=0), direct)
