"""Kernels: Python functions that the current device compiles for the arguments they are given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from amg.warp.device import current, submit
from amg.warp.lowering import Lowering
from amg.warp.symbols import Symbol, rebuild

KERNELS: list["Kernel"] = []
"""Every kernel defined so far."""

_SCALARS = {int: "int32", float: "float64", np.int64: "int64", np.float64: "float64"}


class Kernel:
    """The first argument counts the items that teams share out.

    Flat arrays, `int` (int32), `numpy.int64` and `float` are run-time arguments. Tuples and
    NamedTuples are passed field by field. Anything else (`Const`, `bool`, `None`, a string, a
    function, a dtype) is compiled in.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.name = function.__name__.strip("_")
        KERNELS.append(self)

    def __call__(
        self, *args: Any, length: float = 0, width: int = 0, group: int = 0, groups: int = 0
    ) -> int:
        """Launch, and return the number of groups.

        `length` is the mean number of entries an item, which lanes share; leave it out for a
        kernel of one thread an item. From it the device picks what is not given: the team
        `width`, the threads in a `group` and the number of `groups`.
        """
        if args[0] == 0:
            return 0
        launch = current().prepare(self, args, length, width, group, groups)
        submit(launch)
        return launch.groups

    def lower(self, args: tuple[Any, ...], lowering: Lowering) -> list[tuple[str, str, bool]]:
        """Write the body into `lowering`; return each argument's name, type and being an array."""
        parameters: list[tuple[str, str, bool]] = []

        def symbolic(value: Any, name: str) -> Any:
            if isinstance(value, tuple):
                fields = getattr(value, "_fields", [""] * len(value))
                return rebuild(value, map(symbolic, value, (f"{name}_{f}" for f in fields)))
            is_array = getattr(value, "ndim", 0) == 1
            if not is_array and type(value) not in _SCALARS:
                return value
            name = f"{name}_a{len(parameters)}"
            parameters.append(
                (name, value.dtype.name if is_array else _SCALARS[type(value)], is_array)
            )
            return Symbol(name, value.dtype if is_array else None)

        names = self.function.__code__.co_varnames
        lowering.inline(self.function, list(map(symbolic, args, names)))
        return parameters


def kernel(function: Callable[..., None]) -> Kernel:
    return Kernel(function)


def flatten(
    args: tuple[Any, ...], array_type: type, address: Any, key: list[Any], values: list[Any]
) -> None:
    """Append to `key` what the compiled code depends on, and to `values` what it is called with."""
    for arg in args:
        kind = type(arg)
        if kind is array_type:
            key.append(arg.dtype.char)
            values.append(address(arg))
        elif kind in _SCALARS:
            key.append(kind)
            values.append(arg)
        elif isinstance(arg, tuple):
            key.append((kind, len(arg)))
            flatten(arg, array_type, address, key, values)
        else:
            # An array of another device is unhashable, and so fails here and not in the kernel.
            key.append((arg,))
