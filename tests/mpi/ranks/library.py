"""`ParCSR` against SciPy and dense arithmetic, over random partitions."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from harness import (
    DEVICE,
    assert_close,
    assert_matrix,
    distribute,
    host,
    local,
    main,
    mine,
    part_of,
    random_matrix,
    random_values,
    whole,
)

import amg
from amg.io.hypre import read_hypre

DTYPES = (np.float64, np.float32, np.complex128, np.complex64)


def cases(count, dtypes=DTYPES):
    """Sizes are tiny now and then, and equal now and then."""
    if os.environ.get("ONLY_FLOAT64"):  # each type has its own kernels to compile
        dtypes = (np.float64,)
    for seed in range(count):
        rng = np.random.default_rng(seed)
        yield (
            rng,
            dtypes[seed % len(dtypes)],
            [int(n) for n in rng.choice([0, 2, 19, 19, 30, 41], 4)],
        )


def check_rows_and_scatter(comm):
    for rng, dtype, (m, n, *_) in cases(8):
        S, root = random_matrix(rng, m, n, dtype), int(rng.integers(comm.size))
        rows = part_of(m, comm, rng)
        assert_matrix(amg.ParCSR(S[rows], comm, device=DEVICE), S)
        arrays = S[rows].data, S[rows].indices.astype(np.int64), S[rows].indptr
        A = amg.ParCSR(tuple(map(local, arrays)), comm, n_columns=n)
        assert_matrix(A, S)
        assert A.device.startswith(DEVICE)
        given, owned = S.tocoo() if comm.rank == root else None, rows.stop - rows.start
        A = amg.ParCSR.scatter(given, comm, root, owned_rows=owned, device=DEVICE)
        assert A.row_range == (rows.start, rows.stop)
        assert_matrix(A, S)
        if (gathered := A.gather(root)) is not None:
            assert_close(gathered, S)
        assert (gathered is None) == (comm.rank != root)


def check_the_callers_arrays_are_neither_kept_nor_changed(comm):
    S = amg.gallery.poisson5(5)
    rows = S[25 * comm.rank // comm.size : 25 * (comm.rank + 1) // comm.size]
    given = local(rows.copy())
    A = amg.ParCSR(given, comm)
    assert np.array_equal(host(given.indices), rows.indices)
    given.data[:], given.indices[:], given.indptr[:] = 0, 0, 0
    assert_matrix(A, S)


def check_triplets(comm):
    for rng, dtype, (m, n, *_) in cases(6, (np.float64, np.complex64)):
        m, n, count = m + 1, n + 1, 300
        i, j = rng.integers(0, m, count), rng.integers(-2, n, count)
        values = rng.integers(-2, 3, count).astype(dtype)
        part, kept = part_of(count, comm, rng), j >= 0
        expected = sp.coo_array((values[kept], (i[kept], j[kept])), (m, n)).tocsr()
        given = [local(array[part]) for array in (i, j, values)]
        if part.start == part.stop:
            given = [[], [], []]
        options = {"drop_negative": True, "device": DEVICE}
        A = amg.ParCSR.from_coo(*given, (m, n), comm, **options)
        assert_matrix(A, expected)
        assert A.nnz == expected.nnz
        A = amg.ParCSR.from_coo(*given, (m, n), comm, drop_zeros=True, **options)
        assert_matrix(A, expected)
        assert A.nnz == np.count_nonzero(expected.data)


def check_padded_rows(comm):
    for rng, _, (m, n, *_) in cases(4):
        columns, values = rng.integers(-2, n + 1, (m, 5)), rng.integers(-1, 3, (m, 5))
        expected = np.zeros((m, n + 3))
        np.add.at(expected, (np.arange(m)[:, None], columns), values)
        rows = part_of(m, comm, rng)
        given = local(columns[rows]), local(values[rows])
        A = amg.ParCSR.from_padded(
            *given, comm, n_columns=n + 1, drop_negative=True, drop_zeros=True
        )
        assert_matrix(A, expected[:, :-2])
        assert A.nnz == np.count_nonzero(expected[:, :-2])


def check_products_with_vectors(comm):
    for rng, dtype, (m, n, *_) in cases(12):
        S = random_matrix(rng, m, n, dtype)
        A = distribute(S, comm, rng)
        mixed = [((), np.complex128), ((9,), np.float32)] if dtype is np.float64 else []
        for tail, kind in [((), dtype), *mixed]:
            x, b = random_values(rng, (n, *tail), kind), random_values(rng, (m, *tail), kind)
            my_x = local(x[slice(*A.column_range)])
            y = A @ my_x
            assert type(y) is type(my_x)
            assert_close(whole(y, comm), S @ x)
            assert_close(whole(A.residual(my_x, mine(A, b)), comm), b - S @ x)


def check_ghost_values_and_blocks(comm):
    for rng, dtype, (m, n, *_) in cases(8):
        S = random_matrix(rng, m, n, dtype)
        A = distribute(S, comm, rng)
        rows, columns = S[slice(*A.row_range)], slice(*A.column_range)
        ghosts = np.setdiff1d(rows.indices, np.arange(n)[columns])
        assert np.array_equal(A.ghost_columns, ghosts)
        assert_close(A.owned_block(), rows.toarray()[:, columns])
        assert_close(A.ghost_block(), rows.toarray()[:, ghosts])
        assert_close(whole(A.row_sums(), comm), S.toarray().sum(1))
        assert_close(whole(A.diagonal(), comm), S.toarray().diagonal())
        for kind, tail in [(bool, ()), (np.int16, (3,)), (np.complex128, ()), ("U3", (2, 2))]:
            x = rng.integers(0, 3, (n, *tail)).astype(kind)
            found = host(A.ghost_values(x[columns] if kind == "U3" else local(x[columns])))
            assert found.dtype == x.dtype and np.array_equal(found, x[ghosts])


def check_transposes_and_products(comm):
    for rng, dtype, (k, m, n, last) in cases(16):
        factors = [random_matrix(rng, *shape, dtype) for shape in ((k, m), (m, n), (n, last))]
        (R, A, P), (r, a, p) = (distribute(S, comm, rng) for S in factors), factors
        assert_matrix(A.T, a.T)
        assert_matrix(A.transpose(conjugate=True), a.conj().T)
        assert_matrix(R @ A, r @ a)
        assert_matrix(A @ A.T, a @ a.T)
        assert_matrix(amg.rap(R, A, P), r @ a @ p)


def check_products_of_mixed_types(comm):
    rng = np.random.default_rng(0)
    a, b = random_matrix(rng, 20, 30, np.complex64), random_matrix(rng, 30, 20)
    assert_matrix(distribute(a, comm, rng) @ distribute(b, comm, rng), a @ b)
    assert_close(amg.rap(local(a), local(b), local(a)), a @ b @ a)


def check_the_row_hook(comm):
    for rng, dtype, (m, n, k, _) in cases(8, (np.float64, np.complex64, np.float32)):
        a, b = random_matrix(rng, m, n, dtype), random_matrix(rng, n, k + 4, dtype)
        A, B, full = distribute(a, comm, rng), distribute(b, comm, rng), (a @ b).toarray()
        sizes = np.abs(full)
        assert_matrix(A.matmul(B, threshold=0.5), full * (sizes >= 0.5))
        large = sizes >= 0.3 * sizes.max(1, keepdims=True)
        assert_matrix(A.matmul(B, trunc_factor=0.3), full * large)
        kept = full * (sizes >= np.sort(sizes)[:, -3:-2]) * (sizes >= 0.2)
        assert_matrix(A.matmul(B, max_elements=3, threshold=0.2), kept)
        A, B, full = distribute(abs(a), comm, rng), distribute(abs(b), comm, rng), abs(a) @ abs(b)
        C = A.matmul(B, max_elements=2, threshold=1e-9, rescale=True)
        assert np.diff(C.gather().indptr).max(initial=0) <= 2
        assert_close(whole(C.row_sums(), comm), full.toarray().sum(1))


def check_columns_past_int32(comm):
    owned = 2**31 - 2**22
    columns = np.arange(comm.size) * owned + owned - 1
    row = np.arange(1.0, comm.size + 1), columns, np.array([0, comm.size])
    A = amg.ParCSR(tuple(map(local, row)), comm, n_columns=owned * comm.size)
    assert np.array_equal(A.gather().indices, np.tile(columns, comm.size))
    assert np.array_equal(A.ghost_columns, np.delete(columns, comm.rank))


def check_dump(comm):
    rng = np.random.default_rng(1)
    S = random_matrix(rng, 30, 20)
    folder = comm.bcast(tempfile.mkdtemp() if comm.rank == 0 else None)
    distribute(S, comm, rng).dump(f"{folder}/A")
    A = distribute(S * (1 + 2j), comm, rng)
    A.dump(f"{folder}/C")
    if (rows := A.local_rows()).nnz:
        table = np.loadtxt(f"{folder}/C.{comm.rank:05}", skiprows=1, ndmin=2)
        assert np.array_equal(table[:, 2] + 1j * table[:, 3], rows.data)
    comm.Barrier()
    if comm.rank == 0:
        assert (read_hypre(Path(folder, "A")) != S).nnz == 0
        assert (read_hypre(Path(folder, "C")) != S * (1 + 2j)).nnz == 0
        shutil.rmtree(folder)


def check_the_gallery(comm):
    for name in amg.gallery.CASES:
        S, b, _ = amg.gallery.load(name, 4)
        A, my_b, case = amg.gallery.load_distributed(name, 4, comm, DEVICE)
        assert_matrix(A, S)
        assert np.array_equal(whole(my_b, comm), b)
        assert A.row_range[0] % case.unknowns_per_node == 0


main(globals())
