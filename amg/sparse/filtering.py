"""The row hook of public products: a filter by size, then truncation."""

from typing import NamedTuple

from amg.sparse.table import Table
from amg.sparse.truncation import Truncation
from amg.warp import Scalar, cast, sync, team_sum


def _row_sum(table: Table) -> Scalar:
    total = cast(table.vals, 0)
    for k in table.entries():
        total += table.vals[k]
    return team_sum(total)


class Filter(NamedTuple):
    """Drop entries below `threshold`, truncate, and with `rescale` restore the row's sum."""

    threshold: float
    truncation: Truncation
    rescale: int

    def finish(self, row: int, table: Table) -> int:
        whole = _row_sum(table)
        for k in table.entries():
            if abs(table.vals[k]) < self.threshold:
                table.vals[k] = cast(table.vals, 0)
        sync()
        bound = self.truncation.finish(row, table)
        if self.rescale != 0:
            kept = _row_sum(table)
            if abs(kept) > 1e-3 * abs(whole):
                table.scale(whole / kept)
        return bound
