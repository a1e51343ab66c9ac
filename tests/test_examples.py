import runpy

import numpy as np
import pytest
from scipy.sparse.linalg import eigsh
from support import ROOT


def test_finite_elements():
    pytest.importorskip("skfem")
    # Quadratic elements of size 1/32 are this close to the exact solution at their nodes.
    assert runpy.run_path(ROOT / "examples" / "finite_elements.py")["error"] < 2e-6


def test_spectral_embedding():
    names = runpy.run_path(ROOT / "examples" / "spectral_embedding.py")
    lowest = np.sort(eigsh(names["L"].tocsc(), 3, sigma=-1e-3, return_eigenvectors=False))
    assert np.allclose(names["values"], lowest[1:], rtol=1e-5, atol=0)
    assert len(names["history"]) < 40
    assert names["correlation"] > 0.98
