"""Run-time values, as the lowering sees them, and their source text."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Symbol:
    """An expression of the generated kernel. Arrays, and only they, know their `dtype`."""

    code: str
    dtype: np.dtype | None = None


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.number | np.bool_)


def is_dynamic(value: Any) -> bool:
    """Whether a Symbol is anywhere in `value`."""
    if isinstance(value, tuple | list):
        return any(map(is_dynamic, value))
    return isinstance(value, Symbol)


def text(value: Any) -> str:
    if isinstance(value, Symbol):
        return value.code
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, np.number):
        return f"{value.dtype.name}({value.item()!r})"
    if isinstance(value, int):
        return f"({int(value)})" if value < 0 else str(int(value))
    if isinstance(value, float):
        # CuPy would read a bare literal as float32.
        return f"float64({value!r})"
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    raise TypeError(f"{value!r} is not a value that a kernel can hold")


def rebuild(like: tuple, items: Any) -> tuple:
    """A tuple or NamedTuple of the same class as `like`."""
    return tuple.__new__(type(like), items)
