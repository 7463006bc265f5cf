"""From a path that a user gave to the peak counts in it."""

import re
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import h5py

from ..errors import PeakScopeError
from .h5ad import read_h5ad
from .reading import Reading
from .tenx import FOLDER_PART, read_tenx_folder, read_tenx_h5

SUPPORTED = "PeakScope reads .h5ad files, 10x .h5 files and 10x matrix folders."
CELL_RANGER_NAME = re.compile(r"(?i)[_.-]?((filtered|raw)_(peak|feature)_bc_)?matrix$|^outs$")
# What parsers raise on bytes that are not what they expect.
DAMAGE = (OSError, ValueError, KeyError, TypeError, IndexError, EOFError, OverflowError, zlib.error)


def find_matrices(paths: Iterable[str | Path]) -> list[Path]:
    """The file of each matrix that the paths name. A 10x folder's three files are one matrix."""
    found = [
        matrix for path in paths for matrix in _matrices_at(Path(path).expanduser().absolute())
    ]
    return list(dict.fromkeys(found))


def _matrices_at(path: Path) -> list[Path]:
    if not path.exists():
        raise PeakScopeError(f"There is no file or folder at {path}.")
    part = FOLDER_PART.fullmatch(path.name)
    if path.is_file() and not part:
        return [path]
    folder = path if path.is_dir() else path.parent
    start = "" if path.is_dir() or not part else part["prefix"]
    searches = [rf"{re.escape(start)}{'.*' * path.is_dir()}matrix\.mtx(\.gz)?"]
    if path.is_dir():
        searches = [r".*filtered_(peak|feature)_bc_matrix\.h5", *searches]
    for search in searches:
        found = [p for p in sorted(folder.iterdir()) if re.fullmatch(search, p.name, re.IGNORECASE)]
        if found:
            return [p for p in found if p.suffix != ".gz" or p.with_suffix("") not in found]
    raise PeakScopeError(
        f"Could not read {path.name}: the matrix is missing. A 10x matrix folder holds "
        "matrix.mtx, barcodes.tsv and peaks.bed (or features.tsv), gzipped or not."
    )


def read_matrix(path: Path) -> Reading:
    """Read one file from `find_matrices`. Any error names the file and the cause."""
    try:
        return _reader_for(path)(path)
    except PeakScopeError as error:
        raise PeakScopeError(f"Could not read {path.name}: {error}") from error
    except PermissionError as error:
        raise PeakScopeError(f"Could not read {path.name}: you may not open it.") from error
    except UnicodeError as error:
        message = f"Could not read {path.name}: its names are not UTF-8 text. Save them as UTF-8."
        raise PeakScopeError(message) from error
    except DAMAGE as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        message = f"Could not read {path.name}: it is damaged or cut short ({cause})."
        raise PeakScopeError(message) from error


def _reader_for(path: Path) -> Callable[[Path], Reading]:
    if path.stat().st_size == 0:
        raise PeakScopeError("the file is empty.")
    if FOLDER_PART.fullmatch(path.name):
        return read_tenx_folder
    if not h5py.is_hdf5(path):
        if path.suffix.lower() in (".h5", ".h5ad"):
            raise PeakScopeError(
                "it is not an HDF5 file, despite its name. Copy or download it again."
            )
        raise PeakScopeError(f"this kind of file is not supported. {SUPPORTED}")
    with h5py.File(path) as file:
        if "mod" in file:
            raise PeakScopeError(f"it holds several modalities (h5mu). {SUPPORTED}")
        return read_h5ad if "obs" in file and "var" in file else read_tenx_h5


def sample_name(path: Path, *, above: Path | None = None) -> str:
    """The file's name or, where that is only Cell Ranger's, its nearest telling folder's.

    Folders from `above` upward are not the user's, and are not used.
    """
    stem = re.sub(r"(?i)\.(h5ad|h5|mtx)(\.gz)?$", "", path.name)
    folders = [p.name for p in path.parents if above is None or not above.is_relative_to(p)]
    names = (CELL_RANGER_NAME.sub("", name) for name in (stem, *folders))
    return next(filter(None, names), "sample")
