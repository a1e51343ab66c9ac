"""Threads that stay awake through a program keep its launches in order."""

import threading

import numpy as np
import pytest

from amg.warp import Program, cpu, empty, kernel, teams
from amg.warp.cpu import Cpu

PRIME = 1_000_003


@kernel
def _mix(n, size, x, y):
    """Each entry reads one from the far end, which another thread has just written."""
    for i in teams(n):
        y[i] = (3 * x[size - 1 - i] + y[i]) % PRIME


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 200])
def test_each_launch_sees_all_of_the_one_before(threads):
    size, device = 50_000, Cpu()
    device.threads = threads
    counts = np.random.default_rng(0).choice([1, 900, 8_000, 13_000, size], 60).tolist()
    expected = [np.arange(size), np.ones(size, int)]
    with device.active():
        vectors = [empty(size, np.int64), empty(size, np.int64)]
        vectors[0][:], vectors[1][:] = expected

        def steps():
            for k, n in enumerate(counts):
                _mix(n, size, vectors[k % 2], vectors[1 - k % 2])

        program = Program(steps)
        for _ in range(10):
            program()
            for k, n in enumerate(counts):
                x, y = expected[k % 2], expected[1 - k % 2]
                y[:n] = (3 * x[::-1][:n] + y[:n]) % PRIME
    np.testing.assert_array_equal(vectors, expected)


def test_a_claim_that_ctrl_c_left_behind_is_taken_up_again(monkeypatch):
    monkeypatch.setattr(cpu, "_claim", {"caller": threading.get_ident()})
    device, x, y = Cpu(), np.arange(50_000), np.zeros(50_000, int)
    device.threads = 2
    with device.active():
        _mix(x.size, x.size, x, y)
    assert not cpu._claim and (y == 3 * x[::-1]).all()
