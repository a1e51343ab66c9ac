"""A cycle as SciPy's and CuPy's Krylov solvers take it, with its transpose and its adjoint."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from amg.sparse.comm import Comm
from amg.warp import Device
from amg.warp.blas import spare_the_cores

_THREADED_DOTS = 10_000  # rows, from which BLAS wakes its threads


class CycleOperator(LinearOperator):
    """SciPy's public methods turn their argument into a NumPy array, so they are replaced too."""

    dtype: np.dtype
    _comm: Comm
    _device: Device

    def _cycle(self, r: Any, transposed: bool = False) -> Any:
        raise NotImplementedError

    def _spare_the_cores(self) -> None:
        if self._device.threads > 1 and self._shape[0] >= _THREADED_DOTS:
            spare_the_cores()

    @property
    def shape(self) -> tuple[int, int]:
        # A solver asks for this before its first dot product, which would wake BLAS's threads.
        self._spare_the_cores()
        return self._shape

    @shape.setter
    def shape(self, shape: tuple[int, int]) -> None:
        self._shape = shape

    def _transpose(self) -> CycleOperator:
        return _Transpose(self, conjugate=False)

    def _adjoint(self) -> CycleOperator:
        return _Transpose(self, conjugate=True)

    def _conjugate_cycle(self, r: Any, transposed: bool) -> Any:
        if self.dtype.kind != "c":
            return self._cycle(r, transposed)
        with self._comm.agreeing():
            r = r.conj() if hasattr(r, "conj") else np.conj(r)
        return self._cycle(r, transposed).conj()

    def matvec(self, r: Any) -> Any:
        return self._cycle(r)

    def rmatvec(self, r: Any) -> Any:
        return self._conjugate_cycle(r, True)

    _matvec = _matmat = matmat = matvec
    _rmatvec = _rmatmat = rmatmat = rmatvec

    def dot(self, x: Any) -> Any:
        if isinstance(x, LinearOperator) or np.isscalar(x):
            return super().dot(x)
        return self._cycle(x)

    def __matmul__(self, x: Any) -> Any:
        if type(x) is self._device.xp.ndarray:
            return self._cycle(x)
        return super().__matmul__(x) if np.isscalar(x) else self.dot(x)

    __mul__ = __call__ = dot


class _Transpose(CycleOperator):
    def __init__(self, M: CycleOperator, conjugate: bool) -> None:
        self._comm, self._device = M._comm, M._device
        self._apply = M._conjugate_cycle if conjugate else M._cycle
        super().__init__(M.dtype, M.shape)

    def _cycle(self, r: Any, transposed: bool = False) -> Any:
        return self._apply(r, not transposed)
