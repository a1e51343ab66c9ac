"""The words of the kernel language mean the same on every device and at every width."""

from typing import NamedTuple

import numpy as np
import pytest
from support import assert_close, host, noise

from amg import warp as w
from amg.warp import Const, Program, empty, kernel, leader, put, teams, zeros

LENGTHS = np.array([3, 0, 1, 70, 32, 33, 4, 0, 5])
BOUNDS = np.r_[0, LENGTHS.cumsum()].astype(np.int32)
N, SIZE = LENGTHS.size, int(BOUNDS[-1])
NUMBERS = np.random.default_rng(0).integers(-9, 10, SIZE).astype(np.int32)
ROWS = np.split(NUMBERS, BOUNDS[1:-1])


@kernel
def _reductions(n, bounds, x, out):
    for row in teams(n):
        total, largest, found = 0, -99, False
        for k in w.lanes(bounds[row], bounds[row + 1]):
            total += x[k]
            largest = max(largest, x[k])
            found |= x[k] == 7
        total, largest, found = w.team_sum(total), w.team_max(largest), w.team_any(found)
        if leader():
            out[3 * row], out[3 * row + 1], out[3 * row + 2] = total, largest, 1 if found else 0


def test_team_reductions(lanes):
    out = empty(3 * N, np.int32)
    _reductions(N, put(BOUNDS), put(NUMBERS), out, length=8)
    expected = [[row.sum(), row.max(initial=-99), 7 in row] for row in ROWS]
    np.testing.assert_array_equal(host(out).reshape(N, 3), expected)


@kernel
def _prefixes(n, bounds, x, sums, counts):
    for row in teams(n):
        total, count = 0, 0
        for k, live in w.lockstep(bounds[row], bounds[row + 1]):
            before, step = w.prefix_sum(x[k] if live else 0)
            fewer, more = w.prefix_count(live and x[k] > 0)
            if live:
                sums[k], counts[k] = total + before, count + fewer
            total, count = total + step, count + more


def test_prefix_sums_in_lockstep(lanes):
    sums, counts = empty(SIZE, np.int32), empty(SIZE, np.int32)
    _prefixes(N, put(BOUNDS), put(NUMBERS), sums, counts, length=8)
    for found, rows in ((sums, ROWS), (counts, [row > 0 for row in ROWS])):
        np.testing.assert_array_equal(host(found), np.concatenate([r.cumsum() - r for r in rows]))


@kernel
def _reverse(n, x, y):
    buffer = w.scratch(x.dtype, 6)
    for row in teams(n):
        for k in w.lanes(0, 6):
            buffer[k] = x[6 * row + k]
        w.sync()
        for k in w.lanes(0, 6):
            y[6 * row + k] = w.conj(buffer[5 - k])
        w.sync()


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_each_team_has_its_own_scratch(lanes, dtype):
    x, y = noise((70, 6), dtype), empty(420, dtype)
    _reverse(70, put(x.ravel()), y, length=6)
    np.testing.assert_array_equal(host(y), x[:, ::-1].conj().ravel())


@kernel
def _reserve(n, bounds, cursor, firsts, counters):
    seen, longest = 0, 0
    for row, live in w.warp_teams(n):
        length = 0
        if live:
            length = bounds[row + 1] - bounds[row]
        first = w.claim(cursor, length)
        if live and leader():
            firsts[row] = first
            seen, longest = seen + 1, max(longest, length)
    w.tally(counters, 0, seen)
    w.tally_max(counters, 1, longest)


def test_claims_tile_the_space_and_tallies_add_up(lanes):
    cursor, firsts, counters = zeros(1, np.int64), empty(N, np.int64), zeros(2, np.int64)
    _reserve(N, put(BOUNDS), cursor, firsts, counters, length=8)
    places = [first + np.arange(count) for first, count in zip(host(firsts), LENGTHS, strict=True)]
    np.testing.assert_array_equal(np.sort(np.concatenate(places)), np.arange(SIZE))
    assert host(counters).tolist() == [N, 70]


@kernel
def _scalars(n, x, big, bits, hashes, roots):
    for i in teams(n):
        bits[i] = w.float_bits(x[i]) - big
        hashes[i] = w.scramble(i)
        roots[i] = w.sqrt(x[i]) * 0.1 + i // 3 + i % 3


def test_scalars_keep_their_width(lanes):
    x, big = np.abs(noise(50)), np.int64(2**40 + 1)
    bits, hashes, roots = empty(50, np.int64), empty(50, np.int64), empty(50, np.float64)
    _scalars(50, put(x), big, bits, hashes, roots)
    i = np.arange(50, dtype=np.uint32)
    np.testing.assert_array_equal(host(bits), x.view(np.int64) - big)
    np.testing.assert_array_equal(host(hashes), w.scramble(i))
    assert_close(roots, np.sqrt(x) * 0.1 + i // 3 + i % 3)


@kernel
def _products(n, x, y, out):
    for i in teams(n):
        out[i] = x[i] * y[i] + 3 * i * y[i] + x[i] * 0.5


@pytest.mark.parametrize("types", ["DD", "FF", "Dd", "dD", "Ff", "FD", "dF"])
def test_products_of_complex_and_real_numbers(lanes, types):
    x, y = noise(50, types[0]), noise(50, types[1], seed=1)
    _products(50, put(x), put(y), out := empty(50, np.complex128))
    assert_close(
        out, x * y + 3 * np.arange(50) * y + x * 0.5, float if types.lower() == "dd" else "F"
    )


class _Polynomial(NamedTuple):
    coefficients: object
    shift: object
    DEGREE: Const

    def terms(self, x):
        power = 1.0
        for k in w.unroll(self.DEGREE + 1):
            yield k, self.coefficients[k] * power
            power *= x if self.shift is None else x - self.shift


def _doubled(value):
    value *= 2
    return value


@kernel
def _evaluate(n, polynomial, finish, x, y):
    for i in teams(n):
        parts, point = w.registers(2, 0.0), x[i]
        for k, term in polynomial.terms(point):
            parts[k % 2] += term
        odd, even = parts[0], parts[1]
        odd, even = even, odd
        y[i] = finish(even) - odd + even


@pytest.mark.parametrize(("degree", "shift"), [(3, None), (2, 0.5)])
def test_methods_generators_and_functions_are_inlined(lanes, degree, shift):
    c, x, y = noise(degree + 1), noise(20, seed=1), empty(20, np.float64)
    _evaluate(20, _Polynomial(put(c), shift, Const(degree)), _doubled, put(x), y)
    terms = c * np.vander(x - (shift or 0), degree + 1, increasing=True)
    assert_close(y, 3 * terms[:, ::2].sum(1) - terms[:, 1::2].sum(1))


@kernel
def _affine(n, x, a, b):
    for i in teams(n):
        x[i] = a * x[i] + b


def test_a_program_runs_only_when_replayed_and_keeps_its_order(lanes):
    x, seen = zeros(5, np.float64), []

    def steps():
        for b in (1.0, 2.0, 3.0):
            _affine(5, x, 2.0, b)
        w.submit(lambda: seen.append(float(x[0])))
        _affine(5, x, 1.0, 1.0)

    program = Program(steps)
    assert not host(x).any()
    program(), program()
    assert seen == [11, 107] and host(x).tolist() == [108] * 5


def test_a_program_is_given_new_arrays_for_its_ports(lanes):
    own = zeros(5, np.float64)

    def steps(x, y):
        _affine(5, x, 2.0, 1.0)
        for _ in range(3):
            _affine(5, own, 1.0, 1.0)
        w.submit(lambda: None)
        _affine(5, y, 1.0, 5.0)
        _affine(5, x, 3.0, 0.0)

    program, (a, b, c) = Program(steps, float, float), (zeros(5, np.float64) for _ in range(3))
    program(a, b), program(c, a)
    assert [host(x).tolist() for x in (a, b, c, own)] == [[v] * 5 for v in (8, 5, 3, 6)]


@kernel
def _magnitudes(n, z, sizes):
    for i in teams(n):
        sizes[i] = abs(z[i])


def test_complex_magnitudes_neither_overflow_nor_vanish(lanes):
    z = np.array([3 + 4j, 0, -5j, 3e-160 + 4e-160j, 3e200 - 4e200j, 1e-300, complex(np.inf, 1)])
    _magnitudes(z.size, put(z), sizes := empty(z.size, np.float64))
    np.testing.assert_allclose(host(sizes), [5, 0, 5, 5e-160, 5e200, 1e-300, np.inf], rtol=1e-15)


def _early(x):
    if x > 0:
        return x
    return -x


@kernel
def _returns_early(n, x):
    for i in teams(n):
        x[i] = _early(x[i])


@kernel
def _builds_a_list(n, x):
    x[0] = [k for k in range(n)][1]


@pytest.mark.parametrize("faulty", [_returns_early, _builds_a_list])
def test_what_cannot_be_lowered_is_refused_with_its_place(faulty):
    with w.select("cpu").active(), pytest.raises(SyntaxError, match=f"in _{faulty.name}"):
        faulty(3, np.ones(3))
