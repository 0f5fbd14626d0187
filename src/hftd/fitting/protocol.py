"""What passes between the coordinator and the sites, in one process or across a network.

The queries, in order: `describe`, `moments`, `pace` if needed, `step` once a round, `evaluate`.
A site remembers nothing between them: corrections and step counts live at the coordinator. So a
reply that is lost or rejected changes nothing, and a site may restart at any time.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from hftd.core.features import to_array
from hftd.core.types import Floats, Json

# Values are NumPy arrays or plain JSON.
Message = dict[str, Any]
# Given a site and its reply, says what is wrong with it, if anything.
Check = Callable[[str, Message], str | None]


@dataclass(frozen=True, eq=False)
class Setup:
    """What has been agreed so far. Training runs on the encoded features times `basis`."""

    options: Json
    encoding: Json | None = None
    basis: Floats | None = None

    def message(self) -> Message:
        return {name: value for name, value in vars(self).items() if value is not None}


class Sites(Protocol):
    """`bytes_sent` counts requests and replies. `problems` collects what went wrong on the way."""

    bytes_sent: int

    @property
    def problems(self) -> list[str]: ...

    def gather(self) -> list[str]:
        """The names of the sites that take part."""

    def ask(
        self, query: str, setup: Setup, requests: Mapping[str, Message], check: Check
    ) -> Iterator[tuple[str, Message]]:
        """The replies that arrive in time and pass the check, in the order of `requests`."""


class Regroup(Exception):
    """The set of sites has changed, so features and weights must be agreed anew."""


def message_size(message: Message) -> int:
    """Eight bytes for a number, and JSON for everything else but arrays."""
    return sum(
        value.nbytes
        if isinstance(value, np.ndarray)
        else 8
        if isinstance(value, int | float)
        else len(json.dumps(value))
        for value in message.values()
    )


def wrong_arrays(reply: Message, shapes: Mapping[str, tuple[int, ...]]) -> str | None:
    for name, shape in shapes.items():
        value = np.asarray(reply.get(name))
        if value.dtype.kind not in "fiu" or value.shape != shape:
            return f"'{name}' has the wrong shape or type"
        if not np.isfinite(value).all():
            return f"'{name}' holds NaN or infinity"
    return None


def packed_matrix(name: str, matrix: Any) -> Message:
    """A sparse matrix travels as its non-zeros and their flat places."""
    if not sparse.issparse(matrix) or 2 * matrix.nnz > matrix.shape[0] ** 2:
        return {name: to_array(matrix)}
    entries = matrix.tocoo()
    return {
        name: entries.data,
        f"{name}_at": entries.row.astype(np.int64) * matrix.shape[1] + entries.col,
    }


def wrong_matrix(reply: Message, name: str, size: int) -> str | None:
    if f"{name}_at" not in reply:
        return wrong_arrays(reply, {name: (size, size)})
    places = np.asarray(reply[f"{name}_at"])
    if places.dtype.kind != "i" or ((places < 0) | (places >= size**2)).any():
        return f"'{name}' has entries out of range"
    return wrong_arrays(reply, {name: (places.size,), f"{name}_at": (places.size,)})


def add_matrix(total: Floats, reply: Message, name: str, factor: float = 1.0) -> None:
    if f"{name}_at" in reply:
        np.add.at(total.ravel(), reply[f"{name}_at"], factor * reply[name])
    else:
        total += factor * reply[name]
