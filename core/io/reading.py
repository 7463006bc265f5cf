"""What every reader returns, and the checks that make it peak counts whatever the format."""

from dataclasses import dataclass, field
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import PeakScopeError
from ..genome.peaks import SPAN, name_peaks, parse_peaks

COORDINATE_COLUMNS = (
    ("chrom", "chr", "seqnames", "chromosome"),
    ("start", "chromstart"),
    ("end", "stop", "chromend"),
)
GENE_OR_MOTIF = (
    r"(?i)ENS[A-Z]*G\d{11}.*|ACTB|GAPDH|MALAT1|PTPRC|RPL\d+|RPS\d+|CD\d+[A-Z]?|.*MA\d{4}\.\d.*"
)
WIDEST_MEDIAN_PEAK = 10_000  # genes are wider; so are bins too coarse for a model of peaks


@dataclass
class Reading:
    """Cells by peaks, as integers in canonical CSR. `notes` say what the reader decided."""

    data: anndata.AnnData
    format: str
    genome: str | None = None
    notes: list[str] = field(default_factory=list)


def peak_counts(
    matrix: Any, cells: pd.DataFrame, features: pd.DataFrame, format: str, notes: list[str]
) -> Reading:
    """Check a cells-by-features matrix, and keep the features that are peaks."""
    if 0 in matrix.shape:
        raise PeakScopeError(f"it holds no {'features' if len(cells) else 'cells'}.")
    keep, peaks = _find_peaks(features, notes)
    counts = sparse.csr_matrix(matrix)
    counts.check_format()
    if not keep.all():
        counts = counts[:, keep]
    if fault := why_not_counts(counts):
        raise PeakScopeError(f"{fault} PeakScope needs the raw counts of fragments in peaks.")
    counts = counts.astype(np.int32)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    if counts.nnz == 0:
        raise PeakScopeError("all of its counts are zero.")
    if peaks.index.has_duplicates:
        twice = peaks.index[peaks.index.duplicated()][0]
        raise PeakScopeError(f"it lists the peak {twice} more than once.")
    cells = cells.set_axis(cells.index.astype(str).rename(None))
    if cells.index.has_duplicates:
        notes.append("Cells with the same name were numbered to keep them apart.")
        cells.index = anndata.utils.make_index_unique(cells.index, join="#")
    return Reading(anndata.AnnData(counts, obs=cells, var=peaks), format, notes=notes)


def why_not_counts(matrix: Any) -> str | None:
    values = matrix.data if sparse.issparse(matrix) else np.asarray(matrix)
    if values.size == 0:
        return None
    if not np.isfinite(values).all():
        return "it has missing or infinite values."
    if values.min() < 0:
        return "it has negative values, so it has been scaled or corrected."
    if values.dtype.kind == "f" and (values != np.rint(values)).any():
        return "it has fractions, so it has been normalised."
    if values.max() > np.iinfo(np.int32).max:
        return "it has values far too large to be counts."
    return None


def _find_peaks(features: pd.DataFrame, notes: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Which features are peaks, and their table, named by coordinates where there are any."""
    columns = {str(column).lower(): column for column in features}
    keep = np.ones(len(features), bool)
    if kind_column := columns.get("feature_types") or columns.get("feature_type"):
        kinds = features[kind_column].astype(str)
        keep = kinds.str.contains("peak|atac|accessib", case=False).to_numpy()
        if not keep.any():
            raise PeakScopeError(
                f"its features are {' and '.join(kinds.unique()[:3])}, not peaks. Choose the peak "
                "matrix, which Cell Ranger ATAC calls filtered_peak_bc_matrix."
            )
    names = features.index.astype(str)
    spans = parse_peaks(names)
    located = spans["chrom"].notna().to_numpy()
    if located[keep].mean() < 0.1:
        if names[keep].str.fullmatch(GENE_OR_MOTIF).any():
            raise PeakScopeError(
                f"its features, such as {names[keep][0]}, are genes or motifs, not peaks."
            )
        spans = _spans_in_columns(features, columns)
        located = spans["chrom"].notna().to_numpy()
        if not located[keep].all():
            notes.append("The peaks have no coordinates, so they keep their names.")
            return keep, pd.DataFrame(index=names[keep].rename(None))
        if (spans["end"] - spans["start"])[keep].median() > WIDEST_MEDIAN_PEAK:
            raise PeakScopeError("its features are as wide as genes, so they are not peaks.")
    keep = keep & located
    if not keep.all():
        notes.append(
            f"Left out {(~keep).sum():,} features that are not peaks, such as {names[~keep][0]}."
        )
    spans = spans[keep].astype(dict(zip(SPAN, (str, int, int), strict=True)))
    return keep, spans.set_axis(name_peaks(spans))


def _spans_in_columns(features: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    found = [
        next((columns[n] for n in names if n in columns), None) for names in COORDINATE_COLUMNS
    ]
    if None in found:
        return parse_peaks([""] * len(features))
    return parse_peaks(name_peaks(features[found].set_axis(SPAN, axis=1)))
