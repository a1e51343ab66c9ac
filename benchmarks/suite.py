"""The nine systems with default options, beside the tuned peers.

    python benchmarks/suite.py [--device cuda] [--petsc PYTHON] [--json FILE] [system ...]

Timed is the whole of a warm `amg.solve(A, b, rtol=1e-8, block_size=...)`, with A and b in the
memory of the device; the median of the repeats counts. The peers' times on an H100 are recorded
ones. On the CPU, PyAMG runs if it is installed, and tuned BoomerAMG on two ranks if this Python,
or the one given with --petsc, has petsc4py. It and we take turns, so that a busy machine slows both
alike, and the median of the turns counts.
"""

import argparse
import functools
import importlib.util
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import peers
from measures import floors, on_device, peak_bytes, table, warm

import amg
from amg.warp import timed_phases

KRYLOV_VECTORS = {"cg": 4, "bicgstab": 7}


def measure(name: str, A: Any, b: Any, device: str, repeats: int) -> dict[str, Any]:
    options = {"block_size": amg.gallery.CASES[name].unknowns_per_node}
    size = A.data.nbytes + A.indices.nbytes + A.indptr.nbytes
    dA, db = on_device(device, A), on_device(device, b)

    def solve() -> amg.Result:
        return amg.solve(dA, db, rtol=1e-8, **options)

    result = solve()
    x = result.x if device == "cpu" else result.x.get()
    total = warm(solve, device, repeats)
    runs = []
    for _ in range(3):
        with timed_phases() as phases:
            solve()
        runs.append(phases)
    phases = {phase: min(run[phase] for run in runs) for phase in runs[0]}
    vectors = KRYLOV_VECTORS.get(result.krylov, 0) * b.nbytes
    return {
        "rows": A.shape[0],
        "total": total,
        "iterations": result.iterations,
        "krylov": result.krylov,
        "residual": float(np.linalg.norm(b - A @ x) / np.linalg.norm(b)),
        "memory": (peak_bytes(solve, device) - vectors) / size,
        "phases": phases,
        "floors": floors(amg.setup(dA, **options), result),
    }


def on_cpu(name: str, A: Any, b: Any, case: Any, given: Any) -> dict[str, Any]:
    """Our total and the peers' times."""
    found = {"peers": {}}
    if given.petsc or importlib.util.find_spec("petsc4py"):
        solve = functools.partial(amg.solve, A, b, rtol=1e-8, block_size=case.unknowns_per_node)
        turns = [
            (warm(solve, "cpu", 3), peers.boomeramg(name, A, b, case, given.petsc))
            for _ in range(given.turns)
        ]
        found["total"], found["peers"]["BoomerAMG, tuned"] = np.median(turns, axis=0).tolist()
    if not given.no_pyamg and importlib.util.find_spec("pyamg"):
        found["peers"]["PyAMG"] = peers.pyamg(A, b, case)
        time.sleep(0.5)  # BLAS threads spin for a while
    return found


def report(found: dict[str, dict[str, Any]], bandwidth: float) -> None:
    names = list(dict.fromkeys(peer for run in found.values() for peer in run["peers"]))
    rows = []
    for name, run in found.items():
        solve = run["phases"]["solve"]
        times = [f"{1e3 * t:.1f}" for t in (run["total"], run["total"] - solve, solve)]
        ratios = [f"{1e3 * (t := run['peers'][p]):.1f} ({t / run['total']:.2f}x)" for p in names]
        quality = [str(run["iterations"]), f"{run['residual']:.0e}", f"{run['memory']:.1f}"]
        rows.append([name, f"{run['rows']:,}", *times, *quality, *ratios])
    logs = [[math.log(run["peers"][p] / run["total"]) for run in found.values()] for p in names]
    rows.append(["geometric mean", *[""] * 7, *(f"{math.exp(np.mean(x)):.2f}x" for x in logs)])
    print("Milliseconds. Memory is the peak, less the Krylov vectors, over A's CSR bytes.\n")
    ours = ["system", "rows", "total", "setup", "solve", "steps", "residual", "memory"]
    table([*ours, *names], rows)
    print(f"Phases, each with its floor: its least bytes at {bandwidth / 1e9:,.0f} GB/s.\n")
    phases = list(next(iter(found.values()))["floors"])
    rows = [
        [name]
        + [
            f"{1e3 * run['phases'].get(p, 0):.1f} / {1e3 * run['floors'][p] / bandwidth:.1f}"
            for p in phases
        ]
        for name, run in found.items()
    ]
    table(["system", *phases], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("systems", nargs="*", default=list(amg.gallery.CASES))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--turns", type=int, default=5, help="with BoomerAMG, of three runs each")
    parser.add_argument("--petsc", type=Path, help="a Python that has petsc4py with hypre")
    parser.add_argument("--no-pyamg", action="store_true", help="leave out the slowest peer")
    parser.add_argument("--json", type=Path, help="a file for all the figures")
    given = parser.parse_args()
    size = "cpu" if given.device == "cpu" else "gpu"
    with ThreadPoolExecutor() as pool:
        systems = list(pool.map(lambda name: amg.gallery.load(name, size), given.systems))
    found = {}
    for name, (A, b, case) in zip(given.systems, systems, strict=True):
        found[name] = run = measure(name, A, b, given.device, given.repeats)
        if given.device == "cuda":
            run["peers"] = peers.recorded(name)
        else:
            run |= on_cpu(name, A, b, case, given)
    report(found, peers.copy_bandwidth(given.device))
    if given.json:
        given.json.write_text(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
