"""Fully connected blocks that can be told a cell's covariates."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .cells import OpenPeaks


class PeakLinear(nn.Module):
    """A linear layer on the binary peaks, which adds up the rows of the open ones."""

    def __init__(self, peaks: int, outputs: int) -> None:
        super().__init__()
        bound = peaks**-0.5
        self.weight = nn.Parameter(torch.empty(peaks, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, peaks: OpenPeaks) -> Tensor:
        if not self.weight.is_cpu:
            return peaks @ self.weight + self.bias
        return _Summed.apply(peaks, self.weight, self._room) + self.bias

    @cached_property
    def _room(self) -> Tensor:
        """For the weight's gradient, at every step: fresh pages cost more than the arithmetic."""
        return torch.empty_like(self.weight)


class _Summed(torch.autograd.Function):
    """`peaks @ weight`. On a CPU, torch's own gradient for it is several times slower."""

    @staticmethod
    def forward(ctx: Any, peaks: OpenPeaks, weight: Tensor, room: Tensor) -> Tensor:
        ctx.peaks, ctx.room = peaks, room
        return peaks @ weight.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        by_peak = ctx.peaks.transposed(len(ctx.room))
        return None, by_peak.times(gradients[0], ctx.room.detach()), None


class Blocks(nn.Module):
    """Linear, LayerNorm without scale or shift, LeakyReLU and dropout, `layers` times.

    `told` has, for each block, the covariate columns that it is given.
    """

    def __init__(
        self,
        inputs: int,
        hidden: int,
        told: list[slice],
        *,
        dropout: float = 0.0,
        on_peaks: bool = False,
    ) -> None:
        super().__init__()
        first = PeakLinear(inputs, hidden) if on_peaks else nn.Linear(inputs, hidden)
        self.linears = nn.ModuleList([first, *(nn.Linear(hidden, hidden) for _ in told[1:])])
        bounds = [inputs**-0.5] + [hidden**-0.5] * (len(told) - 1)
        self.covariate_weights = nn.ParameterList(
            torch.empty(columns.stop - columns.start, hidden).uniform_(-bound, bound)
            for columns, bound in zip(told, bounds, strict=True)
        )
        self.told, self.dropout = told, dropout

    def forward(self, values: Tensor | OpenPeaks, covariates: Tensor) -> Tensor:
        for linear, weight, told in zip(
            self.linears, self.covariate_weights, self.told, strict=True
        ):
            hidden = linear(values)
            if len(weight):
                hidden = hidden + covariates[:, told] @ weight
            hidden = functional.leaky_relu(functional.layer_norm(hidden, hidden.shape[1:]))
            values = hidden = functional.dropout(hidden, self.dropout, self.training)
        return hidden
