"""How a launch is laid out on warps, for the GPU and for its emulator."""

from amg.warp.device import Device, Shape

RESIDENT = 2**17
"""Threads that keep a large GPU busy."""
WIDTHS = ((1, 4.5), (2, 9.5), (4, 20), (8, 100))


class LaneDevice(Device):
    warp = 32
    group = 256

    def shape(self, n: int, length: float, width: int, group: int) -> Shape:
        width = width or (length and self.forced_width) or team_width(n, length)
        return Shape(int(width), self.warp, min(group or self.group, self.group))


def team_width(n: int, length: float) -> int:
    """Some four entries a lane; one, where there are too few rows to fill the GPU."""
    if n * length < 4 * RESIDENT:
        return 1 if length <= 2 else 8 if length <= 16 else 32
    return next((width for width, longest in WIDTHS if length <= longest), 32)
