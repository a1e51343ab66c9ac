"""The emulator shows the faults that a GPU would hide or hang on."""

import numpy as np
import pytest

from amg.warp import empty, kernel, lane, leader, scratch, sync, team_sum, teams
from amg.warp.emulator import Emulator


@pytest.fixture(autouse=True)
def four_lanes():
    with Emulator(4).active():
        yield


@kernel
def _rotate(n, x, y, SYNC):
    buffer = scratch(np.float64, 4)
    for row in teams(n):
        buffer[lane()] = x[4 * row + lane()]
        if SYNC:
            sync()
        y[4 * row + lane()] = buffer[(lane() + 1) % 4]
        sync()


@pytest.mark.parametrize("synced", [True, False])
def test_a_missing_sync_gives_a_wrong_answer(synced):
    x, y = np.arange(40.0), np.zeros(40)
    _rotate(10, x, y, synced, length=4)
    assert np.array_equal(y, np.roll(x.reshape(10, 4), -1, 1).ravel()) == synced


@kernel
def _leader_sums(n, x):
    for row in teams(n):
        if leader():
            x[row] = team_sum(x[row])


def test_a_collective_that_some_lanes_skip_is_an_error():
    with pytest.raises(RuntimeError, match="leader_sums: not every thread"):
        _leader_sums(3, np.ones(3), length=4)


@kernel
def _shifted_copy(n, x, y, read, write):
    for i in teams(n):
        y[i + write] = x[i + read]


@pytest.mark.parametrize("shifts", [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_an_index_out_of_bounds_is_an_error(shifts):
    with pytest.raises(IndexError):
        _shifted_copy(3, np.ones(3), np.ones(3), *shifts)


def test_unwritten_memory_is_poisoned():
    y = np.zeros(3)
    _shifted_copy(3, empty(3, np.float64), y, 0, 0)
    assert np.isnan(y).all()
