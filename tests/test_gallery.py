import importlib.util

import numpy as np
import pytest
from support import SHARED

from amg import gallery


@pytest.fixture(scope="module")
def suite():
    if not (path := SHARED / "suite.py").exists():
        pytest.skip("the benchmark suite is not there")
    spec = importlib.util.spec_from_file_location("suite", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_the_gallery_has_the_systems_of_the_suite(suite):
    def described(cases):
        return {
            name: (c.build.__name__, c.cpu, c.gpu, c.symmetric, c.unknowns_per_node)
            for name, c in cases.items()
        }

    assert described(gallery.CASES) == described(suite.CASES)


@pytest.mark.parametrize("name", gallery.CASES)
def test_fingerprints(suite, name):
    size = 5 if name == "elasticity" else 17
    (A, b, case), (B, c, _) = gallery.load(name, size), suite.load(name, size)
    assert (A.shape, A.nnz, b @ (A @ b)) == (B.shape, B.nnz, c @ (B @ c))
    assert (A != B).nnz == 0 and A.indices.dtype == np.int32
    assert (abs(A - A.T).max() < 1e-12) == case.symmetric
