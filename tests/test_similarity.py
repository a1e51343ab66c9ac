import numpy as np
import pytest
from support import as_dense, host, scattered

from amg.multigrid import finest_level
from amg.options import Options
from amg.similarity import normal_equations
from amg.sparse.matrix import Matrix


@pytest.mark.parametrize("factor", [1, 1 + 2j])
def test_the_normal_equations_against_dense_ones(lanes, factor):
    random = np.random.default_rng(0)
    dense = random.normal(size=(14, 14)) * (random.random((14, 14)) < 0.6) * factor
    dense[3], dense[3, 3], dense[5, 5] = 0, 2, 0
    sizes = abs(dense)
    pivots = np.where(sizes.diagonal() > 0, sizes.diagonal(), sizes.sum(1))
    np.fill_diagonal(sizes, 0)
    weights = np.minimum(1, np.sqrt(sizes * sizes.T / np.outer(pivots, pivots)))
    ratios = np.divide(sizes, sizes.T, out=np.ones_like(sizes), where=weights > 0)
    degrees = np.where(weights.any(1), weights.sum(1), 1)
    lone = np.delete(sizes * (weights == 0), 3, axis=1).sum(1)

    fine = finest_level(Matrix.serial(scattered(dense)), Options(), {}, np.float64)
    L, sums, one_way = normal_equations(fine)
    np.testing.assert_allclose(as_dense(L), np.diag(degrees) - weights, atol=1e-14)
    np.testing.assert_allclose(host(sums), (weights * np.log(ratios)).sum(1) / 2, atol=1e-13)
    assert one_way == pytest.approx(np.minimum(1, lone / pivots).mean())
