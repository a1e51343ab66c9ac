"""From the name of a device, or from an array, to the device."""

import re
import sys
from typing import Any

from amg.warp.cpu import Cpu
from amg.warp.device import Device

_INSTALL = "install the `cuda12` or `cuda13` extra, as in `pip install '.[cuda13]'`"


def on_gpu(array: Any) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def gpu_count() -> int:
    """The GPUs that CuPy finds; 0 without CuPy or a driver."""
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        return 0


def select(
    name: str | Device | None, array: Any = None, place: int | None = None, share: int = 0
) -> Device:
    """The device called `name`, or else the one that holds `array`.

    An MPI rank gives its `place` on the node, which picks its card, and its `share` of the cores.
    """
    if isinstance(name, Device):
        return name
    if name is None and on_gpu(array):
        from amg.warp.cuda import Cuda

        return Cuda(array.device.id)
    if name in (None, "cpu"):
        return Cpu(share)
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", str(name))):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:<number>', not {name!r}")
    try:
        from amg.warp.cuda import Cuda, cupy
    except ModuleNotFoundError as error:
        raise ImportError(f"device {name!r} needs CuPy: {_INSTALL}") from error
    if not (count := gpu_count()):
        raise ValueError(f"device {name!r} was asked for, but CuPy finds no GPU")
    if match[1] is None:
        if on_gpu(array):
            return Cuda(array.device.id)
        return Cuda(cupy.cuda.Device().id if place is None else place % count)
    if int(match[1]) >= count:
        raise ValueError(f"device {name!r} was asked for, but CuPy finds only {count}")
    return Cuda(int(match[1]))
