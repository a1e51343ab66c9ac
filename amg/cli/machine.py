"""Where a command runs: its device and its ranks."""

import ctypes
import importlib.util
import sys

from amg.cli.terminal import counted
from amg.sparse.comm import SELF, Comm
from amg.warp import gpu_count, select


def world() -> Comm:
    return SELF


def why_no_gpu() -> str | None:
    """None if CuPy finds a GPU. Importing CuPy takes long, so look for the driver first."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver"
    if importlib.util.find_spec("cupy") is None:
        return "there is an NVIDIA driver but no CuPy; install the cuda12 or cuda13 extra"
    return None if gpu_count() else "CuPy finds no GPU"


def gpu_name(index: int) -> str:
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(index)
    return f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB"


def choose_device(asked: str, comm: Comm) -> tuple[str, str]:
    """The name to set up with, and a line that says what it is and why."""
    name, reason = asked, ""
    if asked == "auto":
        obstacle = next(filter(None, comm.allgather(why_no_gpu())), None)
        name = "cpu" if obstacle else "cuda"
        reason = f" ({obstacle or 'CuPy found it; --device cpu takes the CPU'})"
    with comm.agreeing(), select(name, place=comm.place).active() as device:
        device.synchronize()  # starts CUDA, which is no part of the setup's time
    if name == "cpu":
        return name, f"cpu, {counted(device.threads, 'thread')}{reason}"
    return name, f"{device.name}, {gpu_name(int(device.name.partition(':')[2]))}{reason}"
