"""Time, memory and bytes of a piece of work, on either device."""

import statistics
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import scipy.sparse as sp

from amg.sparse.csr import Csr
from amg.sparse.ell import Ell


def on_device(device: str, x: Any) -> Any:
    if device == "cpu":
        return x
    import cupy
    import cupyx.scipy.sparse

    if not sp.issparse(x):
        return cupy.asarray(x)
    arrays = tuple(cupy.asarray(array) for array in (x.data, x.indices, x.indptr))
    return cupyx.scipy.sparse.csr_matrix(arrays, shape=x.shape)


def _wait(device: str) -> None:
    if device != "cpu":
        import cupy

        cupy.cuda.Device().synchronize()


def seconds(work: Callable[[], Any], device: str) -> float:
    _wait(device)
    start = time.perf_counter()
    work()
    _wait(device)
    return time.perf_counter() - start


def warm(work: Callable[[], Any], device: str, repeats: int = 5) -> float:
    """The median time, after one run that does not count."""
    work()
    return statistics.median(seconds(work, device) for _ in range(repeats))


def table(headings: list[str], rows: list[list[str]]) -> None:
    for cells in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def peak_bytes(work: Callable[[], Any], device: str) -> int:
    """The most bytes that are allocated at once, beyond what was before; touched or not."""
    if device == "cpu":
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak
    import cupy

    pool = cupy.get_default_memory_pool()
    levels = [pool.used_bytes()]

    def allocate(size: int) -> Any:
        memory = pool.malloc(size)
        levels.append(pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        work()
    return max(levels) - levels[0]


def stored_bytes(form: Csr | Ell) -> int:
    """What a pass over a matrix in this form has to read."""
    if isinstance(form, Csr):
        return form.nnz * (4 + form.vals.itemsize) + 4 * form.n_rows
    planes = sum(plane.data.nbytes for plane in (form.cols, form.vals))
    return planes + (form.n_rows if form.cols.ids is not None else 0)


def _cycle_bytes(M: Any) -> int:
    total = 0
    for level, stage in zip(M.levels, M._multigrid.forward.cycle.stages, strict=True):
        if stage.P:
            sweeps, smoother = sum(level.options.sweeps), stage.smoother
            each = stored_bytes(smoother.A.owned) if hasattr(smoother, "A") else 8 * level.nnz
            total += sweeps * (each + 12 * level.rows) + 12 * level.rows
            total += stored_bytes(stage.P.owned) + stored_bytes(stage.R.owned)
    return total


def floors(M: Any, result: Any) -> dict[str, float]:
    """The bytes of each phase if it read its input and wrote its output once: in setup as CSR of
    12 bytes an entry, in the solve as stored."""
    levels, side = M._multigrid.levels, M._multigrid.forward
    found: dict[str, float] = defaultdict(float)
    found["checks"] = found["survey"] = 12 * levels[0].A.nnz
    for level, below in zip(levels, levels[1:], strict=False):  # noqa: RUF007
        A, P, coarse = level.A.nnz, level.P.nnz, below.A.nnz
        found["strength"] += 12 * A
        found["splitting"] += 4 * A
        found["interpolation"] += 12 * (A + P)
        found["transpose"] += 24 * P
        found["galerkin"] += 12 * (A + 2 * P + coarse)
        found["dropping"] += 24 * coarse * bool(level.options.drop_tolerance)
        found["storage"] += 16 * (A * bool(level.depth) + 2 * P)
    cycles = result.iterations * (2 if result.krylov == "bicgstab" else 1)
    found["solve"] = cycles * (_cycle_bytes(M) + stored_bytes(side.A.owned) + 80 * M.shape[0])
    return dict(found)
