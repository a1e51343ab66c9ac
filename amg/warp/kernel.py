"""Kernels: Python functions that the current device compiles for the arguments they are given."""

from collections.abc import Callable
from typing import Any

from amg.warp.arguments import SCALARS, Variants
from amg.warp.device import current, submit
from amg.warp.lowering import Lowering
from amg.warp.symbols import Symbol, rebuild

KERNELS: list["Kernel"] = []
"""Every kernel defined so far."""


class Kernel:
    """The first argument counts the items that teams share out.

    Flat arrays, `int` (int32), `numpy.int64` and `float` are run-time arguments. Tuples and
    NamedTuples are passed field by field. Anything else (`Const`, `bool`, `None`, a string, a
    function, a dtype) is compiled in.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.name = function.__name__.strip("_")
        self.variants: dict[Any, Variants] = {}
        """What has been compiled, for each device and shape."""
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
            if not is_array and type(value) not in SCALARS:
                return value
            name = f"{name}_a{len(parameters)}"
            parameters.append(
                (name, value.dtype.name if is_array else SCALARS[type(value)], is_array)
            )
            return Symbol(name, value.dtype if is_array else None)

        names = self.function.__code__.co_varnames
        lowering.inline(self.function, list(map(symbolic, args, names)))
        return parameters


def kernel(function: Callable[..., None]) -> Kernel:
    return Kernel(function)
