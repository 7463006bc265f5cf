"""The warm start: a spectral embedding of the cells' cosine similarities, after SnapATAC2."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .cells import Cells, OpenPeaks

KRYLOV_STEPS = 6


class Spectral(nn.Module):
    """IDF weights, unit rows, degree normalisation, and no similarity of a cell to itself.

    Only peaks that every cell measured take part. Cells outside the fit are placed by Nyström's
    formula, which needs only `idf` and `loadings`.
    """

    idf: Tensor
    loadings: Tensor
    eigenvalues: Tensor

    def __init__(self, peaks: int, components: int) -> None:
        super().__init__()
        self.register_buffer("idf", torch.zeros(peaks))
        self.register_buffer("loadings", torch.zeros(peaks, components))
        self.register_buffer("eigenvalues", torch.ones(components))

    def fit(self, cells: Cells, rows: np.ndarray, by_peak: OpenPeaks) -> Tensor:
        """Fit on `rows`, and return every cell's components, in rows of length 1."""
        fitted = torch.zeros(cells.count, 1, device=cells.device)
        fitted[cells.put(rows, torch.int64)] = 1
        open_in = (by_peak @ fitted)[:, 0]
        self.idf = (len(rows) / open_in.clamp(1, len(rows) - 1)).log() * cells.shared
        weights = self.idf[:, None] ** 2
        unit = (cells.open @ weights).clamp(min=1e-12).rsqrt() * fitted
        degree = unit * (cells.open @ (weights * (by_peak @ unit))) - 1
        root = degree.clamp(min=0.05 * float(degree[fitted > 0].mean())).rsqrt() * fitted

        def similarity(vectors: Tensor) -> Tensor:
            through_peaks = cells.open @ (weights * (by_peak @ (vectors * root * unit)))
            return root * (unit * through_peaks - root * vectors)

        values, vectors = _top_eigenpairs(similarity, fitted, len(self.eigenvalues))
        self.eigenvalues = values.clamp(min=1e-6)
        self.loadings = weights * (by_peak @ (vectors * root * unit)) / self.eigenvalues.sqrt()
        inside = functional.normalize(vectors * self.eigenvalues.sqrt())
        return torch.where(fitted > 0, inside, self.place(cells))

    def place(self, cells: Cells) -> Tensor:
        return functional.normalize(cells.open @ self.loadings)


def _top_eigenpairs(product, support: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues of a symmetric operator, by block Lanczos with one Ritz step."""
    size = int(support.sum())
    width = min(count + 2, size)
    steps = max(1, min(KRYLOV_STEPS, size // width))
    basis = support.new_zeros(len(support), 0)
    images = []
    block = torch.randn(len(support), width, device=support.device) * support
    for _ in range(steps):
        for _ in range(2):  # twice, since float32 loses orthogonality
            block = block - basis @ (basis.T @ block)
            block = torch.linalg.qr(block.cpu())[0].to(support.device) * support
        basis = torch.cat([basis, block], 1)
        block = product(block)
        images.append(block)
    values, rotation = torch.linalg.eigh((basis.T @ torch.cat(images, 1)).cpu().double())
    values, rotation = (t.flip(-1)[..., :count].float().to(basis.device) for t in (values, rotation))
    return values, basis @ rotation
