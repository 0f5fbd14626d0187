"""The size of a cell is the number of episodes that have a row in it."""

import numpy as np

from hftd.types import Bools, Ints


def cell_sizes(cell: Ints, episode: Ints) -> Ints:
    """Both are given for each row. Cells are numbered from 0."""
    episodes = int(episode.max(initial=0)) + 1
    pairs = np.unique(cell.astype(np.int64) * episodes + episode)
    return np.bincount(pairs // episodes)


def in_small_cells(code: Ints, episode: Ints, min_cell: int) -> Bools:
    """For each row. Any whole numbers will do as the cells' codes."""
    _, cell = np.unique(code, return_inverse=True)
    return cell_sizes(cell, episode)[cell] < min_cell


def episodes_with(rows: Bools, episode: Ints) -> int:
    return len(np.unique(episode[rows]))


def rounded_up(count: int, min_cell: int) -> int:
    """For a count of what was withheld, which must not be a small cell itself."""
    return -(-count // min_cell) * min_cell
