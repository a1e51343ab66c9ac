"""One level of a hierarchy, in double precision and in the caller's scale."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from amg.options import Options
from amg.sparse.fixed_rows import FixedRows
from amg.sparse.matrix import Matrix
from amg.sparse.survey import RowNorms, Symmetry, row_norms
from amg.warp import Array


@dataclass
class Level:
    A: Matrix
    norms: RowNorms
    symmetry: Symmetry
    depth: int
    options: Any
    """The `Options` in force here; coarsening fills in those that it chooses."""
    traits: dict[str, Array] = field(default_factory=dict)
    """Flat arrays with a fixed number of entries a row, which coarsening hands down: "funcs" is
    the kind of each unknown, "nodes" a label that the rows of a node share, and "vectors" the
    near-null space."""
    fixed: FixedRows | None = None
    """Of a nonsymmetric finest level."""
    P: Matrix | None = None
    R: Matrix | None = None
    """Both keep the coarse rows where they arose, though the next level may be on fewer ranks."""
    points: Array = None
    """The coarse rows of a C/F splitting."""
    aggregates: Array = None
    """The global number of each row's aggregate, or -1."""
    prolongations: dict[Any, Any] = field(default_factory=dict)
    """P as cycles store it, by type, which outlives an update."""
    kept: dict[str, Any] = field(default_factory=dict)
    """What the solve phase has learnt of A's pattern, for an update to use again."""
    census: Any = None
    """The `Census` of the finest level, once the defaults have asked for it."""
    steepness: float = 1.0
    """Of the finest level: by how much stiff parts may outweigh the couplings they hang by."""
    regular: bool = False
    """Whether the finest level is known to be a mesh, so that no level has hubs."""
    conservative: bool = False
    """Whether P and R come from A's adjoint, on all levels."""
    seconds: float = 0.0
    """What making the next level took, without waiting for a GPU's last kernel."""

    @property
    def free_symmetry(self) -> Symmetry:
        """The symmetry that counts for the coarse levels, and for an x with its fixed values.

        That needs a P without entries in the fixed rows, but aggregates take whole nodes.
        """
        gains = self.fixed and self.fixed.hermitian and self.options.method == "classical"
        return "hermitian" if gains else self.symmetry

    def transfer_of(
        self, A: Matrix, transfer: Callable[["Level"], "Transfer"], **changes: Any
    ) -> "Transfer":
        """The transfer of a kindred matrix. What its coarsening learns holds further down."""
        made = transfer(kin := replace(self, A=A, norms=row_norms(A.local), census=None, **changes))
        self.census, self.regular = kin.census or self.census, kin.regular
        self.conservative = kin.conservative
        return made

    def below(self, A: Matrix, options: Options, traits: dict[str, Array]) -> "Level":
        """The next level, which inherits what has been learnt of the finest."""
        level = Level(A, row_norms(A.local), self.free_symmetry, self.depth + 1, options, traits)
        level.census, level.regular = self.census, self.regular
        level.conservative = self.conservative
        return level


class Transfer(NamedTuple):
    """What a method makes of a level."""

    P: Matrix
    R: Matrix
    traits: dict[str, Array]
    points: Array
    options: Options
    aggregates: Array = None
    coarse: Matrix | None = None
    """R A P, if the method has a cheaper way to it than the general product."""
