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
    """Write the flight logs, some simulated logs, and ready configurations into a new folder.

    Args:
        folder: A new or empty folder.

    Returns:
        That folder.

    Examples:
        >>> print(*sorted(path.name for path in hftd.example("mine").glob("*.toml")))
        flights-wide.toml flights.toml repairs.toml sepsis.toml simulation.toml trial.toml
    """
    place = Path(folder)
    require_unused(place)
    for name in FILES:
        write_atomically(place / name, (resources.files(__name__) / name).read_bytes())
    return place
