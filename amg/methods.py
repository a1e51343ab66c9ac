"""The methods and smoothers by name, and the options that go with each."""

from collections.abc import Callable
from typing import Any

from amg import classical, defaults
from amg.level import Level, Transfer
from amg.options import Options
from amg.smooth.gauss_seidel import GaussSeidel
from amg.smooth.polynomial import Polynomial, chebyshev_weights
from amg.smooth.smoother import Smoother, System
from amg.warp import current

METHODS: dict[str, Callable[[Level], Transfer]] = {"classical": classical.transfer}

SMOOTHERS: dict[str, Callable[[System, Level, int, int], Smoother]] = {
    "chebyshev": lambda s, _, pre, post: Polynomial(s, *map(chebyshev_weights, (pre, post))),
    "l1-jacobi": lambda s, _, pre, post: Polynomial(s, [1.0] * pre, [1.0] * post),
    "gauss-seidel": lambda s, _, pre, post: GaussSeidel(s, pre, post),
}


_SEQUENTIAL = {
    ("coarsen", "hmis"): "pmis",
    ("coarsen", "rs"): "pmis",
    ("smoother", "gauss-seidel"): "chebyshev",
}


def resolve(given: Options) -> Any:
    """The options that hold for a whole hierarchy, or an error for one that cannot be obeyed."""
    if current().warp > 1:
        for (name, value), instead in _SEQUENTIAL.items():
            if getattr(given, name) == value:
                raise ValueError(
                    f"{name}={value!r} is sequential and runs on the CPU only; "
                    f"on a GPU use {name}={instead!r}"
                )
    return defaults.for_hierarchy(given)
