"""Awkward systems, and the solve of one as a user of a device would call it."""

import dataclasses

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve
from support import host, on

import amg

KRYLOV = ["auto", "cg", "gmres", "fgmres", "bicgstab", "none"]


def solve(device, A, b, x0=None, **keywords):
    """The result, with x on the host."""
    x0 = None if x0 is None else on(device, x0)
    result = amg.solve(on(device, A), on(device, b), x0, **keywords)
    return dataclasses.replace(result, x=host(result.x))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def error(x, exact):
    return np.linalg.norm(host(x) - exact) / np.linalg.norm(exact)


def direct(A, b):
    return spsolve(sp.csc_array(A), b)


def diagonal(values):
    return sp.diags_array(values, format="csr")


def shifted(A, shift):
    return sp.csr_array(A + shift * sp.eye_array(A.shape[0]))


def neumann(n):
    A = amg.gallery.poisson5(n)
    return sp.csr_array(A - diagonal(A.sum(1)))


def components(*sizes):
    """A graph Laplacian with a grid for each size, and the component of each row."""
    blocks = [neumann(n) if n > 1 else sp.csr_array((1, 1)) for n in sizes]
    return sp.block_diag(blocks, "csr"), np.repeat(np.arange(len(sizes)), np.square(sizes))


def penalised(n, penalty, value=1.0):
    """A Neumann problem with one side held at `value`, and its right-hand side."""
    held = np.arange(n * n) < n
    return neumann(n) + diagonal(penalty * held), noise(n * n) + penalty * value * held


def held_by_rows(A, held):
    """A with rows of the identity in place of those that are `held`."""
    return sp.csr_array(diagonal(1.0 * ~held) @ A + diagonal(1.0 * held))


def decades(n, span, seed):
    return 10 ** (span * (noise(n, seed=seed) - 0.5))


def faulted(n):
    """Diffusion on n^3 cells, which thin walls of 1e-4 cut into boxes of 7^3."""
    k = np.where((np.indices((n + 2,) * 3) % 8).all(0), 1, 1e-4)
    inside = (slice(1, -1),) * 3

    def weights(axis):
        return tuple(2 / (1 / k + 1 / np.roll(k, step, axis))[inside] for step in (1, -1))

    return amg.gallery._two_point_flux(n, weights)


def saddle_point(n):
    """Mixed Poisson on an n x n grid: [[I, G], [G', 0]]."""
    step, eye = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(n + 1, n)), sp.eye_array(n)
    G = sp.vstack([sp.kron(step, eye), sp.kron(eye, step)])
    return sp.block_array([[sp.eye_array(G.shape[0]), G], [G.T, None]], format="csr")


def central_flow(n, peclet):
    """Central differences, which past a cell Peclet number of one defeat the usual smoothers."""
    step, eye = sp.diags_array([-1.0, 1.0], offsets=[-1, 1], shape=(n, n)), sp.eye_array(n)
    flow = sp.kron(step, eye) + 0.5 * sp.kron(eye, step)
    return sp.csr_array(amg.gallery.poisson5(n) + peclet * flow)


def complex_system(kind, n=24):
    A = amg.gallery.poisson5(n)
    if kind == "symmetric":
        return shifted(A, 0.3j)
    upper = sp.triu(A, 1) * np.exp(0.05j)
    lower = upper.conj().T if kind == "hermitian" else 0.8 * upper.T
    return sp.csr_array(upper + lower + diagonal(A.diagonal() + 0.01))


def rescaled(A, span):
    """D A D, where D spans so many decades at random."""
    units = diagonal(decades(A.shape[0], span, 0))
    return sp.csr_array(units @ A @ units)


def reaction(n, rate):
    """Two species that diffuse at different speeds and turn into each other."""
    diffusion = sp.kron(amg.gallery.poisson5(n), np.diag([1, 0.01]))
    return sp.csr_array(diffusion + sp.kron(sp.eye_array(n * n), [[1, -2], [-1, 2]]) * rate)


def laplacian(i, j, weights, n):
    W = sp.csr_array((np.r_[weights, weights], (np.r_[i, j], np.r_[j, i])), (n, n))
    return diagonal(W.sum(1)) - W


def resistors(n):
    """The Laplacian of an n x n grid whose conductances span a decade."""
    links = sp.triu(amg.gallery.poisson5(n), 1).tocoo()
    return laplacian(links.row, links.col, decades(links.nnz, 1, 0), n * n)


def circuit(n):
    """Resistors over six decades on most links of a grid, and capacitors on some."""
    links, rng = sp.triu(amg.gallery.poisson5(n), 1).tocoo(), np.random.default_rng(0)
    G, C = (
        10 ** rng.uniform(-span, span, links.nnz) * (rng.random(links.nnz) < share)
        for span, share in ((3, 0.75), (2, 0.3))
    )
    return shifted(laplacian(links.row, links.col, G + 1j * C, n * n), 1e-3)


def chain(n, span):
    """Resistors in series over so many decades, earthed at one end."""
    links = np.arange(n - 1)
    return laplacian(links, links + 1, decades(n - 1, span, 0), n) + diagonal(np.eye(1, n)[0])


def random_walk(n, spread):
    """The balance equations of a walk on a grid, with one state given; columns sum to zero."""
    W = sp.csr_array(diagonal(np.full(n * n, 4.0)) - amg.gallery.poisson5(n))
    W.eliminate_zeros()
    W.data = np.exp(spread * np.random.default_rng(0).standard_normal(W.nnz))
    Q = sp.csr_array(sp.eye_array(n * n) - diagonal(1 / W.sum(1)) @ W)
    return sp.csr_array(Q.T)[1:, 1:], -Q[[0], 1:].toarray().ravel()


def graded(n):
    """Bilinear elements whose sides grow over four decades along each axis."""
    h = np.diff(np.geomspace(1e-4, 1, n + 2))
    K, M = (
        sp.diags_array([off[1:-1], own[1:] + own[:-1], off[1:-1]], offsets=[-1, 0, 1])
        for own, off in ((1 / h, -1 / h), (h / 3, h / 6))
    )
    return sp.csr_array(sp.kron(K, M) + sp.kron(M, K))


def inclusions(n, kind, contrast):
    """Pure Neumann diffusion on n x n cells, of which some conduct better by `contrast`."""
    places = (np.indices((n, n)).reshape(2, -1) + 0.5) / n
    stiff = {
        "one": (abs(places - 0.5) < 0.25).all(0),
        "many": (np.floor(10 * places) % 3 == 1).all(0),
        "layers": np.floor(6 * places[0]) % 2,
    }[kind]
    k, links = np.where(stiff, contrast, 1) * (1 + noise(n * n)), sp.triu(neumann(n), 1).tocoo()
    return laplacian(links.row, links.col, 2 / (1 / k[links.row] + 1 / k[links.col]), n * n)


def membrane(n, weak):
    """A square held at one edge, with `weak` links around its middle; and the b for x = 1."""
    links, inside = sp.triu(neumann(n), 1).tocoo(), abs(np.indices((n, n)) / n - 0.5).max(0) < 0.25
    across, edge = inside.flat[links.row] != inside.flat[links.col], 1.0 * (np.arange(n * n) < n)
    return laplacian(links.row, links.col, np.where(across, weak, 1), n * n) + diagonal(edge), edge
