"""`amg info`: a matrix or this machine, described."""

import importlib.metadata
import importlib.util
import platform
from pathlib import Path
from typing import Any

import numpy as np

from amg.cli.machine import gpu_name, why_no_gpu
from amg.cli.terminal import counted
from amg.io import read
from amg.warp import cache, gpu_count, select


def machine_facts() -> dict[str, str]:
    version = importlib.metadata.version
    libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy", "Numba"))
    facts = {
        "amg": version("boomerang-amg"),
        "python": f"{platform.python_version()} with {libraries}",
        "cpu": f"{platform.machine()}, {counted(select('cpu').threads, 'thread')}",
    }
    if obstacle := why_no_gpu():
        facts["gpu"] = f"none: {obstacle}"
    else:
        facts |= {f"cuda:{index}": gpu_name(index) for index in range(gpu_count())}
    has_petsc = importlib.util.find_spec("petsc4py")
    petsc = "petsc4py is installed" if has_petsc else "none: install the petsc extra"
    return facts | {"mpi": _mpi(), "petsc": petsc, "kernels": f"cached in {cache.directory()}"}


def _mpi() -> str:
    try:
        import mpi4py

        mpi4py.rc.initialize = False
        from mpi4py import MPI
    except ImportError:
        return "none: install the mpi extra"
    except RuntimeError:
        return "none: mpi4py finds no MPI library; install one, such as PyPI's mpich"
    vendor, release = MPI.get_vendor()
    return f"{vendor} {'.'.join(map(str, release))} through mpi4py {mpi4py.__version__}"


def file_facts(path: Path) -> dict[str, Any]:
    A, b, x0 = read(path)
    facts: dict[str, Any] = {"file": path}
    if A is not None:
        facts |= _matrix_facts(A)
    return facts | {name: list(x.shape) for name, x in (("b", b), ("x0", x0)) if x is not None}


def _matrix_facts(A: Any) -> dict[str, Any]:
    from scipy.sparse.csgraph import connected_components

    stored = A.nnz
    A.eliminate_zeros()
    facts = {"shape": list(A.shape), "dtype": A.dtype.name, "nonzeros": A.nnz}
    facts |= {"stored_zeros": stored - A.nnz, "not_finite": int(np.sum(~np.isfinite(A.data)))}
    if not all(A.shape):
        return facts
    lengths = np.diff(A.indptr)
    facts["row_lengths"] = {"min": lengths.min(), "mean": lengths.mean(), "max": lengths.max()}
    facts["empty_rows"] = int(np.sum(lengths == 0))
    if A.shape[0] != A.shape[1] or facts["not_finite"]:
        return facts
    d, sizes = A.diagonal(), abs(A)
    eps = np.finfo(A.dtype).eps
    facts["symmetry"] = _symmetry(A, sizes, eps)
    facts["diagonal"] = {
        "positive": int(np.sum(d.real > 0)),
        "negative": int(np.sum(d.real < 0)),
        "zero": int(np.sum(d == 0)),
        "smallest": abs(d).min(),
        "largest": abs(d).max(),
        "dominant_rows": int(np.sum((sizes.sum(1) / 2 <= abs(d) * (1 + 100 * eps)) & (d != 0))),
    }
    count, labels = connected_components(sizes, directed=False)
    return facts | {"components": count, "largest_component": np.bincount(labels).max()}


def _symmetry(A: Any, sizes: Any, eps: float) -> str:
    # Each entry is judged against its own rows, so that one huge row hides nothing.
    scale = np.sqrt(sizes.max(axis=1).toarray().ravel())
    mirrors = {"hermitian": A.T.conj()} if A.dtype.kind == "c" else {}
    for name, mirror in (mirrors | {"symmetric": A.T}).items():
        gap = (A - mirror).tocoo()
        if np.all(abs(gap.data) <= 100 * eps * scale[gap.row] * scale[gap.col]):
            return f"{name} to rounding" if gap.data.any() else name
    pattern = A.astype(bool)
    return "nonsymmetric" + ", with a symmetric pattern" * (not (pattern != pattern.T).nnz)


def in_words(facts: dict[str, Any]) -> dict[str, str]:
    lines = {"file": str(facts["file"])}
    if "shape" in facts:
        lines["size"] = "{:,} x {:,}, {dtype}".format(*facts["shape"], **facts)
        lines["entries"] = f"{facts['nonzeros']:,} nonzero"
        for key, words in ("stored_zeros", "stored as zero"), ("not_finite", "NaN or infinite"):
            lines["entries"] += f", {facts[key]:,} {words}" * bool(facts[key])
    if lengths := facts.get("row_lengths"):
        lines["rows"] = "{min:,} to {max:,} entries, {mean:.1f} on average".format(**lengths)
        lines["rows"] += f"; {facts['empty_rows']:,} empty" * bool(facts["empty_rows"])
    if d := facts.get("diagonal"):
        signs = ", ".join(f"{d[key]:,} {key}" for key in ("positive", "negative", "zero") if d[key])
        lines["symmetry"] = facts["symmetry"]
        lines["diagonal"] = f"{signs}; magnitudes {d['smallest']:.3g} to {d['largest']:.3g}"
        lines["dominance"] = f"{d['dominant_rows']:,} rows are at least weakly diagonally dominant"
        largest = counted(facts["largest_component"], "row")
        lines["components"] = f"{facts['components']:,}, the largest with {largest}"
    return lines | {name: f"shape {tuple(facts[name])}" for name in ("b", "x0") if name in facts}
