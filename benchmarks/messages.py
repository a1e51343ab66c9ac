"""What a rank sends in setup and in a cycle on 1, 8 and 27 ranks, and a model for 1000 GPUs.

    python benchmarks/messages.py [--write]

Each rank owns a cube of the 7-point Laplacian. `--write` puts the tables into docs/mpi.md.
"""

import argparse
import json
import math
import pickle
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from ranks import mpiexec

import amg

OPTIONS = {"coarsen": "pmis", "smoother": "chebyshev"}
GPUS, GPU_SIDE = 1000, 256
EXCHANGE, MESSAGE, HOP, BANDWIDTH = 30e-6, 2e-6, 5e-6, 12e9
"""Assumed seconds for a round of messages, a message and a hop of a reduction; bytes a second."""
KINDS = ("rounds", "messages", "bytes", "reductions")


def cube(side: int, comm: Any) -> amg.ParCSR:
    """The grid is numbered cube by cube, so that a rank's consecutive rows are a cube."""
    across = round(comm.size ** (1 / 3))
    corner = side * np.array(np.unravel_index(comm.rank, (across,) * 3))
    steps = np.concatenate([np.zeros((1, 3), int), np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    points = np.indices((side,) * 3).reshape(3, -1, 1).transpose(1, 2, 0) + corner + steps
    owners, places = points // side @ across ** np.arange(3)[::-1], points % side
    columns = owners * side**3 + places @ side ** np.arange(3)[::-1]
    columns[((points < 0) | (points >= across * side)).any(2)] = -1
    values = np.broadcast_to([6.0] + [-1.0] * 6, columns.shape)
    return amg.ParCSR.from_padded(columns, values, comm, drop_negative=True)


def listen(tally: Counter) -> None:
    from amg.sparse.channel import Channel
    from amg.sparse.mpi import MpiComm

    def before(owner: type, name: str, note: Any) -> None:
        method = getattr(owner, name)
        setattr(owner, name, lambda *arguments: note(*arguments) or method(*arguments))

    def sent(sizes: list[int]) -> None:
        tally.update(rounds=1, messages=len(sizes), bytes=sum(sizes))

    def delivered(comm: Any, outgoing: dict[int, Any], *_: Any) -> None:
        sent([len(pickle.dumps(item)) for rank, item in outgoing.items() if rank != comm.rank])

    before(
        Channel, "_post", lambda c: sent([(p.stop - p.start) * c._row for p in c._targets.values()])
    )
    before(MpiComm, "deliver", delivered)
    for collective in ("_begin", "allgather", "_count_failures"):
        before(MpiComm, collective, lambda *_: tally.update(reductions=1))


def measure(side: int) -> None:
    from mpi4py import MPI

    comm, tally = MPI.COMM_WORLD, Counter()
    A, b = cube(side, comm), np.random.default_rng(comm.rank).random(side**3)
    listen(tally)

    def taken() -> list[int]:
        counts = np.max(comm.allgather([tally[kind] for kind in KINDS]), 0).tolist()
        tally.clear()
        return counts

    M = amg.setup(A, **OPTIONS)
    record = {"setup": taken(), "rows": [level.rows for level in M.levels]}
    M @ b
    record["cycle"] = taken()
    steps: list[list[int]] = []
    result = M.solve(b, krylov="cg", callback=lambda _: steps.append([tally[k] for k in KINDS]))
    record["iterations"] = result.iterations
    record["CG step"] = np.max(comm.allgather(np.subtract(steps[2], steps[1])), 0).tolist()
    if comm.rank == 0:
        print(json.dumps(record))


def counts_table(records: dict[int, Any], side: int) -> list[str]:
    lines = [
        f"The most that any rank sends, with {side}³ rows a rank:",
        "",
        "| ranks | levels | iterations | part | rounds | messages | kB | reductions |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for ranks, record in records.items():
        for part in ("setup", "cycle", "CG step"):
            rounds, messages, size, reductions = record[part]
            lines.append(
                f"| {ranks} | {len(record['rows'])} | {record['iterations']} | {part} | {rounds} "
                f"| {messages} | {size / 1e3:,.0f} | {reductions} |"
            )
    return lines


def model_table(record: Any, side: int) -> list[str]:
    rows = record["rows"]
    shrinking = (rows[0] / rows[-1]) ** (1 / (len(rows) - 1))
    levels = round(len(rows) + math.log(GPUS * GPU_SIDE**3 / rows[0], shrinking))
    deeper, faces = (levels - 1) / (len(rows) - 1), (GPU_SIDE / side) ** 2
    lines = [
        f"Model for {GPUS} GPUs with {GPU_SIDE}³ rows each, on {levels} levels. It assumes "
        f"{EXCHANGE * 1e6:g} µs a round,",
        f"{MESSAGE * 1e6:g} µs a message, {BANDWIDTH / 1e9:g} GB/s and {HOP * 1e6:g} µs for each "
        f"of a reduction's log₂ {GPUS} hops:",
        "",
        "| part | rounds | messages | MB | reductions | ms of communication, without overlap |",
        "|---|---|---|---|---|---|",
    ]
    for part, reductions in (("setup", deeper), ("CG step", 1)):
        counts = np.array(record[part]) * [deeper, deeper, faces, reductions]
        seconds = counts @ [EXCHANGE, MESSAGE, 1 / BANDWIDTH, HOP * math.log2(GPUS)]
        cells = " | ".join(f"{count:,.0f}" for count in counts / [1, 1, 1e6, 1])
        lines.append(f"| {part} | {cells} | {seconds * 1e3:.1f} |")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=24, help="of a rank's cube")
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.worker:
        return measure(given.side)
    script = [__file__, "--worker", f"--side={given.side}"]
    patient = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "OPENBLAS_NUM_THREADS": "1"}
    records = {r: json.loads(mpiexec(r, script, **patient).splitlines()[-1]) for r in (1, 8, 27)}
    tables = {
        "counts": counts_table(records, given.side),
        "model": model_table(records[27], given.side),
    }
    page = Path(__file__).parent.parent / "docs" / "mpi.md"
    for name, lines in tables.items():
        print(text := "\n".join(lines) + "\n")
        if given.write:
            place = f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
            page.write_text(re.sub(place, text, page.read_text("utf-8"), count=1), "utf-8")


if __name__ == "__main__":
    main()
