"""The choice of the options that the user left out, from cheap statistics of each level."""

from typing import Any

from amg.level import Level
from amg.options import Options
from amg.sparse.matrix import Matrix
from amg.warp import current


def for_hierarchy(options: Options) -> Any:
    on_cpu = current().warp == 1
    return options.filled(
        method="classical" if options.near_nullspace is None else "aggregation",
        coarsen="hmis" if on_cpu else "pmis",
        smoother="gauss-seidel" if on_cpu else "chebyshev",
        cycle="v",
        max_levels=25,
        max_coarse=150,
        precision="mixed",
    )


def for_strength(level: Level) -> Any:
    return level.options.filled(theta=0.25, max_row_sum=0.9)


def for_coarsening(level: Level, options: Options, S: Matrix) -> Any:
    return options.filled(
        aggressive_levels=0,
        aggressive_paths=1,
        aggressive_interp="multipass",
        interp="ext+e",
        max_elements=4,
        trunc_factor=0.0,
        drop_tolerance=0.003,
    )


def for_smoothing(level: Level) -> Any:
    sweeps = 2 if level.options.smoother == "chebyshev" else 1
    return level.options.filled(sweeps=(sweeps, sweeps))
