"""Algebraic multigrid for GPUs, CPU threads and MPI ranks."""

from amg import gallery, plot
from amg.api import setup, solve
from amg.hierarchy import Hierarchy
from amg.interop import csr
from amg.io import read
from amg.modes import rigid_body_modes
from amg.options import Options
from amg.parcsr import ParCSR, rap
from amg.pyamg_calls import ruge_stuben_solver, smoothed_aggregation_solver
from amg.result import ConvergenceError, Result

__all__ = [
    "ConvergenceError",
    "Hierarchy",
    "Options",
    "ParCSR",
    "Result",
    "csr",
    "gallery",
    "plot",
    "rap",
    "read",
    "rigid_body_modes",
    "ruge_stuben_solver",
    "setup",
    "smoothed_aggregation_solver",
    "solve",
]
