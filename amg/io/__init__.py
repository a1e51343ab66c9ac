"""Matrices and vectors in files."""

from .reading import read, read_matrix, read_vector
from .system import System
from .writing import atomic_output, write_vector

__all__ = ["System", "atomic_output", "read", "read_matrix", "read_vector", "write_vector"]
