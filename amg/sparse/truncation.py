"""The row hook that keeps a row's largest entries."""

from typing import Any, NamedTuple

from numpy import int64

from amg.sparse.partition import Numbering
from amg.sparse.table import Table
from amg.warp import Scalar, cast, float_bits, sync, team_max, team_sum

_LOW = int64(2**32 - 1)


class Truncation(NamedTuple):
    """Drop entries below `factor` times the row's largest, keep the `max_elements` largest of the
    rest (0: all), and with `rescale` restore the row's sum."""

    max_elements: int
    factor: float
    columns: Numbering
    rescale: bool = True

    def _priority(self, table: Table, k: int) -> Scalar:
        # Magnitudes that agree to six digits tie, and the higher global column wins. The odd
        # factor keeps simple fractions away from the steps, where rounding would decide.
        magnitude = float_bits(abs(table.vals[k]) * 1.0000003141592) >> 32
        # No two entries may tie wholly, so where global numbers do not fit, local ones decide.
        j = table.keys[k]
        return (magnitude << 32) | (self.columns.of(j) if self.columns.total <= _LOW else int64(j))

    def finish(self, row: int, table: Table) -> int:
        bound = table.size()
        crowded = self.max_elements > 0 and bound > self.max_elements
        if crowded or self.factor > 0:
            least: Any = int64(0)
            if crowded:
                bound = self.max_elements
                least = int64(2**63 - 1)
                for _ in range(self.max_elements):
                    best = int64(0)
                    for k in table.entries():
                        priority = self._priority(table, k)
                        best = max(best, priority if priority < least else int64(0))
                    least = team_max(best)
            self._cut(table, least)
        return bound

    def _cut(self, table: Table, least: int) -> None:
        floor = 0.0
        if self.factor > 0:
            for k in table.entries():
                floor = max(floor, abs(table.vals[k]))
            floor = team_max(floor) * self.factor * (1 - 1e-12)
        zero = cast(table.vals, 0)
        whole, kept = zero, zero
        for k in table.entries():
            value = table.vals[k]
            whole += value
            stays = self._priority(table, k) >= least
            value = value if stays and abs(value) >= floor else zero
            table.vals[k] = value
            kept += value
        sync()
        if self.rescale:
            whole, kept = team_sum(whole), team_sum(kept)
            if abs(kept) > 1e-3 * abs(whole):
                table.scale(whole / kept)
