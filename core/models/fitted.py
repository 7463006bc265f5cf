"""A trained model with what it found for its cells, and all that can be read from the two."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from . import kernels
from .cells import Cells
from .device import in_parallel, own_threads, product_dtype, spans
from .encoders import Posterior
from .peakvi import PeakVI
from .settings import Recipe

PAIRS_PER_TILE = 128
PEAKS_PER_TILE = 1024


@dataclass(frozen=True)
class Fitted:
    """Lives on the CPU. Rows and peaks are numbered as in the matrix that was trained on."""

    model: PeakVI
    posterior: Posterior
    covariates: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, model: PeakVI, cells: Cells) -> "Fitted":
        model.eval()
        parts = [model.encoder(batch) for batch in cells.minibatches(np.arange(cells.count), 1024)]
        posterior = Posterior(*(torch.cat(part).cpu() for part in zip(*parts, strict=True)))
        return cls(model.cpu().requires_grad_(False), posterior, cells.covariates.cpu())

    def save(self, path: Path) -> None:
        tensors = self.model.state_dict() | {"cells.covariates": self.covariates}
        tensors |= {f"cells.{name}": value for name, value in self.posterior._asdict().items()}
        about = {"recipe": asdict(self.model.recipe), "shape": self.model.shape}
        safetensors.torch.save_file(
            {name: value.contiguous() for name, value in tensors.items()},
            path,
            {name: json.dumps(value) for name, value in about.items()},
        )

    @classmethod
    def load(cls, path: Path) -> "Fitted":
        with safetensors.safe_open(path, "pt") as file:
            about = {name: json.loads(value) for name, value in file.metadata().items()}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        posterior = Posterior(*(tensors.pop(f"cells.{name}") for name in Posterior._fields))
        covariates = tensors.pop("cells.covariates")
        with torch.device("meta"):
            model = PeakVI(Recipe(**about["recipe"]), **about["shape"])
        model.load_state_dict(tensors, assign=True)
        return cls(model.eval().requires_grad_(False), posterior, covariates)

    @property
    def latent(self) -> np.ndarray:
        return self.posterior.mean.numpy()

    @property
    def cell_factor(self) -> np.ndarray:
        return self.posterior.log_cell_factor.exp().numpy()

    @property
    def region_factor(self) -> np.ndarray:
        return self.model.region_logits.sigmoid().numpy()

    def accessibility(self, rows: np.ndarray | slice, peaks: np.ndarray | slice) -> np.ndarray:
        """Denoised y, (cells, peaks), with every cell decoded under the mean covariates."""
        z = self.posterior.mean[rows]
        features = self.model.features(z, self.covariates.mean(0).expand(len(z), -1))
        output = self.model.output
        return torch.addmm(output.bias[peaks], features, output.weight[peaks].T).sigmoid_().numpy()

    @own_threads()
    def tally(
        self, pairs: np.ndarray, conditions: np.ndarray, delta: float, seed: int
    ) -> np.ndarray:
        """Decode one draw of z for both cells of each (A, B) pair of rows.

        Both get the covariates of the pair's row in `conditions`. Return (4, peaks) means over the
        pairs: y in A, y in B, A - B > delta, and B - A > delta.
        """
        mean, log_variance, _ = (part[pairs.ravel()] for part in self.posterior)
        noise = torch.randn(mean.shape, generator=torch.Generator().manual_seed(seed))
        z = mean + noise * (log_variance / 2).exp()
        dtype = product_dtype(z.device)
        features = self.model.features(z, self.covariates[conditions.repeat(2)]).to(dtype)
        output = self.model.output

        def block(peaks: slice) -> np.ndarray:
            weight, bias = output.weight[peaks].to(dtype), output.bias[peaks].numpy()
            sums = np.zeros((4, len(bias)))
            for tile in features.split(2 * PAIRS_PER_TILE):
                sums += kernels.tally_pairs(kernels.as_array(tile @ weight.T), bias, delta)
            return sums

        return np.hstack(in_parallel(block, spans(len(output.bias), PEAKS_PER_TILE))) / len(pairs)
