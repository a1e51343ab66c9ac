import numpy as np
import pytest
from support import host

from amg.sparse.scan import nonzero, scan
from amg.warp import empty, put, select


def check_scan(n):
    counts = np.random.default_rng(n).integers(0, 50, n).astype(np.int32)
    bounds, total = scan(put(counts))
    np.testing.assert_array_equal(host(bounds), np.r_[0, counts.cumsum()])
    assert total == counts.sum()


@pytest.mark.parametrize("n", [0, 1, 33, 1024, 2049])
def test_exclusive_and_inclusive_scan_with_total(lanes, n):
    check_scan(n)


def test_a_scan_whose_tiles_are_summed_first(lanes, monkeypatch):
    monkeypatch.setattr("amg.sparse.scan._ONE_LAUNCH", 0)
    check_scan(3000 if lanes.warp > 1 else 50_000)


def test_a_scan_of_millions(device):
    with select(device).active():
        check_scan(2**21 + 5)


def test_a_total_past_int32_is_refused_or_held_in_int64(lanes):
    counts = put(np.full(5, 2**30, np.int32))
    with pytest.raises(ValueError, match="past the limit"):
        scan(counts)
    bounds, total = scan(counts, np.int64)
    assert total == 5 * 2**30 and host(bounds).tolist() == [k * 2**30 for k in range(6)]


@pytest.mark.parametrize(("n", "share"), [(0, 1), (40, 0), (40, 1), (1100, 0.3)])
def test_places_and_ranks_of_flags(lanes, n, share):
    flags, ranks = np.random.default_rng(0).random(n) < share, empty(n, np.int32)
    places = nonzero(put(flags, np.uint8), ranks)
    np.testing.assert_array_equal(host(places), np.flatnonzero(flags))
    np.testing.assert_array_equal(host(ranks), np.where(flags, flags.cumsum() - 1, -1))
