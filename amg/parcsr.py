"""A sparse matrix whose rows are spread over MPI ranks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse

from amg import products
from amg.sparse import algebra, dealing, rowwise
from amg.sparse.canonical import to_library, values_of, without_zeros
from amg.sparse.comm import Comm, collective_property, wrap
from amg.sparse.dealing import count
from amg.sparse.global_rows import GlobalRows
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.sparse.selection import submatrix
from amg.warp import Array, Device, select


def rank_device(name: Any, array: Any, comm: Comm) -> Device:
    """This rank's card, or its share of the node's cores."""
    with comm.agreeing() as agreement:
        device = select(name, array, comm.place, comm.share)
        agreement.same["the device"] = device.name.partition(":")[0]
    return device


class ParCSR:
    """Each rank holds consecutive rows, in the order of the ranks. The matrix never changes.

    `rows` are this rank's, with global columns: a SciPy or CuPy matrix, or the arrays
    `(data, indices, indptr)`, which are square over all ranks unless `n_columns` is given.
    `comm` is an mpi4py communicator, or None for one process. Vectors are local arrays.
    """

    __array_ufunc__ = None
    _matrix: Matrix

    def __init__(
        self,
        rows: Any,
        comm: Any,
        *,
        n_columns: int | None = None,
        owned_columns: int | None = None,
        device: str | None = None,
    ) -> None:
        with wrap(comm).agreeing():
            values = rows[0] if isinstance(rows, tuple) and rows else values_of(rows)
        with self._building(comm, device, values) as ranks:
            arrays, width = dealing.own_rows(rows, n_columns)
            partition = Partition.of(arrays[0].size - 1, ranks)
            self._matrix = dealing.assembled(arrays, partition, width, owned_columns)

    @contextmanager
    def _building(self, comm: Any, device: Any, values: Any) -> Iterator[Comm]:
        ranks = wrap(comm)
        self._device, self.comm = rank_device(device, values, ranks), comm
        with ranks.guarded(), self._device.active():
            yield ranks
            _ = self._matrix.nnz

    @contextmanager
    def _collective(self, *others: Any) -> Iterator[Matrix]:
        with self._matrix.comm.guarded(), self._device.active():
            for other in others:
                if not isinstance(other, ParCSR):
                    raise TypeError(f"a factor must be a ParCSR, not {type(other).__name__}")
                if other._matrix.comm is not self._matrix.comm:
                    raise ValueError("the factors must be on one communicator")
                if other.device != self.device:
                    raise ValueError(f"the factors are on {self.device} and on {other.device}")
            yield self._matrix

    @classmethod
    def _of(cls, matrix: Matrix, device: Device, comm: Any) -> ParCSR:
        A = cls.__new__(cls)
        A._matrix, A._device, A.comm = matrix, device, comm
        _ = matrix.nnz  # counted now, so that one rank may ask alone
        return A

    @classmethod
    def scatter(
        cls,
        A: Any,
        comm: Any,
        root: int = 0,
        *,
        owned_rows: int | None = None,
        owned_columns: int | None = None,
        device: str | None = None,
    ) -> ParCSR:
        """Deal out the matrix that rank `root` gives; the others' `A` is not looked at.

        Rows are shared evenly unless every rank says how many it wants.
        """
        self, ranks = cls.__new__(cls), wrap(comm)
        _check_root(root, ranks)
        with ranks.agreeing():
            mine = values_of(A) if ranks.rank == root else None
        if device is None and ranks.max(int(hasattr(mine, "__cuda_array_interface__"))):
            device = "cuda"
        with self._building(comm, device, mine):
            whole, shape = dealing.whole_rows(A) if ranks.rank == root else (None, None)
            shape = ranks.allgather(shape)[root]
            rows = Partition.chosen(shape[0], owned_rows, ranks, "owned_rows")
            arrays = dealing.dealt_rows(whole, rows, root)
            self._matrix = dealing.assembled(arrays, rows, shape[1], owned_columns)
        return self

    @classmethod
    def from_coo(
        cls,
        rows: Any,
        columns: Any,
        values: Any,
        shape: tuple[int, int],
        comm: Any,
        *,
        owned_rows: int | None = None,
        owned_columns: int | None = None,
        drop_negative: bool = False,
        drop_zeros: bool = False,
        device: str | None = None,
    ) -> ParCSR:
        """From triplets in global numbers, given on any ranks. Duplicates are summed."""
        self = cls.__new__(cls)
        with self._building(comm, device, values) as ranks:
            with ranks.agreeing() as agreement:
                if not isinstance(shape, tuple | list) or len(shape) != 2:
                    raise TypeError(f"shape must be a pair of whole numbers, not {shape!r}")
                shape = agreement.same["shape"] = count(shape[0], "shape"), count(shape[1], "shape")
                given = dealing.triplets(rows, columns, values, shape, drop_negative, drop_zeros)
                agreement.dtype = given[2].dtype if given[2].size else None
            partition = Partition.chosen(shape[0], owned_rows, ranks, "owned_rows")
            dtype = given[2].dtype if agreement.dtype is None else agreement.dtype
            arrays = dealing.triplet_rows(*given, partition, dtype)
            self._keep(dealing.assembled(arrays, partition, shape[1], owned_columns), drop_zeros)
        return self

    @classmethod
    def from_padded(
        cls,
        columns: Any,
        values: Any,
        comm: Any,
        *,
        n_columns: int | None = None,
        owned_columns: int | None = None,
        drop_negative: bool = False,
        drop_zeros: bool = False,
        device: str | None = None,
    ) -> ParCSR:
        """From two arrays shaped (this rank's rows, entries a row). Duplicates are summed."""
        self = cls.__new__(cls)
        with self._building(comm, device, values) as ranks:
            arrays = dealing.padded_rows(columns, values, drop_negative, drop_zeros)
            rows = Partition.of(arrays[0].size - 1, ranks)
            self._keep(dealing.assembled(arrays, rows, n_columns, owned_columns), drop_zeros)
        return self

    def _keep(self, A: Matrix, drop_zeros: bool) -> None:
        self._matrix = A.holding(without_zeros(A.local)).without_idle_ghosts() if drop_zeros else A

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.rows.total, self._matrix.columns.total

    @property
    def dtype(self) -> np.dtype:
        return self._matrix.dtype

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def nnz(self) -> int:
        """The stored entries on all ranks."""
        return self._matrix.nnz

    @property
    def row_range(self) -> tuple[int, int]:
        """This rank's first row, and the one after its last."""
        return self._matrix.rows.first, self._matrix.rows.last

    @property
    def column_range(self) -> tuple[int, int]:
        """The same for the columns, and so for this rank's part of x in `A @ x`."""
        return self._matrix.columns.first, self._matrix.columns.last

    @property
    def ghost_columns(self) -> np.ndarray:
        """The sorted columns of this rank's rows that other ranks own."""
        return self._matrix.ghosts.copy()

    def __repr__(self) -> str:
        return (
            f"<ParCSR {self.shape[0]} by {self.shape[1]}, {self.nnz} entries of {self.dtype}, "
            f"on {self._matrix.comm.size} rank(s) and {self.device}>"
        )

    @collective_property
    def _times(self) -> products.VectorProducts:
        return products.VectorProducts(self._matrix)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, ParCSR):
            return self.matmul(other)
        with self._collective():
            return self._times(other)

    def residual(self, x: Any, b: Any) -> Any:
        """b - A x in one pass."""
        with self._collective():
            if b is None:
                raise TypeError("b must be an array, not None")
            return self._times(x, b)

    def ghost_values(self, x: Any) -> Any:
        """The rows of x, of any dtype, that other ranks hold for `ghost_columns`."""
        with self._collective() as A:
            return products.ghost_values(A, x)

    def matmul(
        self,
        B: ParCSR,
        *,
        threshold: float = 0.0,
        trunc_factor: float = 0.0,
        max_elements: int = 0,
        rescale: bool = False,
    ) -> ParCSR:
        """A B, each row filtered before it is stored.

        Entries below `threshold`, or below `trunc_factor` times the row's largest, go. Of the rest
        the `max_elements` largest stay (0: all). `rescale` restores the row's sum.
        """
        with self._collective(B) as A:
            C = products.product(A, B._matrix, threshold, trunc_factor, max_elements, rescale)
            return self._of(C, self._device, self.comm)

    def transpose(self, conjugate: bool = False) -> ParCSR:
        with self._collective() as A:
            with A.comm.agreeing() as agreement:
                agreement.same["conjugate"] = bool(conjugate)
            T = products.finished(algebra.transpose(A, bool(conjugate)))
            return self._of(T, self._device, self.comm)

    @property
    def T(self) -> ParCSR:
        return self.transpose()

    def diagonal(self) -> Array:
        """This rank's part of the diagonal, on the matrix's device."""
        with self._device.active():
            return rowwise.diagonal(self._matrix)

    def row_sums(self) -> Array:
        with self._device.active():
            return rowwise.row_sums(self._matrix)

    def owned_block(self) -> Any:
        """This rank's rows in its own columns, as SciPy's or CuPy's CSR."""
        with self._device.active():
            return to_library(submatrix(self._matrix.local, last=self._matrix.columns.owned))

    def ghost_block(self) -> Any:
        """This rank's rows in `ghost_columns`."""
        with self._device.active():
            return to_library(submatrix(self._matrix.local, first=self._matrix.columns.owned))

    def local_rows(self) -> scipy.sparse.csr_array:
        """This rank's rows with global columns, on the host."""
        with self._device.active():
            arrays = GlobalRows.of(self._matrix)[::-1]
        return scipy.sparse.csr_array(arrays, (self._matrix.rows.owned, self.shape[1]))

    def gather(self, root: int | None = None) -> scipy.sparse.csr_array | None:
        """The whole matrix on the host of every rank, or of `root` alone."""
        with self._collective() as A:
            _check_root(root, A.comm, True)
            if root is None:
                parts = A.comm.allgather(self.local_rows())
            else:
                senders = list(range(A.comm.size)) if A.comm.rank == root else []
                parts = list(A.comm.deliver({root: self.local_rows()}, senders).values())
            return scipy.sparse.vstack(parts, format="csr") if parts else None

    def dump(self, prefix: str | os.PathLike[str]) -> None:
        """Write each rank's rows to `prefix.<rank>` as hypre's IJ text."""
        with self._collective() as A:
            rows, bounds = self.local_rows().tocoo(), (*self.row_range, *self.column_range)
            i, j, a = rows.row, rows.col, rows.data
            if all(rows.shape) and A.rows.owned - 1 not in i[-1:]:
                # Without an entry in its last row, a part would look cut short.
                i, j, a = np.append(i, A.rows.owned - 1), np.append(j, 0), np.append(a, 0)
            values = [a.real, a.imag][: 1 + (self.dtype.kind == "c")]
            table = np.rec.fromarrays([i + np.int64(A.rows.first), j, *values])
            header = f"{bounds[0]} {bounds[1] - 1} {bounds[2]} {bounds[3] - 1}"
            path, form = f"{os.fspath(prefix)}.{A.comm.rank:05}", "%d %d" + " %.16e" * len(values)
            np.savetxt(path, table, form, header=header, comments="")


def _check_root(root: Any, comm: Comm, optional: bool = False) -> None:
    with comm.agreeing() as agreement:
        agreement.same["root"] = root
        if not (optional and root is None) and count(root, "root") >= comm.size:
            raise ValueError(f"root must be one of the {comm.size} ranks, not {root}")


def rap(R: Any, A: Any, P: Any) -> Any:
    """R A P, for three `ParCSR`s or for three SciPy or CuPy matrices."""
    distributed = next((M for M in (R, A, P) if isinstance(M, ParCSR)), None)
    if distributed is None:
        return rap(*(ParCSR(M, None) for M in (R, A, P))).owned_block()
    with distributed._collective(R, A, P):
        C = products.triple_product(R._matrix, A._matrix, P._matrix)
        return ParCSR._of(C, A._device, A.comm)
