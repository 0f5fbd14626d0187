"""The coordinator's first two exchanges: agree on features, then pool the sums A, b and C."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hftd.core.errors import DivergenceError, InputError, listing
from hftd.core.moments import Moments, whitening
from hftd.core.types import Bools, Floats, Json
from hftd.fitting.protocol import (
    Message,
    Regroup,
    Setup,
    Sites,
    add_matrix,
    wrong_arrays,
    wrong_matrix,
)
from hftd.logs.encoding import Encoding, agree_on_encoding
from hftd.logs.options import FitOptions

REDUNDANT = 1e-11
COUNTS = ("episodes", "transitions", "censored", "dropped_episodes", "imputed")


@dataclass(frozen=True)
class Pooled:
    """Means over the sites. Features that are not `kept` are redundant or have no data."""

    sums: Moments
    kept: Bools

    @cached_property
    def basis(self) -> Floats:
        """Whitens the kept features."""
        return whitening(self.sums.C * np.outer(self.kept, self.kept))

    @cached_property
    def A(self) -> Floats:
        """In the whitened basis."""
        return self.basis.T @ self.sums.A @ self.basis

    @cached_property
    def eigenvalues(self) -> NDArray[Any]:
        """Those of A. For a large A, their real parts' range is enough if it is positive."""
        symmetric = np.linalg.eigvalsh(self.A + self.A.T) / 2
        return symmetric if len(self.A) > 300 and symmetric[0] > 1e-9 else np.linalg.eigvals(self.A)

    @cached_property
    def solution(self) -> Floats:
        return self.basis @ np.linalg.lstsq(self.A, self.basis.T @ self.sums.b, rcond=1e-13)[0]

    def size_of(self, model: Floats) -> float:
        """The root mean square of a model's values over the rows."""
        with np.errstate(all="ignore"):
            return float(np.sqrt(abs(model @ self.sums.C @ model)))

    def gap(self, model: Floats) -> float:
        """How far a model's values are from the pooled solution's, relative to those."""
        return self.size_of(model - self.solution) / (self.size_of(self.solution) or 1.0)


@dataclass(frozen=True)
class Agreement:
    """`counts`, `weights` and `start_sums` are by site. Only sites with transitions have weight."""

    setup: Setup
    encoding: Encoding
    counts: dict[str, Json]
    weights: dict[str, float]
    start_sums: dict[str, Floats]
    mean_row: Floats
    pooled: Pooled
    training: Pooled | None
    constant: float
    warnings: list[str]

    def total(self, count: str) -> int:
        return sum(own[count] for own in self.counts.values())

    def mean_start(self, site: str | None) -> tuple[Floats, int]:
        """The mean features of first rows and their number, at one site or, for None, at all."""
        names = list(self.counts) if site is None else [site]
        episodes = sum(self.counts[name]["episodes"] for name in names)
        return np.sum([self.start_sums[name] for name in names], axis=0) / max(
            1, episodes
        ), episodes


def agree(sites: Sites, options: FitOptions) -> Agreement:
    everyone: dict[str, Message] = {name: {} for name in sites.gather()}
    setup = Setup(options.as_json())
    counts = dict(
        sites.ask("describe", setup, everyone, lambda _, r: _wrong_description(r, options))
    )
    shares = {
        name: _share(own["transitions"], options)
        for name, own in counts.items()
        if own["transitions"]
    }
    if not shares:
        dropped = any(own["dropped_episodes"] for own in counts.values())
        why = (
            "every usable episode has a missing value"
            if dropped
            else "every episode is censored and has one row"
        )
        raise InputError(f"There are no transitions: {why}. Check --episode and --ends.")
    encoding = agree_on_encoding({name: own["columns"] for name, own in counts.items()}, options)
    setup, size = Setup(setup.options, encoding.to_dict()), encoding.size
    prefixes = ("", "training_") if options.holdout is not None else ("",)

    def check(name: str, reply: Message) -> str | None:
        shapes: dict[str, tuple[int, ...]] = {"start_sum": (size,), "row_sum": (size,)}
        for prefix in prefixes:
            shapes |= {prefix + "b": (size,), prefix + "count": ()}
            shapes |= {"training_returns": (2,)} if prefix else {}
        faults = [
            wrong_matrix(reply, prefix + matrix, size) for prefix in prefixes for matrix in "AC"
        ]
        return wrong_arrays(reply, shapes) or next(filter(None, faults), None)

    totals = {prefix: _Total(size, prefix, options) for prefix in prefixes}
    start_sums, mean_row, returns = {}, np.zeros(size), np.zeros(2)
    weights = {name: share / sum(shares.values()) for name, share in shares.items()}
    for name, reply in sites.ask("moments", setup, {name: {} for name in counts}, check):
        start_sums[name] = reply["start_sum"]
        mean_row += weights.get(name, 0) * reply["row_sum"] / max(1, reply["count"])
        returns += reply.get("training_returns", 0)
        for total in totals.values():
            total.add(reply)
    if len(start_sums) < len(counts):
        raise Regroup

    sums = totals[""].means()
    pooled, warnings = _without_redundancy(sums, encoding)
    _require_stable(pooled, options)
    training = None
    if options.holdout is not None:
        if not totals["training_"].weight:
            raise InputError(f"--holdout {options.holdout} leaves no transitions to train on.")
        training = Pooled(totals["training_"].means(), pooled.kept)
    constant = float(returns[1] / max(1, returns[0]))
    return Agreement(
        setup, encoding, counts, weights, start_sums, mean_row, pooled, training, constant, warnings
    )


def _share(transitions: int, options: FitOptions) -> float:
    return float(transitions if options.weights == "transitions" else transitions > 0)


class _Total:
    """A running weighted mean of the sites' sums, so that no more than one reply is held."""

    def __init__(self, size: int, prefix: str, options: FitOptions) -> None:
        self.sums = Moments(np.zeros((size, size)), np.zeros(size), np.zeros((size, size)))
        self.prefix, self.options, self.weight = prefix, options, 0.0

    def add(self, reply: Message) -> None:
        count = reply[self.prefix + "count"]
        factor = _share(count, self.options) / max(1, count)
        add_matrix(self.sums.A, reply, self.prefix + "A", factor)
        add_matrix(self.sums.C, reply, self.prefix + "C", factor)
        self.sums.b[:] += factor * reply[self.prefix + "b"]
        self.weight += factor * count

    def means(self) -> Moments:
        return Moments(*(x / self.weight for x in (self.sums.A, self.sums.b, self.sums.C)))


def _wrong_description(reply: Message, options: FitOptions) -> str | None:
    if not all(type(reply.get(name)) is int and reply[name] >= 0 for name in COUNTS):
        return "it has an impossible count"
    try:
        columns = reply["columns"]
        triples = [*columns["numbers"].values(), *columns["products"]]
        sound = all(
            np.shape(x) == (3,) and np.isfinite(x).all() and min(x[0], x[2]) >= 0 for x in triples
        )
        sound &= all(isinstance(level, str) for own in columns["levels"].values() for level in own)
        sound &= len(columns["products"]) == len(options.interactions)
    except (KeyError, TypeError, AttributeError, ValueError):
        sound = False
    return None if sound else "its column sums are malformed"


def _without_redundancy(sums: Moments, encoding: Encoding) -> tuple[Pooled, list[str]]:
    """Keep each feature that those before it do not explain. Tiles are left to least norm."""
    names, has_data = encoding.names(), np.diag(sums.C) > 0
    scale = np.sqrt(np.where(has_data, np.diag(sums.C), 1.0))
    kept, factor, rank = has_data.copy(), np.zeros(sums.C.shape), 0
    empty, redundant, offset = [], [], 0
    for term in encoding.terms:
        explained = []
        # A term's first level comes last, so that it is the one to become the base.
        for index in np.roll(np.arange(offset, offset + term.size), -1):
            rest = sums.C[index] / scale / scale[index] - factor[:rank, index] @ factor[:rank]
            if not has_data[index]:
                empty.append(names[index])
            elif rest[index] > REDUNDANT:
                factor[rank], rank = rest / np.sqrt(rest[index]), rank + 1
            else:
                kept[index] = False
                explained.append(names[index])
        is_interaction = len(term.numbers) + len(term.groups) > 1
        redundant += explained if not term.groups else [] if is_interaction else explained[:-1]
        offset += term.size
    if not kept.any():
        raise InputError("Every feature is zero in every row, so there is nothing to learn.")
    reasons = (
        ("are constant or have no data", empty),
        ("repeat what other features say", redundant),
    )
    warnings = [
        f"These features {why}, and are dropped: {listing(own, 20)}." for why, own in reasons if own
    ]
    return Pooled(sums, kept), warnings


def _require_stable(pooled: Pooled, options: FitOptions) -> None:
    slowest = float(pooled.eigenvalues.real.min())
    if slowest < -1e-9:
        raise DivergenceError(
            "TD is unstable on these data: A has an eigenvalue with real part "
            f"{slowest:.3g}, so no "
            "step size helps. Censored episodes end in states unlike those they came from. Use a "
            "smaller gamma, bounded features such as bins, or longer recordings."
        )
    if slowest < 1e-9:
        raise DivergenceError(
            f"TD is unstable on these data: with gamma = {options.gamma:g}, some values are not "
            "determined. Without discounting, episodes must terminate. Use a smaller gamma."
        )
