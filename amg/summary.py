"""A hierarchy in words: the level table, complexities, memory and the choices made."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from amg.hierarchy import Hierarchy

HEADINGS = ("level", "rows", "entries", "per row", "coarsening", "smoothing")
_SIDES = ">>>><<"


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


def aligned(table: Sequence[Sequence[str]], sides: str) -> list[str]:
    """Lines of columns; `sides` has a "<" or a ">" for each."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return [line.format(*row).rstrip() for row in table]


def summary(M: Hierarchy) -> str:
    return "\n".join([headline(M), *aligned([HEADINGS, *level_table(M)], _SIDES), totals(M)])


def html_summary(M: Hierarchy) -> str:
    """The summary as Jupyter shows it."""

    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ("left" if side == "<" else "right" for side in _SIDES)
        parts = (
            f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row("td", cells) for cells in level_table(M))
    return (
        f"<p><b>{html.escape(headline(M))}</b></p>"
        f"<table><thead>{row('th', HEADINGS)}</thead><tbody>{body}</tbody></table>"
        f"<p>{html.escape(totals(M))}</p>"
    )
