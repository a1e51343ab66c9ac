"""The products of a `ParCSR`, on the current device: operands of any type and partition."""

import math
from typing import Any

import numpy as np

from amg.columns import Vectors
from amg.options import check_number
from amg.sparse import algebra, csr
from amg.sparse.dlpack import exported
from amg.sparse.filtering import Filter
from amg.sparse.localising import in_global_order
from amg.sparse.matrix import Matrix
from amg.sparse.moving import moved
from amg.sparse.partition import Numbering
from amg.sparse.spmv import Blocks, Operator
from amg.sparse.truncation import Truncation
from amg.sparse.vectors import converted
from amg.warp import Array, current, empty, on_gpu, put, select, to_host

_BATCH = 8


def like(x: Array, given: Array) -> Array:
    """x in the memory where the caller's array is."""
    if not on_gpu(given):
        return to_host(x)
    with select(None, given).active():
        return put(x)


class VectorProducts:
    """A matrix in the form for repeated products, in each precision that has been asked for."""

    def __init__(self, A: Matrix) -> None:
        # No padding, whose zeros would carry a NaN in x to rows that do not touch it.
        self._A, self._blocks = A, Blocks(A, ragged=True)
        self._operators: dict[np.dtype, Operator] = {}

    def __call__(self, x: Any, b: Any = None) -> Array:
        """A x, or b - A x."""
        A, xp = self._A, current().xp
        given = [Vectors.take(x, A.columns, "x")]
        if b is not None:
            given.append(Vectors.take(b, A.rows, "b"))
            if given[1].k != given[0].k:
                raise ValueError(f"x has {given[0].k} columns, but b has {given[1].k}")
        dtype = np.result_type(A.dtype, *(vectors.dtype for vectors in given))
        # A real matrix takes complex vectors as pairs of real ones.
        working = dtype if A.dtype.kind == "c" else np.finfo(dtype).dtype
        if working not in self._operators:
            self._operators[working] = self._blocks.operator(working)
        X, *B = (vectors.columns(dtype, working) for vectors in given)
        n, k = A.rows.owned, X.shape[1]
        longest = max(A.rows.largest, A.columns.largest, 1)
        batch = max(1, min(_BATCH, csr.INDEX_LIMIT // (2 * longest)))
        Y = empty(n * k, working).reshape(n, k)
        for first in range(0, k, batch):
            part, width = slice(first, first + batch), min(batch, k - first)
            y = Y.reshape(-1) if width == k else empty(n * width, working)
            flat = [xp.ascontiguousarray(V[:, part]).reshape(-1) for V in (X, *B)]
            self._operators[working].apply(y, *flat, gamma=-1.0 if B else 1.0, k=width)
            if width < k:
                Y[:, part] = y.reshape(n, width)
        array = given[0].array
        y = Y.reshape(-1).view(dtype).reshape(n, *array.shape[1:])
        return exported(like(y, array), x)


def ghost_values(A: Matrix, x: Any) -> Array:
    with A.comm.agreeing() as agreement:
        x = x if on_gpu(x) else np.asarray(x)
        if x.dtype.hasobject:
            raise TypeError("x must hold plain data, not Python objects")
        if x.shape[:1] != (A.columns.owned,):
            raise ValueError(f"x must have {A.columns.owned} rows, not the shape {x.shape}")
        agreement.same = {"the dtype of x": x.dtype, "the shape of a row of x": x.shape[1:]}
        word = np.dtype(np.uint8 if x.itemsize % 4 else np.int32)
        k = math.prod(x.shape[1:]) * x.itemsize // word.itemsize
        csr.check_count(k * A.local.n_cols, "words of x")
        words = put((put(x) if on_gpu(x) else np.ascontiguousarray(x)).reshape(-1).view(word))
    ghosts = A.halo.extend(words, k)[A.columns.owned * k :].copy()
    return like(ghosts, x).view(x.dtype).reshape(A.ghosts.size, *x.shape[1:])


def _conformed(factors: list[Matrix]) -> list[Matrix]:
    """In their common type, and each with its rows where the one before has its columns."""
    dtype, result = np.result_type(*(M.dtype for M in factors)), list[Matrix]()
    for M in factors:
        if result:
            if result[-1].columns.total != M.rows.total:
                shapes = " and ".join(f"{F.rows.total} by {F.columns.total}" for F in factors)
                raise ValueError(f"matrices of the shapes {shapes} cannot be multiplied")
            M = moved(M, result[-1].columns, M.columns)
        _ = M is factors[-1] or M.halo  # made once, and then shared by the converted copy
        if M.dtype != dtype:
            M = M.holding(M.local._replace(vals=converted(M.local.vals, dtype)))
        result.append(M)
    return result


def finished(C: Matrix) -> Matrix:
    """The form that a `ParCSR` keeps: sorted rows and, if square, columns partitioned like them."""
    if C.rows.total == C.columns.total:
        C = moved(C, C.rows, C.rows)
    return in_global_order(C)


def product(
    A: Matrix, B: Matrix, threshold: float, trunc_factor: float, max_elements: int, rescale: bool
) -> Matrix:
    with A.comm.agreeing() as agreement:
        threshold = check_number("threshold", threshold, float, 0, math.inf)
        trunc_factor = check_number("trunc_factor", trunc_factor, float, 0, 1)
        max_elements = check_number("max_elements", max_elements, int, 0, csr.INDEX_LIMIT)
        if not isinstance(rescale, bool | np.bool_):
            raise TypeError(f"rescale must be True or False, not {rescale!r}")
        agreement.same = {"threshold": float(threshold), "trunc_factor": float(trunc_factor)}
        agreement.same |= {"max_elements": max_elements, "rescale": rescale}

    def hook(columns: Numbering) -> Filter:
        truncation = Truncation(max_elements, trunc_factor, columns, False)
        return Filter(threshold, truncation, int(rescale))

    A, B = _conformed([A, B])
    drops = threshold or trunc_factor or max_elements
    return finished(algebra.multiply(A, B, hook if drops else None, max_elements or math.inf))


def triple_product(R: Matrix, A: Matrix, P: Matrix) -> Matrix:
    return finished(algebra.triple_product(*_conformed([R, A, P])))
