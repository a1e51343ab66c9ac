"""Where a command runs: its device and its ranks."""

import ctypes
import importlib.util
import os
import sys

from amg.cli.terminal import counted
from amg.sparse.comm import SELF, Comm, wrap
from amg.warp import gpu_count, select

_LAUNCHED = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


def world() -> Comm:
    """All the ranks if a launcher started this process; otherwise MPI is not even imported."""
    if not any(variable in os.environ for variable in _LAUNCHED):
        return SELF
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError("a run under mpiexec needs the mpi extra and an MPI library") from error
    started = int(os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE") or 0)
    if MPI.COMM_WORLD.size == 1 < started:  # each would solve it all, and write the same files
        raise ValueError(f"this mpiexec is not that of {MPI.get_vendor()[0]}, which mpi4py uses")
    return wrap(MPI.COMM_WORLD)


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
    with comm.agreeing(), select(name, place=comm.place, share=comm.share).active() as device:
        device.synchronize()  # starts CUDA, which is no part of the setup's time
    if name == "cpu":
        what = counted(device.threads, "thread")
    else:
        what = gpu_name(int(device.name.partition(":")[2]))
    ranks = f" on the first of {comm.size} ranks" * (comm.size > 1)
    return name, f"{device.name}, {what}{ranks}{reason}"
