"""From a launch's arguments to the code compiled for them and the numbers it is called with.

A setup makes hundreds of launches, most of which run for less time than a loop over their
arguments would take. So each variant of a kernel gets one straight line of Python, which checks
that the arguments are of its kind and lists their values.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

SCALARS = {int: "int32", float: "float64", np.int64: "int64", np.float64: "float64"}


def _matcher(args: tuple[Any, ...], array_type: type, address: str) -> Callable[..., Any]:
    known: dict[str, Any] = {"array_type": array_type}
    lines, values = ["def match(v):"], []

    def constant(value: Any) -> str:
        known[name := f"c{len(known)}"] = value
        return name

    def walk(items: tuple[Any, ...], name: str) -> None:
        names, tests = [f"{name}_{k}" for k in range(len(items))], []
        for item, part in zip(items, names, strict=True):
            kind = type(item)
            tests.append(f"type({part}) is {constant(kind)}")
            if kind is array_type:
                tests.append(f"{part}.dtype == {constant(item.dtype)}")
            elif kind is tuple:
                tests.append(f"len({part}) == {len(item)}")
            elif getattr(item, "ndim", 0):
                raise TypeError(f"a kernel was given a {kind.__module__} array on another device")
            elif not (isinstance(item, tuple) or kind in SCALARS or item is None):
                tests.append(f"{part} == {constant(item)}")
        if names:
            lines.append(f"    {', '.join(names)}, = {name}")
            lines.append(f"    if not ({' and '.join(tests)}): return None")
        for item, part in zip(items, names, strict=True):
            if isinstance(item, tuple):
                walk(item, part)
            elif type(item) is array_type:
                values.append(address.format(part))
            elif type(item) in SCALARS:
                values.append(part)

    walk(args, "v")
    exec("\n".join([*lines, f"    return {', '.join(values)},"]), known)
    return known["match"]


class Variants:
    """`address` is the expression for the word that stands for an array, in its braces."""

    def __init__(self, array_type: type, address: str) -> None:
        self._array_type, self._address = array_type, address
        self._known: list[tuple[Callable[..., Any], Any]] = []

    def find(self, args: tuple[Any, ...]) -> tuple[Any, Sequence[Any]] | None:
        """The code for these arguments and their values, if there is any yet."""
        for match, code in self._known:
            if (values := match(args)) is not None:
                return code, values
        return None

    def add(self, args: tuple[Any, ...], build: Callable[[], Any]) -> tuple[Any, Sequence[Any]]:
        match = _matcher(args, self._array_type, self._address)
        self._known.insert(0, (match, code := build()))
        return code, match(args)
