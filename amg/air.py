"""One level of reduction by approximate ideal restriction, for flow with little diffusion."""

from typing import Any

from amg import classical
from amg.coarsen.strength import strength
from amg.interp.air import restriction
from amg.level import Level, Transfer
from amg.options import Options
from amg.warp import phase

THETA_R = 0.05
"""The threshold of the entries that the restriction follows."""
DISTANCE = 3
LEAST = 0.01


def preferred(given: Options) -> Options:
    """R leaves the error at the F points, so all smoothing comes after the coarse level."""
    return given.filled(
        theta=0.3,
        max_row_sum=1.0,
        coarsen="pmis",
        aggressive_levels=0,
        interp="one-point",
        max_elements=0,
        trunc_factor=0.0,
        drop_tolerance=0.001,
        smoother="cf-jacobi",
        sweeps=(0, 1) if given.smoother in (None, "cf-jacobi") else None,
    )


def transfer(level: Level) -> Transfer:
    A, diagonal, funcs = level.A, level.norms.diagonal, level.traits.get("funcs")
    options: Any = level.options
    with phase("strength"):
        test, S = strength(A, diagonal, options.theta, options.max_row_sum, funcs, absolute=True)
    with phase("splitting"):
        _, splitting = classical.split(level, options, S, classical.hubs_of(level))
    with phase("interpolation"):
        P = classical.interpolation(level, options, test, S, splitting, splitting)
    with phase("restriction"):
        test, _ = strength(A, diagonal, THETA_R, absolute=True)
        R = restriction(A, level.norms, test, splitting, DISTANCE, LEAST)
    traits = {name: splitting.restrict(values) for name, values in level.traits.items()}
    return Transfer(P, R, traits, splitting.points.copy(), options)
