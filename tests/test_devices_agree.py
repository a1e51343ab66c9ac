"""Under the same options a GPU builds the CPU's hierarchy, and the same bits on every run."""

import numpy as np
import pytest
from support import assert_close, has_gpu, host, relative_residual

import amg
from amg import classical
from amg.coarsen.pmis import pmis
from amg.sparse import storage
from amg.sparse.ell import Masked
from amg.warp.emulator import Emulator

OPTIONS = dict(
    method="classical",
    theta=0.25,
    max_row_sum=0.9,
    coarsen="pmis",
    aggressive_levels=0,
    interp="ext+e",
    max_elements=4,
    trunc_factor=0.0,
    drop_tolerance=0.003,
    smoother="chebyshev",
    sweeps=2,
    cycle="v",
    precision="mixed",
)
AGGRESSIVE = dict(aggressive_levels=1, aggressive_paths=1)
# The system, its size for the emulator and for some 100,000 rows, and what is special.
CASES = [
    ("poisson7", 5, 47, {}),
    ("poisson7", 5, 47, dict(interp="direct", max_elements=0)),
    ("poisson27", 4, 46, AGGRESSIVE | dict(aggressive_interp="multipass", max_row_sum=1.0)),
    ("poisson5", 10, 320, dict(interp="direct-bamg")),
    ("anisotropic", 10, 320, dict(interp="ext+i", trunc_factor=0.1)),
    ("reservoir", 5, 46, AGGRESSIVE | dict(aggressive_interp="ext+e")),
    ("tetrahedra", 5, 46, dict(interp="classical", smoother="l1-jacobi", cycle="w")),
    ("convection", 5, 46, dict(interp="one-point", precision="double")),
    ("elasticity", 3, 32, dict(block_size=3, interp="ext")),
]
NAMES = [f"{name}-{'-'.join(map(str, more.values()))}" for name, _, _, more in CASES]


def compare(A, device, options):
    ours, theirs = (amg.setup(A, device=where, **options) for where in (device, "cpu"))
    assert [level.rows for level in ours.levels] == [level.rows for level in theirs.levels]
    assert len(ours.levels) > 1
    for found, expected in zip(ours.levels, theirs.levels, strict=True):
        assert abs(host(found.A) - expected.A).max() <= 1e-9 * abs(expected.A).max()
        if expected.P is not None:
            np.testing.assert_array_equal(host(found.splitting), expected.splitting)
            assert abs(host(found.P) - expected.P).max() <= 1e-9
    return ours, theirs


@pytest.mark.parametrize(("name", "size", "_", "more"), CASES, ids=NAMES)
def test_the_emulator_builds_the_hierarchy_of_the_cpu(name, size, _, more):
    A, b, _ = amg.gallery.load(name, size)
    ours, theirs = compare(A, Emulator(2), OPTIONS | more | dict(max_coarse=20))
    assert_close(ours @ b, theirs @ b, np.float32)


@pytest.mark.parametrize(
    ("name", "size", "more", "columns"),
    [
        ("poisson5", 8, AGGRESSIVE | dict(aggressive_interp="multipass"), "patterns"),
        ("reservoir", 5, AGGRESSIVE | dict(aggressive_interp="ext+e"), "patterns"),
        ("convection", 5, dict(interp="direct"), "offsets"),
        ("anisotropic", 9, dict(interp="ext+i"), "offsets"),
    ],
)
def test_setup_reads_padded_rows_as_it_reads_csr(name, size, more, columns, monkeypatch):
    monkeypatch.setattr(storage, "FEWEST_ROWS", 60)
    if columns == "offsets":
        monkeypatch.setattr(storage, "find_patterns", lambda *_: None)
    graphs = []

    def noting(S, *rest):
        graphs.append(S.local)
        return pmis(S, *rest)

    monkeypatch.setitem(classical.COARSENINGS, "pmis", noting)
    A, b, _ = amg.gallery.load(name, size)
    ours, theirs = compare(A, Emulator(2), OPTIONS | more | dict(max_coarse=20))
    assert isinstance(graphs[0], Masked) and (graphs[0].cols.ids is None) == (columns == "offsets")
    assert_close(ours @ b, theirs @ b, np.float32)


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
@pytest.mark.parametrize(("name", "_", "size", "more"), CASES, ids=NAMES)
def test_the_gpu_builds_the_hierarchy_of_the_cpu(name, _, size, more):
    A, b, _ = amg.gallery.load(name, size)
    options = OPTIONS | more | dict(max_coarse=150)
    ours, theirs = compare(A, "cuda", options)
    z = ours @ b
    assert np.linalg.norm(z - theirs @ b) <= 1e-3 * np.linalg.norm(z)
    np.testing.assert_array_equal(amg.setup(A, device="cuda", **options) @ b, z)
    found, expected = (M.solve(b, fallback=False) for M in (ours, theirs))
    assert relative_residual(A, found.x, b) <= 1e-8
    assert found.iterations == pytest.approx(expected.iterations, abs=1, rel=0.05)
