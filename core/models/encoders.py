"""From a cell to its posterior over z and its cell factor."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .cells import Cells, Minibatch, OpenPeaks
from .harmony import harmonise
from .layers import Blocks
from .settings import Recipe
from .spectral import Spectral

COMPONENTS = 30
SATURATING_DEPTH = 0.97  # the quantile of depth at which the cell factor reaches 1
K = {}


class Posterior(NamedTuple):
    mean: Tensor  # (cells, latent)
    log_variance: Tensor
    log_cell_factor: Tensor  # (cells,)


class PeakEncoder(nn.Module):
    """The paper's two networks on the peaks: one for z, one for the cell factor."""

    def __init__(self, recipe: Recipe, peaks: int, told: list[slice], factor_told: list[slice]):
        super().__init__()
        self.blocks = Blocks(peaks, recipe.hidden, told, dropout=recipe.dropout, on_peaks=True)
        self.mean = nn.Linear(recipe.hidden, recipe.latent)
        self.log_variance = nn.Linear(recipe.hidden, recipe.latent)
        self.factor_blocks = Blocks(peaks, recipe.hidden, factor_told, on_peaks=True)
        self.factor = nn.Linear(recipe.hidden, 1)

    def forward(self, batch: Minibatch) -> Posterior:
        peaks = batch.open
        if len(batch.cells.measured) > 1:  # else z would show which peaks a cell was measured on
            shared = batch.cells.shared[peaks.indices]
            peaks = OpenPeaks(peaks.indptr, peaks.indices, shared)
        hidden = self.blocks(peaks, batch.covariates)
        factor = self.factor(self.factor_blocks(peaks, batch.covariates))[:, 0]
        return Posterior(self.mean(hidden), self.log_variance(hidden), functional.logsigmoid(factor))


class SpectralEncoder(nn.Module):
    """A small network beside a linear map, both on the cells' spectral components."""

    full_log_depth: Tensor

    def __init__(self, recipe: Recipe, peaks: int, told: list[slice]) -> None:
        super().__init__()
        components = max(K.get("comps", COMPONENTS), recipe.latent)
        self.spectral = Spectral(peaks, components)
        self.skip = nn.Linear(components, recipe.latent)
        self.blocks = Blocks(components, recipe.hidden, told, dropout=recipe.dropout)
        self.mean = nn.Linear(recipe.hidden, recipe.latent, bias=False)
        self.log_variance = nn.Linear(recipe.hidden + 1, recipe.latent)
        self.factor = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1, bias=False))
        self.register_buffer("full_log_depth", torch.zeros(()))
        self.inputs = torch.empty(0)
        self.noise = 0.0

    def warm_start(self, cells: Cells, rows: np.ndarray, by_peak: OpenPeaks) -> None:
        points = self.spectral.fit(cells, rows, by_peak)
        self.raw = points
        points = points - points.mean(0)
        if cells.numbers.shape[1]:
            numbers = (cells.numbers - cells.numbers.mean(0)).cpu()
            points = points - (numbers @ (numbers.pinverse() @ points.cpu())).to(cells.device)
        if cells.categories:
            points = harmonise(points + self.raw.mean(0), cells.categories, theta=K.get("theta", 1.0))
            points = points - points.mean(0)
        axes = torch.linalg.eigh((points.T @ points).cpu())[1].flip(1).to(cells.device)
        points = points @ axes
        latent = self.skip.out_features
        self.inputs = points / points[:, :latent].square().mean().sqrt()
        self.noise = float(self.inputs[:, -2].std()) * K.get("noise", 1.0)
        self.full_log_depth = cells.log_depth.quantile(SATURATING_DEPTH)
        self.skip.weight.copy_(torch.eye(latent, points.shape[1]))
        self.skip.bias.zero_()
        self.mean.weight.zero_()
        self.log_variance.weight.zero_()
        self.log_variance.bias.fill_(K.get("lv", -3.0))
        self.factor[2].weight.zero_()

    def forward(self, batch: Minibatch) -> Posterior:
        inputs = self.inputs[batch.rows]
        if self.training:
            inputs = inputs + self.noise * torch.randn_like(inputs)
        depth = batch.cells.log_depth[batch.rows] - self.full_log_depth
        hidden = self.blocks(inputs, batch.covariates)
        bend = self.factor(depth) - self.factor(depth.new_zeros(1, 1))
        return Posterior(
            self.skip(inputs) + self.mean(hidden),
            self.log_variance(torch.cat([hidden, depth], 1)),
            (depth + bend)[:, 0].clamp(max=0),
        )
