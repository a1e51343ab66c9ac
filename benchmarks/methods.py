"""Time aggregation on elasticity, beside PETSc's GAMG where petsc4py is installed, and AIR on flow.

python benchmarks/methods.py [--device cuda] [--elasticity N] [--advection N] [--repeats N]

Times are the best of the repeats, from a matrix in the device's memory to a residual of 1e-8.
GAMG gets the same rigid-body modes, and one rank for each of our threads.
The last two columns are for `M.update`.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import amg
from amg.warp import select


def elasticity(n: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """The matrix, the right-hand side and the nodes' coordinates."""
    A, b, _ = amg.gallery.load("elasticity", n)
    return A, b, np.indices((n, n, n), float).reshape(3, -1).T + np.array([1, 0, 0])


def advection(n: int, angle: float = np.pi / 5) -> Any:
    """First-order upwind differences for a uniform flow across an n by n grid."""
    u, v = np.cos(angle), np.sin(angle)
    return amg.gallery.stencil_matrix(np.array([[0, -v, 0], [-u, u + v, 0], [0, 0, 0]]), n)


def report(
    name: str,
    runs: list[tuple[float, float]],
    iterations: int,
    residual: float,
    update: float | None = None,
) -> None:
    setup, solve = min(runs, key=sum)
    times = f"{setup:8.4f} {solve:8.4f} {setup + solve:8.4f}"
    reuse = f" {update:8.4f} {min(runs)[0] / update:12.1f}" if update else ""
    print(f"{name:28} {times} {iterations:10} {residual:9.1e}{reuse}", flush=True)


def time_ours(name: str, A: Any, b: Any, device: str, repeats: int, **options: Any) -> None:
    with select(device).active() as place:
        matrix, rhs = A, place.put(b)
        if device != "cpu":
            import cupyx.scipy.sparse

            matrix = cupyx.scipy.sparse.csr_matrix(A)
        options = {k: place.put(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
        runs = []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            M = amg.setup(matrix, **options)
            place.synchronize()
            ready = time.perf_counter()
            result = M.solve(rhs)
            place.synchronize()
            runs.append((ready - start, time.perf_counter() - ready))
            del M
        M, updates = amg.setup(matrix, **options), []
        for _ in range(repeats + 2):  # the first two make plans
            start = time.perf_counter()
            M.update(matrix)
            place.synchronize()
            updates.append(time.perf_counter() - start)
    x = result.x if device == "cpu" else result.x.get()
    residual = np.linalg.norm(b - A @ x) / np.linalg.norm(b)
    report(name, runs[1:], result.iterations, residual, min(updates))


def time_gamg(n: int, repeats: int) -> None:
    """This runs on every rank."""
    from petsc4py import PETSc

    A, b, points = elasticity(n)
    comm = PETSc.COMM_WORLD
    first, last = (n**3 * rank // comm.size for rank in (comm.rank, comm.rank + 1))
    mine = A[3 * first : 3 * last]
    sizes = (mine.shape[0], A.shape[0])
    matrix = PETSc.Mat().createAIJ((sizes, sizes), 3, csr=(mine.indptr, mine.indices, mine.data))
    matrix.setOption(PETSc.Mat.Option.SPD, True)
    coordinates = PETSc.Vec().createWithArray(points[first:last].ravel(), bsize=3)
    matrix.setNearNullSpace(PETSc.NullSpace().createRigidBody(coordinates))
    x, rhs = matrix.createVecs()
    rhs.array[:] = b[3 * first : 3 * last]
    runs = []
    for _ in range(repeats):
        ksp = PETSc.KSP().create()
        ksp.setOperators(matrix)
        ksp.setType("cg")
        ksp.getPC().setType("gamg")
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
        ksp.setTolerances(rtol=1e-8)
        comm.barrier()
        start = time.perf_counter()
        ksp.setUp()
        ready = time.perf_counter()
        ksp.solve(rhs, x)
        runs.append((ready - start, time.perf_counter() - ready))
    residual = (rhs - matrix @ x).norm() / rhs.norm()
    if comm.rank == 0:
        report(f"elasticity, GAMG, {comm.size} ranks", runs, ksp.getIterationNumber(), residual)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--elasticity", type=int, help="nodes a side; the suite's size by default")
    parser.add_argument("--advection", type=int, default=1000, help="points a side")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--gamg-rank", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    case, on_cpu = amg.gallery.CASES["elasticity"], args.device == "cpu"
    n = args.elasticity or (case.cpu if on_cpu else case.gpu)
    if args.gamg_rank:
        time_gamg(n, args.repeats)
        return
    times = f"{'seconds':28} {'setup':>8} {'solve':>8} {'total':>8}"
    print(f"{times} iterations  residual   update setup/update")
    A, b, points = elasticity(n)
    modes = amg.rigid_body_modes(points)
    time_ours("elasticity, aggregation", A, b, args.device, args.repeats, near_nullspace=modes)
    if on_cpu and importlib.util.find_spec("petsc4py"):
        launch = [Path(sys.executable).with_name("mpiexec"), "-n", select("cpu").threads]
        script = [sys.executable, __file__, "--gamg-rank", "--elasticity", n]
        command = [*launch, *script, "--repeats", args.repeats]
        subprocess.run([*map(str, command)], env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
    A = advection(args.advection)
    b = np.random.default_rng(0).random(A.shape[0])
    time_ours("advection, air", A, b, args.device, args.repeats, method="air")


if __name__ == "__main__":
    main()
