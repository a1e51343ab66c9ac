"""A level as users see it."""

from typing import Any

import numpy as np

from amg.level import Level
from amg.options import Options
from amg.sparse.canonical import to_library
from amg.sparse.matrix import Matrix
from amg.warp import Device, zeros


class LevelView:
    """The matrices are SciPy's or CuPy's CSR, copied on demand. The last level has only `A`."""

    def __init__(self, level: Level, device: Device) -> None:
        self._level, self._device = level, device

    def _export(self, matrix: Matrix | None) -> Any:
        with self._device.active():
            return None if matrix is None else to_library(matrix.local)

    @property
    def A(self) -> Any:
        return self._export(self._level.A)

    @property
    def P(self) -> Any:
        return self._export(self._level.P)

    @property
    def R(self) -> Any:
        return self._export(self._level.R)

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
