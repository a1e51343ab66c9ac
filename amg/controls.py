"""The arguments of a solve, beside b and x0."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

import numpy as np

from amg.options import check_choice, check_number, nearest

Krylov = Literal["auto", "cg", "gmres", "fgmres", "bicgstab", "none"]
Criterion = Literal["scaled", "residual"]


@dataclass(frozen=True, kw_only=True)
class Controls:
    rtol: float | None = None
    atol: float = 0.0
    maxiter: int = 1000
    krylov: Krylov = "auto"
    callback: Callable[[Any], None] | None = None
    criterion: Criterion = "scaled"
    transpose: bool = False
    fallback: bool = True
    raise_on_failure: bool = True

    def __post_init__(self) -> None:
        if self.rtol is not None:
            check_number("rtol", self.rtol, float, 0, 1)
        check_number("atol", self.atol, float, 0, math.inf)
        check_number("maxiter", self.maxiter, int, 0, math.inf)
        check_choice("krylov", self.krylov, get_args(Krylov))
        check_choice("criterion", self.criterion, get_args(Criterion))
        for name in ("transpose", "fallback", "raise_on_failure"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {value!r}")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function of x, not {self.callback!r}")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Controls":
        for name in keywords:
            if name not in NAMES:
                raise TypeError(f"unknown argument {name!r}; {nearest(name, NAMES)}")
        return cls(**keywords)


NAMES = tuple(control.name for control in fields(Controls))
