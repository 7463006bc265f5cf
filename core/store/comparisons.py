"""Saved comparisons. Each lies in its run's folder, with the cells of both groups."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from time import time_ns

import pandas as pd

from ..analysis.differential import Comparison
from ..analysis.settings import Contrast, parse_settings
from .files import atomic_folder, now, read_json, write_json
from .runs import Run


@dataclass(frozen=True)
class SavedComparison:
    id: str
    contrast: Contrast
    resolution: float  # of the clusters that `contrast` may name
    folder: Path

    def holds_for(self, run: Run) -> bool:
        """False if it names clusters, and the run's clusters are now others."""
        by_cluster = "leiden" in (self.contrast.by, *self.contrast.within)
        return not by_cluster or self.resolution == run.record.resolution

    def load(self) -> Comparison:
        return _load(self.folder)


def save_comparison(run: Run, contrast: Contrast, resolution: float, comparison: Comparison) -> str:
    id = str(time_ns())
    with atomic_folder(run.folder / "comparisons" / id) as draft:
        comparison.table.to_parquet(draft / "table.parquet")
        groups = pd.concat([pd.Series("A", comparison.cells_a), pd.Series("B", comparison.cells_b)])
        groups.to_frame("group").to_parquet(draft / "cells.parquet")
        about = {"created": now(), "contrast": asdict(contrast), "resolution": resolution}
        write_json(draft / "comparison.json", about | {"cautions": comparison.cautions})
    return id


def list_comparisons(run: Run) -> list[SavedComparison]:
    """The newest first."""
    found = []
    for path in sorted(run.folder.glob("comparisons/[0-9]*/comparison.json"), reverse=True):
        about = read_json(path)
        contrast = parse_settings(Contrast, about["contrast"])
        found.append(SavedComparison(path.parent.name, contrast, about["resolution"], path.parent))
    return found


@lru_cache(maxsize=8)
def _load(folder: Path) -> Comparison:
    group = pd.read_parquet(folder / "cells.parquet")["group"]
    return Comparison(
        pd.read_parquet(folder / "table.parquet"),
        group.index[group == "A"],
        group.index[group == "B"],
        read_json(folder / "comparison.json")["cautions"],
    )
