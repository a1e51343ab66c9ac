"""Classical AMG in dense arithmetic, straight from its formulas, and matrices to try it on.

S is the boolean matrix of strong connections, and C flags the coarse points.
"""

import numpy as np
from support import scattered

from amg.coarsen.splitting import Splitting
from amg.coarsen.strength import strength as find_strength
from amg.sparse.matrix import Matrix
from amg.warp import put


def awkward(n=36, seed=0, dtype=np.float64):
    """Mostly a nonsymmetric diffusion, with entries of the wrong sign and the odd rows:
    empty, diagonal, full, negated, dominant, and without a diagonal."""
    rng = np.random.default_rng(seed)
    linked = rng.random((n, n)) < 2.5 / n
    linked |= linked.T
    linked[5] = True
    A = linked * rng.uniform(-1, 0.25, (n, n))
    if np.dtype(dtype).kind == "c":
        A = A * np.exp(0.5j * rng.random((n, n)))
    np.fill_diagonal(A, 0)
    A[1:3] = 0
    np.fill_diagonal(A, np.abs(A).sum(1))
    A[2, 2], A[7, 7], A[11, 11] = 1, 30 * A[7, 7], 0
    A[9] *= -1
    return A.astype(dtype)


def kinds(n):
    """A `dof_func` with no pattern in it."""
    return (np.random.default_rng(7).random(n) < 0.3).astype(np.int32)


def on_device(A, theta=0.25, max_row_sum=1.0, funcs=None, absolute=None):
    """The matrix, its strength test and its graph, as the kernels make them."""
    matrix, funcs = Matrix.serial(scattered(A)), None if funcs is None else put(funcs)
    return matrix, *find_strength(matrix, put(A.diagonal()), theta, max_row_sum, funcs, absolute)


def split(matrix, C):
    return Splitting(matrix, put(C, np.int16))


def alike(A, funcs):
    return A if funcs is None else A * np.equal.outer(funcs, funcs)


def off_diagonal(A):
    return A * ~np.eye(len(A), dtype=bool)


def strength(A, theta=0.25, max_row_sum=1.0, absolute=False):
    off, diagonal = off_diagonal(A), A.diagonal()
    if absolute or np.iscomplexobj(A):
        size = np.abs(off)
    else:
        size = np.where(diagonal < 0, 1, -1)[:, None] * off
    S = size > theta * size.max(1, keepdims=True)
    if max_row_sum < 1:
        S[np.abs(A.sum(1)) > max_row_sum * np.abs(diagonal)] = False
    return S


def _interpolation(C, row):
    P = np.array([np.eye(len(C))[i] if C[i] else row(i) for i in range(len(C))])
    return P[:, C]


def _over(w, d):
    return w / d if d != 0 else 0 * w


def direct(A, S, C):
    def row(i):
        a, w = off_diagonal(A)[i], 0
        for sign in (a.real < 0, a.real >= 0):
            sources = a * (sign & S[i] & C)
            w = w - a[sign].sum() * _over(sources, sources.sum() * A[i, i])
        return w

    return _interpolation(C, row)


def direct_bamg(A, S, C):
    def row(i):
        sources = S[i] & C
        share = _over(A[i, S[i] & ~C].sum(), sources.sum())
        return -_over((A[i] + share) * sources, A[i, ~S[i]].sum())

    return _interpolation(C, row)


def one_point(A, S, C):
    def row(i):
        w = np.zeros(len(A))
        if (sources := np.flatnonzero(S[i] & C)).size:
            w[max(sources, key=lambda j: (abs(A[i, j]), j))] = 1
        return w

    return _interpolation(C, row)


def extended(A, S, C, kind):
    s = A * S

    def row(i):
        w, d = s[i] * C, A[i, ~S[i]].sum()
        for k in np.flatnonzero(S[i] & ~C):
            mu = _over(A[k, S[k] & ~C].sum(), (S[k] & ~C).sum())
            back = {"ext": 0, "ext+i": s[k, i], "ext+e": mu}[kind]
            q = s[k, C].sum() + back
            w = w + A[i, k] * _over(s[k] * C, q)
            d += A[i, k] * back / q if q != 0 else A[i, k]
        return -_over(w, d)

    return _interpolation(C, row)


def classical(A, S, C):
    opposed = A * ((A.real < 0) != (A.diagonal().real < 0)[:, None])

    def row(i):
        sources = S[i] & C
        w, d = A[i] * sources, A[i, ~S[i]].sum()
        for k in np.flatnonzero(S[i] & ~C):
            q = opposed[k, sources].sum()
            w = w + A[i, k] * _over(opposed[k] * sources, q)
            d += A[i, k] * (q == 0)
        return -_over(w, d)

    return _interpolation(C, row)


def multipass(A, S, C, *limits):
    P, known = np.eye(len(A), dtype=A.dtype)[:, C], C.copy()
    while (new := np.flatnonzero(~known & (S & known).any(1))).size:
        for i in new:
            a = A[i] * (S[i] & known)
            P[i] = -off_diagonal(A)[i].sum() * _over(a @ P, a.sum() * A[i, i])
        P[new], known[new] = truncated(P[new], *limits), True
    return P


def truncated(P, max_elements=0, factor=0.0, rescale=True):
    cut = np.where(np.abs(P) >= factor * np.abs(P).max(1, keepdims=True), P, 0)
    for whole, row in zip(P.sum(1), cut, strict=True):
        if max_elements:
            row[np.argsort(np.abs(row).astype(np.float32), kind="stable")[:-max_elements]] = 0
        if rescale and abs(row.sum()) > 1e-3 * abs(whole):
            row *= whole / row.sum()
    return cut
