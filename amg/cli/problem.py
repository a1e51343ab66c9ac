"""From a run's source to the arrays of its system."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import amg
from amg import gallery
from amg.cli.run import Source
from amg.io import System, read, read_vector
from amg.io.limits import require_sparse
from amg.sparse.comm import Comm


@dataclass
class Problem:
    source: Source
    comm: Comm
    A: Any
    b: np.ndarray | None
    """None stands for A x*."""
    x0: np.ndarray | None
    origins: dict[str, str]
    """Where b and x0 came from, in words."""

    @classmethod
    def load(cls, source: Source, comm: Comm) -> "Problem":
        matrix = source.matrix
        A, b, x0 = read(matrix) if isinstance(matrix, Path) else System(_built(matrix), None, None)
        if A is None:
            raise ValueError(f"{matrix}: holds a vector, not a matrix")
        if A.shape[0] != A.shape[1]:
            raise ValueError(f"{matrix}: A must be square, not {A.shape[0]} by {A.shape[1]}")
        origins = {name: f"from {matrix}" for name, x in (("b", b), ("x0", x0)) if x is not None}
        problem = cls(source, comm, A, b, x0, origins)
        for name, given in ("b", source.rhs), ("x0", source.x0):
            if given is not None:
                setattr(problem, name, problem.vector(name, given))
                origins[name] = f"from {given}" if isinstance(given, Path) else given
        origins.setdefault("b", "none given, so b = A x* for a fixed pseudo-random x*")
        return problem

    def vector(self, name: str, given: Path | str) -> np.ndarray | None:
        n = self.A.shape[0]
        if not isinstance(given, Path):
            return None if given == "zero" else np.ones(n) if given == "ones" else self.random()
        x = read_vector(given)
        if len(x) != n:
            raise ValueError(f"{given}: {name} has {len(x)} rows, but A has {n}")
        return x

    def random(self) -> np.ndarray:
        return np.random.default_rng(0).random(self.A.shape[0])

    def rhs(self, transpose: bool) -> np.ndarray:
        if self.b is not None:
            return self.b
        return (self.A.T if transpose else self.A) @ self.random()

    def error(self, x: np.ndarray) -> float | None:
        """||x - x*|| / ||x*||, where b was made from x*."""
        if self.b is not None:
            return None
        exact = self.random()
        wrong, size = self.comm.sum([np.sum(abs(x - exact) ** 2), np.sum(exact**2)])
        return math.sqrt(wrong / size) if size else 0.0

    def coordinates(self) -> np.ndarray | None:
        """A row for each node."""
        matrix = self.source.matrix
        if self.source.coordinates:
            return read_vector(self.source.coordinates)
        if isinstance(matrix, dict) and matrix["gallery"] == "elasticity":
            return np.indices((matrix["n"],) * 3, float).reshape(3, -1).T
        return None

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """The keywords of `amg.setup`, with arrays in place of their files."""
        return {name: self._option(name, value) for name, value in given.items()}

    def _option(self, name: str, value: Any) -> Any:
        if value == "rigid-body":
            if (points := self.coordinates()) is None:
                raise ValueError(f"{name}: rigid-body needs `coordinates:`, a file of the nodes")
            return amg.rigid_body_modes(points)
        if not isinstance(value, Path):
            return value
        array: Any = self.vector(name, value)
        if name == "dof_func" and np.isin(array, np.arange(len(array) + 1)).all():
            return array.real.astype(np.int32)  # the readers give floating point
        return array


def _built(matrix: dict[str, Any]) -> Any:
    arguments = dict(matrix)
    build: Any = gallery.CASES[arguments.pop("gallery")].build
    # Two tiny instances tell how the size grows, before anything large is allocated.
    small, sample = build(3), build(6)
    growth = (arguments["n"] / 6) ** round(math.log2(sample.shape[0] / small.shape[0]))
    rows = round(sample.shape[0] * growth)
    require_sparse(rows, rows, round(sample.nnz * growth))
    try:
        return build(**arguments)
    except ArithmeticError as error:
        raise ValueError(f"{Source(matrix).name} cannot be built: {error}") from None
