"""Two ranks of one thread against one rank of two threads, on the CPU suite's large systems.

    python benchmarks/ranks.py [system ...] [--size N]

A time runs from the rows in SciPy's form to the solution. The two ways take turns, so that a busy
machine slows both alike, and the warm turn with the median ratio is shown.
The exit status is 1 if two ranks take more than 1.25 times as long on any system.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import amg

TARGET = 1.25
LARGE = [name for name in amg.gallery.CASES if not name.endswith("-small")]


def mpiexec(ranks: int, arguments: list[str], **environment: str) -> str:
    """What a Python script prints when it runs on so many ranks."""
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [launcher, "-n", str(ranks), sys.executable, "-m", "mpi4py", *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def measure(name: str, size: int | None, repeats: int) -> None:
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    A, b, case = amg.gallery.load_distributed(name, size or "cpu", comm)
    rows, whole = A.local_rows(), amg.gallery.load(name, size or "cpu") if comm.rank == 0 else None
    rows.indices, rows.indptr = (x.astype("int32") for x in (rows.indices, rows.indptr))  # as whole
    options = {"block_size": case.unknowns_per_node} if case.unknowns_per_node > 1 else {}

    def run(matrix: Callable[[], Any], b: Any, threads: int) -> tuple[float, float, int]:
        os.environ["AMG_NUM_THREADS"] = str(threads)
        start = time.perf_counter()
        M = amg.setup(matrix(), **options)
        middle = time.perf_counter()
        iterations = M.solve(b).iterations
        return time.perf_counter() - start, middle - start, iterations

    alone, together = [], []
    for _ in range(1 + repeats):
        if whole:
            alone.append(run(lambda: whole[0], whole[1], 2))
        arrived = comm.Ibarrier()
        while not arrived.Test():
            time.sleep(0.02)  # a plain barrier would spin on the second thread's core
        comm.Barrier()
        together.append(comm.allreduce(run(lambda: amg.ParCSR(rows, comm), b, 1), max))
    if whole:
        turns = sorted(zip(alone[1:], together[1:], strict=True), key=lambda t: t[1][0] / t[0][0])
        print(json.dumps(turns[len(turns) // 2]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("systems", nargs="*", default=LARGE)
    parser.add_argument("--size", type=int, default=0, help="grid points a side")
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.worker:
        measure(given.systems[0], given.size, given.repeats)
        return 0
    print("Seconds: setup + solve (iterations)\n")
    print("| system | 1 rank, 2 threads | 2 ranks, 1 thread | ratio |\n|---|---|---|---|")
    worst = 0.0
    for name in given.systems:
        script = [__file__, name, "--worker", f"--size={given.size}", f"--repeats={given.repeats}"]
        runs = json.loads(mpiexec(2, script).splitlines()[-1])
        cells = [f"{setup:.2f} + {total - setup:.2f} ({steps})" for total, setup, steps in runs]
        worst = max(worst, ratio := runs[1][0] / runs[0][0])
        print(f"| {name} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
