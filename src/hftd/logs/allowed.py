"""The column of `--allowed`: each cell lists the actions that a rule may pick in its row."""

from collections.abc import Sequence

import numpy as np

from hftd.errors import InputError, suggestion
from hftd.logs import spellings
from hftd.logs.columns import Labels
from hftd.types import Bools

SEPARATORS = ",;|"
# What those are read as.
SEPARATOR = ","
# A list that a program has printed has these, and they are dropped.
AROUND_NAMES = "[]{}'\""


def allowed_actions(lists: Labels, actions: Sequence[str]) -> Bools:
    """Tell whether each level lists each action. It may also list some that were never taken."""
    listed = [[name.strip() for name in level.split(SEPARATOR)] for level in lists.levels]
    names = set().union(*listed) - {""}
    spelled: dict[str, str] = {}
    for name in names:
        spelled |= spellings.known_spellings([name], actions)
    meant = [{spelled.get(name, name) for name in level} for level in listed]
    allowed = np.array([[action in level for action in actions] for level in meant], bool)
    if names and not allowed.any():
        raise InputError(
            f"The column of --allowed names no action. It has '{min(names)}'. "
            f"{suggestion(min(names), actions)} Put a ';' between the actions of a row."
        )
    return allowed.reshape(len(listed), len(actions))


def require_listable(actions: Sequence[str]) -> None:
    for action in actions:
        if marks := sorted(set(action) & set(SEPARATORS + AROUND_NAMES)):
            raise InputError(
                f"The action '{action}' has a {marks[0]} in its name, so --allowed cannot list it. "
                "Rename it, with --recode."
            )
