import runpy

import numpy as np
import pandas as pd
import pytest

from helpers import real, scores
from peakscope.core.analysis.columns import as_groups
from peakscope.core.analysis.scores import diagnose

rng = np.random.default_rng(0)
CELLS = pd.DataFrame(
    {"cell_type": rng.choice(list("abc"), 600), "batch": rng.choice(list("xy"), 600)}
)
LATENT = (
    rng.normal(size=(600, 4)) + pd.get_dummies(CELLS["cell_type"]).to_numpy() @ np.eye(3, 4) * 3
)
DEPTH = rng.lognormal(7, 0.6, 600)


def test_scores_follow_the_published_definitions():
    expected = runpy.run_path(str(real("tools/score.py")))["score"](LATENT, CELLS)
    found = scores(LATENT, CELLS)
    assert found["purity"] == pytest.approx(expected["purity"], abs=1e-3)
    assert found["batch_enrichment"] == pytest.approx(expected["batch"], abs=1e-3)


def faults(latent=LATENT, losses=(9, 8, 7)):
    return " ".join(diagnose(latent, DEPTH, losses, scores(latent, CELLS), "batch"))


def test_a_run_that_looks_wrong_is_described():
    assert faults() == ""
    assert "diverged" in faults(losses=(9, 8, 12))
    assert "only sequencing depth" in faults(np.c_[LATENT, 5 * np.log(DEPTH)])
    assert "did not mix" in faults(np.c_[LATENT, 9 * (CELLS["batch"] == "x")])


def test_groups_are_text_in_natural_order():
    groups = as_groups(pd.Series([10.0, 2.0, np.nan, 1.0]))
    assert list(groups.cat.categories) == ["1", "2", "10"]
    assert as_groups(pd.Series(["001", " ", None, "b "])).tolist() == ["001", np.nan, np.nan, "b"]
