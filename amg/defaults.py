"""The choice of the options that the user left out, from cheap statistics of each level."""

from typing import Any

from amg.coarsen.census import census
from amg.level import Level
from amg.options import Options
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


def for_coarsening(level: Level) -> Any:
    """For classical AMG."""
    if level.census is None:
        level.census = census(level.A, level.norms.diagonal, level.traits.get("funcs"))
    opposing, weakest, length = level.census
    # Couplings of the wrong sign in short rows are the mark of an anisotropy that the grid does
    # not follow. Multipass is poor there, and ordinary coarsening of short rows is cheap.
    skewed = opposing > 0.08 and length <= 16
    return level.options.filled(
        theta=(0.35 if opposing > 0.15 else 0.25) if level.depth == 0 else 0.2,
        max_row_sum=0.9,
        aggressive_levels=0 if skewed else 1,
        aggressive_paths=1,
        aggressive_interp="multipass",
        interp="ext+e",
        max_elements=4,
        trunc_factor=0.0,
        # Lumping a coupling that is weak on the finest level can cut a region loose.
        drop_tolerance=min(0.01, weakest / 3) if weakest > 0.006 else 0.0,
    )


def for_smoothing(level: Level) -> Any:
    options = level.options
    sweeps = 2 if options.smoother == "chebyshev" else 1
    factor = 1.0
    # Multipass gives smooth errors too much energy on the coarse level, and so corrects too little.
    if options.method == "classical" and level.symmetry == "hermitian" and level.P:
        if level.depth < options.aggressive_levels and options.aggressive_interp == "multipass":
            factor = 1.2
    return options.filled(sweeps=(sweeps, sweeps), over_correction=factor)
