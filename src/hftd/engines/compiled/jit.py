"""Numba settings, and a disk cache that is never stale and never required."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from hftd.methods import rules

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing. Without Numba's runtime they count no references either, which
# would cost more than the arithmetic.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "_nrt": False}


def inlined(function: Function) -> Function:
    """A part of a kernel. It stays callable from Python."""
    options = {"forceinline": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, register_jitable(**options)(function))


def kernel(function: Function) -> Function:
    """An entry point, which runs without the interpreter lock."""
    folder = _cache_folder()
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        options = {"nogil": True, "cache": folder is not None, "no_cfunc_wrapper": True}
        return cast(Function, numba.njit(**options, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = previous


@cache
def _cache_folder() -> Path | None:
    """A private folder named after all kernel sources, since Numba only watches one file."""
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(rules.__file__)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    user = os.getuid() if hasattr(os, "getuid") else 0
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    chosen = os.environ.get("NUMBA_CACHE_DIR") or home
    for root in (Path(chosen) / "hftd", Path(tempfile.gettempdir()) / f"hftd-cache-{user}"):
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if root.lstat().st_uid != user:
                continue
            (root / digest).mkdir(exist_ok=True)
            tempfile.TemporaryFile(dir=root / digest).close()
        except OSError:
            continue
        return root / digest
    return None


for _rule in vars(rules).copy().values():
    if getattr(_rule, "__module__", None) == rules.__name__:
        inlined(_rule)
