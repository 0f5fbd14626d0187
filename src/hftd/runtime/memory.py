"""How much memory this process may use, and how much a user allows it."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pydantic import ByteSize, TypeAdapter, ValidationError

from hftd.errors import InputError
from hftd.runtime.allocator import address_limits

DEFAULT_SHARE = 0.5
SMALLEST = 10**6
# Where the system does not say.
ASSUMED_BYTES = 8 * 10**9
# A limit by `ulimit` also counts the addresses that libraries reserve and never use.
USED_SHARE_OF_ADDRESSES = 0.5
_CONTROL_GROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")
# By the controller that a group is listed under: version 2 has none, and version 1 this one.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def bytes_allowed(memory: int | str | None) -> int:
    """Return the bytes that `--memory` stands for. Without it, half of what the process may use."""
    if memory is None:
        return int(DEFAULT_SHARE * min(_limits(), default=ASSUMED_BYTES))
    try:
        allowed = int(TypeAdapter(ByteSize).validate_python(memory))
    except ValidationError:
        allowed = 0
    if allowed < SMALLEST:
        raise InputError(f"--memory is '{memory}', but it must be a size from 1MB, such as 2GB.")
    return allowed


def _limits() -> Iterator[int]:
    """Yield the machine's memory, and each limit of the process and of its container."""
    if sys.platform == "win32":
        return
    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in address_limits():
        yield int(USED_SHARE_OF_ADDRESSES * limit)
    for file in _limit_files():
        if file.is_file() and (written := file.read_text().strip()).isdigit():
            yield int(written)


def _limit_files() -> Iterator[Path]:
    """A limit may be set on the process's own control group, or on any above it."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in _LIMIT_FILES:
            group = PurePosixPath(name.lstrip("/"))
            for folder in (group, *group.parents):
                yield _CONTROL_GROUPS / controller / folder / _LIMIT_FILES[controller]
