"""The trainer, on every device that is present."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from helpers import SMALL, scores, small
from peakscope.core.analysis.counts import Counts
from peakscope.core.analysis.embedding import nearest_neighbours
from peakscope.core.analysis.fit import fit, model_input
from peakscope.core.analysis.settings import FitSettings
from peakscope.core.analysis.simulate import CellType, Sample, simulate
from peakscope.core.errors import PeakScopeError
from peakscope.core.models import device as devices
from peakscope.core.models import likelihood
from peakscope.core.models.fitted import Fitted
from peakscope.core.models.split import split_cells
from peakscope.core.models.trainer import evaluate


def fit_small(data=None, **settings):
    return fit(Counts.of(small() if data is None else data), FitSettings(**settings))


def test_fast_separates_types_and_mixes_batches(device):
    data = small()
    fitted = fit_small(batch="batch", device=device).fitted
    found = scores(fitted.latent, data.obs)
    assert found["purity"] > 0.98
    assert found["batch_enrichment"] < 1.15
    assert spearmanr(fitted.cell_factor, data.X.getnnz(axis=1))[0] > 0.95
    assert np.median(fitted.region_factor) == pytest.approx(0.55, abs=0.1)


def test_a_batch_effect_stays_unless_the_batch_is_given():
    data = simulate(replace(SMALL, batch_effect=0.6))
    assert scores(fit_small(data).fitted.latent, data.obs)["batch_enrichment"] > 1.8
    for settings in ({"batch": "batch"}, {"categorical_covariates": ("batch",)}):
        assert scores(fit_small(data, **settings).fitted.latent, data.obs)["batch_enrichment"] < 1.2


def test_a_numeric_covariate_is_taken_out():
    data = simulate(replace(SMALL, batch_effect=0.6))
    data.obs["dose"] = data.obs["batch"].cat.codes * 2.5
    latent = fit_small(data, numeric_covariates=("dose",)).fitted.latent
    assert scores(latent, data.obs)["batch_enrichment"] < 1.4


def test_the_gpus_path_trains_on_a_cpu_too(monkeypatch):
    expected = fit_small(device="cpu").validation_loss
    monkeypatch.setattr(likelihood, "with_kernel", likelihood.with_tensors)
    assert fit_small(device="cpu").validation_loss == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_every_option_trains_and_reloads(preset, device, tmp_path):
    data = small()
    data.obs["age"] = np.arange(data.n_obs) % 7
    result = fit_small(
        data,
        preset=preset,
        device=device,
        epochs=6,
        layers=3,
        latent=5,
        hidden=20,
        batch="batch",
        numeric_covariates=("age",),
        inject_covariates=True,
        encode_covariates=True,
        learning_rate=3e-3,
    )
    assert result.history[-1].training < result.history[0].training
    result.fitted.save(tmp_path / "model.safetensors")
    again, everything = Fitted.load(tmp_path / "model.safetensors"), (slice(None), slice(None))
    assert again.latent.shape == (400, 5)
    np.testing.assert_array_equal(
        again.accessibility(*everything), result.fitted.accessibility(*everything)
    )


def test_the_seed_decides_the_result_on_any_number_of_cores(monkeypatch):
    first = fit_small(batch="batch", device="cpu", seed=3).fitted.latent
    assert not np.allclose(first, fit_small(batch="batch", device="cpu", seed=4).fitted.latent)
    monkeypatch.setattr(devices, "THREADS", 1 if devices.THREADS > 1 else 2)
    np.testing.assert_array_equal(
        first, fit_small(batch="batch", device="cpu", seed=3).fitted.latent
    )


def test_early_stopping_keeps_the_best_state():
    settings = FitSettings(preset="paper", learning_rate=0.02, patience=25, device="cpu")
    result = fit(Counts.of(small()), settings)
    losses = [epoch.validation for epoch in result.history]
    assert len(losses) == np.argmin(losses) + 26 < 500
    model, cells = result.fitted.model, model_input(Counts.of(small()), settings)
    kept = evaluate(
        model, cells, split_cells(400, 0.1, 0)[1], likelihood.Workspace(model.output.weight)
    )
    assert abs(kept - min(losses)) < (losses[-1] - min(losses)) / 3


def test_uneven_batches_and_a_rare_type_survive():
    types = (*SMALL.types, CellType("rare", "R", 0.016), CellType("only", "T", 0))
    samples = (
        Sample("s1", 2000, "b1", shares={"B": 2.3, "Mono": 0.2, "T": 0.5}),
        Sample("s2", 1200, "b2", shares={"B": 0.3, "Mono": 1.7, "T": 0.5, "only": 0.5}),
    )
    data = simulate(
        replace(
            SMALL,
            types=types,
            samples=samples,
            peaks=6000,
            median_fragments=1000,
            subtype_peaks=0.08,
        )
    )
    latent = fit_small(data, batch="batch").fitted.latent
    labels = data.obs["cell_type"].to_numpy()
    alike = (labels[nearest_neighbours(latent)[0][:, :10]] == labels[:, None]).mean(1)
    assert (labels == "rare").mean() < 0.007
    assert min(alike[labels == name].mean() for name in set(labels)) > 0.9
    assert scores(latent, data.obs)["batch_enrichment"] < 1.2


def test_depth_is_no_axis_of_deep_data():
    data = simulate(replace(SMALL, samples=(Sample("s", 900),), median_fragments=900))
    latent, depth = fit_small(data).fitted.latent, np.log(data.X.getnnz(axis=1))
    for cells in data.obs.groupby("cell_type", observed=True).indices.values():
        centred = latent[cells] - latent[cells].mean(0)
        main_axis = np.linalg.svd(centred, full_matrices=False)[0][:, 0]
        assert abs(np.corrcoef(main_axis, depth[cells])[0, 1]) < 0.6


def test_the_fewest_cells_and_empty_ones_train():
    data = small()[:50].copy()
    data.X = data.X.multiply(np.arange(50)[:, None] > 2).tocsr()
    data.X.eliminate_zeros()
    assert np.isfinite(fit_small(data).fitted.latent).all()
    with pytest.raises(PeakScopeError, match="at least 50 cells"):
        fit_small(data[:49].copy())


def test_an_unusable_covariate_is_refused():
    data = small()
    data.obs["gappy"], data.obs["id"] = data.obs["batch"].where(np.arange(400) > 4), np.arange(400)
    for settings, cause in [
        ({"batch": "gappy"}, "5 cells have no value"),
        ({"batch": "id"}, "too many"),
        ({"batch": "nope"}, "no column 'nope'"),
        ({"numeric_covariates": ("batch",)}, "not numeric"),
    ]:
        with pytest.raises(PeakScopeError, match=cause):
            fit_small(data, **settings)


def test_a_cpu_build_beside_a_card_gets_advice(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices.shutil, "which", lambda name: "/usr/bin/nvidia-smi")
    assert "download.pytorch.org" in devices.unused_card_advice()
    monkeypatch.setattr(devices.shutil, "which", lambda name: None)
    assert devices.unused_card_advice() is None


def test_the_models_need_nothing_of_the_app():
    code = "import sys, peakscope.core.models.trainer; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"pandas", "anndata", "streamlit", "pydantic"} & set(loaded.stdout.split())
