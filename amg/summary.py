"""A hierarchy in words: the level table, complexities, memory and the choices made."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from amg.hierarchy import Hierarchy

HEADINGS = ("level", "rows", "entries", "per row", "coarsening", "smoothing")


def held_bytes(root: Any) -> int:
    """The bytes of all the arrays that can be reached from one of this package's objects."""
    buffers: dict[int, int] = {}
    pending, seen = [root], set()
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, np.ndarray):
            owner = item.base if isinstance(item.base, np.ndarray) else item
            buffers[id(owner)] = owner.nbytes
        elif hasattr(item, "__cuda_array_interface__"):
            buffers[item.data.mem.ptr] = item.data.mem.size
        elif isinstance(item, tuple | list | dict):
            pending += item.values() if isinstance(item, dict) else item
        elif type(item).__module__.startswith("amg.") and hasattr(item, "__dict__"):
            pending += vars(item).values()
    return sum(buffers.values())


def _coarsening(options: Any, depth: int) -> str:
    if options.method != "classical":
        return options.method
    aggressive = depth < options.aggressive_levels
    interp = options.aggressive_interp if aggressive else options.interp
    return f"{'aggressive ' * aggressive}{options.coarsen}, {interp}, theta {options.theta:g}"


def level_table(M: Hierarchy) -> list[tuple[str, ...]]:
    """One row of text under `HEADINGS` for each level."""
    table: list[tuple[str, ...]] = []
    for depth, level in enumerate(levels := M.levels):
        options: Any = level.options
        last = depth == len(levels) - 1
        if last and level.rows <= options.max_coarse:
            coarsening, smoothing = "", "direct"
        else:
            stop = "stopped at max_levels" if len(levels) == options.max_levels else "stalled"
            coarsening = f"{stop}: only smoothed" if last else _coarsening(options, depth)
            smoothing = f"{options.smoother} {options.sweeps[0]}+{options.sweeps[1]}"
        sizes = f"{level.rows:,}", f"{level.nnz:,}", f"{level.nnz / max(level.rows, 1):.1f}"
        table.append((str(depth), *sizes, coarsening, smoothing))
    return table


def headline(M: Hierarchy) -> str:
    options, ranks = M.options, M.levels[0].ranks
    place = M.device + (f", {ranks} ranks" if ranks > 1 else "")
    return f"{options.method} AMG on {place}: {options.cycle}-cycle, {options.precision} precision"


def totals(M: Hierarchy) -> str:
    return (
        f"operator complexity {M.operator_complexity:.2f}, "
        f"grid complexity {M.grid_complexity:.2f}, "
        f"memory {held_bytes(M) / 1e6:,.1f} MB" + (" on this rank" if M.levels[0].ranks > 1 else "")
    )


def summary(M: Hierarchy) -> str:
    table = [HEADINGS, *level_table(M)]
    widths = [max(len(row[c]) for row in table) for c in range(len(HEADINGS))]
    align: list[Any] = [str.rjust] * 4 + [str.ljust] * 2
    lines = [
        "  ".join(f(*cell) for f, *cell in zip(align, row, widths, strict=True)) for row in table
    ]
    return "\n".join([headline(M), *(line.rstrip() for line in lines), totals(M)])
