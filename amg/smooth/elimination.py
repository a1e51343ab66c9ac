"""A dense inverse on a GPU: Gauss-Jordan elimination by tiles, with a launch for each pivot tile.

It exchanges no rows, which suits the nearly definite matrices of coarse levels, and its result is
checked. An unknown whose pivot vanishes is left out, as a semidefinite matrix asks.
"""

from collections.abc import Iterator

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.spmv import Operator
from amg.warp import (
    Array,
    Const,
    Scalar,
    barrier,
    cast,
    counters,
    empty,
    group,
    group_size,
    kernel,
    lanes,
    leader,
    offset,
    put,
    read,
    registers,
    shared,
    sqrt,
    team_sum,
    teams,
    thread,
    to_host,
    unroll,
    zeros,
)

TILE = 32
_VANISHED, _INEXACT, _HUGE = range(3)


def _balance(scale: Array, i: int, j: int) -> Scalar:
    """The factor for a_ij that makes the diagonal positive and every row's size about one."""
    root = sqrt(abs(scale[i]))
    return scale[i] * cast(scale, sqrt(abs(scale[j])) / root if root > 0 else root)


@kernel
def _spread(n: int, A: Csr, scale: Array, size: int, dense: Array) -> None:
    for row in teams(n):
        for j, a in A.entries(row):
            dense[row * size + j] = a * _balance(scale, row, j)


def _own(T: int) -> Iterator[tuple[int, int, int]]:
    """This thread's entries of a tile: the register, the row and the column."""
    for e in unroll(T * T // group_size()):
        yield e, (e * group_size() + thread()) // T, thread() % T


def _add_product(sums: list[Scalar], left: Array, right: Array, T: int) -> None:
    barrier(group_size())
    for m in range(T):
        for e, r, c in _own(T):
            sums[e] += left[r * T + m] * right[m * T + c]
    barrier(group_size())


def _invert(tile: list[Scalar], room: Array, floor: float, T: int) -> None:
    zero, one = cast(room, 0), cast(room, 1)
    for p in range(T):
        seen = offset(room, (p & 1) * T * T)
        for e, r, c in _own(T):
            if r == p or c == p:
                seen[r * T + c] = tile[e]
        barrier(group_size())
        pivot = seen[p * T + p]
        factor = one / pivot if abs(pivot) > floor else zero
        for e, r, c in _own(T):
            top = factor if c == p else factor * seen[p * T + c]
            tile[e] = top if r == p else (zero if c == p else tile[e]) - seen[r * T + p] * top


@kernel
def _eliminate(
    tiles: int, k: int, old: Array, new: Array, pivots: Array, floor: float, T: Const
) -> None:
    """A group takes one tile through step k. The next pivot tile is inverted at once."""
    i, j, size = group() // tiles, group() % tiles, tiles * T
    zero, one = cast(old, 0), cast(old, 1)
    left = shared(old.dtype, 2 * T * T)
    right = offset(left, T * T)
    tile = registers(T * T // group_size(), zero)
    for e, r, c in _own(T):
        if i != k and j != k:
            tile[e] = old[(i * T + r) * size + j * T + c]
    if k >= 0:
        top = registers(T * T // group_size(), zero)
        for _, r, c in _own(T):
            unit = one if r == c else zero
            left[r * T + c] = pivots[(k * T + r) * T + c]
            right[r * T + c] = unit if j == k else old[(k * T + r) * size + j * T + c]
        _add_product(top, left, right, T)
        for e, r, c in _own(T):
            unit = one if r == c else zero
            left[r * T + c] = unit if i == k else -old[(i * T + r) * size + k * T + c]
            right[r * T + c] = top[e]
        _add_product(tile, left, right, T)
        for e, r, c in _own(T):
            new[(i * T + r) * size + j * T + c] = tile[e]
    if i == k + 1 and j == i:
        _invert(tile, left, floor, T)
        for e, r, c in _own(T):
            pivots[(i * T + r) * T + c] = tile[e]


@kernel
def _finish(
    n: int, A: Csr, scale: Array, size: int, dense: Array, X: Csr, limit: float, faults: Array
) -> None:
    """Undo the balancing, and check the size of each row and the diagonal of A X."""
    for row in teams(n):
        total, product, margin = 0.0, cast(dense, 0), 0.0
        for j in lanes(0, n):
            total += abs(dense[row * size + j])
            X.cols[row * n + j] = j
            X.vals[row * n + j] = dense[row * size + j] * _balance(scale, j, row)
        for j, a in A.entries(row):
            product += a * _balance(scale, row, j) * dense[j * size + row]
            margin += abs(a) * (0.99 if j == row else -0.01)  # of the diagonal over 1% of the row
        total, product, margin = team_sum(total), team_sum(product), team_sum(margin)
        if leader():
            X.start[row], X.stop[row] = row * n, (row + 1) * n
            if not total < limit:
                faults[_HUGE] = 1
            elif total != 0 and abs(product - cast(dense, 1)) > 1e-4:
                faults[_INEXACT] = 1
            elif total == 0 and scale[row] != 0 and not A.is_empty(row):
                faults[_VANISHED if margin > 0 else _INEXACT] = 1


class Elimination:
    """Making one queues the work. `scale` inverts A's row norms, or is 0 to leave a row out.

    With rows of size one, a pivot below `floor` vanishes, and the inverse must stay below `limit`.
    """

    def __init__(self, A: Csr, scale: Array, floor: float, limit: float) -> None:
        self._A, self._scale, self.is_deficient = A, scale, False
        n, tiles = A.n_rows, -(-A.n_rows // TILE)
        size, self._faults = tiles * TILE, counters(3)
        old, new = zeros(size * size, A.dtype), empty(size * size, A.dtype)
        _spread(n, A, scale, size, old, length=A.length)
        rest = empty(size * TILE, A.dtype), floor, Const(TILE)
        _eliminate(tiles, -1, old, new, *rest, groups=1)
        for k in range(tiles):
            _eliminate(tiles, k, old, new, *rest, groups=tiles * tiles)
            old, new = new, old
        indices = empty(n, np.int32), empty(n, np.int32), empty(n * n, np.int32)
        self._inverse = Csr(*indices, empty(n * n, A.dtype), n, n * n)
        _finish(n, A, scale, size, old, self._inverse, limit, self._faults, length=n)

    def _spans_the_range(self) -> bool:
        """Whether A X A is A, on a random vector. A regular matrix can have a zero pivot too."""
        n, scale = self._A.n_rows, to_host(self._scale)
        A, X = (Operator(M, n, M.length, None) for M in (self._A, self._inverse))
        x = put(np.random.default_rng(0).standard_normal(n) * (scale != 0), self._A.dtype)
        b = A.apply(empty(n, x.dtype), x)
        residual = A.apply(b, X.apply(x, b), b, gamma=-1.0)
        return bool(np.abs(to_host(residual) * scale).max() < 1e-4)

    def inverse(self) -> Csr | None:
        """The result, if it can be trusted."""
        vanished, inexact, huge = read(self._faults).tolist()
        self.is_deficient = bool(vanished)
        if huge or inexact or (vanished and not self._spans_the_range()):
            return None
        return self._inverse
