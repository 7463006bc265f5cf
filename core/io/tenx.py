"""Cell Ranger's matrices, from ATAC or multiome runs: the .h5 file and the matrix folder."""

import gzip
import re
from itertools import dropwhile
from pathlib import Path

import h5py
import pandas as pd
import scipy.io
from scipy import sparse

from ..errors import PeakScopeError
from ..genome.peaks import parse_peaks
from .reading import Reading, peak_counts

# A sample's prefix, as on GEO, then the part's own name.
FOLDER_PART = re.compile(
    r"(?i)(?P<prefix>.*?)(?P<part>matrix(?=\.mtx)|barcodes|peaks|features|genes)"
    r"\.(mtx|tsv|bed|txt|csv)(\.gz)?"
)
SEPARATOR = re.compile(r'[\t,;]|" "')
BARCODE_HEADER = re.compile(r"(?i)(cell)?[ _.]?(barcode|id|name)?s?|x")


def read_tenx_h5(path: Path) -> Reading:
    with h5py.File(path) as file:
        if "matrix/features" not in file:
            raise PeakScopeError("it is an HDF5 file, but neither an h5ad nor a 10x peak matrix.")
        group = file["matrix"]

        def text(key: str) -> pd.Index:
            return pd.Index(group[key].asstr("utf-8")[:])

        arrays = tuple(group[key][:] for key in ("data", "indices", "indptr"))
        matrix = sparse.csr_matrix(arrays, shape=tuple(group["shape"][:][::-1]))
        features = pd.DataFrame(
            {"feature_type": text("features/feature_type")}, text("features/id")
        )
        reading = peak_counts(matrix, pd.DataFrame(index=text("barcodes")), features, "10x h5", [])
        if "features/genome" in group:
            reading.genome = " and ".join(sorted(set(text("features/genome")) - {""})) or None
    return reading


def read_tenx_folder(matrix_file: Path) -> Reading:
    """Read a matrix.mtx with the barcodes and the peaks or features that lie beside it."""
    prefix = matrix_file.name[: matrix_file.name.lower().rindex("matrix")]
    parts = {
        match["part"].lower(): path
        for path in sorted(matrix_file.parent.iterdir())
        if (match := FOLDER_PART.fullmatch(path.name)) and match["prefix"] == prefix
    }
    features_file = parts.get("features") or parts.get("peaks") or parts.get("genes")
    if "barcodes" not in parts or not features_file:
        missing = "peaks.bed (or features.tsv)" if "barcodes" in parts else "barcodes.tsv"
        raise PeakScopeError(f"{prefix}{missing} is missing. It must lie beside the matrix.")
    matrix = scipy.io.mmread(matrix_file, spmatrix=True)
    barcodes, features = _barcodes(parts["barcodes"]), _features(features_file)
    if matrix.shape == (len(features), len(barcodes)):
        matrix = matrix.T
    if matrix.shape != (len(barcodes), len(features)):
        raise PeakScopeError(
            f"the matrix is {matrix.shape[0]:,} by {matrix.shape[1]:,}, but {features_file.name} "
            f"has {len(features):,} rows and {parts['barcodes'].name} has {len(barcodes):,}. "
            "The three files must come from one run."
        )
    return peak_counts(matrix, pd.DataFrame(index=barcodes), features, "10x folder", [])


def _rows(path: Path) -> list[list[str]]:
    """The fields of every line that is neither empty nor a comment."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(
        path, "rt", encoding="utf-8-sig"
    ) as file:
        rows = [[field.strip().strip('"') for field in SEPARATOR.split(line)] for line in file]
    return [row for row in rows if any(row) and not row[0].startswith("#")]


def _barcodes(path: Path) -> list[str]:
    rows = _rows(path)
    numbered = [row[1] for row in rows if len(row) > 1 and row[0].isdigit()]  # by R or pandas
    barcodes = numbered if len(numbered) > len(rows) / 2 else [row[0] for row in rows]

    def is_heading(text: str) -> bool:
        return bool(BARCODE_HEADER.fullmatch(text)) or (" " in text and " " not in barcodes[-1])

    return list(dropwhile(is_heading, barcodes))


def _features(path: Path) -> pd.DataFrame:
    """From a BED file, a list of peak names, or a table of id, name and feature type."""
    rows = _rows(path)
    for fields in (3, 1):
        names = [" ".join([field for field in row if field][:fields]) for row in rows]
        located = parse_peaks(names)["chrom"].notna().to_numpy()
        if located.any() and located[located.argmax() :].all() and located.argmax() <= 3:
            return pd.DataFrame(index=names[located.argmax() :])  # below any title and header
    features = pd.DataFrame(index=[row[0] for row in rows])
    if path.name.lower().count("peaks"):
        faulty = next((row for row in rows[1:] if not "".join(row[1:3]).isdigit()), None)
        example = f", as in the row {' '.join(faulty)[:80]}" if faulty else ""
        raise PeakScopeError(f"{path.name} does not list a chromosome, start and end{example}.")
    if all(len(row) >= 3 for row in rows):
        features["feature_type"] = [row[2] for row in rows]
    return features
