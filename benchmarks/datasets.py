"""The matrices that every method is given: the same cells and peaks, binarised."""

import os
from pathlib import Path

import anndata
import numpy as np

from peakscope.core.analysis.simulate import CellType, Sample, Study, simulate

# Public sets, with the share of cells in which a peak must be open.
REAL = {"granja_bmmc": 0, "forebrain": 0.01, "schep_lines": 0, "leukemia": 0, "cerebellum": 0}

TYPES = tuple(
    CellType(f"{lineage}{number}", lineage, share, toward=f"{lineage}1" if number == 2 else None)
    for lineage in "ABCD"
    for number, share in ((1, 4.0), (2, 2.0), (3, 1.0))
)
SIMULATED = {
    "simulated_medium": Study(
        TYPES,
        (Sample("one", 2000), Sample("two", 2000, "batch 2")),
        peaks=40_000,
        median_fragments=2500,
        subtype_peaks=0.015,
    ),
    # Batches with different mixes, a subtype in one batch only, and a type of 0.5% of the cells.
    "simulated_uneven": Study(
        (*TYPES, CellType("rare", "E", 0.15), CellType("one batch", "B", 0)),
        (
            Sample("one", 2500, shares={"A1": 12, "C1": 0.5, "C2": 0.3, "rare": 0.16}),
            Sample(
                "two",
                1500,
                "batch 2",
                depth=0.7,
                shares={"A1": 1, "C1": 10, "one batch": 4, "rare": 0.18},
            ),
        ),
        peaks=20_000,
        median_fragments=2500,
        subtype_peaks=0.04,
    ),
    "simulated_typical": Study(
        TYPES, (Sample("one", 10_000),), peaks=100_000, median_fragments=6400, subtype_peaks=0.004
    ),
}


def prepare(name: str, folder: Path) -> Path:
    """Write the named set into the folder, unless it is there, and return its file."""
    path = folder / f"{name}.h5ad"
    if path.exists():
        return path
    if name in SIMULATED:
        data = simulate(SIMULATED[name])
    else:
        data = anndata.read_h5ad(Path(os.environ["PEAKSCOPE_TEST_DATA"], "data", f"{name}.h5ad"))
        data = data[:, data.X.getnnz(axis=0) >= REAL[name] * data.n_obs].copy()
    data.X = (data.X > 0).astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    data.write_h5ad(path)
    return path


def batch_column(data: anndata.AnnData) -> str | None:
    return "batch" if "batch" in data.obs and data.obs["batch"].nunique() > 1 else None
