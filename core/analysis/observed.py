"""What the counts alone say about two groups of cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from .columns import as_groups
from .counts import Counts

FEWEST_CELLS = 10


def observe(
    counts: Counts,
    rows: np.ndarray,  # (cells,), in the counts
    factors: np.ndarray,  # (cells,)
    strata: Sequence[pd.Series],  # cells are compared with those that have the same values
    groups: tuple[np.ndarray, np.ndarray],  # the cells of A and of B
) -> pd.DataFrame:
    """For each peak, its open share in A and in B, and a mid-p-value for either direction.

    If a peak does not differ, each cell of a stratum that has it open is in A with a chance equal
    to A's share of the stratum's cell factors. The total over strata is tested as one binomial,
    whose tails are the wider (Hoeffding 1956). Shares are missing where too few cells measured.
    """
    opened, measured = np.zeros((2, 2, len(counts.peaks)))
    seen, trials, expected = np.zeros((3, len(counts.peaks)))
    codes = np.column_stack([as_groups(values).cat.codes for values in strata])
    stratum = np.unique(codes, axis=0, return_inverse=True)[1]
    for one in np.unique(stratum[np.concatenate(groups)]):
        sides = [group[stratum[group] == one] for group in groups]
        in_a, in_b = (counts.open_in(rows[side]) for side in sides)
        opened += in_a, in_b
        measured += [counts.measured_in(rows[side]) for side in sides]
        weight_a, weight_b = (counts.measured_in(rows[side], factors[side]) for side in sides)
        both = (weight_a > 0) & (weight_b > 0)
        seen += in_a * both
        trials += (in_a + in_b) * both
        expected += (in_a + in_b) * both * weight_a / np.where(both, weight_a + weight_b, 1)
    null = stats.binom(trials, expected / trials.clip(min=1))
    half = null.pmf(seen) / 2
    shares = opened / np.where(measured >= FEWEST_CELLS, measured, np.nan)
    return pd.DataFrame(
        {
            "a": shares[0],
            "b": shares[1],
            "p_more": null.sf(seen) + half,
            "p_less": null.cdf(seen - 1) + half,
        },
        counts.peaks.index,
    )
