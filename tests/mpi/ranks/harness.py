"""What the rank scripts share. Every rank draws the same whole problem and keeps its part."""

import fcntl
import sys
import time
import traceback
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI

import amg
from amg import levels
from amg.warp import cache

sys.path.append(str(Path(__file__).parents[2]))
from support import host, on

DEVICE = sys.argv[1]


@contextmanager
def _one_compiler(name, filename, make, entry=cache.entry):
    """There are more ranks than cores, so one compiles a kernel while the others sleep."""
    with open(cache.directory() / f"{filename}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with entry(name, filename, make) as path:
            yield path


def main(namespace):
    cache.entry = _one_compiler
    levels.ROWS_A_RANK = 500  # so that small systems have coarse levels on several ranks
    world, wanted, comms = MPI.COMM_WORLD, sys.argv[3:], []
    for split in sys.argv[2].split(","):
        ends = np.cumsum([int(size) for size in split.split("+")])
        comms.append(world.Split(int(np.searchsorted(ends, world.rank, side="right"))))
    if DEVICE == "cuda":
        import cupy

        cupy.cuda.Device(world.rank % cupy.cuda.runtime.getDeviceCount()).use()
    for name, check in list(namespace.items()):
        if name.startswith("check_") and (name[6:] in wanted or not wanted):
            start = time.perf_counter()
            for comm in comms:
                try:
                    check(comm)
                except BaseException:
                    print(f"rank {comm.rank} of {comm.size}:", traceback.format_exc(), flush=True)
                    time.sleep(0.5)  # or the launcher may end before it has passed that on
                    world.Abort(1)
            world.Barrier()
            if world.rank == 0:
                print(f"passed {name[6:]} in {time.perf_counter() - start:.1f} s", flush=True)


def merging_below(rows_a_rank):
    """Levels move onto fewer ranks by their rows alone, on a GPU too."""
    return mock.patch.multiple("amg.levels", ROWS_A_RANK=rows_a_rank, FOR_ONE_GPU=0)


def local(x):
    """An array or matrix as a user of the device under test holds it."""
    return on(DEVICE, x)


def part_of(n, comm, rng):
    """This rank's slice of a random partition, in which ranks are often empty."""
    cuts = np.sort(rng.choice([0, n, *rng.integers(0, n + 1, 2 * comm.size)], comm.size - 1))
    return slice(*map(int, [0, *cuts, n][comm.rank : comm.rank + 2]))


def distribute(A, comm, rng):
    rows, columns = part_of(A.shape[0], comm, rng), part_of(A.shape[1], comm, rng)
    owned = None if A.shape[0] == A.shape[1] else columns.stop - columns.start
    return amg.ParCSR(sp.csr_array(A)[rows], comm, owned_columns=owned, device=DEVICE)


def mine(A, x):
    return local(x[slice(*A.row_range)])


def whole(x, comm):
    return np.concatenate(comm.allgather(host(x)))


def solution_error(S, x, b, comm):
    return np.linalg.norm(b - S @ whole(x, comm)) / np.linalg.norm(b)


def random_values(rng, shape, dtype=np.float64):
    values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


def random_matrix(rng, m, n, dtype=np.float64, density=0.2):
    return sp.csr_array(random_values(rng, (m, n), dtype) * (rng.random((m, n)) < density))


def assert_close(found, expected):
    found, expected = (x.toarray() if sp.issparse(x) else x for x in (host(found), expected))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    tolerance = 200 * np.finfo(expected.dtype).eps * np.abs(expected).max(initial=1)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def assert_matrix(A, expected):
    """A `ParCSR` has these entries, in sorted rows."""
    gathered = A.gather()
    assert_close(gathered, expected)
    assert (A.shape, A.dtype, A.nnz) == (expected.shape, expected.dtype, gathered.nnz)
    rows = A.local_rows().tocoo()
    assert (np.diff(rows.row.astype(np.int64) * A.shape[1] + rows.col) > 0).all()
    assert A.shape[0] != A.shape[1] or A.row_range == A.column_range


@contextmanager
def raises_everywhere(comm, kind, words):
    try:
        yield
    except kind as error:
        message = str(error)
    else:
        raise AssertionError(f"no {kind.__name__} about {words!r}")
    assert words in message, message
    assert set(comm.allgather(message)) == {message}
