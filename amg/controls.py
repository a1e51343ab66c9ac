"""The arguments of a solve, beside b and x0."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

import numpy as np

from amg import options
from amg.options import check_choice, check_number, nearest

Krylov = Literal["auto", "cg", "gmres", "fgmres", "bicgstab", "none"]
Criterion = Literal["scaled", "residual"]
_KRYLOVS, _CRITERIA = get_args(Krylov), get_args(Criterion)


def _control(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True, kw_only=True)
class Controls:
    rtol: float | None = _control(None, "Relative tolerance: 1e-8, or 1e-5 if x is single.")
    atol: float = _control(0.0, "Absolute tolerance; the looser of the two holds.")
    maxiter: int = _control(1000, "The most iterations.")
    krylov: Krylov = _control("auto", "auto looks at the matrix; none runs plain cycles.")
    callback: Callable[[Any], None] | None = _control(None, "Called with x after each step.")
    criterion: Criterion = _control(
        "scaled", "scaled also tests the residual divided by the row norms."
    )
    transpose: bool = _control(False, "Solve with the transpose of A.")
    fallback: bool = _control(True, "Try sturdier choices if the solve stalls or diverges.")
    raise_on_failure: bool = _control(True, "Raise ConvergenceError at a missed tolerance.")

    def __post_init__(self) -> None:
        if self.rtol is not None:
            check_number("rtol", self.rtol, float, 0, 1)
        check_number("atol", self.atol, float, 0, math.inf)
        check_number("maxiter", self.maxiter, int, 0, math.inf)
        check_choice("krylov", self.krylov, _KRYLOVS)
        check_choice("criterion", self.criterion, _CRITERIA)
        for name in ("transpose", "fallback", "raise_on_failure"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {value!r}")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function of x, not {self.callback!r}")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Controls":
        for name in keywords:
            if name in options.NAMES:
                raise TypeError(f"{name} is an option of amg.setup and amg.solve, not of M.solve")
            if name not in NAMES:
                raise TypeError(f"unknown argument {name!r}; {nearest(name, NAMES)}")
        return cls(**keywords)


NAMES = tuple(control.name for control in fields(Controls))
