"""Which cells are held out of training."""

import numpy as np


def split_cells(cells: int, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sorted rows for training and for validation."""
    order = np.random.default_rng(seed).permutation(cells)
    held_out = max(1, round(cells * share))
    return np.sort(order[held_out:]), np.sort(order[:held_out])
