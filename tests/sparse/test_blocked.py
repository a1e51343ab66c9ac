import numpy as np
import pytest
import scipy.sparse as sp
from support import as_dense, as_matrix

from amg.sparse.blocked import blocked, multiply, unblocked


def random(n, seed, imaginary=0):
    """Ragged blocks, and a node with no entry."""
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((n, n)) + imaginary * rng.standard_normal((n, n))
    A *= rng.random((n, n)) < 0.12
    A[:3] = 0
    return A


def in_blocks(dense, size):
    return blocked(as_matrix(sp.csr_array(dense)), size)


@pytest.mark.parametrize("size", [3, 7])  # in registers, and too large for them
def test_product(lanes, size):
    A, B = random(21, 0), random(21, 1)
    product = unblocked(multiply(in_blocks(A, size), in_blocks(B, size)))
    np.testing.assert_allclose(as_dense(product), A @ B, atol=1e-13)
    assert product.nnz == np.count_nonzero(A @ B)


@pytest.mark.parametrize("symmetry", ["hermitian", "symmetric"])
def test_half_of_a_product_with_the_transpose_gives_all_of_it(lanes, symmetry):
    A = random(20, 2, 1j)
    B = in_blocks(A, 2)
    product = multiply(B.transposed(symmetry == "hermitian"), B, symmetry)
    expected = (A.conj() if symmetry == "hermitian" else A).T @ A
    np.testing.assert_allclose(as_dense(unblocked(product)), expected, atol=1e-13)
