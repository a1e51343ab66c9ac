import numpy as np
import pytest
import scipy.sparse as sp
from support import as_matrix, host, noise, on, relative_residual, stored_rows

import amg
from amg import gallery
from amg.coarsen import hubs
from amg.coarsen.pmis import COARSE, pmis
from amg.coarsen.strength import strength
from amg.warp import put


def bordered(kind, m=30):
    """A grid, and after it the unknowns that are coupled to much of it."""
    n = m * m
    weights = {
        "weak": np.full((1, n), 0.01),
        "half strong": np.where(np.arange(n) < n / 2, 1, 0.01)[None],
        "three": np.where(np.arange(n) % 3 == np.arange(3)[:, None], 1.0, 0.0),
    }.get(kind, np.ones((1, n)))
    row = sp.csr_array(weights)
    column = 0 * row.T if kind == "row only" else row.T
    grid = gallery.poisson5(m) + sp.diags_array(column.sum(1))
    A = sp.block_array([[grid, -column], [-row, sp.diags_array(row.sum(1) + 1)]], format="csr")
    A.eliminate_zeros()
    return A


@pytest.mark.parametrize("kind", ["strong", "weak", "half strong", "three", "row only"])
@pytest.mark.parametrize("coarsen", ["pmis", "greedy", "hmis", "rs"])
@pytest.mark.parametrize(
    "options", [{"max_elements": 0}, {"interp": "ext+i", "max_elements": 0}, {"method": "air"}]
)
def test_hubs_are_coarse_on_every_level_and_nothing_fills(device, kind, coarsen, options):
    if device != "cpu" and coarsen != "pmis":
        pytest.skip("sequential")
    A = bordered(kind)
    M, b = amg.setup(on(device, A), coarsen=coarsen, **options), noise(A.shape[0])
    assert host(M.levels[0].splitting)[900:].all()
    for level in M.levels[:-1]:
        assert host(level.splitting)[np.diff(host(level.A.indptr)) > 500].all()
        assert level.P.nnz + level.R.nnz < 40 * level.rows
    assert M.operator_complexity < 4
    result = M.solve(on(device, b), fallback=False)
    assert result.iterations < 30 and relative_residual(A, result.x, b) <= 1e-8


@pytest.mark.parametrize("cover", [False, True])
def test_no_path_leads_through_a_hub(lanes, cover, monkeypatch):
    monkeypatch.setattr(hubs, "hub_length", lambda A: 10)
    A = as_matrix(given := bordered("half strong", 6))
    whole = strength(A, put(given.diagonal()), 0.25)[1]
    S, states = hubs.find_hubs(A).split(whole, pmis, cover)
    before, after = ([sorted(cols) for cols, _ in stored_rows(G)] for G in (whole, S))
    settled = [i == 36 or (cover and 36 in cols) for i, cols in enumerate(before)]
    assert after == [[] if gone else cols for gone, cols in zip(settled, before, strict=True)]
    assert sum(settled) == (19 if cover else 1)
    assert np.flatnonzero((host(states) == COARSE) & settled).tolist() == [36]


def test_a_mesh_has_no_hubs(lanes):
    assert not hubs.find_hubs(as_matrix(gallery.poisson5(6)))
