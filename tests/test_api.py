import numpy as np
import pytest

import peakscope
from helpers import scores, small


def test_train_adds_its_outputs_and_leaves_the_counts():
    data = small()
    data.var_names = data.var_names.str.replace(":", "-")
    model = peakscope.train(data, batch="batch", epochs=20)
    assert (data.X != small().X).nnz == 0
    assert scores(data.obsm["X_latent"], data.obs)["purity"] > 0.98
    assert data.obs["cell_factor"].between(0, 1).all()
    assert data.var["region_factor"].between(0, 1).all()
    assert list(model.history.index) == list(range(1, 21))

    data.obs["later"] = np.where(data.obs["cell_type"] == "B", 1, 2)
    top = model.compare("later", 1).query("effect > 0.3")["peak"].iloc[0]
    denoised = model.accessibility([top])[top].groupby(data.obs["later"]).mean()
    assert denoised[1] > denoised[2] + 0.2


def test_wrong_input_is_refused():
    data = small()
    with pytest.raises(peakscope.PeakScopeError, match="no setting 'batch_key'"):
        peakscope.train(data, batch_key="batch")
    data.X = data.X / 3
    with pytest.raises(peakscope.PeakScopeError, match="normalised"):
        peakscope.train(data)
