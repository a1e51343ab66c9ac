"""The cost of single features, on either device.

    python benchmarks/features.py [--device cuda] [part ...]

The parts are the functions of this file; without a name all run. Times are warm medians in ms.
"""

import argparse
import functools
import time
from typing import Any

import numpy as np
import peers
import scipy.sparse.linalg
from measures import on_device, seconds, stored_bytes, table, warm

import amg
from amg.warp import Program, empty, timed_phases, zeros


@functools.cache
def system(name: str, device: str, n: int = 0) -> tuple[Any, Any, dict[str, int]]:
    A, b, case = amg.gallery.load(name, n or ("cpu" if device == "cpu" else "gpu"))
    return on_device(device, A), on_device(device, b), {"block_size": case.unknowns_per_node}


def ms(time: float) -> str:
    return f"{1e3 * time:.1f}"


def interpolation(device: str) -> None:
    """P of the finest level, without truncation."""
    kinds, rows = ["direct", "direct-bamg", "one-point", "ext+e"], []
    for name in ("poisson7", "poisson27", "elasticity"):
        A, _, options = system(name, device)
        rows.append([name])
        for kind in kinds:
            times = []
            for _ in range(4):
                with timed_phases() as phases:
                    amg.setup(
                        A, interp=kind, coarsen="pmis", max_levels=2, max_elements=0, **options
                    )
                times.append(phases["interpolation"])
            rows[-1].append(ms(min(times)))
    table(["system", *kinds], rows)


def bandwidth(device: str) -> None:
    """A float32 sweep and a float64 residual on the finest level, by the bytes that they move."""
    copy, rows = peers.copy_bandwidth(device), []
    for name in ("poisson7", "poisson27", "reservoir", "convection", "tetrahedra"):
        A, _, options = system(name, device)
        M = amg.setup(A, smoother="chebyshev", **options)
        side, n = M._multigrid.forward, A.shape[0]
        rows.append([name])
        with M._device.active():
            for operator, dtype in ((side.cycle.stages[0].smoother.A, "f"), (side.A, "d")):
                x, b, y = zeros(n, dtype) + 0.5, zeros(n, dtype) + 1, empty(n, dtype)
                passes = functools.partial(operator.apply, y, x, b, alpha=1.0, gamma=-1.0)
                time = (
                    warm(Program(lambda passes=passes: [passes() for _ in range(20)]), device) / 20
                )
                size = stored_bytes(operator.owned) + 3 * x.nbytes
                rows[-1] += [f"{size / n:.0f}", f"{1e3 * time:.3f}", f"{size / time / copy:.0%}"]
    each = ["bytes a row", "ms", "of copy"]
    table(["system", *(f"{kind} {x}" for kind in ("sweep", "residual") for x in each)], rows)


def scaling(device: str) -> None:
    """Eight times the unknowns."""
    rows = []
    for name in ("poisson7", "reservoir"):
        case = amg.gallery.CASES[name]
        n = case.cpu if device == "cpu" else case.gpu
        problems = [system(name, device, size)[:2] for size in (n // 2, 0)]
        small, large = (warm(functools.partial(amg.solve, *p), device) for p in problems)
        rows.append([name, ms(small), ms(large), f"{large / small:.1f}"])
    table(["system", "an eighth", "full size", "ratio"], rows)


def update(device: str) -> None:
    """`M.update` against `amg.setup`."""
    rows = []
    for name in amg.gallery.CASES:
        A, _, options = system(name, device)
        setup = warm(functools.partial(amg.setup, A, **options), device)
        again = warm(functools.partial(amg.setup(A, **options).update, A), device)
        rows.append([name, ms(setup), ms(again), f"{setup / again:.1f}"])
    table(["system", "setup", "update", "ratio"], rows)


def time_loop(device: str) -> None:
    """50 implicit Euler steps of diffusion whose coefficient drifts from one field to another."""
    n = 48 if device == "cpu" else 128
    first, last = (on_device(device, amg.gallery.reservoir(n, seed)) for seed in (1, 2))
    A, rows = first.copy(), []
    diagonal = on_device(device, amg.gallery.poisson7(n).data > 0)

    def run(reuse: bool) -> tuple[float, int]:
        x, M, steps = on_device(device, np.ones(n**3)), None, 0
        start = time.perf_counter()
        for share in np.linspace(0, 0.05, 50):
            A.data[:] = 100 * ((1 - share) * first.data + share * last.data) + diagonal
            if M is None or not reuse:
                M = amg.setup(A)
            else:
                M.update(A)
            result = M.solve(x, x)
            x, steps = result.x, steps + result.iterations
        return time.perf_counter() - start, steps

    for label, reuse in (("setup each step", False), ("update", True)):
        total, steps = min(run(reuse) for _ in range(2))
        rows.append([label, ms(total), str(steps)])
    table([f"{n**3:,} unknowns", "ms", "iterations"], rows)


def columns(device: str) -> None:
    """Eight right-hand sides against one, on a hierarchy that is set up."""
    rows = []
    for name in ("poisson7", "poisson27", "reservoir", "convection", "elasticity"):
        A, b, options = system(name, device)
        B = on_device(device, np.random.default_rng(1).random((b.size, 8)))
        M = amg.setup(A, **options)
        one, eight = (warm(functools.partial(M.solve, rhs), device, 3) for rhs in (b, B))
        rows.append([name, ms(one), ms(eight), f"{eight / one:.1f}"])
    table(["system", "one", "eight", "ratio"], rows)


def outer_cg(device: str) -> None:
    """SciPy's or CuPy's cg around M: the time of a step, and of what it is made of."""
    library = scipy.sparse.linalg
    if device != "cpu":
        import cupyx.scipy.sparse.linalg as library  # type: ignore[no-redef]
    rows = []
    for n in (20, 46, 100) if device == "cpu" else (46, 100, 216):
        A, b, _ = system("reservoir", device, n)
        M, steps = amg.setup(A), list[Any]()
        library.cg(A, b, rtol=1e-8, M=M, callback=lambda _, steps=steps: steps.append(0))
        theirs = warm(functools.partial(library.cg, A, b, rtol=1e-8, M=M), device) / len(steps)
        ours = warm(functools.partial(M.solve, b), device) / M.solve(b).iterations
        bare = functools.partial(library.cg, A, b, rtol=0, maxiter=20)
        parts = (
            warm(bare, device) / 20,
            min(seconds(lambda M=M, b=b: M @ b, device) for _ in range(9)),
        )
        times = [f"{1e3 * t:.2f}" for t in (ours, theirs, *parts)]
        rows.append([f"{n**3:,}", *times, f"{theirs / ours:.2f}"])
    table(["rows", "our cg", "their cg", "their cg without M", "M @ r", "ratio"], rows)


PARTS = [interpolation, bandwidth, scaling, update, time_loop, columns, outer_cg]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    given = parser.parse_args()
    for part in PARTS:
        if part.__name__ in given.parts or not given.parts:
            print(f"{part.__name__}: {part.__doc__}\n")
            part(given.device)
