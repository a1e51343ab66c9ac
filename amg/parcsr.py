"""A sparse matrix whose rows are spread over MPI ranks."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from amg.sparse import dealing
from amg.sparse.canonical import float_type, values_of
from amg.sparse.comm import Comm, wrap
from amg.sparse.dealing import Rows, count
from amg.sparse.localising import global_arrays, localised
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.warp import Device, put, select, to_host


def rank_device(name: Any, array: Any, comm: Comm) -> Device:
    """This rank's card, or its share of the node's cores."""
    with comm.agreeing():
        return select(name, array, comm.place, comm.share)


class ParCSR:
    """Each rank holds consecutive rows, in the order of the ranks."""

    def __init__(
        self,
        rows: Any,
        comm: Any,
        *,
        n_columns: int | None = None,
        owned_columns: int | None = None,
        device: str | None = None,
    ) -> None:
        ranks = wrap(comm)
        values = rows[0] if isinstance(rows, tuple) and rows else values_of(rows)
        self._device, self.comm = rank_device(device, values, ranks), comm
        with self._device.active():
            with ranks.agreeing():
                arrays, width = dealing.own_rows(rows)
                if n_columns is not None and width not in (None, count(n_columns, "n_columns")):
                    raise ValueError(f"n_columns is {n_columns}, but rows has {width} columns")
            partition = Partition.of(arrays[0].size - 1, ranks)
            self._fill(arrays, partition, n_columns if width is None else width, owned_columns)

    def _fill(self, arrays: Rows, rows: Partition, width: Any, owned_columns: Any) -> None:
        indptr, cols, vals = arrays
        with rows.comm.agreeing():
            width = rows.total if width is None else count(width, "n_columns")
            dtype = float_type(vals.dtype, "A")
        widths, dtypes, sizes = zip(*rows.comm.allgather((width, dtype, vals.size)), strict=True)
        if len(set(widths)) > 1:
            raise ValueError(f"the ranks give A different numbers of columns: {sorted({*widths})}")
        dtype = np.result_type(
            *[d for d, size in zip(dtypes, sizes, strict=True) if size] or dtypes
        )
        square = rows if width == rows.total else None
        columns = Partition.chosen(width, owned_columns, rows.comm, "owned_columns", square)
        if square and not columns.same(rows):
            raise ValueError("a square matrix's columns are partitioned like its rows")
        with rows.comm.agreeing():
            self._matrix: Matrix = localised(indptr, cols, put(vals, dtype), rows, columns, "A")

    @classmethod
    def _of(cls, matrix: Matrix, device: Device, comm: Any) -> ParCSR:
        A = cls.__new__(cls)
        A._matrix, A._device, A.comm = matrix, device, comm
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
        """Deal out the matrix that rank `root` gives; the others' `A` is not looked at."""
        ranks, self = wrap(comm), cls.__new__(cls)
        with ranks.agreeing():
            whole, shape = dealing.whole_rows(A) if ranks.rank == root else (None, None)
        shape = ranks.allgather(shape)[root]
        self._device, self.comm = rank_device(device, None, ranks), comm
        rows = Partition.chosen(shape[0], owned_rows, ranks, "owned_rows")
        with self._device.active():
            self._fill(dealing.dealt_rows(whole, rows, root), rows, shape[1], owned_columns)
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.rows.total, self._matrix.columns.total

    @property
    def dtype(self) -> np.dtype:
        return self._matrix.dtype

    @property
    def device(self) -> str:
        return self._device.name

    @cached_property
    def nnz(self) -> int:
        return self._matrix.nnz

    @property
    def row_range(self) -> tuple[int, int]:
        """This rank's first row, and the one after its last."""
        return self._matrix.rows.first, self._matrix.rows.last

    @property
    def column_range(self) -> tuple[int, int]:
        return self._matrix.columns.first, self._matrix.columns.last

    def local_rows(self) -> scipy.sparse.csr_array:
        with self._device.active():
            arrays = tuple(map(to_host, global_arrays(self._matrix)))
        return scipy.sparse.csr_array(arrays, (self._matrix.rows.owned, self.shape[1]))

    def gather(self, root: int | None = None) -> Any:
        return scipy.sparse.vstack(self._matrix.comm.allgather(self.local_rows()), format="csr")
