"""Numba settings, and a disk cache that is never stale and never required."""

import hashlib
import inspect
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.extending import overload, overload_method, register_jitable

from hftd.compiler import instructions
from hftd.methods import round as shared_round
from hftd.methods import stages
from hftd.runtime import compiling, random_draws
from hftd.td import live

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)

# Kernels allocate nothing. Without Numba's runtime they count no references either, which
# would cost more than the arithmetic.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "_nrt": False}
_INLINED_OPTIONS = {"forceinline": True, "no_cfunc_wrapper": True, **_OPTIONS}
_cache_setting = threading.Lock()


def inlined(function: Function) -> Function:
    """A part of a kernel. It stays callable from Python."""
    return cast(Function, register_jitable(**_INLINED_OPTIONS)(function))


def with_inlined_methods(record: Record) -> Record:
    """Lets kernels call the methods of a named tuple."""
    for name, member in vars(record).items():
        if callable(member) and not name.startswith("_"):
            _offer_method(name, inspect.signature(member))
    return record


@cache
def _offer_method(name: str, signature: inspect.Signature) -> None:
    """Offer a method once for all named tuples, since Numba keeps one implementation per name."""

    def choose(own_type: Any, *arguments: Any) -> Any:
        return getattr(own_type.instance_class, name, None)

    choose.__signature__ = signature  # type: ignore[attr-defined]
    overload_method(numba.types.BaseNamedTuple, name, jit_options=_INLINED_OPTIONS)(choose)


def chosen_by_type(implementations: Mapping[type, Function]) -> Function:
    """A part of a kernel, which is the one for the kind of named tuple that it gets first."""

    def chosen(*arguments: Any) -> Any:
        return implementations[type(arguments[0])](*arguments)

    def choose(*arguments: Any) -> Any:
        return implementations[arguments[0].instance_class]

    choose.__signature__ = inspect.signature(next(iter(implementations.values())))  # type: ignore[attr-defined]
    overload(chosen, jit_options=_INLINED_OPTIONS)(choose)
    return cast(Function, chosen)


def kernel(function: Function) -> Function:
    """An entry point, which runs without the interpreter lock."""
    with _own_cache() as cached:
        compiler = numba.njit(nogil=True, cache=cached, no_cfunc_wrapper=True, **_OPTIONS)
        return cast(Function, compiler(function))


@cache
def callback(function: Callable[..., None]) -> Any:
    """A function of a pointer to doubles and a count, for stages to call at its `address`."""
    signature = numba.void(numba.types.CPointer(numba.float64), numba.int64)
    with _own_cache() as cached:
        return numba.cfunc(signature, cache=cached, **_OPTIONS)(function)


@contextmanager
def _own_cache() -> Iterator[bool]:
    """Points Numba at our folder for the while. Gives whether there is one."""
    with _cache_setting:
        previous = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(_cache_folder())
        try:
            yield _cache_folder() is not None
        finally:
            numba.config.CACHE_DIR = previous


@cache
def _cache_folder() -> Path | None:
    """Named after all compiled sources, since Numba only watches one file. None if unwritable."""
    borrowed = (instructions, live, random_draws, shared_round, stages)
    paths: list[str | Path] = [
        *sorted(Path(__file__).parent.glob("*.py")),
        *map(inspect.getfile, borrowed),
    ]
    sources = [Path(path).read_bytes() for path in paths]
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()) / "hftd"
    folder = root / hashlib.sha256(b"".join(sources)).hexdigest()[:16]
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    # Numba unpickles its cache, so another user's folder will not do.
    is_ours = not hasattr(os, "getuid") or root.lstat().st_uid == os.getuid()
    return folder if is_ours else None


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba tells of a kernel's parts too, and of nothing that it finds in its cache."""

    under_way = 0

    def on_start(self, _: Any) -> None:
        self.under_way += 1
        compiling.announce(True)

    def on_end(self, _: Any) -> None:
        self.under_way -= 1
        compiling.announce(self.under_way > 0)


event.register("numba:compile", _Announcer())
# These are written without Numba, and become part of the kernels here.
inlined(shared_round.play_round)
inlined(random_draws.mix)
