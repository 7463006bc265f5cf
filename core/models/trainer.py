"""One training loop for every preset and device."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ..errors import PeakScopeError
from .cells import Cells
from .device import own_threads
from .fitted import Fitted
from .likelihood import Workspace
from .optimiser import Optimiser
from .peakvi import PeakVI
from .settings import Recipe
from .split import split_cells

KL_WARMUP_EPOCHS = 50
RISING_SHARE = 0.15


@dataclass(frozen=True)
class Epoch:
    """Losses are the reconstruction term per cell, with z sampled."""

    epoch: int
    training: float
    validation: float
    seconds: float


# Called after every step with the share of all steps done, and the finished epochs.
Watcher = Callable[[float, list[Epoch]], None]


@own_threads()
def untrained(cells: Cells, recipe: Recipe) -> PeakVI:
    """The model before its first step. Its warm start does not see the validation cells."""
    torch.manual_seed(recipe.seed)
    levels = sum(category.shape[1] for category in cells.categories)
    model = PeakVI(recipe, cells.peaks, cells.numbers.shape[1], levels)
    model.to(cells.device).warm_start(
        cells, split_cells(cells.count, recipe.validation_share, recipe.seed)[0]
    )
    return model


@own_threads()
def train(cells: Cells, recipe: Recipe, watch: Watcher | None = None) -> tuple[Fitted, list[Epoch]]:
    """Train, and return the state with the best validation loss. `watch` may raise to stop."""
    start = time.perf_counter()
    model = untrained(cells, recipe)
    rng = np.random.default_rng(recipe.seed)
    training, validation = split_cells(cells.count, recipe.validation_share, recipe.seed)
    optimiser = Optimiser(model, len(training), cells.mean_open)
    space = Workspace(model.output.weight)
    steps = recipe.epochs * math.ceil(len(training) / recipe.batch_size)

    history: list[Epoch] = []
    best, step = 0, 0
    best_state = {name: torch.empty_like(p) for name, p in model.named_parameters()}
    for epoch in range(recipe.epochs):
        model.train()
        total = torch.zeros((), device=cells.device)
        for batch in cells.minibatches(rng.permutation(training), recipe.batch_size):
            loss = model.loss(batch, space)
            (loss.reconstruction + kl_weight(recipe, epoch, len(batch.rows)) * loss.kl).backward()
            optimiser.step(learning_rate(recipe, (step + 0.5) / steps), len(batch.rows))
            total += loss.reconstruction.detach()
            step += 1
            if watch:
                watch(step / steps, history)
        losses = float(total) / len(training), evaluate(model, cells, validation, space)
        if not all(map(math.isfinite, losses)):
            raise PeakScopeError(
                f"Training diverged in epoch {epoch + 1}: its loss is no longer a number. "
                "Lower the learning rate, or leave it at its default."
            )
        history.append(Epoch(epoch + 1, *losses, time.perf_counter() - start))
        if history[-1].validation <= history[best].validation:
            best = epoch
            for name, parameter in model.named_parameters():
                best_state[name].copy_(parameter.detach())
        elif epoch - best >= recipe.patience:
            break
    model.load_state_dict(best_state, strict=False)
    return Fitted.of(model, cells), history


@torch.no_grad()
def evaluate(model: PeakVI, cells: Cells, rows: np.ndarray, space: Workspace) -> float:
    model.eval()
    losses = [model.loss(batch, space).reconstruction for batch in cells.minibatches(rows, 128)]
    return float(torch.stack(losses).sum()) / len(rows)


def kl_weight(recipe: Recipe, epoch: int, batch_size: int) -> float:
    if recipe.preset == "fast":
        return 1.0
    # The authors' code counts the reconstruction once for every cell of the minibatch.
    return min(1, epoch / KL_WARMUP_EPOCHS) / batch_size


def learning_rate(recipe: Recipe, done: float) -> float:
    """Constant under `paper`. Under `fast`, one cycle: a short rise and a long fall."""
    if recipe.preset == "paper":
        return recipe.learning_rate
    return recipe.learning_rate * min(done / RISING_SHARE, (1 - done) / (1 - RISING_SHARE))
