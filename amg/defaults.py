"""The choice of the options that the user left out, from cheap statistics of each level."""

from typing import Any

from amg.coarsen.census import Census, census, one_sidedness
from amg.coarsen.greedy import mostly_border
from amg.coarsen.hubs import is_regular
from amg.equilibration import Balance, balance_of
from amg.level import Level
from amg.options import Options
from amg.sparse.algebra import transpose
from amg.sparse.survey import row_norms
from amg.sparse.vectors import one_norm
from amg.warp import current

_OF_ANY_METHOD = {"block_size", "nullspace", "precision", "cycle", "max_levels", "max_coarse"}
GENTLE, STEEP, _PAST_SINGLE = 1e4, 1e6, 1e8
"""Degrees of `steepness`."""
_DOMINANT = 1.9  # a row's sum over its diagonal
_OUTWEIGHED = 0.15


def large_coarsest(rows: int) -> int:
    return min(max(rows // 16, 200), 1250)


def for_hierarchy(options: Options, rows: int) -> Any:
    on_cpu = current().warp == 1
    if options.method == "aggregation" or options.near_nullspace is not None:
        options = options.filled(coarsen="hmis" if on_cpu else "pmis")
    return options.filled(
        method="classical" if options.near_nullspace is None else "aggregation",
        cycle="v",
        max_levels=25,
        # A GPU inverts a thousand rows in less time than its host takes over another level.
        max_coarse=150 if on_cpu else large_coarsest(rows),
        precision="mixed",
    )


def wide_vector(given: Options) -> bool:
    """Whether `M @ r` takes a single vector in double precision through the float32 matrices.

    CuPy's GMRES returns M y for the y that it has summed, so rounding in M limits its residual.
    """
    return current().warp > 1 and given.precision is None


def census_of(level: Level) -> Census:
    if level.census is None:
        level.census = census(level.A, level.norms.diagonal, level.traits.get("funcs"))
    return level.census


def steepness(fine: Level, balance: Balance, updated: bool) -> float:
    """The factor by which stiff parts may outweigh the couplings they hang by; 1 if it is gentle.

    Penalty rows alone do not count, nor do tiny entries among rows of one size.
    """
    if balance.largest <= GENTLE * balance.smallest:
        return 1.0
    if updated:
        fine.census = None  # otherwise an update keeps that of the setup, and saves the pass
    found = census_of(fine)
    return min(found.contrast, 1 / max(found.weakest, 1e-300))


def steep_coarsest(fine: Level) -> int:
    """A steep matrix may need LAPACK's SVD, which takes seconds on a GPU's usual last level."""
    return min(fine.options.max_coarse, 200)


def precision(fine: Level) -> str:
    """An inverse alone has nothing to gain from float32 vectors, and they lose weak couplings."""
    inverted = fine.A.rows.total <= fine.options.max_coarse
    return "double" if inverted or fine.steepness > _PAST_SINGLE else "mixed"


def _dominates(balance: Balance) -> bool:
    return balance.dominance > 1 / _DOMINANT and not balance.zero_diagonal


def _columns_dominate(fine: Level) -> bool:
    A, norms = fine.A, fine.norms
    # Rows and columns have one total, so most matrices are spared the transpose.
    if one_norm(norms.d, A.comm) >= _DOMINANT * one_norm(norms.diagonal, A.comm):
        return False
    return _dominates(balance_of(T := transpose(A), row_norms(T.local)))


def smoothing_alone(fine: Level, balance: Balance, given: Options) -> Options | None:
    """The options, if smoothing alone solves A in less time than a setup takes, and all is open.

    That holds if no row's couplings exceed 0.9 of its diagonal, as in a short time step, or no
    column's, as in PageRank. Chebyshev divides by the rows' sums, which may then be far larger.
    """
    if not given.given().keys() <= {"block_size", "nullspace", "precision"}:
        return None
    if _dominates(balance):
        return given.filled(max_levels=1)
    if fine.symmetry == "general" and _columns_dominate(fine):
        return given.filled(max_levels=1, smoother="jacobi" if current().warp > 1 else None)
    return None


def reacts(fine: Level, given: Options) -> bool:
    """Whether the unknowns of a node turn into each other, and the method is open."""
    is_open = given.given().keys() <= _OF_ANY_METHOD and 1 < (given.block_size or 1) <= 8
    return is_open and census_of(fine).reacting > 0.6


def for_reaction(given: Options, rows: int) -> Options:
    """Such unknowns need one coarse grid, and to be relaxed together. The reaction outweighs the
    diffusion more on each level, so there should be few."""
    shallow = {"coarsen": "pmis", "max_coarse": large_coarsest(rows), "cycle": "w"}
    return given.filled(method="aggregation", smoother="block-jacobi", **shallow)


def rescale_sweeps(level: Level) -> int:
    """Some, if constants are far from smooth, as in D A D, and nothing given says what to do."""
    given, suits = level.options, level.symmetry == "hermitian" and level.A.dtype.kind != "c"
    if level.depth:
        return 0
    if given.rescale_sweeps and not suits:
        raise ValueError("rescale_sweeps needs a real symmetric A; leave it out")
    if given.rescale_sweeps is not None:
        return given.rescale_sweeps
    formula = given.interp or given.aggressive_interp or given.method == "air"
    if formula or level.traits or not suits or census_of(level).outweighed <= _OUTWEIGHED:
        return 0
    balance = balance_of(level.A, level.norms)
    return 0 if balance.mixed_signs or balance.zero_diagonal else 24


def doubts_the_rows(fine: Level) -> bool:
    """Whether constants are far from smooth for a nonsymmetric A, and the interpolation is open."""
    given = fine.options
    is_open = given.method == "classical" and not (given.interp or given.aggressive_interp)
    suits = fine.symmetry == "general" and not fine.traits
    # Only meshes gain. The rows of a random graph differ more, and its coarse levels would fill.
    return is_open and suits and census_of(fine).outweighed > _OUTWEIGHED and is_regular(fine.A, 2)


def prefers_the_adjoint(fine: Level, adjoint: Level) -> bool:
    """Not in a fast flow, where it would have points interpolated from downstream."""
    better = census_of(adjoint).outweighed < census_of(fine).outweighed / 4
    return better and is_regular(adjoint.A, 2) and one_sidedness(fine.A, adjoint.A) < 0.45


def for_coarsening(level: Level, hubs: bool) -> Any:
    """For classical AMG."""
    on_cpu, found = current().warp == 1, census_of(level)
    opposing, weakest = found.opposing, found.weakest
    # Couplings of the wrong sign in short rows are the mark of an anisotropy that the grid does
    # not follow. Multipass is poor there, and ordinary coarsening of short rows is cheap.
    skewed = opposing > 0.08 and found.length <= 16
    # Where it nearly does, if only in a part of the mesh, coarse levels are as anisotropic.
    aligned = skewed and (opposing > 0.23 if level.symmetry == "general" else found.stretched > 0.2)
    # With few neighbours, multipass is nearly piecewise constant and two stages cost little.
    two_stage = not on_cpu and found.neighbours < 4.5 and level.A.rows.total > 2**19
    # Lumping a coupling that is weak on the finest level can cut a region loose.
    lumps = weakest > 0.006 and not skewed and level.A.rows.total > 2**15
    lumps &= not level.conservative  # it would spoil the sums of the columns
    # Multipass is poor on trees and chains too, and on an adjoint with few neighbours.
    thin = found.length < 3.5 and found.neighbours < 2.6 and level.A.rows.total > 2**15
    given = level.options
    ordinary = skewed or thin or given.interp or (level.conservative and found.neighbours < 4.5)
    aggressive = given.aggressive_interp or given.aggressive_paths or not ordinary
    coarsen = "pmis"
    # A sweep gains by regular coarse points, which the long rows of a coarse level no longer give.
    irregular = level.depth and not skewed and level.A.nnz > 12 * level.A.rows.total
    if on_cpu and level.symmetry != "general" and not (hubs or irregular or given.coarsen):
        coarsen = "hmis" if mostly_border(level.A) or (skewed and level.depth) else "greedy"
    return level.options.filled(
        theta=(0.45 if aligned else 0.1) if level.depth else 0.35 if opposing > 0.15 else 0.25,
        max_row_sum=0.9,
        coarsen=coarsen,
        aggressive_levels=1 if aggressive else 0,
        aggressive_paths=1,
        aggressive_interp="ext+e" if two_stage else "multipass",
        interp="ext+e",
        max_elements=3 if (on_cpu if level.depth else two_stage) and not skewed else 4,
        trunc_factor=0.0,
        drop_tolerance=min(0.01, weakest / 3) if lumps else 0.0,
    )


def by_magnitude(level: Level) -> bool:
    """Whether classical strength ignores signs, as it must to see imaginary couplings.

    Where it need not, coarse couplings of the wrong sign would cancel in a weight's divisor.
    """
    return level.census.imaginary > 0.01


def for_smoothing(level: Level, in_runs: bool = False) -> Any:
    """`in_runs` says that a CPU's vector instructions apply, which Gauss-Seidel cannot use."""
    parallel = current().warp > 1 or in_runs
    options, factor = level.options, 1.0
    # Chebyshev divides by a row's sum, in which a neighbour's larger units drown the diagonal.
    if parallel and options.rescale_sweeps and not options.smoother:
        uneven = balance_of(level.A, level.norms).dominance < 0.03
        options = options.filled(smoother="jacobi", sweeps=(2, 2)) if uneven else options
    options = options.filled(smoother="chebyshev" if parallel else "gauss-seidel")
    classical = options.method == "classical" and level.P
    sweeps = 2 if options.smoother == "chebyshev" else 1
    if classical and not options.aggressive_levels and level.depth < 2 and not in_runs:
        sweeps = 1
    # Sparse interpolation gives smooth errors too much energy, and so corrects too little.
    if classical and level.free_symmetry == "hermitian" and options.aggressive_levels:
        aggressive = level.depth < options.aggressive_levels
        factor = 1.25 if aggressive and options.aggressive_interp == "multipass" else 1.1
    return options.filled(sweeps=(sweeps, sweeps), over_correction=factor)
