"""The warm start: a spectral embedding of the cells' cosine similarities, after SnapATAC2."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .cells import Cells, OpenPeaks

KRYLOV_STEPS = 10  # with 6, weak subtypes in deep data had not converged
RARITY_FLOOR = 0.35  # added to each peak's frequency, as a share of the mean frequency
SIGNAL_POWER = 0.45
# The first component is only a cell's degree. It is dropped, once it has helped to scale the rows:
# with it they stay nearly linear in the counts, so that a batch's effect is nearly one offset.
DEGREE_WEIGHT = 0.4


class Components(NamedTuple):
    points: Tensor  # (cells, components)
    noise_share: Tensor  # (components,), of each one's variance


class Spectral(nn.Module):
    """Unit rows of weighted peaks, degree normalisation, and no similarity of a cell to itself.

    A shared peak counts as one over its frequency, as in a chi-squared distance. A component
    counts by how far its eigenvalue stands above the first one that is left out, which is taken
    as the level of noise. Only peaks that every cell measured take part. Cells outside the fit
    are placed by Nyström's formula, which needs only `loadings`.
    """

    loadings: Tensor

    def __init__(self, peaks: int, components: int) -> None:
        super().__init__()
        self.register_buffer("loadings", torch.zeros(peaks, components + 1))

    def fit(self, cells: Cells, fitted: Tensor, by_peak: OpenPeaks) -> Components:
        """Fit on the cells where the column `fitted` is 1, and place all cells."""
        shared = cells.shared[:, None]
        open_in = (by_peak @ fitted) * shared
        weights = shared / (open_in + RARITY_FLOOR * open_in.sum() / shared.sum())
        squares = cells.open @ weights
        unit = torch.where(squares > 0, squares.rsqrt(), 0) * fitted
        degree = unit * (cells.open @ (weights * (by_peak @ unit))) - 1
        least = max(0.05 * float(degree[unit > 0].mean()), 1e-3)
        root = degree.clamp(min=least).rsqrt() * (unit > 0)

        def through_peaks(vectors: Tensor) -> Tensor:
            return weights * (by_peak @ (vectors * root * unit))

        def similarity(vectors: Tensor) -> Tensor:
            return root * (unit * (cells.open @ through_peaks(vectors)) - root * vectors)

        values, vectors = _top_eigenpairs(
            similarity, (unit > 0).float(), self.loadings.shape[1] + 1
        )
        values, vectors, noise = (
            values[:-1].clamp(min=1e-6),
            vectors[:, :-1],
            values[-1].clamp(min=1e-6),
        )
        signal = (values - noise).clamp(min=0) ** SIGNAL_POWER
        signal[0] *= DEGREE_WEIGHT
        self.loadings = through_peaks(vectors) * signal / values
        rows = torch.where(unit > 0, vectors * signal, cells.open @ self.loadings)
        return Components(functional.normalize(rows)[:, 1:], noise / values[1:])


def _top_eigenpairs(
    product: Callable[[Tensor], Tensor], support: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues of a symmetric operator, by block Lanczos with one Ritz step.

    Vectors are zero outside `support`. If that is smaller than `count`, the last pairs are zero.
    """
    size = int(support.sum())
    basis = support.new_zeros(len(support), 0)
    images = []
    # With few cells, one block spans the whole space and the answer is exact.
    steps, width = (1, size) if size < count * (KRYLOV_STEPS + 1) else (KRYLOV_STEPS, count)
    block = torch.randn(len(support), width, device=support.device) * support
    for _ in range(steps):
        for _ in range(2):  # twice, since float32 loses orthogonality
            block = block - basis @ (basis.T @ block)
            block = torch.linalg.qr(block.cpu())[0].to(support.device) * support
        basis = torch.cat([basis, block], 1)
        block = product(block)
        images.append(block)
    pairs = torch.linalg.eigh((basis.T @ torch.cat(images, 1)).cpu().double())
    values, rotation = (
        functional.pad(t.flip(-1).float(), (0, count))[..., :count].to(basis.device) for t in pairs
    )
    return values, basis @ rotation
