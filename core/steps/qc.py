"""Set the thresholds that decide which cells and peaks the next run trains on."""

from dataclasses import dataclass, field
from typing import Any

from ..analysis.qc import call_cells
from ..analysis.settings import STRICT
from ..errors import PeakScopeError
from ..models.settings import check_range
from ..store.dataset import open_dataset
from ..store.project import Project
from .progress import Progress


@STRICT
@dataclass(frozen=True, kw_only=True)
class Settings:
    """`open_peaks` has the least and the most for the cells of each named file."""

    open_peaks: dict[str, tuple[int, int | None]] = field(default_factory=dict)
    min_cells: int | None = None
    defaults: bool = False  # first go back to the thresholds that follow from the data


def run(project: Project, settings: Settings, progress: Progress) -> dict[str, Any]:
    with project.editing() as manifest:
        dataset = open_dataset(project, manifest.source_ids)
        if settings.defaults:
            manifest.min_cells = None
            for number, source in enumerate(manifest.sources):
                source.min_open = call_cells(dataset.open_peaks[dataset.source == number]).min_open
                source.max_open = None
        sources = {source.name: source for source in manifest.sources}
        for name, (low, high) in settings.open_peaks.items():
            if name not in sources:
                raise PeakScopeError(
                    f"There is no file {name!r}. The files are: {', '.join(sources)}."
                )
            if low < 1 or (high is not None and high < low):
                raise PeakScopeError("The least open peaks must be 1 or more, and below the most.")
            sources[name].min_open, sources[name].max_open = low, high
        check_range("min_cells", settings.min_cells, 1, 10**9)
        manifest.min_cells = settings.min_cells or manifest.min_cells
        rows, peaks = dataset.passing(manifest)
    return {
        "cells_passing_qc": len(rows),
        "peaks_passing_qc": int(peaks.sum()),
        "message": f"{len(rows):,} cells and {peaks.sum():,} peaks pass quality control.",
    }
