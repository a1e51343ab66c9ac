"""The peers' times on the suite. As a script under mpiexec, it times BoomerAMG through PETSc."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

SETTINGS = Path(__file__).parent.parent.parent / "shared" / "peers" / "cpu-settings.json"
"""BoomerAMG's fastest PETSc options for each system."""

_H100 = {
    "poisson7": (394.2, 295.7, 287.4),
    "poisson7-small": (22.3, 14.4, 19.8),
    "poisson27": (141.1, 98.3, 113.8),
    "poisson5": (191.3, 167.1, 165.4),
    "anisotropic": (231.0, 169.5, 157.3),
    "reservoir": (212.6, 176.7, 165.2),
    "tetrahedra": (83.1, 63.0, 65.4),
    "convection": (481.2, 292.9, 263.3),
    "elasticity": (193.3, 94.2, 469.6),
}
"""Milliseconds on an H100 80 GB: hypre as recommended, hypre tuned, AmgX tuned."""


def recorded(name: str) -> dict[str, float]:
    recommended, *tuned = _H100[name]
    return {"hypre, recommended": recommended / 1e3, "best tuned": min(tuned) / 1e3}


def copy_bandwidth(device: str) -> float:
    """Bytes read and written a second by a plain copy on all threads."""
    from measures import seconds

    from amg.sparse.vectors import combine
    from amg.warp import select

    with select(device).active() as active:
        x, y = (active.xp.ones(2**25 if device == "cpu" else 2**28) for _ in range(2))
        copy = (lambda: combine(y, 1.0, x)) if device == "cpu" else (lambda: active.copy(y, x))
        return 2 * x.nbytes / min(seconds(copy, device) for _ in range(6))


def pyamg(A: Any, b: Any, case: Any) -> float:
    """The faster of PyAMG's two solvers, each run once."""
    import pyamg

    times = []
    for build in (pyamg.ruge_stuben_solver, pyamg.smoothed_aggregation_solver):
        start, accel = time.perf_counter(), "cg" if case.symmetric else "bicgstab"
        x = build(sp.csr_matrix(A)).solve(b, tol=1e-8, accel=accel, maxiter=150)
        if np.linalg.norm(b - A @ x) <= 2e-8 * np.linalg.norm(b):
            times.append(time.perf_counter() - start)
    return min(times, default=float("nan"))


def boomeramg(name: str, A: Any, b: Any, case: Any, python: Path | None) -> float:
    """The median of three warm runs on two ranks of that Python."""
    python = python or Path(sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/system", indptr=A.indptr, indices=A.indices, data=A.data, b=b)
        job = [f"{folder}/system.npz", name, "cg" if case.symmetric else "gmres"]
        command = [python.parent / "mpiexec", "-n", "2", python, __file__, *job]
        command.append(str(case.unknowns_per_node))
        printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return float(printed.split()[-1])


def _boomeramg(path: str, name: str, krylov: str, block_size: int) -> None:
    from petsc4py import PETSc

    comm, arrays = PETSc.COMM_WORLD, np.load(path)
    A, b = sp.csr_array((arrays["data"], arrays["indices"], arrays["indptr"])), arrays["b"]
    nodes = b.size // block_size
    first, last = (nodes * r // comm.size * block_size for r in (comm.rank, comm.rank + 1))
    mine, size = A[first:last], (last - first, b.size)
    matrix = PETSc.Mat().createAIJ(
        (size, size), block_size, csr=(mine.indptr, mine.indices, mine.data)
    )
    x, rhs = matrix.createVecs()
    rhs.array[:] = b[first:last]
    for option, value in json.loads(SETTINGS.read_text())[name].items():
        PETSc.Options()[option] = value
    times = []
    for _ in range(4):
        ksp = PETSc.KSP().create()
        ksp.setOperators(matrix)
        ksp.setType(krylov)
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
        ksp.setTolerances(rtol=1e-8, atol=0, max_it=500)
        ksp.setFromOptions()
        comm.barrier()
        start = time.perf_counter()
        ksp.solve(rhs, x)
        times.append(time.perf_counter() - start)
        if ksp.getConvergedReason() <= 0:
            raise RuntimeError(f"BoomerAMG did not converge on {name}")
        ksp.destroy()
    PETSc.Sys.Print(statistics.median(times[1:]))


if __name__ == "__main__":
    _boomeramg(*sys.argv[1:4], int(sys.argv[4]))
