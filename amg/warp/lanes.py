"""How a launch is laid out on warps, for the GPU and for its emulator."""

from amg.warp.device import Device, Shape

_RESIDENT = 2**17  # threads that keep a large GPU busy


class LaneDevice(Device):
    warp = 32
    group = 256

    def shape(self, n: int, length: float, width: int, group: int) -> Shape:
        width = width or (length and self.forced_width) or team_width(n, length)
        return Shape(int(width), self.warp, min(group or self.group, self.group))


def team_width(n: int, length: float) -> int:
    """Some four entries a lane; one, where there are too few rows to fill the GPU."""
    if n * length < 4 * _RESIDENT:
        return 1 if length <= 2 else 8 if length <= 16 else 32
    return (
        1
        if length <= 5.5
        else 2
        if length <= 11
        else 4
        if length <= 24
        else 8
        if length <= 100
        else 32
    )
