"""Every kernel that can run on a GPU is transpiled and compiled, with the arguments it gets."""

import importlib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import as_matrix, ragged, scattered
from systems import held_by_rows, random_walk, rescaled

import amg
from amg.multigrid import finest_level
from amg.options import Options
from amg.similarity import normal_equations
from amg.smooth.elimination import Elimination
from amg.sparse import rowwise, storage, strands
from amg.sparse.cancellation import precise_residual
from amg.sparse.comm import SELF
from amg.sparse.global_rows import GlobalRows
from amg.sparse.halo import Halo
from amg.sparse.localising import localised
from amg.sparse.matrix import Matrix
from amg.sparse.partition import Partition
from amg.sparse.scan import scan
from amg.sparse.selection import first_columns
from amg.sparse.spmv import Blocks
from amg.sparse.stacking import stack
from amg.sparse.sums import Dot, Sums
from amg.warp.arguments import Variants
from amg.warp.emulator import Emulator
from amg.warp.kernel import KERNELS

cuda = pytest.importorskip("amg.warp.cuda", reason="needs CuPy", exc_type=ImportError)

SEQUENTIAL = (
    "amg.coarsen.greedy.",
    "amg.coarsen.ruge_stuben.",
    "amg.smooth.gauss_seidel.",
    "amg.sparse.planned_blocks.sweep",
    "amg.sparse.planned_triple.",
    "amg.coarsen.aggregates.sweep",
)
"""The modules and kernels that a GPU refuses to run."""


class Compiler(Emulator):
    """An emulator that also compiles what it launches.

    Without `every_variant`, once for each kernel and each rule, recipe or matrix form that it gets.
    """

    def __init__(self, every_variant):
        super().__init__(4)
        self.every_variant, self.seen = every_variant, set()
        self.built, self.variants = {}, {}

    def prepare(self, kernel, args, *layout):
        launch = super().prepare(kernel, args, *layout)
        kinds = kernel, *(type(arg) for arg in args if isinstance(arg, tuple))
        if kinds in self.seen and not self.every_variant:
            return launch
        self.seen.add(kinds)
        shape = launch.code[1]
        variants = self.variants.setdefault((kernel, shape), Variants(np.ndarray, "id({})"))
        if not variants.find(args):
            path, _ = variants.add(args, lambda: cuda.build(kernel, args, shape, "90")[0])
            self.built[kernel, path] = path
        return launch


def classical_setups(device):
    A = amg.gallery.poisson5(6)
    for interp in ("direct", "direct-bamg", "one-point", "classical", "ext+i", "ext+e"):
        amg.setup(A, device=device, max_coarse=20, interp=interp, aggressive_levels=0)
    amg.setup(A, device=device, max_coarse=20, aggressive_levels=1, aggressive_interp="multipass")
    amg.setup(A, device=device, max_coarse=20, method="classical", block_size=2)
    amg.setup(rescaled(A, 1), device=device, max_coarse=20) @ np.ones(36)
    with (
        mock.patch("amg.coarsen.hubs.hub_length", return_value=4),
        mock.patch("amg.classical.is_regular", return_value=False),
    ):
        amg.setup(A, device=device, max_coarse=20, max_levels=2)


def solves(device):
    A, b = amg.gallery.poisson5(6), np.ones(36)
    for matrix in (A, A * (1 + 0.2j)):
        M = amg.setup(matrix, device=device, max_coarse=20)
        M @ b, M @ np.ones((36, 8), matrix.dtype), M.solve(b, transpose=True, rtol=0.5)
        for krylov in ("auto", "gmres", "bicgstab", "none"):
            M.solve(b, krylov=krylov, rtol=1e-2)
    amg.solve(held_by_rows(A, np.arange(36) < 6), b, device=device, max_coarse=20, rtol=1e-2)


def rescues(device):
    A, b = amg.gallery.poisson5(3).toarray(), np.arange(9.0)
    units = np.logspace(-6, 6, 9)
    amg.solve(A * units, b, device=device, max_coarse=0, krylov="none", rtol=1e-2)
    amg.solve(A * 2 ** np.arange(9) + np.eye(9, k=8), b, device=device, rtol=1e-2)
    A -= np.diag(A.sum(1))
    amg.solve(A, b, device=device, nullspace="constant")
    amg.setup(A, device=device, nullspace="constant") @ b
    assert amg.solve(A, b, device=device, raise_on_failure=False).status == "inconsistent"
    for factor in (1, 1j):
        with device.active():
            precise_residual(as_matrix(factor * A), factor * b, factor * b, b)
            normal_equations(finest_level(as_matrix(factor * A), Options(), {}, np.float64))


def other_methods_and_smoothers(device):
    A = amg.gallery.elasticity(3)
    modes = amg.rigid_body_modes(np.indices((3, 3, 3)).reshape(3, -1).T)
    M = amg.setup(A, device=device, max_coarse=50, near_nullspace=modes, smoother="block-jacobi")
    M.update(2 * A)
    A = amg.gallery.poisson5(6)
    amg.setup(A, device=device, max_coarse=20, method="aggregation", smoother="jacobi")
    amg.setup(A, device=device, max_coarse=20, block_size=2, smoother="block-jacobi")
    amg.setup(amg.gallery.convection(3), device=device, max_coarse=20, method="air")
    amg.setup(random_walk(6, 0.3)[0], device=device, max_coarse=20)


def padded_setups_and_updates(device):
    A = amg.gallery.poisson5(6)
    options = {"device": device, "max_coarse": 20, "drop_tolerance": 0.05}
    amg.setup(A, aggressive_interp="ext+e", **options).update(2 * A)
    with mock.patch.object(storage, "find_patterns", return_value=None):
        amg.setup(A, **options).update(2 * A)


def pieces_of_large_and_distributed_runs(device):
    with device.active():
        with mock.patch("amg.sparse.scan._ONE_LAUNCH", 0):
            scan(np.ones(3000, np.uint8))
        block = scattered(ragged(6, 8, length=1) * (np.arange(8) != 6))
        stack([block, block], 8)
        first_columns(block, 6, np.arange(6, dtype=np.int32), 0)
        rows = Partition.of(6, SELF)
        Matrix(block, rows, rows, np.array([6, 7])).without_idle_ghosts()
        rows = Partition(np.array([2, 8]), SELF)  # as if other ranks owned columns 0 and 1
        arrays = np.arange(7), np.arange(6), np.ones(6)
        GlobalRows.of(A := localised(*arrays, rows, rows, "A")).localised(rows, A.ghosts)
        rowwise.row_sums(A), rowwise.diagonal(A)
        with mock.patch.multiple(strands, FEWEST_ROWS=0, _SAMPLE=2, _SUITED=-1):
            x = np.ones(1024)
            operator = Blocks(as_matrix(amg.gallery.poisson5(32)), x).operator(float, x)
            assert operator.runs
            operator.apply(x.copy(), x, x, alpha=1.0, dot=Dot(x, Sums(1, float, SELF), 0))
        for dtype in (float, complex):
            Elimination(scattered(np.eye(3, dtype=dtype)), np.ones(3, dtype), 1e-11, 1e10)
        halo = Halo(Partition.of(6, SELF), np.array([1, 2]))
        with mock.patch("amg.sparse.halo.channel_of"):  # nothing travels
            halo.accumulate(np.ones(8, np.int32))


WORKLOADS = [
    classical_setups,
    solves,
    rescues,
    other_methods_and_smoothers,
    padded_setups_and_updates,
    pieces_of_large_and_distributed_runs,
]


@pytest.mark.parametrize("every_variant", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_kernel_compiles(monkeypatch, every_variant):
    # Not every module: some start MPI, after which other tests could not launch mpiexec.
    package = Path(amg.__file__).parent
    for path in [*package.glob("*.py"), *package.glob("*/*.py")]:
        if "\n@kernel\n" in path.read_text(encoding="utf-8"):
            importlib.import_module(
                ".".join(path.relative_to(package.parent).with_suffix("").parts)
            )
    monkeypatch.setattr(storage, "FEWEST_ROWS", 30)
    device = Compiler(every_variant)
    for workload in WORKLOADS:
        workload(device)
    assert all(path.read_bytes().startswith(b"\x7fELF") for path in device.built.values())
    reached = {key[0] for key in device.built}
    names = [f"{k.function.__module__}.{k.name}" for k in KERNELS if k not in reached]
    missed = [name for name in names if name.startswith("amg.") and not name.startswith(SEQUENTIAL)]
    assert not missed, f"add a workload that launches {missed}"
