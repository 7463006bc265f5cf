"""Scores, losses, times and memory of every method on every set."""

import os
import random
from collections.abc import Sequence
from pathlib import Path

import anndata
import igraph
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import adjusted_rand_score

from peakscope.benchmarks.datasets import REAL, prepare
from peakscope.benchmarks.measure import measure
from peakscope.core.analysis.embedding import nearest_neighbours
from peakscope.core.analysis.scores import PURITY_NEIGHBOURS, score_run
from peakscope.core.models.device import product_dtype

METHODS = {
    "PeakScope": "ours.fast",
    "its warm start": "ours.warm_start",
    "scvi-tools": "peers.scvi_tools",
    "SnapATAC2": "peers.snapatac2",
    "LSI": "peers.lsi",
}
SEEDS = (0, 1, 2)
TIMED_EPOCHS = 4  # of scvi-tools and of the paper preset
RESOLUTIONS = (0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.5)


def score(latent: np.ndarray, cells: pd.DataFrame) -> dict[str, float]:
    """Purity, batch enrichment, and the best adjusted Rand index of Leiden over RESOLUTIONS."""
    near = nearest_neighbours(latent)[0]
    owners = np.arange(len(near)).repeat(PURITY_NEIGHBOURS)
    graph = igraph.Graph(
        len(near), np.column_stack([owners, near[:, :PURITY_NEIGHBOURS].ravel()]).tolist()
    )
    random.seed(0)
    partitions = [
        graph.community_leiden("modularity", resolution=r).membership for r in RESOLUTIONS
    ]
    ari = max(adjusted_rand_score(cells["cell_type"], partition) for partition in partitions)
    return score_run(near, cells.get("batch"), cells["cell_type"]) | {"ari": ari}


def _figures(name: str, folder: Path, threads: int) -> pd.DataFrame:
    """A row per method. PeakScope's is the mean over SEEDS, but its loss is on the peer's split."""
    matrix = prepare(name, folder)
    cells = anndata.read_h5ad(matrix, backed="r").obs
    rows = {}
    for label, method in METHODS.items():
        epochs = TIMED_EPOCHS if label == "scvi-tools" and name not in REAL else None
        seeds = SEEDS if method.startswith("ours") else SEEDS[:1]
        runs = [
            measure(method, matrix, threads=threads, seed=seed, epochs=epochs) for seed in seeds
        ]
        table = pd.DataFrame([figures | ({} if epochs else score(z, cells)) for z, figures in runs])
        rows[label] = table.mean()
        rows[label]["validation_loss"] = np.nan if epochs else runs[0][1].get("validation_loss")
    # Timed apart, so that the peer's long run can share the machine or be kept from an earlier day.
    timed = measure("peers.scvi_tools", matrix, threads=threads, epochs=TIMED_EPOCHS)[1]
    rows["scvi-tools"]["epoch_seconds"] = timed["epoch_seconds"]
    rows["paper"] = pd.Series(
        measure("ours.paper", matrix, threads=threads, epochs=TIMED_EPOCHS)[1]
    )
    rows["command"] = pd.Series(measure("ours.command", matrix, threads=threads)[1])
    return pd.DataFrame(rows, dtype=float).T


def tables(sets: Sequence[str], folder: Path, threads: int) -> dict[str, pd.DataFrame]:
    figures = {name: _figures(name, folder, threads) for name in sets}
    # Where scvi-tools would need hours, assume that it stops as early as it ever did.
    full = [f.loc["scvi-tools", "epochs"] for name, f in figures.items() if name in REAL]
    fewest_epochs = min(full, default=np.nan)
    rows = {
        "quality": {n: {m: _scores(f.loc[m]) for m in METHODS} for n, f in figures.items()},
        "speed": {n: _speed(f, None if n in REAL else fewest_epochs) for n, f in figures.items()},
        "memory": {n: {m: _cost(f.loc[m], m) for m in METHODS} for n, f in figures.items()},
    }
    return {key: pd.DataFrame(table).T for key, table in rows.items()}


def _speed(figures: pd.DataFrame, assumed_epochs: float | None) -> dict[str, str]:
    ours, scvi, paper, command = (
        figures.loc[name] for name in ("PeakScope", "scvi-tools", "paper", "command")
    )
    seconds = scvi["epoch_seconds"] * (assumed_epochs or scvi["epochs"])
    epochs, best, loss = "extrapolated", "", f"{ours['validation_loss']:,.1f}"
    if assumed_epochs is None:
        epochs = f"{scvi['epochs']:.0f}"
        best = f"{scvi['best_epoch'] * scvi['epoch_seconds']:,.0f}"
        loss += f" / {scvi['validation_loss']:,.1f}"
    whole = command["seconds"]
    return {
        "`fast`, s": f"{ours['seconds']:.1f}",
        "scvi-tools, s (epochs)": f"{seconds:,.0f} ({epochs})",
        "times faster": f"{seconds / ours['seconds']:.0f}",
        "scvi-tools to its best epoch, s": best,
        "loss, ours / theirs": loss,
        "whole command, s (times faster)": f"{whole:.1f} ({seconds / whole:.0f})",
        "`paper`, times faster per epoch": f"{scvi['epoch_seconds'] / paper['epoch_seconds']:.1f}",
    }


def _cost(row: pd.Series, method: str) -> str:
    """Memory, and the time too for the methods that the table of speed leaves out."""
    memory = f"{row['peak_gb']:.1f} GB"
    return memory if method in ("PeakScope", "scvi-tools") else f"{memory}, {row['seconds']:.1f} s"


def _scores(row: pd.Series) -> str:
    digits = {"purity": 3, "ari": 2, "batch_enrichment": 2}
    return " / ".join(f"{row[name]:.{n}f}" for name, n in digits.items() if pd.notna(row.get(name)))


def devices(sets: Sequence[str], folder: Path) -> pd.DataFrame:
    """Seconds of `fast` on one core and on all, in each precision that this CPU has."""
    methods = {"float32": "ours.fast"}
    if product_dtype(torch.device("cpu")) == torch.bfloat16:
        methods = {"bfloat16": "ours.fast", "float32": "ours.fast_float32"}

    def seconds(method: str, name: str, threads: int) -> str:
        return f"{measure(method, prepare(name, folder), threads=threads)[1]['seconds']:.1f}"

    names = [name for name in ("granja_bmmc", "forebrain", "simulated_medium") if name in sets]
    columns = {
        f"{precision}, {threads} core{'s' * (threads > 1)}": {
            name: seconds(method, name, threads) for name in names
        }
        for precision, method in methods.items()
        for threads in sorted({1, os.cpu_count() or 1})
    }
    return pd.DataFrame(columns)
