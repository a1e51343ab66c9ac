"""Model problems: the nine systems of the benchmark suite, at any size.

A = amg.gallery.poisson7(100)
A, b, case = amg.gallery.load("reservoir", "cpu")
A, my_b, case = amg.gallery.load_distributed("poisson7", 400, comm)
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from amg.parcsr import ParCSR
from amg.sparse.comm import wrap
from amg.sparse.partition import Partition


def stencil_matrix(stencil: np.ndarray, n: int, rows: range | None = None) -> sp.csr_array:
    """A constant 3^d stencil on an n^d grid with eliminated Dirichlet boundaries, or some rows."""
    size, offsets = n**stencil.ndim, np.argwhere(stencil != 0) - 1
    rows = range(size) if rows is None else rows
    dtype = np.int32 if max(2 * size, len(rows) * len(offsets)) < 2**31 else np.int64
    index = np.arange(rows.start, rows.stop, dtype=dtype)
    steps = n ** np.arange(stencil.ndim)[::-1]
    inside = np.ones((len(rows), len(offsets)), bool)
    for step, moves in zip(steps.tolist(), offsets.T, strict=True):
        position = index // step % n
        inside[position == 0] &= moves >= 0
        inside[position == n - 1] &= moves <= 0
    cols = (index[:, None] + (offsets @ steps).astype(dtype))[inside]
    values = np.broadcast_to(stencil[stencil != 0].astype(float), inside.shape)[inside]
    indptr = np.concatenate([[0], np.cumsum(inside.sum(1))]).astype(dtype)
    return sp.csr_array((values, cols, indptr), shape=(len(rows), size))


def poisson5(n: int, *, rows: range | None = None) -> sp.csr_array:
    return stencil_matrix(np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]), n, rows)


def poisson7(n: int, *, rows: range | None = None) -> sp.csr_array:
    stencil = np.zeros((3, 3, 3))
    stencil[:, 1, 1] = stencil[1, :, 1] = stencil[1, 1, :] = -1
    stencil[1, 1, 1] = 6
    return stencil_matrix(stencil, n, rows)


def poisson27(n: int, *, rows: range | None = None) -> sp.csr_array:
    stencil = -np.ones((3, 3, 3))
    stencil[1, 1, 1] = 26
    return stencil_matrix(stencil, n, rows)


def anisotropic(
    n: int, eps: float = 1e-3, angle: float = np.pi / 6, *, rows: range | None = None
) -> sp.csr_array:
    """Bilinear elements for diffusion with strengths (1, eps), rotated by `angle`."""
    c, s = np.cos(angle), np.sin(angle)
    kxx, kyy, kxy = c * c + eps * s * s, s * s + eps * c * c, (1 - eps) * c * s
    stiff, mass, slope = np.array([-1, 2, -1]), np.array([1, 4, 1]) / 6, np.array([-1, 0, 1]) / 2
    stencil = kxx * np.outer(mass, stiff) + kyy * np.outer(stiff, mass)
    return stencil_matrix(stencil - 2 * kxy * np.outer(slope, slope), n, rows)


def _two_point_flux(
    n: int, weights: Callable[[int], tuple[np.ndarray, np.ndarray]]
) -> sp.csr_array:
    """Finite volumes on n^3 cells. weights(axis) gives the coupling of each cell to its lower and
    to its upper neighbour; couplings across the boundary stay on the diagonal."""
    diagonal = np.zeros((n, n, n))
    bands, offsets = [], []
    for axis, step in enumerate((n * n, n, 1)):
        lower, upper = (np.array(np.broadcast_to(w, (n, n, n))) for w in weights(axis))
        diagonal += lower + upper
        np.moveaxis(lower, axis, 0)[0] = 0
        np.moveaxis(upper, axis, 0)[-1] = 0
        bands += [-lower.ravel()[step:], -upper.ravel()[:-step]]
        offsets += [-step, step]
    return sp.diags_array([diagonal.ravel(), *bands], offsets=[0, *offsets], format="csr")


def reservoir(n: int, seed: int = 1) -> sp.csr_array:
    """Pressure equation, layered log-normal permeability spanning about eight decades."""
    import scipy.ndimage

    field = np.random.default_rng(seed).standard_normal((n + 2,) * 3)
    field = scipy.ndimage.gaussian_filter(field, (1, 4, 4))
    k = np.exp(2.0 * field / field.std())
    centre = k[1:-1, 1:-1, 1:-1]

    def weights(axis: int) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = (np.roll(k, shift, axis)[1:-1, 1:-1, 1:-1] for shift in (1, -1))
        scale = (0.1, 1.0, 1.0)[axis]
        return scale * 2 / (1 / centre + 1 / lower), scale * 2 / (1 / centre + 1 / upper)

    return _two_point_flux(n, weights)


def convection(n: int, peclet: float = 10.0) -> sp.csr_array:
    """Upwind convection-diffusion in a recirculating flow; `peclet` is the cell Peclet number."""
    _, y, x = np.meshgrid(*[(np.arange(n) + 0.5) / n] * 3, indexing="ij", sparse=True)
    velocity = (
        0.3 * np.sin(np.pi * x) * np.sin(np.pi * y),
        -np.cos(np.pi * x) * np.sin(np.pi * y),
        np.sin(np.pi * x) * np.cos(np.pi * y),
    )

    def weights(axis: int) -> tuple[np.ndarray, np.ndarray]:
        v = peclet * velocity[axis]
        return 1 + np.maximum(v, 0), 1 + np.maximum(-v, 0)

    return _two_point_flux(n, weights)


def tetrahedra(n: int, seed: int = 2) -> sp.csr_array:
    """Linear elements on a distorted tetrahedral mesh with n^3 interior nodes, numbered at random
    within blocks of 4096: positive off-diagonals, no two rows alike, no constant offsets."""
    rng = np.random.default_rng(seed)
    m = n + 2
    grid = np.arange(m**3, dtype=np.int32).reshape(m, m, m)
    points = np.indices((m, m, m)).reshape(3, -1).T + rng.uniform(-0.15, 0.15, (m**3, 3))
    A = sp.csr_array((m**3, m**3))
    for order in itertools.permutations((m * m, m, 1)):
        cells = grid[:-1, :-1, :-1].reshape(-1, 1) + np.cumsum((0, *order), dtype=np.int32)
        a, b, c = (points[cells[:, k]] - points[cells[:, 0]] for k in (1, 2, 3))
        faces = [np.cross(b, c), np.cross(c, a), np.cross(a, b)]
        normals = np.stack([-sum(faces), *faces], 1)
        volume6 = np.abs((a * faces[0]).sum(1))
        local = normals @ normals.transpose(0, 2, 1) / (6 * volume6[:, None, None])
        rows, cols = np.repeat(cells, 4, 1).ravel(), np.tile(cells, 4).ravel()
        A = A + sp.csr_array((local.ravel(), (rows, cols)), shape=A.shape)
    interior = grid[1:-1, 1:-1, 1:-1].ravel()
    interior = interior[np.argsort(np.arange(n**3) // 4096 + rng.random(n**3))]
    return A[interior][:, interior]


def elasticity(n: int, poisson_ratio: float = 0.3) -> sp.csr_array:
    """Trilinear elasticity on a cube of n^3 free nodes, clamped on one face; three interleaved
    unknowns a node. Node (i, j, k) is number (i n + j) n + k and lies at (i + 1, j, k)."""
    mu = 1 / (2 * (1 + poisson_ratio))
    lam = 2 * mu * poisson_ratio / (1 - 2 * poisson_ratio)

    def assemble(element: list[list[float]], clamped: bool) -> sp.csr_array:
        (a, b), (c, d) = element
        size = n + clamped
        diagonal = np.r_[a, np.full(size - 2, a + d), d]
        line = sp.diags_array([[c] * (size - 1), diagonal, [b] * (size - 1)], offsets=[-1, 0, 1])
        return line.tocsr()[int(clamped) :, int(clamped) :]

    def gradient_product(p: int, q: int) -> sp.csr_array:
        elements = {
            (False, False): [[1 / 3, 1 / 6], [1 / 6, 1 / 3]],
            (True, True): [[1.0, -1.0], [-1.0, 1.0]],
            (True, False): [[-0.5, -0.5], [0.5, 0.5]],
            (False, True): [[-0.5, 0.5], [-0.5, 0.5]],
        }
        x, y, z = (assemble(elements[axis == p, axis == q], axis == 0) for axis in range(3))
        return sp.kron(sp.kron(x, y, format="csr"), z, format="csr")

    G = [[gradient_product(p, q) for q in range(3)] for p in range(3)]
    laplace = G[0][0] + G[1][1] + G[2][2]
    A = sp.csr_array((3 * n**3, 3 * n**3))
    for p, q in itertools.product(range(3), repeat=2):
        block = lam * G[p][q] + mu * G[q][p] + (mu * laplace if p == q else 0)
        A = A + sp.kron(block, sp.csr_array(([1.0], ([p], [q])), shape=(3, 3)), format="csr")
    A.data[np.abs(A.data) < 1e-13] = 0
    A.eliminate_zeros()
    return A


@dataclass(frozen=True)
class Case:
    build: Callable[..., sp.csr_array]
    cpu: int
    gpu: int
    symmetric: bool = True
    unknowns_per_node: int = 1
    stencil_dimensions: int = 0
    """Those of the grid, for a constant stencil; `build` then takes `rows`."""


CASES = {
    "poisson7": Case(poisson7, cpu=100, gpu=256, stencil_dimensions=3),
    "poisson7-small": Case(poisson7, cpu=24, gpu=64, stencil_dimensions=3),
    "poisson27": Case(poisson27, cpu=72, gpu=160, stencil_dimensions=3),
    "poisson5": Case(poisson5, cpu=1000, gpu=3000, stencil_dimensions=2),
    "anisotropic": Case(anisotropic, cpu=600, gpu=2000, stencil_dimensions=2),
    "reservoir": Case(reservoir, cpu=80, gpu=200),
    "tetrahedra": Case(tetrahedra, cpu=64, gpu=128),
    "convection": Case(convection, cpu=80, gpu=200, symmetric=False),
    "elasticity": Case(elasticity, cpu=32, gpu=72, unknowns_per_node=3),
}


def load(name: str, size: str | int) -> tuple[sp.csr_array, np.ndarray, Case]:
    """The system `name` at size "cpu", "gpu" or a number of grid points a side."""
    case = CASES[name]
    A = case.build(getattr(case, size) if isinstance(size, str) else size)
    A.sort_indices()
    A.indptr, A.indices = A.indptr.astype(np.int32), A.indices.astype(np.int32)
    return A, np.random.default_rng(0).random(A.shape[0]), case


def load_distributed(
    name: str, size: str | int, comm: Any, device: str | None = None
) -> tuple[ParCSR, np.ndarray, Case]:
    """`load` over the ranks of `comm`, with this rank's part of b.

    Each rank generates its rows of a stencil; the other systems are scattered from rank 0.
    """
    ranks = wrap(comm)
    with ranks.agreeing():
        case = CASES[name]
        n = getattr(case, size) if isinstance(size, str) else size
        if case.stencil_dimensions:
            part = Partition.even(n**case.stencil_dimensions, ranks)
            mine = case.build(n, rows=range(part.first, part.last))
        else:
            part = Partition.even(case.unknowns_per_node * n**3, ranks, case.unknowns_per_node)
            whole = case.build(n) if ranks.rank == 0 else None
    if case.stencil_dimensions:
        A = ParCSR(mine, comm, device=device)
    else:
        A = ParCSR.scatter(whole, comm, owned_rows=part.owned, device=device)
    random = np.random.Generator(np.random.PCG64(0).advance(part.first))
    return A, random.random(part.owned), case
