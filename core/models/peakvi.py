"""PeakVI (Ashuach et al. 2022): P(peak j is open in cell i) = y_ij × l_i × r_j."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .cells import Cells, Minibatch, OpenPeaks
from .encoders import PeakEncoder, SpectralEncoder
from .layers import Blocks
from .likelihood import Terms, Workspace, reconstruction
from .settings import Recipe

DEPTH_GAIN = 2


class Loss(NamedTuple):
    """Both summed over the minibatch."""

    reconstruction: Tensor
    kl: Tensor


class PeakVI(nn.Module):
    """Covariates are `numbers` numeric columns, then `levels` one-hot ones, then depth."""

    def __init__(self, recipe: Recipe, peaks: int, numbers: int, levels: int) -> None:
        super().__init__()
        self.recipe, self.shape = recipe, {"peaks": peaks, "numbers": numbers, "levels": levels}
        self.fast = recipe.preset == "fast"
        covariates = numbers + levels

        def told(first: bool, later: bool) -> list[slice]:
            # As in scvi-tools, numbers enter a first layer only.
            rest = slice(numbers, covariates) if later else slice(0, 0)
            return [slice(0, covariates * first)] + [rest] * (recipe.layers - 1)

        encode, inject = recipe.encode_covariates, recipe.inject_covariates
        self.encoder: PeakEncoder | SpectralEncoder
        if self.fast:
            self.encoder = SpectralEncoder(recipe, peaks, told(encode, encode))
        else:
            self.encoder = PeakEncoder(recipe, peaks, told(encode, encode), told(encode, False))
        self.decoder = Blocks(recipe.latent, recipe.hidden, told(inject or not self.fast, inject))
        width = recipe.hidden + (recipe.latent + covariates + 1) * self.fast
        self.output = nn.Linear(width, peaks)
        self.region_logits = nn.Parameter(torch.zeros(peaks))

    def features(self, z: Tensor, covariates: Tensor) -> Tensor:
        """What the last layer reads: y = sigmoid(output(features))."""
        hidden = self.decoder(z, covariates)
        if not isinstance(self.encoder, SpectralEncoder):
            return hidden
        # Where z no longer tells of saturation, depth is a covariate like any other.
        depth = covariates[:, -1:] * (DEPTH_GAIN * self.encoder.saturation)
        return torch.cat([hidden, z, covariates[:, :-1], depth], 1)

    def loss(self, batch: Minibatch, space: Workspace) -> Loss:
        mean, log_variance, log_cell_factor = self.encoder(batch)
        z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        terms = Terms(
            self.features(z, batch.covariates),
            self.output.weight,
            self.output.bias,
            log_cell_factor,
            functional.logsigmoid(self.region_logits),
        )
        kl = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        return Loss(reconstruction(terms, batch, space), kl)

    @torch.no_grad()
    def warm_start(self, cells: Cells, rows: np.ndarray) -> None:
        """Under `fast`, start z at the spectral components and each peak at its own frequency."""
        if not isinstance(self.encoder, SpectralEncoder):
            return
        by_peak = OpenPeaks.of(cells.matrix.T.tocsr(), cells.device)
        fitted = torch.zeros(cells.count, 1, device=cells.device)
        fitted[cells.put(rows, torch.int64)] = 1
        self.encoder.warm_start(cells, fitted, by_peak)
        factor = (cells.log_depth - self.encoder.full_log_depth).clamp(max=0).exp() * fitted
        exposure = (functional.one_hot(cells.panel, len(cells.measured)) * factor).sum(0)
        rate = ((by_peak @ fitted)[:, 0] + 0.5) / (exposure @ cells.measured + 1)
        rate = rate.clamp(max=0.95)
        region = (1 + rate) / 2  # near 0.5, yet with room for the peaks that are nearly always open
        self.region_logits.copy_(region.logit())
        self.output.bias.copy_((rate / region).logit())
        self.output.weight.zero_()
