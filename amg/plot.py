"""Pictures of solves and hierarchies. Each draws on `ax`, or on a new figure, and returns it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from amg.columns import as_array
from amg.hierarchy import Hierarchy
from amg.options import check_number
from amg.result import Result
from amg.timing import seconds_by_level
from amg.warp import to_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "pictures need Matplotlib: install the `plot` extra, as in `pip install '.[plot]'`"
        ) from error


def _figure(**keywords: Any) -> Any:
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained", **keywords)


def residuals(results: Result | Mapping[str, Result], ax: Axes | None = None) -> Axes:
    """The residual's norm over its first, by iteration, for one result or several by name."""
    ax = ax or _figure().add_subplot()
    named = results if isinstance(results, Mapping) else {"": results}
    lines = []
    for result in named.values():
        history = result.residuals / np.where(result.residuals[0] > 0, result.residuals[0], 1)
        history = np.where(history > 0, history, np.nan)  # zero has no logarithm
        first, *others = ax.plot(history, marker="o" if len(history) <= 50 else "", markersize=3)
        for line in others:
            line.set_color(first.get_color())
        lines.append(first)
    if isinstance(results, Mapping):
        for text in ax.legend(lines, map(str, named)).get_texts():
            text.set_parse_math(False)
    ax.set(title="Residual", xlabel="iteration", ylabel="norm over the first", yscale="log")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    return ax


def _bars(ax: Axes, series: Mapping[str, Any]) -> None:
    for side, (label, heights) in zip((-0.2, 0.2), series.items(), strict=True):
        ax.bar(np.arange(len(heights)) + side, heights, 0.4, label=label)
    ax.set(xlabel="level", xticks=range(len(heights)))
    ax.set_axisbelow(True)
    ax.grid(axis="y", alpha=0.3)
    ax.legend()


def sizes(M: Hierarchy, ax: Axes | None = None) -> Axes:
    """The rows and entries of each level."""
    ax, levels = ax or _figure().add_subplot(), M.levels
    _bars(ax, {"rows": [k.rows for k in levels], "entries": [k.nnz for k in levels]})
    ax.set(title=f"Size (operator complexity {M.operator_complexity:.2f})", yscale="log")
    ax.set_ylim(bottom=1)
    return ax


def times(M: Hierarchy, ax: Axes | None = None) -> Axes:
    """Each level's share of the coarsening, as it ran, and of a V-cycle, measured now."""
    ax, seconds = ax or _figure().add_subplot(), seconds_by_level(M)
    shares = {
        f"{label}, {1e3 * t.sum():,.2f} ms": 100 * t / (t.sum() or 1)
        for label, t in (("coarsening", seconds["setup"]), ("one V-cycle", seconds["cycle"]))
    }
    _bars(ax, shares)
    ax.set(title=f"Time on {M.device}", ylabel="share, %")
    return ax


def _dense(x: Any, name: str = "") -> np.ndarray:
    return to_host(as_array(x, name))


def point_of_each_row(coordinates: Any, n: int) -> np.ndarray:
    """From a point for each of the n unknowns, or for each node."""
    points = _dense(coordinates, "coordinates").astype(float)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or points.shape[1] not in (1, 2, 3) or not len(points) or n % len(points):
        raise ValueError(
            f"coordinates must have 1 to 3 columns and a row for each of the {n} unknowns, "
            f"or for each node, not the shape {points.shape}"
        )
    return np.repeat(points, n // len(points), axis=0)


def _positions(M: Hierarchy, coordinates: Any, level: int) -> np.ndarray:
    """A point for each row: a coarse row lies at its fine one, or amid its aggregate."""
    levels = M.levels
    if levels[0].ranks > 1:
        raise ValueError("a picture over coordinates needs a hierarchy on one rank")
    if len(levels) == 1:
        raise ValueError("the hierarchy has one level, so nothing was coarsened")
    check_number("level", level, int, 0, len(levels) - 2)
    points = point_of_each_row(coordinates, levels[0].rows)
    for above in levels[:level]:
        if (is_coarse := above.splitting) is not None:
            points = points[_dense(is_coarse)]
        else:
            P = above.P
            weights = abs(P if scipy.sparse.issparse(P) else P.get()).T
            totals = weights @ np.ones((len(points), 1))
            points = weights @ points / np.where(totals > 0, totals, 1)
    return points if points.shape[1] > 1 else np.c_[points, np.zeros(len(points))]


def _dots(ax: Any, points: np.ndarray, among: int, scale: float, **style: Any) -> None:
    area = np.clip(30_000 / among, 0.5, 60) * scale
    ax.scatter(*points.T, s=area, linewidths=0, rasterized=among > 10_000, **style)


def _map(ax: Any, points: np.ndarray) -> Any:
    projection = "3d" if points.shape[1] == 3 else None
    ax = ax or _figure().add_subplot(projection=projection)
    if (ax.name == "3d") != bool(projection):
        raise ValueError(f"these coordinates need axes made with projection={projection!r}")
    ax.set_aspect("equal" if np.ptp(points, axis=0).all() else "auto")
    return ax


def splitting(M: Hierarchy, coordinates: Any, level: int = 0, ax: Axes | None = None) -> Axes:
    """A level's coarse and fine points. `coordinates` has a row for each unknown or node of A."""
    points = _positions(M, coordinates, level)
    if (is_coarse := M.levels[level].splitting) is None:
        raise ValueError(f"level {level} has no C/F splitting; draw it with amg.plot.aggregates")
    axes, is_coarse, n = _map(ax, points), _dense(is_coarse), len(points)
    _dots(axes, points[~is_coarse], n, 0.45, color="0.65", label="fine")
    _dots(axes, points[is_coarse], n, 1.0, color="C3", label="coarse")
    axes.set_title(f"Level {level}: {is_coarse.sum():,} of {n:,} points are coarse")
    legend = axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=2, frameon=False)
    for handle, area in zip(legend.legend_handles, (20, 45), strict=True):
        handle.set_sizes([area])
    return axes


def _unlike_their_neighbours(centres: np.ndarray, colours: int) -> np.ndarray:
    """For each point in turn, the colour whose nearest use so far is farthest off."""
    from scipy.spatial import KDTree

    chosen = [-1] * (len(centres) + 1)  # the last stands for a neighbour that is missing
    for i, neighbours in enumerate(KDTree(centres).query(centres, 3 * colours)[1].tolist()):
        nearest_first = [chosen[j] for j in neighbours if chosen[j] >= 0]
        chosen[i] = [*dict.fromkeys([*nearest_first, *range(colours)])][-1]
    return np.array(chosen[:-1])


def aggregates(M: Hierarchy, coordinates: Any, level: int = 0, ax: Axes | None = None) -> Axes:
    """A level's aggregates by colour, in the plane with spokes. A row in none of them is grey."""
    points = _positions(M, coordinates, level)
    if (owners := M.levels[level].aggregates) is None:
        raise ValueError(f"level {level} has no aggregates; draw it with amg.plot.splitting")
    axes, owners, n = _map(ax, points), _dense(owners), len(points)
    from matplotlib import collections, colormaps

    _dots(axes, points[owners < 0], n, 0.3, color="0.75")
    points, owners = points[owners >= 0], owners[owners >= 0]
    counts = np.bincount(owners)
    centres = np.stack([np.bincount(owners, x) / counts for x in points.T], 1)
    palette = np.delete(colormaps["tab10"](range(10)), 7, axis=0)  # without its grey
    colours = palette[_unlike_their_neighbours(centres, len(palette))[owners]]
    if points.shape[1] == 2:
        spokes: Any = np.stack([points, centres[owners]], 1)
        style = {"colors": colours, "linewidths": min(1.2, 40 / n**0.5), "rasterized": n > 10_000}
        axes.add_collection(collections.LineCollection(spokes, **style))
    _dots(axes, points, n, 0.6, color=colours)
    axes.set_title(f"Level {level}: {n:,} rows in {len(counts):,} aggregates")
    return axes


def overview(
    M: Hierarchy, result: Result, coordinates: Any = None, figure: Figure | None = None
) -> Figure:
    """The residuals, sizes and times, and with `coordinates` the first coarsening."""
    figure = figure or _figure()
    mapped = coordinates is not None and len(M.levels) > 1
    grid = (2, 2) if mapped else (1, 3)
    figure.set_size_inches((11, 9.5) if mapped else (14, 4.2))
    figure.set_layout_engine("constrained")
    residuals(result, figure.add_subplot(*grid, 1))
    sizes(M, figure.add_subplot(*grid, 2))
    times(M, figure.add_subplot(*grid, 3))
    if mapped:
        solid = _positions(M, coordinates, 0).shape[1] == 3
        draw = aggregates if M.levels[0].splitting is None else splitting
        draw(M, coordinates, 0, figure.add_subplot(*grid, 4, projection="3d" if solid else None))
    return figure
