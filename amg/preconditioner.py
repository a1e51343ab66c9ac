"""`M @ r`: a user's vectors go through a recorded cycle, by the shortest way that suits them."""

from typing import Any

import numpy as np

from amg import defaults
from amg.columns import Vectors, batches, flat
from amg.multigrid import Multigrid
from amg.nullspace import NullSpace
from amg.recorded_cycle import recorded_cycle
from amg.sparse.csr import double
from amg.warp import Array, Device, Program

_Idle = list[tuple[Program, Array]]
"""Programs that nobody is running, each with room for its next result. A caller takes one, so
threads need no lock."""


class Preconditioner:
    def __init__(
        self, multigrid: Multigrid, nullspace: NullSpace | None, dtype: np.dtype, device: Device
    ) -> None:
        self.multigrid, self.nullspace, self.dtype = multigrid, nullspace, dtype
        self.A, self.device = multigrid.levels[0].A, device
        self._alone = self.A.comm.size == 1
        self._idle: dict[tuple[Any, ...], _Idle] = {}

    def apply(self, r: Any, transposed: bool) -> Any:
        device, A = self.device, self.A
        # A vector like an earlier one needs no check. Those take a third as long as a small cycle.
        ready = self._alone and device.is_ready_for(r)
        if ready and (x := self._replayed(r, transposed)) is not None:
            return x
        with A.comm.guarded(), device.active():
            if self._alone and device.is_ready_for(r) and self._suits(r):
                return self._cycle(r, transposed)
            return self._converted(Vectors.take(r, A.rows, "r"), transposed)

    def apply_into(self, r: np.ndarray, x: np.ndarray, transposed: bool = False) -> None:
        """For PETSc, which has checked its two host vectors: no agreement, and no copy."""
        if r.dtype != self.A.dtype:
            x[:] = self.apply(r, transposed)
            return
        with self.A.comm.guarded(), self.device.active() as device:
            if device.xp is np:
                self._cycle(r, transposed, out=x)
            else:
                self._cycle(device.put(r), transposed).get(out=x)

    def _suits(self, r: Array) -> bool:
        # A null space has to be taken out in double precision, which is A's.
        if r.dtype != self.A.dtype and (self.nullspace or r.dtype != self.dtype):
            return False
        one_batch = r.ndim == 1 or (r.ndim == 2 and len(batches(r.shape[1], self.A.rows)) == 1)
        return one_batch and len(r) == self.A.rows.owned

    def _converted(self, vectors: Vectors, transposed: bool) -> Any:
        dtype = np.result_type(self.dtype, vectors.dtype)
        R = vectors.columns(double(dtype), self.A.dtype)
        parts = batches(R.shape[1], self.A.rows)
        X = None if len(parts) == 1 else self.device.xp.empty_like(R)
        for part in parts:
            r, k = flat(R, part), part.stop - part.start
            x = self._cycle(r.reshape(len(R), k) if k > 1 else r, transposed, vectors.k < k == 2)
            if X is None:
                return vectors.answer(x, dtype)
            X[:, part] = x.reshape(len(R), k)
        return vectors.answer(X, dtype)

    def _cycle(self, r: Array, transposed: bool, halves: bool = False, out: Array = None) -> Array:
        """`halves` says that the two columns are one complex vector."""
        # Asked for by all ranks, since after an error only some may have a program left.
        side = self.multigrid.operator(transposed)

        def record() -> Program:
            k = r.shape[1] if r.ndim == 2 else 1
            wide = (k == 1 or halves) and defaults.wide_vector(self.multigrid.given)
            nullspace = self.nullspace and self.nullspace.of(transposed)
            return recorded_cycle(side, k, r.dtype, wide, nullspace)

        return self._replayed(r, transposed, halves, out, record)

    def _replayed(
        self, r: Array, transposed: bool, halves: bool = False, out: Any = None, record: Any = None
    ) -> Array:
        """The result, or None if no program is idle and there is no call to `record` one."""
        device = self.device
        key = r.shape, r.dtype, transposed, halves, device.queue()
        try:
            program, room = self._idle[key].pop()
        except LookupError:
            if record is None:
                return None
            program, room = record(), device.xp.empty_like(r)
        program(r, x := room if out is None else out)
        # Allocated now, while a GPU works.
        room = device.xp.ndarray(r.shape, r.dtype) if x is room else room
        self._idle.setdefault(key, []).append((program, room))
        return x
