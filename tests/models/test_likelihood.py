"""The fused loss and its gradients, against plain autograd in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from peakscope.core.models import likelihood
from peakscope.core.models.cells import Cells, OpenPeaks
from peakscope.core.models.layers import PeakLinear
from peakscope.core.models.likelihood import Terms, Workspace, with_kernel, with_tensors


def problem(cells, peaks, seed=0, device="cpu", spread=1.0):
    rng = np.random.default_rng(seed)
    measured = np.vstack([np.ones(peaks, bool), rng.random(peaks) < 0.7])
    panel = rng.integers(2, size=cells)
    is_open = (rng.random((cells, peaks)) < 0.1) & measured[panel]
    data = Cells(sparse.csr_matrix(is_open), measured=measured, panel=panel, device=device)
    rows = rng.permutation(cells)
    values = [
        rng.normal(size=(cells, 7)),
        rng.normal(size=(peaks, 7)) * 0.4 * spread,
        rng.normal(-1, 1, peaks),
        -rng.random(cells) * 2,
        -0.05 - rng.random(peaks),
    ]
    exact = Terms(*(torch.tensor(v, requires_grad=True) for v in values))
    y = torch.sigmoid(exact.features @ exact.weight.T + exact.bias)
    p = y * exact.log_cell_factor.exp()[:, None] * exact.log_region_factor.exp()
    each = torch.where(torch.tensor(is_open[rows]), p, 1 - p).log()
    loss = -(each * torch.tensor(measured[panel[rows]])).sum()
    loss.backward()
    terms = Terms(*(t.detach().float().to(device) for t in exact))
    return terms, next(data.minibatches(rows, cells)), loss.item(), [t.grad for t in exact]


def check(run, terms, batch, loss, gradients, dtype=torch.float32, tolerance=1e-4):
    found, found_gradients = run(terms, batch, Workspace(terms.weight, dtype), True)
    assert float(found) == pytest.approx(loss, rel=tolerance)
    for ours, exact in zip(found_gradients, gradients, strict=True):
        assert (ours.cpu() - exact).norm() <= tolerance * (1 + exact.norm())


@given(st.integers(1, 140), st.integers(1, 2500), st.integers(0, 99), st.sampled_from([0, 1, 4]))
def test_kernel_matches_autograd(cells, peaks, seed, spread):
    check(with_kernel, *problem(cells, peaks, seed, spread=spread))


def test_tensor_path_matches_autograd(device):
    check(with_tensors, *problem(60, 900, device=device))


@pytest.mark.parametrize("run", [with_kernel, with_tensors])
def test_bfloat16_is_close(run):
    check(run, *problem(100, 3000), dtype=torch.bfloat16, tolerance=0.01)


def test_a_smaller_block_is_taken_when_memory_runs_out(monkeypatch):
    block, widths = likelihood._Pass.block, []

    def scarce(self, span, middle):
        widths.append(span.stop - span.start)
        if widths[-1] > 400:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return block(self, span, middle)

    monkeypatch.setattr(likelihood._Pass, "block", scarce)
    check(with_tensors, *problem(20, 1500))
    assert widths[:3] == [1500, 750, 375]


@pytest.mark.parametrize("masked", [False, True])
def test_the_sparse_layer_has_the_dense_ones_gradient(masked, device):
    matrix = sparse.random(30, 200, 0.1, "csr", rng=0)
    peaks, layer = OpenPeaks.of(matrix, torch.device(device)), PeakLinear(200, 7).to(device)
    matrix.data = (matrix.data > 0.3 * masked).astype(np.float32)
    peaks.mask = torch.tensor(matrix.data, device=device) if masked else None
    dense = torch.tensor(matrix.toarray(), device=device) @ layer.weight + layer.bias
    found, expected = (
        torch.autograd.grad(out.square().sum(), layer.weight)[0] for out in (layer(peaks), dense)
    )
    torch.testing.assert_close(found, expected)
