"""`example`: ready configurations and their data, to be edited."""

from importlib import resources
from pathlib import Path

from hftd.storage.files import require_unused, write_atomically
from hftd.types import PathLike

FILES = (
    "flights.toml",
    "flights-wide.toml",
    "flights.csv.gz",
    "flights.md",
    "orders.toml",
    "orders.csv",
    "orders.md",
    "repairs.toml",
    "repairs.csv.gz",
    "sepsis.toml",
    "sepsis.csv.gz",
    "sepsis.md",
    "simulation.toml",
    "trial.toml",
    "trial.csv",
)


def example(folder: PathLike = "hftd-example") -> Path:
    """Write public and simulated logs, with ready configurations, into a new folder.

    Args:
        folder: A new or empty folder.

    Returns:
        That folder.

    Examples:
        >>> print(*sorted(path.stem for path in hftd.example("mine").glob("*.toml")))
        flights flights-wide orders repairs sepsis simulation trial
    """
    place = Path(folder)
    require_unused(place)
    for name in FILES:
        write_atomically(place / name, (resources.files(__name__) / name).read_bytes())
    return place
