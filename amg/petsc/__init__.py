"""A preconditioner for PETSc: `-pc_type python -pc_python_type amg.petsc.PC`."""

try:
    # Not `petsc4py.PETSc`, whose import would start PETSc before a user's `petsc4py.init`.
    import petsc4py
except ImportError as error:
    raise ImportError(
        "amg.petsc needs petsc4py: install it from conda-forge, "
        "or build it with the `petsc` extra, as in `pip install '.[petsc]'`"
    ) from error

from amg.petsc.context import PC

__all__ = ["PC"]
