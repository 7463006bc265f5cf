"""AnnData, in memory or as an .h5ad file."""

import warnings
from pathlib import Path

import anndata

from ..errors import PeakScopeError
from ..genome.peaks import parse_peaks
from .reading import Reading, peak_counts, why_not_counts


def read_h5ad(path: Path) -> Reading:
    with warnings.catch_warnings(action="ignore"):  # of old encodings and repeated names
        return from_anndata(anndata.read_h5ad(path))


def from_anndata(data: anndata.AnnData) -> Reading:
    """Take the first of a layer of counts, X and raw that holds whole numbers."""
    notes = []
    # Split-pool barcodes such as 01_05_23 read as peaks too, so the columns have their say.
    rows, columns = (
        parse_peaks(names[:100])["chrom"].str.startswith("chr").sum()
        for names in (data.obs_names, data.var_names)
    )
    if rows > max(columns, 50):
        data = data.T
        notes.append("The file has peaks as rows, so it was turned.")
    layers = filter(None, data.layers)  # from anndata 0.13 on, X is among them as None
    named = [name for name in layers if "count" in name.lower() or name.lower() == "raw"]
    places = [(f"the layer {name}", data.layers[name], data.var) for name in named]
    if data.X is not None:
        places.append(("X", data.X, data.var))
    if data.raw is not None:
        places.append(("raw", data.raw.X, data.raw.var))
    if not places:
        raise PeakScopeError("it holds no matrix in X, in raw or in a layer called counts.")
    place, matrix, features = next((p for p in places if not why_not_counts(p[1])), places[0])
    if place != "X":
        notes.append(f"The counts were taken from {place}.")
    reading = peak_counts(matrix, data.obs, features, "h5ad", notes)
    reading.data.uns["simulated"] = bool(data.uns.get("simulated", False))
    if "measured" in data.varm and "peak_set" in data.obs:  # as PeakScope exports them
        reading.data.varm["measured"] = data.varm["measured"].set_axis(reading.data.var_names)
    genome = data.uns.get("genome")
    reading.genome = genome if isinstance(genome, str) else None
    return reading
