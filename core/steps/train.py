"""Train PeakVI on the cells and peaks that pass QC, then find neighbours, UMAP and clusters."""

import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from ..analysis.columns import column, group_columns, label_column
from ..analysis.embedding import RESOLUTION, RESOLUTIONS, leiden, nearest_neighbours, umap_layout
from ..analysis.fit import fit, peak_set_notes
from ..analysis.scores import diagnose, score_run
from ..analysis.settings import STRICT, FitSettings
from ..models.device import device_name, pick_device
from ..models.settings import check_range
from ..models.trainer import Epoch
from ..store.dataset import open_dataset
from ..store.files import now, write_json
from ..store.project import Project
from ..store.runs import RunRecord, new_run, save_clusters
from .progress import Progress

PACKAGES = ("peakscope", "torch", "numpy", "scanpy", "umap-learn", "leidenalg", "igraph")


@STRICT
@dataclass(frozen=True, kw_only=True)
class Settings(FitSettings):
    model: Literal["peakvi"] = "peakvi"
    labels: str | None = None  # known cell types, which score the run and never train it
    neighbours: int = 15
    resolution: float = RESOLUTION

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("neighbours", self.neighbours, 5, 49)
        check_range("resolution", self.resolution, *RESOLUTIONS)


def run(project: Project, settings: Settings, progress: Progress) -> dict[str, Any]:
    manifest = project.read()
    dataset = open_dataset(project, manifest.source_ids)
    rows, peaks = dataset.passing(manifest)
    counts = dataset.counts.of_cells(rows).of_peaks(peaks)
    scored_by = _score_columns(counts.cells, settings)
    columns = {role: name and column(counts.cells, name) for role, name in scored_by.items()}
    device = device_name(pick_device(settings.device))

    def watch(done: float, history: list[Epoch]) -> None:
        progress(f"Training on {device}", done, history=history)

    progress("Preparing the model", device=device)
    start = time.perf_counter()
    result = fit(counts, settings, watch)
    seconds = time.perf_counter() - start
    latent = result.fitted.latent

    progress("Finding neighbours")
    near, distances = nearest_neighbours(latent)
    progress("Drawing the UMAP")
    layout, graph = umap_layout(latent, near, distances, settings.neighbours, settings.seed)
    progress("Finding clusters")
    clusters = leiden(graph, settings.resolution, settings.seed)

    scores = score_run(near, columns["batch"], columns["labels"])
    losses = [epoch.training for epoch in result.history]
    record = RunRecord(
        created=now(),
        settings=asdict(settings),
        recipe=asdict(result.fitted.model.recipe),
        sources=manifest.source_ids,
        cells=len(counts.cells),
        peaks=len(counts.peaks),
        device=device,
        versions={package: version(package) for package in PACKAGES},
        history=[asdict(epoch) for epoch in result.history],
        training_seconds=seconds,
        validation_loss=result.validation_loss,
        scored_by=scored_by,
        scores=scores,
        faults=diagnose(latent, np.diff(counts.matrix.indptr), losses, scores, settings.batch),
        resolution=settings.resolution,
    )
    progress("Saving")
    embedding = pd.DataFrame(layout, counts.cells.index, ["umap_1", "umap_2"])
    with new_run(project) as (id, folder):
        result.fitted.save(folder / "model.safetensors")
        embedding.assign(cell_factor=result.fitted.cell_factor).to_parquet(folder / "cells.parquet")
        counts.peaks.to_parquet(folder / "peaks.parquet")
        sparse.save_npz(folder / "neighbours.npz", graph, compressed=False)
        save_clusters(folder, settings.resolution, clusters)
        write_json(folder / "run.json", asdict(record))
    return {
        "run": id,
        "training_seconds": seconds,
        "epochs": len(losses),
        "validation_loss": result.validation_loss,
        "cells": record.cells,
        "peaks": record.peaks,
        "clusters": int(clusters.max()),
        "device": device,
        "scores": scores,
        "notes": record.faults + peak_set_notes(counts.measured),
        "message": f"Trained {id} on {record.cells:,} cells in {seconds:.1f} s, and found "
        f"{clusters.max()} clusters.",
    }


def _score_columns(cells: pd.DataFrame, settings: Settings) -> dict[str, str | None]:
    """Mixing is scored even when it was not asked for, to show a batch effect that was left in."""
    groups = group_columns(cells)
    likely = next((name for name in ("batch", "sample") if name in groups), None)
    return {"batch": settings.batch or likely, "labels": settings.labels or label_column(cells)}
