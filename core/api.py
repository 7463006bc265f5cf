"""PeakVI on an AnnData object, without a project."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import anndata
import numpy as np
import pandas as pd

from .analysis.counts import Counts
from .analysis.differential import compare
from .analysis.fit import Fit, fit
from .analysis.settings import Contrast, FitSettings, parse_settings
from .errors import PeakScopeError
from .io.h5ad import from_anndata


class Model:
    """What `train` returns."""

    def __init__(
        self, data: anndata.AnnData, counts: Counts, fit: Fit, settings: FitSettings
    ) -> None:
        self._data, self._counts, self._fit, self._settings = data, counts, fit, settings

    @property
    def history(self) -> pd.DataFrame:
        """The training and validation losses of each epoch."""
        return pd.DataFrame(map(asdict, self._fit.history)).set_index("epoch")

    def accessibility(self, peaks: Sequence[str] | None = None) -> pd.DataFrame:
        """The denoised probability that each of these peaks, or all, is open in each cell."""
        known = self._counts.peaks.index
        names = known if peaks is None else pd.Index(peaks)
        if len(unknown := names.difference(known)):
            raise PeakScopeError(f"The model has no peak {unknown[0]!r}.")
        values = self._fit.fitted.accessibility(slice(None), known.get_indexer(names))
        return pd.DataFrame(values, self._counts.cells.index, names)

    def compare(self, by: str, a: Any, b: Any = (), **settings: Any) -> pd.DataFrame:
        """PeakVI's test between values of `data.obs[by]`: the table of `peakscope compare`.

        `a` and `b` are each a value or a list. Cautions are raised as warnings.
        """
        if not self._data.obs_names.equals(self._counts.cells.index):
            raise PeakScopeError("The cells of the AnnData object have changed since training.")
        groups = {"a": np.atleast_1d(a).tolist(), "b": np.atleast_1d(b).tolist()}
        contrast = parse_settings(Contrast, {"by": by, **groups, **settings})
        counts = self._counts
        found = compare(
            self._fit.fitted, self._data.obs, counts.peaks.index, counts, contrast, self._settings
        )
        for caution in found.cautions:
            warnings.warn(caution, stacklevel=2)
        return found.table


def train(data: anndata.AnnData, **settings: Any) -> Model:
    """Train PeakVI on every cell and peak of `data`, which holds counts.

    Adds `obsm["X_latent"]`, `obs["cell_factor"]` and `var["region_factor"]` to `data`. The
    settings are those of `peakscope train`, such as `batch`, `preset` and `seed`.
    """
    chosen = parse_settings(FitSettings, settings)
    try:
        reading = from_anndata(data)
    except PeakScopeError as error:
        raise PeakScopeError(f"Cannot train on this AnnData object: {error}") from error
    if reading.data.shape != data.shape or not reading.data.obs_names.equals(data.obs_names):
        raise PeakScopeError(
            "The AnnData object must have uniquely named cells as rows, and only peaks as columns."
        )
    counts = Counts.of(reading.data)
    counts.peaks.index = data.var_names
    result = fit(counts, chosen)
    data.obsm["X_latent"] = result.fitted.latent
    data.obs["cell_factor"] = result.fitted.cell_factor
    data.var["region_factor"] = result.fitted.region_factor
    return Model(data, counts, result, chosen)
