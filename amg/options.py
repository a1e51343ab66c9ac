"""The options of a hierarchy. Keywords, YAML keys and PETSc options all derive from them."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

Method = Literal["classical", "aggregation", "air"]
Coarsening = Literal["pmis", "greedy", "hmis", "rs"]
Interpolation = Literal[
    "direct", "direct-bamg", "one-point", "classical", "ext", "ext+i", "ext+e", "multipass"
]
AggressiveInterpolation = Literal["multipass", "ext", "ext+i", "ext+e"]
Smoothing = Literal["chebyshev", "l1-jacobi", "jacobi", "cf-jacobi", "block-jacobi", "gauss-seidel"]
CycleKind = Literal["v", "w", "f"]
Precision = Literal["mixed", "double", "single"]

MAX_COARSE = 5000


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not known."""
    known = list(known)
    close = difflib.get_close_matches(str(word).lower(), known, 1, 0.5)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"


def check_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; {nearest(value, choices)}")
    return str(value)


def check_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    allowed = (kind, numbers.Integral if kind is int else numbers.Real)
    if isinstance(value, bool) or not isinstance(value, allowed):
        raise TypeError(f"{name} must be a {'whole ' * (kind is int)}number, not {value!r}")
    if not low <= value <= high:  # type: ignore[operator]
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value!r}")
    return kind(value)


def _option(meaning: str, kind: Any, low: float = 0, high: float = 1) -> Any:
    """`kind` is int, float, a Literal of names, or None for what has a check of its own."""
    return field(default=None, metadata={"meaning": meaning, "kind": kind, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Options:
    """An option left at None is chosen from the matrix. One that is given is obeyed or refused."""

    method: Method | None = _option("How coarse levels are made.", Method)
    theta: float | None = _option("Threshold of a strong connection.", float)
    max_row_sum: float | None = _option(
        "A row whose sum exceeds this share of its diagonal has no strong connection; 1 for off.",
        float,
    )
    coarsen: Coarsening | None = _option("The C/F splitting; only pmis suits a GPU.", Coarsening)
    aggressive_levels: int | None = _option("Levels that are coarsened twice.", int, 0, 100)
    aggressive_paths: int | None = _option(
        "Paths that link two coarse points in the second coarsening.", int, 1, 100
    )
    aggressive_interp: AggressiveInterpolation | None = _option(
        "Interpolation on aggressive levels: multipass, or a formula used in two stages.",
        AggressiveInterpolation,
    )
    interp: Interpolation | None = _option("Interpolation on the other levels.", Interpolation)
    max_elements: int | None = _option("Entries kept in a row of P; 0 for all.", int, 0, 10**6)
    trunc_factor: float | None = _option("Drop weights below this share of a row's largest.", float)
    drop_tolerance: float | None = _option(
        "Lump coarse entries below this share of the diagonal.", float
    )
    rescale_sweeps: int | None = _option(
        "Jacobi sweeps that find a smooth vector for the finest P to reproduce, if A is real and"
        " symmetric; 0 for the constant.",
        int,
        0,
        1000,
    )
    over_correction: float | None = _option(
        "The factor on the correction from each coarser level.", float, 0.5, 1.9
    )
    smoother: Smoothing | None = _option("The smoother; gauss-seidel needs the CPU.", Smoothing)
    sweeps: int | tuple[int, int] | None = _option(
        "Sweeps, or Chebyshev's degree: a number or (pre, post).", None
    )
    cycle: CycleKind | None = _option("The shape of the cycle.", CycleKind)
    max_levels: int | None = _option("The most levels.", int, 1, 100)
    max_coarse: int | None = _option("The most rows that are solved directly.", int, 0, MAX_COARSE)
    precision: Precision | None = _option(
        "mixed runs a float32 cycle under a float64 Krylov method. Left out, it is mixed above"
        " max_coarse rows unless couplings differ by 1e8 to 1e14 both within and between rows, and"
        " on a GPU `M @ r` keeps one vector in double, as CuPy's gmres needs.",
        Precision,
    )
    block_size: int | None = _option("Interleaved unknowns at each node.", int, 1, 1000)
    dof_func: Any = _option("The kind of each unknown, as whole numbers.", None)
    near_nullspace: Any = _option("Smooth vectors, shaped (n, k), for aggregation.", None)
    nullspace: Any = _option('"constant", or vectors shaped (n, k), projected off b and x.', None)

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            option = self.__dataclass_fields__[name]
            kind = option.metadata["kind"]
            if name == "sweeps":
                value = _check_sweeps(value)
            elif kind in (int, float):
                value = check_number(name, value, kind, *option.metadata["range"])
            elif kind is not None:
                value = check_choice(name, value, get_args(kind))
            object.__setattr__(self, name, value)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Options:
        for name in keywords:
            if name not in NAMES:
                raise TypeError(f"unknown option {name!r}; {nearest(name, NAMES)}")
        return cls(**keywords)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def filled(self, **defaults: Any) -> Options:
        """These options, with `defaults` for those that are not given."""
        options = object.__new__(Options)
        values = vars(options)
        values.update(vars(self))
        values.update([item for item in defaults.items() if values[item[0]] is None])
        return options


NAMES = tuple(option.name for option in fields(Options))


def _check_sweeps(value: Any) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2:
        raise ValueError(f"sweeps must be a number or (pre, post), not {value!r}")
    pre, post = (check_number("sweeps", count, int, 0, 20) for count in pair)
    if not pre + post:
        raise ValueError("sweeps must leave at least one sweep")
    return pre, post
