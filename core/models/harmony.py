"""Harmony (Korsunsky et al. 2019) in torch, so that it runs where the model does."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

SOFTNESS = 0.3  # Harmony's sigma. Its own 0.1 merged related types that lay in different batches
RIDGE_SHARE = 0.2  # the ridge penalty, as a share of the cells expected in a cluster and batch
SHARED_RIDGE = 0.02  # the same for the offsets that all clusters share, as a share of that
ROUNDS = 8
SWEEPS = 2
BLOCKS = 10


def harmonise(points: Tensor, factors: list[Tensor], *, theta: float = 1.0) -> Tensor:
    """Move (cells, dimensions) points so that the levels of each one-hot factor mix.

    Cells are softly clustered with a reward `theta` for clusters that hold every level, and each
    level's offset is removed cluster by cluster. So batches with different mixes of cell types
    are not pulled onto each other, as they would be by subtracting their means.
    """
    cells = len(points)
    order = torch.randperm(cells, device=points.device)
    points, design = points[order], torch.cat(factors, 1)[order]
    # Cells with the same levels share a row of the design, so the regressions need only their sums.
    codes = torch.stack([factor.argmax(1) for factor in factors], 1)[order].cpu().numpy()
    kind = torch.as_tensor(np.unique(codes, axis=0, return_inverse=True)[1].ravel())
    groups = kind.argsort(stable=True).to(points.device).split(kind.bincount().tolist())
    unit = functional.normalize(points)
    centres = k_means(unit, unit[: max(2, min(100, round(cells / 30)))])
    shares = design.mean(0)
    corrected = points
    for _ in range(ROUNDS):
        unit = functional.normalize(corrected)
        member = torch.softmax(unit @ centres.T * (2 / SOFTNESS), 1)  # (cells, clusters)
        observed = design.T @ member  # (levels, clusters)
        for _ in range(SWEEPS):
            centres = functional.normalize(member.T @ unit)
            blocks = (t.tensor_split(BLOCKS) for t in (member, design, unit))
            for block, levels, placed in zip(*blocks, strict=True):
                observed -= levels.T @ block
                expected = shares[:, None] * observed.sum(0) / len(factors)
                reward = theta * ((2 * expected + 1) / (observed + expected + 1)).log()
                block[:] = torch.softmax(placed @ centres.T * (2 / SOFTNESS) + levels @ reward, 1)
                observed += levels.T @ block
        corrected, centres = _remove_offsets(points, design, groups, member)
    return corrected[order.argsort()]


def k_means(unit: Tensor, centres: Tensor) -> Tensor:
    """Directions of clusters of unit rows, from these first guesses."""
    for _ in range(10):
        nearest = functional.one_hot((unit @ centres.T).argmax(1), len(centres)).to(unit.dtype)
        centres = functional.normalize(nearest.T @ unit + 1e-3 * centres)
    return centres


def _remove_offsets(
    points: Tensor, design: Tensor, groups: tuple[Tensor, ...], member: Tensor
) -> tuple[Tensor, Tensor]:
    """One ridge regression per cluster. Return the moved points and the clusters' directions."""
    rows = torch.stack([design[g[0]] for g in groups]).cpu()
    sizes = torch.stack([member[g].sum(0) for g in groups]).cpu().double()  # (kinds, clusters)
    sums = torch.stack([member[g].T @ points[g] for g in groups]).cpu().double()
    rows = functional.pad(rows.double(), (1, 0), value=1)  # the intercept first
    penalty = RIDGE_SHARE * sizes.sum(0)[:, None] * functional.pad(design.mean(0).cpu(), (1, 0))
    gram = torch.einsum("gk,ga,gb->kab", sizes, rows, rows)
    moments = torch.einsum("ga,gkd->kad", rows, sums)
    prior = torch.diag_embed(penalty + 1e-6)
    inverse = torch.linalg.inv(gram + prior)
    # Harmony shrinks a cluster's offsets toward zero, which leaves a sixth of them in. Here they
    # shrink toward the offsets that all clusters share, which are solved for first.
    lhs = (prior - prior @ inverse @ prior).sum(0) + SHARED_RIDGE * prior.sum(0)
    shared = torch.linalg.solve(lhs, (prior @ inverse @ moments).sum(0))
    fits = inverse @ (moments + prior @ shared)
    offsets = torch.einsum("ga,kad->gkd", rows[:, 1:], fits[:, 1:]).float().to(points.device)
    corrected = points.clone()
    for group, offset in zip(groups, offsets, strict=True):
        corrected[group] -= member[group] @ offset
    return corrected, functional.normalize(fits[:, 0].float().to(points.device))
