"""How a launch is laid out on warps, for the GPU and for its emulator."""

from amg.warp.device import Device, Shape
from amg.warp.language import Array

RESIDENT = 2**17
"""Threads that keep a large GPU busy."""


class LaneDevice(Device):
    warp = 32
    group = 256
    largest_group = 1024

    def sizes(self, n: int, length: float, width: int, group: int) -> tuple[int, int]:
        """The threads in a team and in a group."""
        if not width:
            width = self.forced_width or team_width(n, length) if length else 1
        return int(width), min(group or self.group, self.largest_group)

    def shrunk(self, array: Array, size: int) -> Array:
        return array[:size]  # a pool cannot take back a part

    def shape(self, n: int, length: float, width: int, group: int) -> Shape:
        width, group = self.sizes(n, length, width, group)
        return Shape(width, self.warp, group)


def team_width(n: int, length: float) -> int:
    """Some four entries a lane; one, where there are too few rows to fill the GPU."""
    if n * length < 4 * RESIDENT:
        return 1 if length <= 2 else 8 if length <= 16 else 32
    return (
        1
        if length <= 4.5
        else 2
        if length <= 9.5
        else 4
        if length <= 20
        else 8
        if length <= 100
        else 32
    )
