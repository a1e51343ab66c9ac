"""Statistics of a matrix's couplings, from which the defaults are chosen."""

from typing import Any, NamedTuple

import numpy as np

from amg.sparse.matrix import Matrix
from amg.warp import (
    Array,
    counters,
    float_bits,
    kernel,
    leader,
    read,
    real,
    tally,
    tally_max,
    team_max,
    team_sum,
    teams,
)

_UNIT = 1024  # shares are summed as whole numbers, which no partition rounds differently
_ALL_BITS = np.int64(2**63 - 1)


class Census(NamedTuple):
    """Of the couplings between unknowns of one kind, in the rows that have any."""

    opposing: float
    """The mean share, by size, of a row's couplings that have the diagonal's sign, or are
    nearly imaginary."""
    weakest: float
    """The smallest coupling anywhere, as a share of its row's sum; rounding noise aside."""
    neighbours: float
    """The mean number of couplings that count: the square of their sum over that of squares."""
    length: float
    """The mean entries in a row, of any kind."""


@kernel
def _count(n: int, A: Any, diagonal: Array, funcs: Array, found: Array) -> None:
    rows, shares, neighbours, weakest = 0, np.int64(0), np.int64(0), 1.0
    for row in teams(n):
        mine = diagonal[row]
        total, squares, opposing, least = 0.0, 0.0, 0.0, abs(mine)
        for j, a in A.entries(row):
            size = abs(a) if j != row and (funcs is None or funcs[j] == funcs[row]) else 0.0
            total += size
            squares += size * size
            turned = 2 * abs(real(a)) < size
            opposing += size if ((real(a) > 0) == (real(mine) > 0)) | turned else 0.0
            least = min(least, size if size > 1e-14 * abs(mine) else least)
        total, opposing, least = team_sum(total), team_sum(opposing), -team_max(-least)
        squares = team_sum(squares)
        if leader() and squares > 0 and total > 1e-14 * abs(mine):
            rows += 1
            shares += np.int64(opposing / total * _UNIT + 0.4999)
            neighbours += np.int64(total / squares * total * _UNIT + 0.4999)
            weakest = min(weakest, least / total)
    tally(found, 0, rows)
    tally(found, 1, shares)  # type: ignore[arg-type]
    tally(found, 2, neighbours)  # type: ignore[arg-type]
    tally_max(found, 3, _ALL_BITS - float_bits(weakest))


def census(A: Matrix, diagonal: Array, funcs: Array) -> Census:
    rows, found = A.readable, counters(4)
    funcs = None if funcs is None else A.halo.extend(funcs)
    _count(rows.n_rows, rows, diagonal, funcs, found, length=rows.length)
    numbers = read(found)
    coupled, *sums = A.comm.sum(numbers[:3]).tolist()
    opposing, neighbours = (total / _UNIT / max(coupled, 1) for total in sums)
    weakest = (_ALL_BITS - A.comm.max(numbers[3])).view(np.float64) if coupled else 1.0
    return Census(opposing, float(weakest), neighbours, A.nnz / max(A.rows.total, 1))
