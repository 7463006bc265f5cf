"""Run one method on one matrix in a process of its own, and keep its figures and embedding."""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import anndata
import numpy as np

THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON")


def measure(
    method: str, matrix: Path, *, threads: int, seed: int = 0, epochs: int | None = None
) -> tuple[np.ndarray, dict[str, Any]]:
    """`method` is `module.function` in this folder. A result already beside the matrix is kept."""
    stem = matrix.with_name(
        f"{matrix.stem}-{method.replace('.', '-')}-t{threads}-s{seed}-e{epochs}"
    )
    figures = stem.with_suffix(".json")
    if not figures.exists():
        print(f"{matrix.stem}: {method}, seed {seed}", file=sys.stderr, flush=True)
        arguments = json.dumps([method, str(matrix), str(stem), seed, epochs])
        with stem.with_suffix(".log").open("w") as log:
            subprocess.run(
                [sys.executable, "-P", "-m", "peakscope.benchmarks.measure", arguments],
                env=thread_environment(threads),
                cwd=matrix.parent,
                stdout=log,
                stderr=log,
                check=True,
            )
    return np.load(stem.with_suffix(".npy")), json.loads(figures.read_text())


def thread_environment(threads: int) -> dict[str, str]:
    return os.environ | {f"{name}_NUM_THREADS": str(threads) for name in THREAD_VARIABLES}


def _run(method: str, matrix: str, stem: str, seed: int, epochs: int | None) -> None:
    module, function = method.split(".")
    run = getattr(importlib.import_module(f"peakscope.benchmarks.{module}"), function)
    latent, figures = run(anndata.read_h5ad(matrix), seed, epochs)
    # Linux only. getrusage would report the parent's peak, which a child inherits.
    peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    figures.setdefault("peak_gb", int(peak_kb) * 1024 / 1e9)
    np.save(f"{stem}.npy", latent)
    Path(f"{stem}.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    _run(*json.loads(sys.argv[1]))
