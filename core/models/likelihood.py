"""The decoder's last layer, the Bernoulli loss and their gradients, in one pass over the peaks.

P(open) = sigmoid(features · weight + bias) × cell factor × region factor. Nearly all of training's
arithmetic is here. Working in blocks of peaks means that cells × peaks never exists in floats.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import kernels
from .cells import Minibatch
from .device import in_parallel, product_dtype, spans

CPU_BLOCK_BYTES = 2**19  # of logits: with the weights, they fit in a core's second-level cache
GPU_BLOCK_VALUES = 2**26


class Terms(NamedTuple):
    """The loss's inputs, or its gradients by them."""

    features: Tensor  # (cells, width)
    weight: Tensor  # (peaks, width)
    bias: Tensor  # (peaks,)
    log_cell_factor: Tensor  # (cells,)
    log_region_factor: Tensor  # (peaks,)


class Workspace:
    """The precision of the matrix products, and room for the weight's gradient.

    Every step writes into the same room, since fresh pages cost more than the arithmetic.
    """

    def __init__(self, weight: Tensor, dtype: torch.dtype | None = None) -> None:
        self.dtype = dtype or product_dtype(weight.device)
        self.d_weight = torch.empty_like(weight)


def reconstruction(terms: Terms, batch: Minibatch, space: Workspace) -> Tensor:
    """The loss summed over the minibatch.

    Add it to the objective unscaled: its gradients are made with it and handed on as they are,
    which spares a pass over the largest weight.
    """
    return _Fused.apply(batch, space, torch.is_grad_enabled(), *terms)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, batch: Minibatch, space: Workspace, learn: bool, *inputs: Tensor) -> Any:
        terms = Terms(*(tensor.detach() for tensor in inputs))
        run = with_kernel if terms.weight.is_cpu else with_tensors
        loss, ctx.gradients = run(terms, batch, space, learn)
        return loss

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        gradients, ctx.gradients = ctx.gradients, None  # the sole owner is spared a copy
        return None, None, None, *gradients


class _Pass:
    """The products and sums that both paths share. A path supplies the elementwise middle."""

    def __init__(self, terms: Terms, batch: Minibatch, space: Workspace, learn: bool) -> None:
        self.terms, self.dtype, self.learn = terms, space.dtype, learn
        self.features = terms.features.to(self.dtype)
        self.region = terms.log_region_factor.exp() * batch.cells.measured
        self.cell_factor = terms.log_cell_factor.exp()
        self.panel = batch.cells.panel[batch.rows]
        self.d_weight = space.d_weight.detach()
        self.d_bias, self.d_log_region = torch.empty_like(terms.bias), torch.empty_like(terms.bias)

    def block(self, span: slice, middle: Any) -> tuple[Tensor, Tensor]:
        weight = self.terms.weight[span].to(self.dtype)
        d_logits, per_cell = middle(self.features @ weight.T, span)
        if not self.learn:
            return per_cell, self.features
        self.d_weight[span] = d_logits.T @ self.features
        return per_cell, d_logits @ weight

    def total(self, blocks: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Terms | None]:
        per_cell, d_features = (torch.stack(part) for part in zip(*blocks, strict=True))
        loss, d_log_cell = per_cell.sum(0)
        if not self.learn:
            return loss.sum(), None
        d_features = d_features.sum(0, dtype=loss.dtype)
        return loss.sum(), Terms(
            d_features, self.d_weight, self.d_bias, d_log_cell, self.d_log_region
        )


def with_kernel(
    terms: Terms, batch: Minibatch, space: Workspace, learn: bool
) -> tuple[Tensor, Terms | None]:
    """On a CPU: blocks that stay in cache, one to a core, through a compiled loop."""
    work = _Pass(terms, batch, space, learn)
    inputs = [
        t.numpy() for t in (terms.bias, work.region, work.cell_factor, work.panel, batch.rows)
    ]
    inputs += [batch.cells.matrix.indptr, batch.cells.matrix.indices]
    inputs += [work.d_bias.numpy(), work.d_log_region.numpy()]

    def middle(logits: Tensor, span: slice) -> tuple[Tensor, Tensor]:
        per_cell = kernels.bernoulli_block(kernels.as_array(logits), span.start, *inputs)
        return logits, torch.from_numpy(per_cell)

    width = max(4, CPU_BLOCK_BYTES // (len(batch.rows) * space.dtype.itemsize * 64)) * 64
    blocks = spans(len(terms.bias), width)
    return work.total(in_parallel(lambda span: work.block(span, middle), blocks))


def with_tensors(
    terms: Terms, batch: Minibatch, space: Workspace, learn: bool
) -> tuple[Tensor, Terms | None]:
    """On any device: blocks as large as memory allows, with no transfer to the host."""
    work = _Pass(terms, batch, space, learn)
    is_open = batch.dense()

    def middle(logits: Tensor, span: slice) -> tuple[Tensor, Tensor]:
        y = torch.sigmoid(logits + terms.bias[span])
        p = y * work.region[:, span][work.panel] * work.cell_factor[:, None]
        likelihood = torch.where(is_open[:, span], p, 1 - p).clamp_(min=1e-12)
        d_log_p = torch.where(is_open[:, span], -1, p / likelihood)
        d_logits = d_log_p * (1 - y)
        work.d_bias[span], work.d_log_region[span] = d_logits.sum(0), d_log_p.sum(0)
        return d_logits.to(space.dtype), torch.stack([-likelihood.log_().sum(1), d_log_p.sum(1)])

    width = min(GPU_BLOCK_VALUES // len(batch.rows), len(terms.bias))
    while True:
        try:
            return work.total([work.block(span, middle) for span in spans(len(terms.bias), width)])
        except RuntimeError as error:  # Apple's GPU has no exception of its own for this
            if width < 256 or "out of memory" not in str(error):
                raise
            width //= 2
