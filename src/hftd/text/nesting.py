"""Tables and lists within each other. Parsers recurse into them, so their depth is limited."""

import re
import tomllib
from typing import Any

import numpy as np

from hftd import limits
from hftd.errors import InputError
from hftd.types import Json

_NOT_STRUCTURE = bytes(sorted(set(range(256)) - set(b'[]{}"')))
_KEY = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')"""
# The time and the memory that tomllib takes for a.b.c grow with the square of its parts.
_LONG_DOTTED_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY}[ \t]*+){{{limits.NESTING}}}")


def too_deep(name: str) -> InputError:
    return InputError(
        f"{name} is nested more than the limit of {limits.NESTING} levels deep. Flatten it."
    )


def check_values(name: str, value: Any) -> None:
    """Refuse dicts and lists that are nested too deeply."""
    containers = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.NESTING):
        contents = (node.values() if isinstance(node, dict) else node for node in containers)
        containers = [
            item for content in contents for item in content if isinstance(item, dict | list)
        ]
        if not containers:
            return
    raise too_deep(name)


def check_json(name: str, data: bytes) -> None:
    """Refuse such JSON, before a parser sees it."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    marks = np.frombuffer(structure, np.uint8)
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    opens = (marks == ord("[")) | (marks == ord("{"))
    closes = (marks == ord("]")) | (marks == ord("}"))
    steps = (opens.view(np.int8) - closes.view(np.int8))[~in_string]
    # Depth changes by one at a time, so it passes the limit before a byte overflows.
    if steps.cumsum(dtype=np.int8).max(initial=0) > limits.NESTING:
        raise too_deep(name)


def parsed_toml(name: str, text: str) -> Json:
    """Raises `TOMLDecodeError` for text that is not TOML."""
    if _LONG_DOTTED_KEY.search(text):
        raise too_deep(name)
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise too_deep(name) from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:
        raise InputError(f"{name} has a number with thousands of digits. Correct it.") from None
    check_values(name, values)
    return values
