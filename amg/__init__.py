"""Algebraic multigrid for GPUs, CPU threads and MPI ranks."""

from amg import gallery
from amg.api import setup, solve
from amg.hierarchy import Hierarchy
from amg.io import read
from amg.modes import rigid_body_modes
from amg.options import Options
from amg.parcsr import ParCSR
from amg.result import ConvergenceError, Result

__all__ = [
    "ConvergenceError",
    "Hierarchy",
    "Options",
    "ParCSR",
    "Result",
    "gallery",
    "read",
    "rigid_body_modes",
    "setup",
    "solve",
]
