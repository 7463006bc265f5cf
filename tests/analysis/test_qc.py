import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from peakscope.core.analysis.qc import call_cells

seeds = st.integers(0, 999)


def depths(rng, count, median, spread):
    return rng.poisson(rng.lognormal(np.log(median), spread, count))


@given(seeds, st.integers(60, 20_000), st.integers(50, 20_000), st.floats(0.1, 1.1))
def test_a_filtered_set_keeps_its_cells_at_any_depth(seed, cells, median, spread):
    depth = depths(np.random.default_rng(seed), cells, median, spread)
    call = call_cells(depth)
    assert not call.raw
    assert (depth >= call.min_open).mean() > 0.98


@given(seeds, st.floats(0.1, 0.7))
def test_a_shallow_sample_beside_a_deep_one_is_not_taken_for_empty_droplets(seed, share):
    rng = np.random.default_rng(seed)
    depth = np.r_[
        depths(rng, int(5000 * share), 400, 0.4), depths(rng, int(5000 * (1 - share)), 6000, 0.4)
    ]
    assert (depth >= call_cells(depth).min_open).mean() > 0.99


@given(
    seeds,
    st.integers(300, 10_000),
    st.integers(1500, 10_000),
    st.integers(0, 60_000),
    st.integers(3, 40),
)
def test_a_raw_matrix_is_cut_at_the_knee(seed, count, median, droplets, ambient):
    rng = np.random.default_rng(seed)
    cells = depths(rng, count, median, 0.5)
    empty = np.r_[depths(rng, droplets, ambient, 0.5), depths(rng, 100_000, 1, 0.5)]
    call = call_cells(np.r_[cells, empty])
    assert call.raw
    assert (cells >= call.min_open).mean() > 0.98
    assert (empty >= call.min_open).sum() < 0.02 * count
