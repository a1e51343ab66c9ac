"""What an iteration costs under PETSc's CG with our preconditioner, against one of our own.

python benchmarks/petsc.py [SYSTEM ...] [--size N] [--device cuda]
mpiexec -n 4 python benchmarks/petsc.py
"""

import argparse
import time

from mpi4py import MPI
from petsc4py import PETSc

import amg
import amg.petsc

WORLD = MPI.COMM_WORLD
STEPS = 5, 15


def seconds(solve, steps):
    WORLD.Barrier()
    start = time.perf_counter()
    solve(steps)
    return WORLD.allreduce(time.perf_counter() - start, MPI.MAX)


def milliseconds_a_step(solvers, repeats):
    """The difference of a long and a short solve leaves out what a solve costs once."""
    best = {}
    for _ in range(repeats + 1):  # in turns, so that a busy machine slows all alike
        for solve in solvers:
            for steps in STEPS:
                best[solve, steps] = min(best.get((solve, steps), 1e99), seconds(solve, steps))
    few, many = STEPS
    return [1e3 * (best[solve, many] - best[solve, few]) / (many - few) for solve in solvers]


def measure(name, size, device, repeats):
    A, whole, _ = amg.gallery.load(name, size)
    n = A.shape[0]
    mine = slice(n * WORLD.rank // WORLD.size, n * (WORLD.rank + 1) // WORLD.size)
    rows, b = A[mine], PETSc.Vec().createWithArray(whole[mine])
    sizes = rows.shape[0], n
    mat = PETSc.Mat().createAIJ((sizes, sizes), csr=(rows.indptr, rows.indices, rows.data))
    ksp, x = PETSc.KSP().create(), b.duplicate()
    ksp.setOperators(mat)
    ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
    ksp.pc.setType("python")
    ksp.pc.setPythonContext(amg.petsc.PC(device=device))
    ksp.setType("cg")
    ksp.setFromOptions()
    ksp.setUp()
    M = amg.setup(amg.ParCSR(rows, WORLD, device=device))

    def own(steps):
        controls = dict(rtol=0, maxiter=steps, fallback=False, raise_on_failure=False)
        assert M.solve(whole[mine], krylov="cg", **controls).iterations == steps

    def through_petsc(steps):
        ksp.setTolerances(rtol=0, atol=0, max_it=steps)
        ksp.solve(b, x)
        assert ksp.getIterationNumber() == steps

    def cycles(steps):
        for _ in range(steps):
            ksp.pc.apply(b, x)

    return n, *milliseconds_a_step([own, through_petsc, cycles], repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = ["poisson7", "poisson27", "reservoir", "tetrahedra"]
    parser.add_argument("systems", nargs="*", default=default)
    parser.add_argument("--size", type=int, help="grid points a side; the CPU size by default")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    PETSc.Sys.Print("ms a step        rows   our CG  PETSc's CG  of it the PC  ratio")
    for name in args.systems:
        n, own, theirs, cycle = measure(name, args.size or "cpu", args.device, args.repeats)
        PETSc.Sys.Print(f"{name:11}{n:10,}{own:9.2f}{theirs:12.2f}{cycle:14.2f}{theirs / own:7.2f}")


if __name__ == "__main__":
    main()
