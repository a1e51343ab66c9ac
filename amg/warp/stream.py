"""Copies and marks that are queued behind a GPU's kernels, without waiting for them."""

from typing import Any

import numpy as np

from amg.warp.device import Action, Device
from amg.warp.language import Array


class Stream:
    """The current stream of the current card."""

    def __init__(self, cupy: Any) -> None:
        self._cuda = cupy.cuda

    def download(self, pinned: np.ndarray, source: Array) -> None:
        source.data.copy_to_host_async(pinned.ctypes.data, source.nbytes)

    def upload(self, target: Array, pinned: np.ndarray) -> None:
        target.data.copy_from_host_async(pinned.ctypes.data, target.nbytes)

    def mark(self) -> Action:
        """A call that waits for the work queued so far, and not for later work."""
        event = self._cuda.Event(disable_timing=True)
        event.record(self._cuda.get_current_stream())
        return event.synchronize


def stream_of(device: Device) -> Stream | None:
    """None for a device whose launches have run when they return."""
    return None if device.xp is np else Stream(device.xp)
