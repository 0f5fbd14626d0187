"""How a process that is all ours gets its memory."""

import ctypes
import os
import platform

# The parameters of glibc's `mallopt`.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_ARENA_MAX = -8
_POLARS_ALLOCATOR = "_RJEM_MALLOC_CONF"


def reuse_freed_memory() -> None:
    """Have what one batch frees kept for the next, whichever thread works on that.

    Fresh memory from the system costs more than most of the arithmetic on it.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    for parameter, value in {_TRIM_THRESHOLD: 2**27, _MMAP_THRESHOLD: 2**25, _ARENA_MAX: 1}.items():
        ctypes.CDLL(None).mallopt(parameter, value)
    if address_limits():
        # Polars reads this when it is imported. Its allocator would never give addresses back.
        inherited = os.environ.get(_POLARS_ALLOCATOR)
        os.environ[_POLARS_ALLOCATOR] = f"{inherited},retain:false" if inherited else "retain:false"


def address_limits() -> list[int]:
    """Return those that `ulimit` has set. They count memory that is only reserved, too."""
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return [limit for limit in limits if limit != resource.RLIM_INFINITY]
