"""Each feature through each interface, against its share of the native path.

    python benchmarks/interfaces.py [--device cuda] [--sizes 5e3 1e5] [--features air] [part ...]

The parts are the interfaces; without a name all run that can. A cell has the best time in ms, its
ratio to the share, and the growth of the time for each entry of A since the last size.
A `!` marks what is over 1.5. The command line and MPI compare whole processes, so expect noise.
"""

import argparse
import functools
import importlib.util
import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
import unseen
from measures import on_device, seconds, table
from ranks import mpiexec

import amg
from amg.warp import Program, cache

LIMIT, STEPS = 1.5, 12
METHODS = ["classical", "aggregation", "air", "complex", "singular", "transpose", "columns"]
FORMS = ["float32", "int64", "coo", "bsr"]
FEATURES = [*METHODS, "update", *FORMS]
compiled: list[str] = []
cache.on_compile.append(compiled.append)


class System(NamedTuple):
    A: Any
    b: np.ndarray
    options: dict[str, Any]
    transpose: bool


class Cost(NamedTuple):
    seconds: float
    share: float
    entries: int


def system(feature: str, rows: int) -> System:
    options: dict[str, Any] = {}
    if feature in ("aggregation", "bsr"):
        A, nodes = unseen.truss(rows)
        options = {"near_nullspace": amg.rigid_body_modes(nodes)}
        A = A.tobsr((2, 2)) if feature == "bsr" else A
    elif feature == "air":
        A, options = unseen.transport(rows), {"method": "air"}
    elif feature == "singular":
        A, options = unseen.network(rows, held=False), {"nullspace": "constant"}
    else:
        A = unseen.network(rows, drift=0.3) if feature == "transpose" else unseen.network(rows)
    if feature == "complex":
        A = A + 0.01j * sp.eye_array(A.shape[0])
    if feature == "int64":
        A = A.copy()
        A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    A = A.astype(np.float32) if feature == "float32" else A.tocoo() if feature == "coo" else A
    x = np.random.default_rng(1).standard_normal((A.shape[0], 8)[: 1 + (feature == "columns")])
    return System(A, (A @ x).astype(A.dtype), options, feature == "transpose")


def best(work: Callable[[], Any], device: str, agree: Callable[[Any], Any] = lambda x: x) -> float:
    """Of three runs, and up to nine if they are short. One that loads kernels does not count."""
    times: list[float] = []
    while len(times) < 3 or (len(times) < 9 and sum(times) < 0.4):
        loaded = len(compiled) + len(sys.modules)  # a kernel for the CPU is a module
        time = agree(seconds(work, device))
        times += [] if agree(len(compiled) + len(sys.modules) - loaded) else [time]
    return min(times)


def solver(s: System, feature: str, device: str) -> Callable[[], Any]:
    if feature != "update":
        keywords = {"device": device, "transpose": s.transpose, **s.options}
        return functools.partial(amg.solve, s.A, s.b, **keywords)
    M = amg.setup(s.A, device=device)
    M.update(s.A)  # the first one makes the plans
    return lambda: (M.update(s.A), M.solve(s.b))


def placed(s: System, device: str) -> System:
    """CuPy has neither BSR nor int64 indices, so those come from the host."""
    if device == "cpu" or s.A.format == "bsr" or s.A.tocsr().indices.dtype == np.int64:
        return s
    options = {k: v if isinstance(v, str) else on_device(device, v) for k, v in s.options.items()}
    A = on_device(device, s.A.tocsr()).asformat(s.A.format)
    return System(A, on_device(device, s.b), options, s.transpose)


def native(feature: str, rows: int, device: str) -> Cost:
    """`amg.solve`. The share is a plain solve: after SciPy's conversion or transpose, of the
    regular matrix, twice for complex, anew for update; for columns a setup and eight solves."""
    s = placed(system(feature, rows), device)
    time = best(solver(s, feature, device), device)
    if feature in ("classical", "aggregation", "air"):
        return Cost(time, np.nan, s.A.nnz)
    if feature == "columns":
        M, b = amg.setup(s.A), s.b[:, 0].copy()
        share = best(lambda: amg.setup(s.A), device) + 8 * best(lambda: M.solve(b), device)
    elif feature in ("complex", "singular", "update"):
        plain = solver(placed(system("classical", rows), device), "classical", device)
        share = best(plain, device) * (2 if feature == "complex" else 1)
    else:

        def plain() -> None:
            A = (s.A.T if s.transpose else s.A).tocsr().astype(float, copy=False)
            rtol = 1e-5 if feature == "float32" else None
            amg.solve(A, s.b.astype(float, copy=False), device=device, rtol=rtol, **s.options)

        share = best(plain, device)
    return Cost(time, share, s.A.nnz)


def against_our_cycle(M: Any, s: System, times: list[float], device: str) -> Cost:
    k, cycles = s.b.size // len(s.b), []
    with M._device.active() as active:
        side = M._multigrid.side(s.transpose)
        x, y = active.xp.ones((2, s.b.size), side.scale.dtype)
        cycle = Program(functools.partial(side.precondition, x.astype(side.cycle.dtype), k))
        for _ in range(STEPS):
            side.A.apply(y, x, k=k)  # as in a solve, where it pushes the cycle out of the caches
            cycles.append(seconds(cycle, device))
    return Cost(float(np.median(times[1:])), float(np.median(cycles[1:])), s.A.nnz)


def library(feature: str, rows: int, device: str) -> Cost:
    """The time inside M under SciPy's or CuPy's cg or gmres, or of `M @ B` for columns. The share
    is one cycle of our own solve."""
    linalg = scipy.sparse.linalg
    if device != "cpu":
        import cupyx.scipy.sparse.linalg as linalg  # type: ignore[no-redef]
    s, times = placed(system(feature, rows), device), list[float]()
    M = amg.setup(s.A, **s.options)
    if feature == "update":
        M.update(s.A)

    timed, A = (M.T, s.A.T) if s.transpose else (M, s.A)

    def apply(r: Any) -> Any:
        kept = []
        times.append(seconds(lambda: kept.append(timed @ r), device))
        return kept[0]

    timed.matvec = apply
    if feature == "columns":
        for _ in range(STEPS):
            apply(s.b)
    elif feature in ("air", "complex", "transpose"):
        linalg.gmres(A, s.b, rtol=1e-30, restart=STEPS, maxiter=1, M=timed)
    else:
        linalg.cg(A, s.b, rtol=1e-30, maxiter=STEPS, M=timed)
    return against_our_cycle(M, s, times, device)


def petsc(feature: str, rows: int, device: str) -> Cost:
    """The time inside our PC under PETSc's cg or gmres. The share is one cycle of our own solve."""
    from petsc4py import PETSc

    from amg.petsc import PC

    s, times = system(feature, rows), list[float]()

    class Timed(PC):
        def apply(self, *arguments: Any) -> None:
            times.append(seconds(functools.partial(super().apply, *arguments), device))

        def applyTranspose(self, *arguments: Any) -> None:
            times.append(seconds(functools.partial(super().applyTranspose, *arguments), device))

    mat = PETSc.Mat().createAIJ(s.A.shape, csr=(s.A.indptr, s.A.indices, s.A.data))
    ksp, b = PETSc.KSP().create(), PETSc.Vec().createWithArray(s.b)
    ksp.setOperators(mat)
    ksp.setType("gmres" if feature in ("air", "transpose") else "cg")
    ksp.setTolerances(rtol=1e-30, max_it=STEPS)
    ksp.pc.setType("python")
    ksp.pc.setPythonContext(context := Timed(device=device, reuse=feature == "update", **s.options))
    for _ in range(2):
        times.clear()
        (ksp.solveTranspose if s.transpose else ksp.solve)(b, b.duplicate())
        if feature == "update":
            mat.scale(2)
    cost = against_our_cycle(context.hierarchy, s, times, device)
    ksp.destroy(), mat.destroy()
    return cost


def python(*arguments: str) -> str:
    return subprocess.check_output([sys.executable, *arguments], text=True)


SCRIPT = """import pickle, sys, amg
keywords = pickle.load(open(sys.argv[3], "rb"))
amg.solve(amg.io.read_matrix(sys.argv[1]), amg.io.read_vector(sys.argv[2]), **keywords)"""


def command(feature: str, rows: int, device: str) -> Cost:
    """`amg solve` on .npz and .npy files. The share is a script that reads and solves them."""
    s = system(feature, rows)
    with tempfile.TemporaryDirectory() as folder:
        sp.save_npz(matrix := f"{folder}/A.npz", s.A, compressed=False)
        np.save(rhs := f"{folder}/b.npy", s.b)
        words = [matrix, f"--rhs={rhs}", f"--device={device}", "--json"]
        words.append(f"--set=solve.transpose={s.transpose}")
        for name, value in s.options.items():
            if not isinstance(value, str):
                np.save(path := f"{folder}/{name}.npy", value)
            words.append(f"--set=amg.{name}={value if isinstance(value, str) else path}")
        keywords = {"device": device, "transpose": s.transpose, **s.options}
        Path(stored := f"{folder}/keywords").write_bytes(pickle.dumps(keywords))
        ways = [("-m", "amg", "solve", *words), ("-c", SCRIPT, matrix, rhs, stored)]
        turns = [[seconds(functools.partial(python, *w), "cpu") for w in ways] for _ in range(2)]
    return Cost(*np.min(turns, axis=0).tolist(), s.A.nnz)


@functools.cache
def whole_solve(feature: str, rows: int, device: str) -> float:
    return best(solver(system(feature, rows), feature, device), device)


def part_on_a_rank(s: System, comm: Any, device: str) -> System:
    n = len(s.b)
    mine = slice(*[0, n // 4 * 2, n][comm.rank : comm.rank + 2])
    options = {k: v if isinstance(v, str) else v[mine] for k, v in s.options.items()}
    return System(amg.ParCSR(s.A[mine], comm, device=device), s.b[mine], options, s.transpose)


def on_a_rank(feature: str, rows: int, device: str) -> None:
    from mpi4py import MPI

    comm, s = MPI.COMM_WORLD, system(feature, rows)
    work = solver(part_on_a_rank(s, comm, device), feature, device)
    time = best(work, device, lambda value: comm.allreduce(value, max))
    if comm.rank == 0:
        print(json.dumps([feature, rows, time, s.A.nnz]), flush=True)


def mpi(feature: str, rows: int, device: str) -> Cost:
    """`amg.solve` on two ranks. The share is the solve of one process on the same cores or GPU."""
    time, entries = ranks_times()[feature, rows]
    return Cost(time, whole_solve(feature, rows, device), entries)


@functools.cache
def ranks_times() -> dict[tuple[str, int], Any]:
    lines = mpiexec(2, [__file__, "--worker", *sys.argv[1:]]).splitlines()
    return {(feature, rows): rest for feature, rows, *rest in map(json.loads, lines)}


PARTS = {
    native: FEATURES,
    library: [*METHODS, "update", "float32"],
    petsc: ["classical", "aggregation", "air", "singular", "transpose", "update"],
    command: [*METHODS, "float32", "coo"],
    mpi: [*METHODS, "update", "float32"],
}
NEEDS = {petsc: "petsc4py", mpi: "mpi4py"}


def cell(cost: Cost, last: Cost | None) -> str:
    def factor(label: str, value: float) -> str:
        return "" if np.isnan(value) else f", {label} {value:.2f}{'!' * (value > LIMIT)}"

    growth = cost.seconds / cost.entries / (last.seconds / last.entries) if last else np.nan
    ratio = factor("ratio", cost.seconds / cost.share)
    return f"{1e3 * cost.seconds:.2f}{ratio}{factor('growth', growth)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--sizes", nargs="+", type=float, default=[5e3, 1e5, 1e6], help="rows")
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    sizes = [int(size) for size in given.sizes]
    if unknown := set(given.parts) - {part.__name__ for part in PARTS}:
        parser.error(f"unknown part {unknown.pop()}")
    for part, features in PARTS.items():
        features = [feature for feature in features if feature in given.features]
        if given.worker:
            for feature in features if part is mpi else ():
                for size in sizes:
                    on_a_rank(feature, size, given.device)
        elif given.parts and part.__name__ not in given.parts:
            continue
        elif not importlib.util.find_spec(NEEDS.get(part, "amg")):
            print(f"{part.__name__}: needs {NEEDS[part]}\n")
        else:
            print(f"{part.__name__}: {part.__doc__}\n", flush=True)
            rows = []
            for feature in features:
                costs = [part(feature, size, given.device) for size in sizes]
                rows.append([feature, *map(cell, costs, [None, *costs])])
            table(["feature", *(f"{size:,} rows" for size in sizes)], rows)


if __name__ == "__main__":
    main()
