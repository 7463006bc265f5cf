"""Simulated single-cell ATAC-seq, after SCAN-ATAC-Sim (Chen et al. 2021).

Each cell type has a weight per peak. A share `snr` of a cell's fragments follows its type's
weights and the rest a background that all types share. Fragments are drawn in two rounds without
replacement, one per chromosome copy, so counts are 0, 1 or 2.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import anndata
import numba
import numpy as np
import pandas as pd
from scipy import sparse

CHROMOSOMES = 22
PEAK_SPACING = 10_000


@dataclass(frozen=True)
class CellType:
    """Types of one lineage share its peaks. `toward` names a type that this one grades into."""

    name: str
    lineage: str
    share: float = 1.0
    toward: str | None = None


@dataclass(frozen=True)
class Sample:
    """`shares` overrides the named types' shares in this sample; `depth` scales its depth."""

    name: str
    cells: int
    batch: str = "batch 1"
    treated: bool = False
    depth: float = 1.0
    shares: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """What to simulate. Effects are standard deviations of a peak's log weight."""

    types: tuple[CellType, ...]
    samples: tuple[Sample, ...]
    peaks: int
    median_fragments: float = 3000
    depth_log_sd: float = 0.5
    depth_range: tuple[int, int] = (1000, 20_000)
    snr: float = 0.7
    lineage_peaks: float = 0.15  # share of the peaks that a lineage changes
    subtype_peaks: float = 0.03  # and that a type changes within its lineage
    type_effect: float = 1.5
    batch_effect: float = 0.3
    sample_effect: float = 0.0
    responder: str | None = None  # the one type that the treatment acts on
    treatment_peaks: float = 0.02
    treatment_log_fold: float = 1.6


def simulate(study: Study, *, seed: int = 0) -> anndata.AnnData:
    """Cells by peaks, with the truth beside them.

    `obs` has `cell_type`, `sample`, `batch` and `condition`. `var["treatment_log_fold"]` is the
    planted effect, and `varm["log_weight"]` has each type's weights, one column a type.
    """
    rng = np.random.default_rng(seed)
    widths = np.clip(rng.lognormal(np.log(600), 0.4, study.peaks), 150, 4000).astype(int)
    background = rng.normal(0, 1, study.peaks) + np.log(widths / 600)

    def changes(share: float) -> np.ndarray:
        return rng.normal(0, study.type_effect, study.peaks) * (rng.random(study.peaks) < share)

    lineages = {t.lineage: changes(study.lineage_peaks) for t in study.types}
    batches = {s.batch: rng.normal(0, study.batch_effect, study.peaks) for s in study.samples}
    log_weights = np.array(
        [background + lineages[t.lineage] + changes(study.subtype_peaks) for t in study.types]
    )
    treatment = rng.choice([-1.0, 1.0], study.peaks) * study.treatment_log_fold
    treatment *= (rng.random(study.peaks) < study.treatment_peaks) & (study.responder is not None)
    responds = np.array([t.name == study.responder for t in study.types])

    counts, cells = [], []
    for sample in study.samples:
        table = np.vstack(
            [log_weights + np.outer(responds & sample.treated, treatment), background]
        )
        table += batches[sample.batch] + rng.normal(0, study.sample_effect, study.peaks)
        matrix, types = _draw_sample(study, sample, np.exp(table), rng)
        counts.append(matrix)
        columns = {
            "cell_type": types,
            "sample": sample.name,
            "batch": sample.batch,
            "condition": "treated" if sample.treated else "control",
        }
        cells.append(pd.DataFrame(columns, [f"{sample.name}-{i}" for i in range(sample.cells)]))

    names = _peak_names(widths)
    return anndata.AnnData(
        sparse.vstack(counts, format="csr"),
        obs=pd.concat(cells).astype("category"),
        var=pd.DataFrame({"treatment_log_fold": treatment}, names),
        varm={"log_weight": pd.DataFrame(log_weights.T, names, [t.name for t in study.types])},
        uns={"simulated": True},
    )


def _peak_names(widths: np.ndarray) -> list[str]:
    per_chromosome = -(-len(widths) // CHROMOSOMES)
    chromosomes, places = np.divmod(np.arange(len(widths)), per_chromosome)
    starts = (places + 1) * PEAK_SPACING
    return [f"chr{c + 1}:{s}-{s + w}" for c, s, w in zip(chromosomes, starts, widths, strict=True)]


def _draw_sample(
    study: Study, sample: Sample, weights: np.ndarray, rng: np.random.Generator
) -> tuple[sparse.csr_matrix, np.ndarray]:
    names = [t.name for t in study.types]
    shares = np.array([sample.shares.get(t.name, t.share) for t in study.types])
    types = rng.choice(len(names), sample.cells, p=shares / shares.sum())
    partners = np.array([names.index(t.toward or t.name) for t in study.types])[types]
    blends = rng.uniform(0, 0.5, sample.cells)
    median = study.median_fragments * sample.depth
    depths = np.clip(
        rng.lognormal(np.log(median), study.depth_log_sd, sample.cells), *study.depth_range
    )
    per_round = np.minimum(depths.astype(np.int64) // 2, study.peaks // 2)
    cumulative = np.cumsum(weights, axis=1)
    cumulative /= cumulative[:, -1:]
    indptr, indices, data = _draw(cumulative, types, partners, blends, per_round, study.snr, rng)
    matrix = sparse.csr_matrix((data, indices, indptr), shape=(sample.cells, study.peaks))
    return matrix, np.array(names)[types]


@numba.njit(cache=True)
def _draw(
    cumulative: np.ndarray,  # (types + background, peaks)
    types: np.ndarray,
    partners: np.ndarray,
    blends: np.ndarray,
    per_round: np.ndarray,
    snr: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indptr = np.zeros(len(types) + 1, np.int64)
    indices = np.empty(2 * per_round.sum(), np.int32)
    data = np.empty(len(indices), np.int32)
    for cell in range(len(types)):
        drawn = np.zeros((2, cumulative.shape[1]), np.uint8)
        for copy in range(2):
            left = per_round[cell]
            while left:
                row = partners[cell] if rng.random() < blends[cell] else types[cell]
                peak = np.searchsorted(cumulative[row if rng.random() < snr else -1], rng.random())
                left -= drawn[copy, peak] == 0
                drawn[copy, peak] = 1
        counts = drawn[0] + drawn[1]
        peaks = np.flatnonzero(counts)
        start, end = indptr[cell], indptr[cell] + len(peaks)
        indptr[cell + 1] = end
        indices[start:end] = peaks
        data[start:end] = counts[peaks]
    return indptr, indices[: indptr[-1]], data[: indptr[-1]]
