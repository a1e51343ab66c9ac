"""One level of classical AMG: strength, splitting, interpolation."""

from dataclasses import replace
from typing import Any

from amg import defaults
from amg.coarsen.aggressive import coarsen_again
from amg.coarsen.greedy import greedy, greedy_again
from amg.coarsen.hubs import NO_HUBS, Hubs, find_hubs, is_regular
from amg.coarsen.pmis import pmis
from amg.coarsen.ruge_stuben import hmis, ruge_stuben
from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import Strength, strength
from amg.interp import direct
from amg.interp.extended import classical, extended
from amg.interp.multipass import multipass
from amg.interp.truncation import Limits, truncated
from amg.interp.two_stage import two_stage
from amg.level import Level, Transfer
from amg.sparse.algebra import transpose
from amg.sparse.matrix import Matrix
from amg.warp import phase

COARSENINGS: dict[str, Any] = {"pmis": pmis, "greedy": greedy, "hmis": hmis, "rs": ruge_stuben}
_POOR_SWEEP = 0.75
"""A greedy sweep keeps more than this where many points come before all that they depend on."""


def transfer(level: Level) -> Transfer:
    A, hubs = level.A, hubs_of(level)
    options = defaults.for_coarsening(level, bool(hubs))
    with phase("strength"):
        funcs = level.traits.get("funcs")
        limits, lean = (options.theta, options.max_row_sum), options.coarsen == "pmis"
        absolute = defaults.by_magnitude(level)
        test, S = strength(A, level.norms.diagonal, *limits, funcs, absolute, lean and not hubs)
    with phase("splitting"):
        first, splitting = split(level, options, S, hubs)
        if options.coarsen == "greedy" != level.options.coarsen and splitting.share > _POOR_SWEEP:
            options = replace(options, coarsen="hmis")
            first, splitting = split(level, options, S, hubs)
    with phase("interpolation"):
        P = interpolation(level, options, test, S, first, splitting)
    del test, S, first
    with phase("transpose"):
        R = transpose(P, level.symmetry != "symmetric", counted=True)
    traits = {name: splitting.restrict(values) for name, values in level.traits.items()}
    return Transfer(P, R, traits, splitting.points, options)


def hubs_of(level: Level) -> Hubs:
    if not level.depth:
        level.regular = is_regular(level.A)
    return NO_HUBS if level.regular else find_hubs(level.A)


def split(level: Level, options: Any, S: Matrix, hubs: Hubs) -> tuple[Splitting, Splitting]:
    """The splitting after one coarsening, and the final one."""
    A, coarsen = level.A, COARSENINGS[options.coarsen]
    # Ruge and Stüben's second pass has to see the links of all fine points.
    S, states = hubs.split(S, coarsen, cover=coarsen is not ruge_stuben)
    first = Splitting(A, states)
    if level.depth >= options.aggressive_levels:
        return first, first
    if coarsen is greedy and options.aggressive_paths == 1:
        return first, Splitting(A, greedy_again(S, states))
    return first, Splitting(A, coarsen_again(A.local, S, first, coarsen, options.aggressive_paths))


def interpolation(
    level: Level, options: Any, test: Strength, S: Matrix, first: Splitting, splitting: Splitting
) -> Matrix:
    A, limits = level.A, Limits(options.max_elements, options.trunc_factor)
    kind = options.interp if splitting is first else options.aggressive_interp
    if kind == "multipass":
        return multipass(A, test, splitting, limits)
    if splitting is not first:
        return two_stage(A, test, first, splitting, kind, limits)
    if kind in direct.RULES:
        return truncated(direct.direct(A, test, splitting, kind), limits)
    if kind == "classical":
        return classical(A, test, splitting, level.norms.diagonal, limits)
    return extended(A, test, splitting, kind, limits)
