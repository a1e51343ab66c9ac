"""Solve -div grad u = f on the unit square with scikit-fem, and compare with the known u."""

import numpy as np
import skfem
from skfem.models import laplace

import amg


def exact(x: np.ndarray) -> np.ndarray:
    return np.sin(np.pi * x[0]) * np.sin(np.pi * x[1])


basis = skfem.Basis(skfem.MeshTri().refined(5), skfem.ElementTriP2())
A = laplace.assemble(basis)
b = skfem.LinearForm(lambda v, w: 2 * np.pi**2 * exact(w.x) * v).assemble(basis)

u = skfem.solve(*skfem.condense(A, b, D=basis.get_dofs()), solver=lambda A, b: amg.solve(A, b).x)

error = abs(u - exact(basis.doflocs)).max()
print(f"{basis.N} unknowns, largest error {error:.1e}")
