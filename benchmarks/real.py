"""Time to solution on a folder of real systems, beside PyAMG and PETSc's BoomerAMG.

    python benchmarks/real.py [--device cuda] [--repeats 5] [--folder FOLDER] [NAME ...]

Each solver gets b = A x* for a fixed pseudo-random x*, a zero guess and its default options, and is
timed over setup and solve to a relative residual of 1e-8; the best of the repeats counts. The peers
use CG where A is Hermitian with a diagonal of one sign, else GMRES(50), for at most 500 steps. An
answer is right if its true residual is within twice the tolerance and, unless A has zero row sums,
its error is below 1e-3. A peer that cannot be imported is left out.
"""

import argparse
import functools
import importlib.util
import itertools
import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
import threadpoolctl

import amg

RTOL, STEPS, RESTART = 1e-8, 500, 50
Run = Callable[[], tuple[Any, int]]
"""Setup and solve, on data that is already in the solver's own form: x and the steps."""


def definite_sign(A: sp.csr_array) -> int:
    """1 or -1 if CG may suit that multiple of A, else 0."""
    diagonal = A.diagonal().real
    if abs(A - A.conj().T).max() > 1e-12 * abs(A).max():
        return 0
    return 1 if diagonal.min() >= 0 else -1 if diagonal.max() <= 0 else 0


def ours(A: Any, b: Any, device: str) -> Run:
    if device != "cpu":
        import cupy
        import cupyx.scipy.sparse

        A, b = cupyx.scipy.sparse.csr_matrix(sp.csr_matrix(A)), cupy.asarray(b)

    def run() -> tuple[Any, int]:
        result = amg.solve(A, b, rtol=RTOL, raise_on_failure=False)
        return result.x if device == "cpu" else result.x.get(), result.iterations

    return run


def pyamg_peer(A: Any, b: Any, constructor: str) -> Run:
    import pyamg

    sign = definite_sign(A)
    A, b = sp.csr_array(A * (sign or 1)), b * (sign or 1)
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
    keywords: dict[str, Any] = {}
    if constructor == "smoothed_aggregation_solver" and not sign:
        keywords["symmetry"] = "nonsymmetric" if (A != A.T).nnz else "symmetric"

    def run() -> tuple[Any, int]:
        steps: list[Any] = []
        M = getattr(pyamg, constructor)(A, **keywords).aspreconditioner()
        common = {"M": M, "rtol": RTOL, "callback": steps.append}
        if sign:
            x, _ = scipy.sparse.linalg.cg(A, b, maxiter=STEPS, **common)
        else:
            x, _ = scipy.sparse.linalg.gmres(
                A, b, restart=RESTART, maxiter=STEPS // RESTART, callback_type="pr_norm", **common
            )
        return x, len(steps)

    return run


def boomeramg(A: Any, b: Any, coarsening: str) -> Run:
    from petsc4py import PETSc

    if A.dtype != PETSc.ScalarType:
        raise TypeError(f"this PETSc holds {np.dtype(PETSc.ScalarType)}")
    sign = definite_sign(A)
    A, b = A * (sign or 1), b * (sign or 1)
    arrays = A.indptr.astype(PETSc.IntType), A.indices.astype(PETSc.IntType), A.data
    matrix = PETSc.Mat().createAIJ(A.shape, csr=arrays, comm=PETSc.COMM_SELF)
    x, rhs = matrix.createVecs()
    rhs.array[:] = b
    options = PETSc.Options(f"{coarsening}_")
    if coarsening == "HMIS":
        for name, value in {"coarsen_type": "HMIS", "interp_type": "ext+i", "P_max": 4}.items():
            options[f"pc_hypre_boomeramg_{name}"] = value

    def run() -> tuple[Any, int]:
        ksp = PETSc.KSP().create(PETSc.COMM_SELF)
        ksp.setOptionsPrefix(f"{coarsening}_")
        ksp.setOperators(matrix)
        ksp.setType("cg" if sign else "gmres")
        ksp.setGMRESRestart(RESTART)
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
        ksp.setTolerances(rtol=RTOL, atol=0, max_it=STEPS)
        ksp.getPC().setType("hypre")
        ksp.setFromOptions()
        ksp.solve(rhs, x)
        steps = ksp.getIterationNumber()
        ksp.destroy()
        return x.array.copy(), steps

    return run


def solvers(device: str) -> dict[str, Callable[[Any, Any], Run]]:
    found = {f"amg {device}": functools.partial(ours, device=device)}
    if importlib.util.find_spec("petsc4py"):
        found["BoomerAMG"] = functools.partial(boomeramg, coarsening="Falgout")
        found["BoomerAMG HMIS"] = functools.partial(boomeramg, coarsening="HMIS")
    if importlib.util.find_spec("pyamg"):
        found["PyAMG classical"] = functools.partial(pyamg_peer, constructor="ruge_stuben_solver")
        found["PyAMG SA"] = functools.partial(pyamg_peer, constructor="smoothed_aggregation_solver")
    return dict(found)


def checked(prepare: Callable[[Any, Any], Run], A: Any) -> Run | str:
    """The run if its answer is right, else what went wrong."""
    exact = np.random.default_rng(0).random(A.shape[0])
    b = A @ exact
    try:
        run = prepare(A, b)
        x, _ = run()  # which also compiles
    except (ArithmeticError, RuntimeError, TypeError, ValueError) as error:
        return type(error).__name__
    if not np.linalg.norm(b - A @ x) <= 2 * RTOL * np.linalg.norm(b):
        return "fails"
    singular = np.abs(A.sum(1)).max() <= 1e-12 * abs(A).max()
    return run if singular or np.linalg.norm(x - exact) <= 1e-3 * np.linalg.norm(exact) else "wrong"


def measure(runs: list[Run | str], repeats: int) -> tuple[list[float], list[str]]:
    """The best seconds, or infinity, and the table's cells. A turn is three runs."""
    times, cells = [math.inf] * len(runs), list(map(str, runs))
    for _, (k, run), _ in itertools.product(range(repeats), enumerate(runs), range(3)):
        if callable(run):
            start = time.perf_counter()
            _, steps = run()
            times[k] = min(times[k], time.perf_counter() - start)
            cells[k] = f"{1e3 * times[k]:.1f} ({steps})"
    return times, cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="the systems to run; all by default")
    parser.add_argument(
        "--folder", type=Path, default=Path(__file__).parents[2] / "shared/matrices"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    paths = {path.name.split(".mtx")[0]: path for path in sorted(arguments.folder.glob("*.mtx*"))}
    if missing := set(arguments.names) - set(paths) or not paths:
        parser.error(f"{arguments.folder} lacks {'matrices' if missing is True else missing}")
    columns = solvers(arguments.device)
    print("Milliseconds (steps), and the fastest right peer's time over ours.\n")
    print(f"| system | rows | {' | '.join(columns)} | ratio |\n{'|---' * (len(columns) + 3)}|")
    for name in arguments.names or paths:
        A = sp.csr_array(amg.read(paths[name]).A)
        times, cells = measure([checked(p, A) for p in columns.values()], arguments.repeats)
        peer = min(times[1:], default=math.inf)
        ratio = f"{peer / times[0]:.1f}" if peer < math.inf else "-"
        print(f"| {name} | {A.shape[0]} | {' | '.join(cells)} | {ratio} |", flush=True)


if __name__ == "__main__":
    # Threaded BLAS only slows the short dot products of the peers' Krylov methods.
    with warnings.catch_warnings(action="ignore"), threadpoolctl.threadpool_limits(1, "blas"):
        main()
