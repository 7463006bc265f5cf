"""From counts and a cell table to a trained model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import PeakScopeError
from ..models.cells import Cells
from ..models.device import pick_device
from ..models.fitted import Fitted
from ..models.trainer import Epoch, Watcher, train
from .columns import MOST_GROUPS, as_groups, column
from .counts import Counts
from .settings import FitSettings

FEWEST_CELLS = 50
FEWEST_PEAKS = 50


@dataclass(frozen=True)
class Fit:
    fitted: Fitted
    history: list[Epoch]

    @property
    def validation_loss(self) -> float:
        """Of the state that was kept."""
        return min(epoch.validation for epoch in self.history)


def fit(counts: Counts, settings: FitSettings, watch: Watcher | None = None) -> Fit:
    return Fit(*train(model_input(counts, settings), settings.resolve(*counts.matrix.shape), watch))


def model_input(counts: Counts, settings: FitSettings) -> Cells:
    cells, peaks = len(counts.cells), int(counts.measured.all(0).sum())
    if cells < FEWEST_CELLS or peaks < FEWEST_PEAKS:
        raise PeakScopeError(
            f"Training needs at least {FEWEST_CELLS} cells and {FEWEST_PEAKS} peaks measured in "
            f"all of them, but only {cells:,} cells and {peaks:,} peaks pass quality control."
        )
    categories = [_codes(counts.cells, name) for name in settings.categories]
    # The bounds of a peak differ between peak sets, which is a batch effect of its own.
    if not any(pd.Series(counts.panel).groupby(c).nunique().max() == 1 for c in categories):
        categories.append(counts.panel)
    return Cells(
        counts.matrix,
        categories=categories,
        numbers=[_standardised(counts.cells, name) for name in settings.numeric_covariates],
        measured=counts.measured,
        panel=counts.panel,
        device=pick_device(settings.device),
    )


def peak_set_notes(measured: np.ndarray) -> list[str]:
    """What training does with several (panels, peaks) sets of measured peaks."""
    if len(measured) < 2:
        return []
    return [
        f"The files have different peaks. Only the {measured.all(0).sum():,} that all of them "
        "measured place the cells on the UMAP, and differences between the peak sets are taken out "
        "like a batch. To compare conditions, count all samples on one set of peaks."
    ]


def _codes(cells: pd.DataFrame, name: str) -> np.ndarray:
    groups = as_groups(column(cells, name))
    if len(groups.cat.categories) > min(MOST_GROUPS, len(cells) / 3):
        raise PeakScopeError(
            f"The column {name!r} has {len(groups.cat.categories):,} different values, too many "
            "for batches. If it is a measurement, give it as a numeric covariate."
        )
    _require_values(groups.notna().to_numpy(), name)
    return groups.cat.codes.to_numpy(np.int64)


def _standardised(cells: pd.DataFrame, name: str) -> np.ndarray:
    if column(cells, name).dtype.kind not in "iuf":
        raise PeakScopeError(
            f"The column {name!r} is not numeric. Give it as a categorical covariate."
        )
    values = cells[name].to_numpy(float, na_value=np.nan)
    _require_values(np.isfinite(values), name)
    return (values - values.mean()) / (values.std() or 1)


def _require_values(present: np.ndarray, name: str) -> None:
    if not present.all():
        raise PeakScopeError(
            f"{(~present).sum():,} cells have no value in the column {name!r}, so the model cannot "
            "correct for it. Choose a column that every cell has, such as sample."
        )
