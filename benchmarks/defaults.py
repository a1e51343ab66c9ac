"""What the default options lose against the best of some fixed settings, on systems outside the
suite: other sizes and seeds, finite elements from scikit-fem, and the real matrices.

    python benchmarks/defaults.py [--device cuda] [--folder FOLDER]
"""

import argparse
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem
from measures import on_device, table, warm
from skfem.models import laplace
from skfem.models.elasticity import linear_elasticity

import amg
from amg import gallery

SETTINGS: dict[str, dict[str, Any]] = {
    "ordinary": {"aggressive_levels": 0, "theta": 0.25, "max_elements": 4},
    "ordinary, theta 0.5": {"aggressive_levels": 0, "theta": 0.5, "max_elements": 4},
    "multipass": {"aggressive_levels": 1, "aggressive_interp": "multipass", "theta": 0.25},
    "two-stage": {"aggressive_levels": 1, "aggressive_interp": "ext+e", "theta": 0.25},
}


def _clamped(mesh: Any, element: Any, form: Any = laplace) -> sp.csr_array:
    basis = skfem.Basis(mesh, element)
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] < mesh.p[0].min() + 0.3))
    return sp.csr_array(form.assemble(basis)[free][:, free])


def systems(large: bool, folder: Path) -> Iterator[tuple[str, Any, int]]:
    """The name, the matrix and its block size."""
    cube, square = (111, 1300) if large else (45, 330)
    yield "poisson7", gallery.poisson7(cube), 1
    yield "reservoir, seed 7", gallery.reservoir(cube, seed=7), 1
    yield "tetrahedra, seed 9", gallery.tetrahedra(cube * 2 // 3, seed=9), 1
    yield "anisotropic, 45 degrees", gallery.anisotropic(square, 1e-2, np.pi / 4), 1
    yield "anisotropic, along the grid", gallery.anisotropic(square, 1e-3, 0.0), 1
    yield "convection, Peclet 100", gallery.convection(cube, 100.0), 1
    yield "elasticity, Poisson ratio 0.4", gallery.elasticity(cube // 3, 0.4), 3
    yield "P1 on a disc", _clamped(skfem.MeshTri.init_circle(7 + large), skfem.ElementTriP1()), 1
    yield "P2 on a disc", _clamped(skfem.MeshTri.init_circle(6 + large), skfem.ElementTriP2()), 1
    yield "Q2 on a square", _clamped(skfem.MeshQuad().refined(7), skfem.ElementQuad2()), 1
    yield "P2 on a ball", _clamped(skfem.MeshTet.init_ball(3 + large), skfem.ElementTetP2()), 1
    plane = skfem.MeshTri.init_circle(6 + large), skfem.ElementVector(skfem.ElementTriP1())
    yield "plane strain", _clamped(*plane, linear_elasticity()), 2
    for path in sorted(folder.glob("*.mtx.gz")):
        yield path.name.removesuffix(".mtx.gz"), amg.read(path).A, 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--folder", type=Path, default=Path("../shared/matrices"))
    given, rows, losses = parser.parse_args(), [], []
    for name, A, size in systems(given.device == "cuda", given.folder):
        b = A @ np.random.default_rng(0).random(A.shape[0])
        solve = functools.partial(amg.solve, *(on_device(given.device, x) for x in (A, b)))
        times = {}
        for label, options in {"default": {}, **SETTINGS}.items():
            try:
                times[label] = warm(
                    functools.partial(solve, block_size=size, **options), given.device, 3
                )
            except amg.ConvergenceError:
                times[label] = math.inf
        best = min(SETTINGS, key=times.__getitem__)
        losses.append(times["default"] / times[best])
        cells = [f"{1e3 * times[label]:.1f}" for label in ("default", best)]
        rows.append([name, f"{A.shape[0]:,}", *cells, best, f"{losses[-1]:.2f}"])
    table(["system", "rows", "default, ms", "best, ms", "its setting", "ratio"], rows)
    print(f"Worst ratio {max(losses):.2f}, geometric mean {np.exp(np.mean(np.log(losses))):.2f}")


if __name__ == "__main__":
    main()
