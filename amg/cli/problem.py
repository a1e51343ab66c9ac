"""From a run's source to this rank's part of its system. Files are read on rank 0 alone."""

import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import amg
from amg import gallery
from amg.cli.run import Source
from amg.io import System, read_vector
from amg.io.limits import require_sparse
from amg.io.reading import read_all
from amg.io.writing import sections, write_pieces
from amg.parcsr import ParCSR
from amg.sparse.comm import Comm
from amg.sparse.partition import Partition


class Problem:
    """`b` is None where it is to be A x*; `origins` says where b and x0 came from."""

    def __init__(self, source: Source, comm: Comm, device: str, block_size: int = 1) -> None:
        self.source, self.comm = source, comm
        self.origins = {"b": "none given, so b = A x* for a fixed pseudo-random x*"}
        matrix = source.matrix
        case = gallery.CASES[matrix["gallery"]] if isinstance(matrix, dict) else None
        unit = math.lcm(block_size, case.unknowns_per_node if case else 1)
        if isinstance(matrix, dict) and case and case.stencil_dimensions and comm.size > 1:
            self.rows = Partition.even(matrix["n"] ** case.stencil_dimensions, comm, unit)
            with comm.agreeing():
                mine = _built(matrix, rows=range(self.rows.first, self.rows.last))
            self.A: Any = ParCSR(mine, comm, device=device)
            whole = None
        else:
            whole = self._on_first(lambda: _whole_system(matrix, source.rhs is None))
            self.rows = Partition.even(comm.max(whole.A.shape[0] if whole else 0), comm, unit)
            self.A = whole and whole.A
            if comm.size > 1:
                self.A = ParCSR.scatter(self.A, comm, owned_rows=self.rows.owned, device=device)
        self.b = self._vector("b", source.rhs, whole and whole.b)
        self.x0 = self._vector("x0", source.x0, whole and whole.x0)

    def _on_first(self, work: Callable[[], Any]) -> Any:
        with self.comm.agreeing():
            return work() if self.comm.rank == 0 else None

    def _dealt(self, name: str, load: Callable[[], np.ndarray | None]) -> Any:
        """This rank's rows of the array that rank 0 loads, or None if that gives none."""

        def parts() -> dict[int, Any]:
            if (x := load()) is not None and len(x) != self.rows.total:
                raise ValueError(f"{name} has {len(x)} rows, but A has {self.rows.total}")
            # Copies, since a view would keep the whole vector on rank 0.
            return {r: x if x is None else x[p].copy() for r, p in self.rows.slices().items()}

        return self.comm.deliver(self._on_first(parts) or {}, [0])[0]

    def _vector(self, name: str, given: Path | str | None, stored: Any) -> np.ndarray | None:
        if given is None:
            if (x := self._dealt(name, lambda: stored)) is not None:
                self.origins[name] = f"from {self.source.matrix}"
            return x
        if isinstance(given, Path):
            self.origins[name] = f"from {given}"
            return self._dealt(f"{given}: {name}", lambda: read_vector(given, name))
        self.origins[name] = given
        if given == "zero":
            return None
        return np.ones(self.rows.owned) if given == "ones" else self._random()

    def _random(self) -> np.ndarray:
        """This rank's part of `default_rng(0).random(n)`."""
        stream = np.random.PCG64(0).advance(self.rows.first)
        return np.random.Generator(stream).random(self.rows.owned)

    def rhs(self, transpose: bool) -> np.ndarray:
        if self.b is not None:
            return self.b
        return (self.A.T if transpose else self.A) @ self._random()

    def error(self, x: np.ndarray) -> float | None:
        """||x - x*|| / ||x*||, where b was made from x*."""
        if self.b is not None:
            return None
        exact = self._random()
        wrong, size = self.comm.sum([np.sum(abs(x - exact) ** 2), np.sum(exact**2)])
        return math.sqrt(wrong / size) if size else 0.0

    def save(self, path: Path, x: np.ndarray) -> None:
        """Rank 0 writes, and holds one other rank's part at a time."""
        comm = self.comm

        def pieces() -> Iterator[np.ndarray]:
            for section in sections(path, x):
                yield section
                for rank in range(1, comm.size):
                    yield comm.deliver({}, [rank])[rank]

        with comm.guarded():
            if comm.rank == 0:
                write_pieces(path, (self.rows.total, *x.shape[1:]), x.dtype, pieces())
            else:
                for section in sections(path, x):
                    comm.deliver({0: section}, [])

    def coordinates(self) -> np.ndarray | None:
        """A row for each node of the whole system."""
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
        def modes() -> np.ndarray:
            if (points := self.coordinates()) is None:
                raise ValueError(f"{name}: rigid-body needs `coordinates:`, a file of the nodes")
            return amg.rigid_body_modes(points)

        def from_file() -> np.ndarray:
            array = read_vector(value)
            if name != "dof_func":
                return array
            with np.errstate(invalid="ignore"):
                whole = array.real.astype(np.int32)  # the readers give floating point
            return whole if np.array_equal(whole, array) else array

        if value == "rigid-body":
            return self._dealt(f"{name}, made from the coordinates,", modes)
        return self._dealt(f"{value}: {name}", from_file) if isinstance(value, Path) else value


def _whole_system(matrix: Path | dict[str, Any], needs_b: bool) -> System:
    if isinstance(matrix, dict):
        return System(_built(matrix), None, None)
    system, unread = read_all(matrix)
    if needs_b and unread:
        warnings.warn(
            f"{matrix}: {unread} is not used; if it is the right-hand side, name it b", stacklevel=1
        )
    if system.A is None:
        raise ValueError(f"{matrix}: holds a vector, not a matrix")
    if (shape := system.A.shape)[0] != shape[1]:
        raise ValueError(f"{matrix}: A must be square, not {shape[0]} by {shape[1]}")
    return system


def _built(matrix: dict[str, Any], **part: range) -> Any:
    arguments = dict(matrix)
    case = gallery.CASES[arguments.pop("gallery")]
    whole = case.unknowns_per_node * arguments["n"] ** (case.stencil_dimensions or 3)
    rows = len(part["rows"]) if part else whole
    # A tiny instance tells the length of a row before anything large is allocated.
    require_sparse(rows, rows, rows * int(np.diff(case.build(4).indptr).max()))
    try:
        return case.build(**arguments, **part)
    except ArithmeticError as error:
        raise ValueError(f"{Source(matrix).name} cannot be built: {error}") from None
