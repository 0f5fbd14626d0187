"""`example`: ready configurations and their data, to be edited."""

import os
from importlib import resources
from pathlib import Path

from hftd.storage.files import require_unused, write_atomically

FILES = ("flights.toml", "flights.csv.gz", "flights.md", "simulation.toml")


def example(folder: str | os.PathLike[str] = "hftd-example") -> Path:
    """Write the flight logs, a fit's configuration and a simulation's into a new folder."""
    place = Path(folder)
    require_unused(place)
    for name in FILES:
        write_atomically(place / name, (resources.files(__name__) / name).read_bytes())
    return place
