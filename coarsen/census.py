"""Statistics of a matrix's couplings, from which the defaults are chosen."""

from typing import Any, NamedTuple

import numpy as np

from amg.sparse.csr import Csr
from amg.sparse.matrix import Matrix
from amg.sparse.mirror import Mirror, mirror_of
from amg.warp import (
    Array,
    counters,
    float_bits,
    kernel,
    leader,
    read,
    real,
    registers,
    tally,
    tally_max,
    team_max,
    team_sum,
    teams,
    unroll,
)

_UNIT = 1024  # shares are summed as whole numbers, which no partition rounds differently
_ALL_BITS = np.int64(2**63 - 1)
_ROWS, _OPPOSING, _IMAGINARY, _NEIGHBOURS, _OUTWEIGHED, _STRETCHED, _REACTING = range(7)
_WEAKEST, _LOOSEST, _STIFFEST = range(7, 10)


class Census(NamedTuple):
    """Of the couplings between unknowns of one kind, in the rows that have any."""

    opposing: float
    """The mean share, by size, of a row's couplings that have the diagonal's sign, or are
    nearly imaginary."""
    imaginary: float
    """That of the nearly imaginary ones alone."""
    neighbours: float
    """The mean number of couplings that count: the square of their sum over that of squares."""
    outweighed: float
    """The share of rows whose couplings add up to more than the diagonal takes back."""
    stretched: float
    """The share of rows whose `opposing` is over 0.23; a long bilinear element has a quarter."""
    reacting: float
    """The share of all rows whose couplings to other kinds are a fifth of the diagonal or more,
    and do not cancel as a solid's do."""
    weakest: float
    """The smallest coupling anywhere, as a share of its row's sum; rounding noise aside."""
    contrast: float
    """The largest sum of a row's couplings over the smallest."""
    length: float
    """The mean entries in a row, of any kind."""


def _whole(share: float) -> Any:
    return np.int64(share * _UNIT + 0.4999)


@kernel
def _count(n: int, A: Any, diagonal: Array, funcs: Array, found: Array) -> None:
    sums, weakest = registers(_WEAKEST, np.int64(0)), 1.0
    loosest, stiffest = 1e300, 0.0
    COMPLEX = diagonal.dtype.kind == "c"
    for row in teams(n):
        mine = diagonal[row]
        total, squares, opposing, least = 0.0, 0.0, 0.0, abs(mine)
        imaginary, across, net = 0.0, 0.0, 0.0
        for j, a in A.entries(row):
            size = abs(a) if j != row and (funcs is None or funcs[j] == funcs[row]) else 0.0
            total += size
            squares += size * size
            turned = COMPLEX and 2 * abs(real(a)) < size
            opposing += size if ((real(a) > 0) == (real(mine) > 0)) | turned else 0.0
            least = min(least, size if size > 1e-14 * abs(mine) else least)
            if COMPLEX:
                imaginary += size if turned else 0.0
            if funcs is not None and funcs[j] != funcs[row]:
                across, net = across + abs(a), net + real(a)
        total, opposing, least = team_sum(total), team_sum(opposing), -team_max(-least)
        squares = team_sum(squares)
        if COMPLEX:
            imaginary = team_sum(imaginary)
        if funcs is not None:
            across, net = team_sum(across), team_sum(net)
            sums[_REACTING] += 1 if leader() and abs(net) > 0.9 * across + 0.02 * abs(mine) else 0
        if leader() and squares > 0 and total > 1e-14 * abs(mine):
            sums[_ROWS] += 1
            sums[_OPPOSING] += _whole(opposing / total)
            sums[_NEIGHBOURS] += _whole(total / squares * total)
            sums[_OUTWEIGHED] += _UNIT if 0.999 * total - 2 * opposing > abs(mine) else 0
            sums[_STRETCHED] += _UNIT if opposing > 0.23 * total else 0
            if COMPLEX:
                sums[_IMAGINARY] += _whole(imaginary / total)
            weakest = min(weakest, least / total)
            loosest, stiffest = min(loosest, total), max(stiffest, total)
    for k in unroll(_WEAKEST):
        if (COMPLEX or k != _IMAGINARY) and (funcs is not None or k != _REACTING):
            tally(found, k, sums[k])
    tally_max(found, _WEAKEST, _ALL_BITS - float_bits(weakest))
    tally_max(found, _LOOSEST, _ALL_BITS - float_bits(loosest))
    tally_max(found, _STIFFEST, float_bits(stiffest))


def census(A: Matrix, diagonal: Array, funcs: Array) -> Census:
    rows, found, n = A.readable, counters(_STIFFEST + 1), max(A.rows.total, 1)
    funcs = None if funcs is None else A.halo.extend(funcs)
    _count(rows.n_rows, rows, diagonal, funcs, found, length=rows.length)
    numbers = read(found)
    coupled, *sums, reacting = A.comm.sum(numbers[:_WEAKEST]).tolist()
    bits = A.comm.max(numbers[_WEAKEST:])
    bits[:2] = _ALL_BITS - bits[:2]
    weakest, loosest, stiffest = bits.view(np.float64).tolist() if coupled else (1.0, 1.0, 1.0)
    means = *(x / _UNIT / max(coupled, 1) for x in sums), reacting / n
    return Census._make([*means, weakest, stiffest / loosest, A.nnz / n])


@kernel
def _compare(n: int, A: Csr, mirror: Mirror, found: Array) -> None:
    total: Any = np.int64(0)
    for row in teams(n):
        mutual, both = 0.0, 0.0
        for j, a in mirror.T.entries(row):
            both += abs(a) if j != row else 0.0
        for j, a in A.entries(row):
            both += abs(a) if j != row else 0.0
            mutual += min(abs(a), mirror.size(row, j))
        mutual, both = team_sum(mutual), team_sum(both)
        if leader() and both > 0:
            total += _whole(1 - 2 * mutual / both)
    tally(found, 0, total)


def one_sidedness(A: Matrix, T: Matrix) -> float:
    """The mean share of a row's couplings that the transpose T does not match: 1 in pure flow."""
    local, found = A.local, counters(1)
    _compare(local.n_rows, local, mirror_of(A, T), found, length=local.length)
    return A.comm.sum(read(found).item()) / _UNIT / max(A.rows.total, 1)
