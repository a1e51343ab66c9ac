"""The methods and smoothers by name, and the options that go with each."""

from collections.abc import Callable, Iterator
from typing import Any

from amg import aggregation, air, classical, defaults
from amg.level import Level, Transfer
from amg.options import Options
from amg.smooth import jacobi
from amg.smooth.gauss_seidel import GaussSeidel
from amg.smooth.polynomial import Polynomial, chebyshev_weights
from amg.smooth.smoother import Smoother, System
from amg.traits import MOST_VECTORS, nodes_of
from amg.warp import current

METHODS: dict[str, Callable[[Level], Transfer]] = {
    "classical": classical.transfer,
    "aggregation": aggregation.transfer,
    "air": air.transfer,
}

SMOOTHERS: dict[str, Callable[[System, Level, int, int], Smoother]] = {
    "chebyshev": lambda s, level, *degrees: Polynomial(
        s, *(chebyshev_weights(k, level.free_symmetry == "hermitian") for k in degrees)
    ),
    "l1-jacobi": lambda s, _, pre, post: Polynomial(s, [1.0] * pre, [1.0] * post),
    "jacobi": lambda s, level, *sweeps: (
        jacobi.scale_free if level.options.rescale_sweeps else jacobi.weighted
    )(s, *sweeps),
    "cf-jacobi": lambda s, level, pre, post: jacobi.coarse_fine(
        s, pre, post, level.points, level.options.method == "air"
    ),
    "block-jacobi": lambda s, level, pre, post: jacobi.weighted(s, pre, post, *nodes_of(level)),
    "gauss-seidel": lambda s, _, pre, post: GaussSeidel(s, pre, post),
}


_SEQUENTIAL = {
    ("coarsen", "greedy"): "pmis",
    ("coarsen", "hmis"): "pmis",
    ("coarsen", "rs"): "pmis",
    ("smoother", "gauss-seidel"): "chebyshev",
}


_AGGRESSIVE = ("aggressive_levels", "aggressive_paths", "aggressive_interp")
_UNUSED = {
    "classical": ("near_nullspace",),
    "air": ("near_nullspace", "rescale_sweeps", *_AGGRESSIVE),
    "aggregation": (
        *_AGGRESSIVE,
        *("interp", "max_row_sum", "max_elements", "trunc_factor", "drop_tolerance", "dof_func"),
    ),
}
_OFF = {
    "aggressive_levels": 0,
    "max_row_sum": 1,
    "max_elements": 0,
    "trunc_factor": 0,
    "drop_tolerance": 0,
    "rescale_sweeps": 0,
}
"""The values that switch a step off, which a method without that step obeys."""
_NEED_SPLITTING = {
    ("coarsen", "greedy"): "pmis",
    ("coarsen", "rs"): "pmis",
    ("smoother", "cf-jacobi"): "jacobi",
}


def method_of(given: Options) -> str:
    return given.method or ("classical" if given.near_nullspace is None else "aggregation")


def conflicts(given: Options) -> Iterator[str]:
    """Why these options cannot all be obeyed on the current device."""
    method, values = method_of(given), given.given()
    label = f"method={method!r}" + ("" if given.method else ", which near_nullspace selects")
    for name in _UNUSED[method]:
        if name in values and not (name in _OFF and values[name] == _OFF[name]):
            other = "aggregation" if name == "near_nullspace" else "classical"
            yield f"{name} does not apply to {label}; leave it out, or use method={other!r}"
    for (name, value), instead in _NEED_SPLITTING.items():
        if method == "aggregation" and values.get(name) == value:
            yield f"{name}={value!r} does not apply to {label}; use {name}={instead!r}"
    if method == "aggregation" and values.get("block_size", 1) > MOST_VECTORS:
        yield f"block_size must be at most {MOST_VECTORS} for {label}"
    for name in _AGGRESSIVE[1:]:
        if name in values and given.aggressive_levels == 0:
            yield f"{name} does not apply with aggressive_levels=0; leave one of them out"
    if given.rescale_sweeps and given.near_nullspace is not None:
        yield "rescale_sweeps looks for a smooth vector, which near_nullspace gives; leave one out"
    if given.smoother == "block-jacobi" and not values.keys() & {"block_size", "near_nullspace"}:
        yield "smoother='block-jacobi' needs block_size; without blocks use smoother='jacobi'"
    for (name, value), instead in _SEQUENTIAL.items():
        if current().warp > 1 and values.get(name) == value:
            yield (
                f"{name}={value!r} is sequential and runs on the CPU only; "
                f"on a GPU use {name}={instead!r}"
            )


def resolve(given: Options, rows: int) -> Any:
    """The options that hold for a whole hierarchy, or an error for one that cannot be obeyed."""
    if reason := next(conflicts(given), None):
        raise ValueError(reason)
    return defaults.for_hierarchy(air.preferred(given) if given.method == "air" else given, rows)
