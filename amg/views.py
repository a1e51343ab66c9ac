"""A level as users see it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from amg.level import Level
from amg.options import Options
from amg.parcsr import ParCSR
from amg.products import finished
from amg.sparse.canonical import to_library
from amg.sparse.matrix import Matrix
from amg.sparse.moving import moved
from amg.sparse.partition import Partition
from amg.warp import Device, current, zeros

Exporter = Callable[[Matrix], Any]


def _as_library(matrix: Matrix) -> Any:
    return to_library(matrix.local)


def _as_distributed(comm: Any, matrix: Matrix) -> ParCSR:
    return ParCSR._of(finished(matrix), current(), comm)


def exporter(A: Any) -> Exporter:
    """The call that turns a level's matrix into one of A's kind."""
    return functools.partial(_as_distributed, A.comm) if isinstance(A, ParCSR) else _as_library


class LevelView:
    """The matrices are copied on demand: SciPy's or CuPy's CSR, or, on all ranks together, a
    `ParCSR`. The last level has only `A`."""

    def __init__(self, level: Level, below: Level, device: Device, export: Exporter) -> None:
        self._level, self._device, self._exporter = level, device, export
        self._fine, self._coarse = level.A.rows, below.A.rows

    def _export(self, matrix: Matrix | None, rows: Partition, columns: Partition) -> Any:
        if matrix is None:
            return None
        with matrix.comm.guarded(), self._device.active():
            return self._exporter(moved(matrix, rows, columns))

    @property
    def A(self) -> Any:
        return self._export(self._level.A, self._fine, self._fine)

    @property
    def P(self) -> Any:
        return self._export(self._level.P, self._fine, self._coarse)

    @property
    def R(self) -> Any:
        return self._export(self._level.R, self._coarse, self._fine)

    @property
    def splitting(self) -> Any:
        """True at the coarse points; None where there is no C/F splitting."""
        if self._level.points is None:
            return None
        with self._device.active():
            is_coarse = zeros(self._level.A.rows.owned, np.bool_)
            is_coarse[self._level.points] = True
            return is_coarse

    @property
    def aggregates(self) -> Any:
        """The number of each row's aggregate, or -1; None where there is no aggregation."""
        with self._device.active():
            return None if self._level.aggregates is None else self._level.aggregates.copy()

    @property
    def rows(self) -> int:
        return self._level.A.rows.total

    @property
    def nnz(self) -> int:
        return self._level.A.nnz

    @property
    def ranks(self) -> int:
        """The ranks that own rows."""
        return int(np.count_nonzero(np.diff(self._level.A.rows.offsets)))

    @property
    def options(self) -> Options:
        """The options in force on this level, given and chosen."""
        return self._level.options
