"""The time to a first answer, against that to import Numba and SciPy's sparse solvers.

python benchmarks/startup.py [--device cuda]
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import scipy.io
import scipy.sparse as sp
from measures import seconds, table, warm

import amg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as folder:
        scipy.io.mmwrite(path := f"{folder}/A.mtx", amg.gallery.tetrahedra(17))
        caches = {name: f"{folder}/{name}" for name in ("AMG_CACHE_DIR", "CUPY_CACHE_DIR")}

        def python(*arguments: str) -> None:
            command = [sys.executable, *arguments]
            subprocess.run(command, env=os.environ | caches, check=True, stdout=subprocess.DEVNULL)

        def solve() -> None:
            python("-m", "amg", "solve", path, "--device", device)

        first = seconds(solve, "cpu")
        ways = [partial(python, "-c", f"import {x}") for x in ("numba, scipy.sparse.linalg", "amg")]
        turns = [[seconds(way, "cpu") for way in (*ways, solve)] for _ in range(7)]
    baseline, imported, cached = np.median(turns, axis=0)
    times = {
        "import amg": imported,
        "amg solve, 4,913 rows, empty cache": first,
        "the same, kernels cached": cached,
    }
    rows = [[what, f"{time:.2f}", f"{time / baseline:.2f}"] for what, time in times.items()]
    table(["", "seconds", f"times the imports' {baseline:.2f} s"], rows)
    if device == "cpu" and importlib.util.find_spec("pyamg"):
        import pyamg

        A, b = sp.csr_matrix(amg.gallery.poisson7(10)), np.random.default_rng(0).random(1000)
        ours = warm(lambda: amg.solve(A, b), "cpu", 101)
        theirs = warm(
            lambda: pyamg.ruge_stuben_solver(A).solve(b, tol=1e-8, accel="cg"), "cpu", 101
        )
        print(f"A warm solve of 1,000 rows: {1e3 * ours:.1f} ms; PyAMG: {1e3 * theirs:.1f} ms")


if __name__ == "__main__":
    main()
