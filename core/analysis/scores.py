"""How good a run is: scores of its latent space, and plain words when it looks wrong."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .columns import as_groups

PURITY_NEIGHBOURS = 15
BATCH_NEIGHBOURS = 50
DEPTH_AXIS_CORRELATION = 0.9
LEAST_MIXING = 0.4


def purity(near: np.ndarray, labels: pd.Series) -> float:
    """The share of a labelled cell's nearest neighbours that have its label."""
    codes = as_groups(labels).cat.codes.to_numpy()
    return float((codes[near[:, :PURITY_NEIGHBOURS]] == codes[:, None])[codes >= 0].mean())


def own_batch_shares(
    near: np.ndarray, batches: pd.Series, labels: pd.Series | None
) -> tuple[float, float]:
    """The share of neighbours from a cell's own batch, and the share that chance would give.

    With labels, chance is reckoned within each label, so batches may differ in their types.
    """
    batch = as_groups(batches).cat.codes.to_numpy()
    label = np.zeros(len(batch), int) if labels is None else as_groups(labels).cat.codes.to_numpy()
    table = pd.DataFrame({"label": label, "batch": batch})
    alike = table.groupby(["label", "batch"]).transform("size") / table.groupby("label").transform(
        "size"
    )
    return float((batch[near[:, :BATCH_NEIGHBOURS]] == batch[:, None]).mean()), float(alike.mean())


def score_run(
    near: np.ndarray, batches: pd.Series | None, labels: pd.Series | None
) -> dict[str, float]:
    """`batch_enrichment` is 1 when batches are mixed. `batch_mixing` runs from 0 (apart) to 1."""
    scores = {} if labels is None else {"purity": purity(near, labels)}
    if batches is not None and batches.nunique() > 1:
        observed, expected = own_batch_shares(near, batches, labels)
        scores["batch_enrichment"] = observed / expected
        if expected < 0.99:  # else the batches share no label, and have nothing to mix
            scores["batch_mixing"] = min(1, (1 - observed) / (1 - expected))
    return scores


def diagnose(
    latent: np.ndarray,
    depth: np.ndarray,
    losses: Sequence[float],
    scores: dict[str, float],
    batch: str | None,
) -> list[str]:
    """Sentences on what looks wrong. `losses` are the training losses, epoch by epoch."""
    faults = []
    if losses[-1] > 1.02 * min(losses):
        faults.append(
            "Training diverged: the loss rose instead of settling. Train again with a lower "
            "learning rate, or with the default."
        )
    centred = latent - latent.mean(0)
    axes = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -5:]
    log_depth = np.log1p(depth) - np.log1p(depth).mean()
    lengths = np.linalg.norm(axes, axis=0) * np.linalg.norm(log_depth)
    correlation = float((abs(log_depth @ axes) / lengths.clip(1e-9)).max())
    if correlation > DEPTH_AXIS_CORRELATION:
        faults.append(
            f"A main axis of this run follows only sequencing depth (r = {correlation:.2f}), so "
            "some clusters may be shallow and deep cells of one type. Colour the UMAP by depth to "
            "check, and raise the least number of open peaks on the Data page."
        )
    if scores.get("batch_mixing", 1) < LEAST_MIXING:
        remedy = (
            "If they should hold the same cell types, treat their clusters with care."
            if batch
            else "If they should hold the same cell types, train again with them as the batch."
        )
        faults.append(
            f"The {'batches' if batch else 'samples or batches'} did not mix: "
            f"cells lie mostly among their own. {remedy}"
        )
    return faults
