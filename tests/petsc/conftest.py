"""These tests run on any number of ranks; `test_ranks.py` starts them on four."""

import gc
import importlib
import os

import numpy as np
import pytest
import scipy.sparse as sp


def forget(database):
    for name in database.getAll():  # `clear` spares the global database
        del database[name]


@pytest.fixture(autouse=True)
def PETSc(request):
    # CI runs this folder on its own, in an environment that must have petsc4py.
    alone = all("petsc" in argument for argument in request.config.args)
    load = importlib.import_module if os.getenv("CI") == "true" and alone else pytest.importorskip
    module = load("petsc4py.PETSc")
    # A collection while a context's exception passes through petsc4py loses it, or crashes.
    gc.disable()
    yield module
    gc.enable()
    forget(module.Options())
    module.garbage_cleanup()


@pytest.fixture
def PC(PETSc):
    return importlib.import_module("amg.petsc").PC


@pytest.fixture
def matrix(PETSc):
    def matrix(A, block_size=1):
        """A SciPy matrix that every rank holds, dealt out by PETSc."""
        mat = PETSc.Mat().create()
        mat.setSizes(A.shape, block_size)
        mat.setType("aij")
        mat.setUp()
        mine = sp.csr_array(A, dtype=PETSc.ScalarType)[slice(*mat.getOwnershipRange())]
        mine.sort_indices()
        indptr, indices = (x.astype(PETSc.IntType) for x in (mine.indptr, mine.indices))
        mat.setPreallocationCSR((indptr, indices, mine.data))
        mat.assemble()
        return mat

    return matrix


@pytest.fixture
def vector():
    def vector(mat, whole):
        vec = mat.createVecLeft()
        vec.array = whole[slice(*vec.getOwnershipRange())]
        return vec

    return vector


@pytest.fixture
def gathered():
    return lambda vec: np.concatenate(vec.comm.tompi4py().allgather(vec.array_r.copy()))


@pytest.fixture
def configure(PETSc):
    def configure(solver, line):
        """Set a solver from a command line, which then leaves the database, as in FEniCSx."""
        PETSc.Options().insertString(line)
        try:
            solver.setFromOptions()
        finally:
            forget(PETSc.Options())
        return solver

    return configure


@pytest.fixture
def solver(PETSc, configure):
    def solver(mat, line="", context=None):
        ksp = PETSc.KSP().create()
        ksp.setOperators(mat)
        ours = "-pc_type python -pc_python_type amg.petsc.PC"
        if context:
            ksp.pc.setType("python")
            ksp.pc.setPythonContext(context)
        common = "-ksp_type cg -ksp_rtol 1e-8 -ksp_norm_type unpreconditioned -ksp_max_it 200"
        return configure(ksp, f"{common} {'' if context else ours} {line}")

    return solver


@pytest.fixture
def iterations(vector, gathered):
    def iterations(ksp, A):
        """Solve, check the residual with SciPy, and count the steps."""
        whole = A @ np.random.default_rng(0).standard_normal(A.shape[0])
        b = vector(ksp.getOperators()[1], whole)
        ksp.solve(b, x := b.duplicate())
        assert ksp.getConvergedReason() > 0
        assert np.linalg.norm(whole - A @ gathered(x)) < 2e-8 * np.linalg.norm(whole)
        return ksp.getIterationNumber()

    return iterations


@pytest.fixture
def refused(PETSc):
    def refused(action, *words):
        """PETSc wraps an exception of ours in its own."""
        with pytest.raises(PETSc.Error) as caught:
            action()
        assert isinstance(cause := caught.value.__cause__, ValueError | TypeError)
        assert all(word in str(cause) for word in words), str(cause)

    return refused
