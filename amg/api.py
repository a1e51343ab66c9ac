"""The two calls that most users need."""

from typing import Any

from amg import controls, options
from amg.controls import Controls
from amg.hierarchy import Hierarchy
from amg.operands import comm_of
from amg.options import Options, nearest
from amg.result import Result
from amg.sparse.memory import explained


@explained
def setup(A: Any, *, device: str | None = None, **keywords: Any) -> Hierarchy:
    """The hierarchy of a square matrix. The keywords are the fields of `Options`.

    Work happens where A is, unless `device` is "cpu", "cuda" or "cuda:<number>".
    """
    with comm_of(A).agreeing():
        if name := next((name for name in keywords if name in controls.NAMES), None):
            raise TypeError(f"{name} is an argument of M.solve and amg.solve, not of amg.setup")
        checked = Options.from_keywords(keywords)
    return Hierarchy(A, checked, device)


@explained
def solve(A: Any, b: Any, x0: Any = None, *, device: str | None = None, **keywords: Any) -> Result:
    """Solve A x = b once. The keywords are those of `setup` and of `Hierarchy.solve`."""
    known = options.NAMES + controls.NAMES
    with comm_of(A).agreeing():
        for name in keywords:
            if name not in known:
                raise TypeError(f"unknown option {name!r}; {nearest(name, known)}")
        arguments = {name: keywords.pop(name) for name in controls.NAMES if name in keywords}
        Controls(**arguments)  # refused before the setup is paid for
        checked = Options(**keywords)
    return Hierarchy(A, checked, device, once=True).solve(b, x0, **arguments)
