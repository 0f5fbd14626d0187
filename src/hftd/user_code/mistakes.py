"""An error in a user's function, as a short message that says where it is."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hftd.errors import HftdError, InputError

_LIBRARIES = (Path(__file__).parents[1], Path(np.__file__).parent)


@contextmanager
def mistakes_explained(method: str, verdict: str, remedy: str = "") -> Iterator[None]:
    """`verdict` completes "The method …"."""
    try:
        yield
    except (HftdError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"The method '{method}' {verdict}{described(error)} {remedy}".strip()
        ) from error


def described(error: BaseException) -> str:
    """The last line of the user's own that led to the error, and the error's words."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not _in_library(Path(frame.filename))]
    place = f" at {Path(theirs[-1].filename).name}, line {theirs[-1].lineno}" if theirs else ""
    words = str(error).strip().rstrip(".") or type(error).__name__
    return f"{place}: {words}{'' if words.endswith('?') else '.'}"


def _in_library(path: Path) -> bool:
    is_ours = any(path.is_relative_to(library) for library in _LIBRARIES)
    return is_ours or path.name == "contextlib.py" or path.name.startswith("<frozen")
