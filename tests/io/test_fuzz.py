"""Seeded fuzzing; AMG_FUZZ=100 runs a hundred times as many cases."""

import gzip
import os
import random
import re

import numpy as np
import pytest

from amg.io import read, read_matrix
from amg.io.plain import count_plain_lines

CASES = 400 * int(os.environ.get("AMG_FUZZ", "1"))
NUMBER = rb"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
BODY = b"1 1 1.5e+03\n 1 3\t-2 \r\n\n2 1 .25\n3 3 4.\n3 2 -1234567.890123456E-12\n"
HEADER = b"%%MatrixMarket matrix coordinate real general\n3 3 5\n"

pytestmark = pytest.mark.filterwarnings("ignore:.*triangular")


def mutate(rng, data, alphabet=b"0123456789 \t\r\n.,+-eEdD%x\0\xff"):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        size = rng.choice([0, 1, 1, 1, 4])
        data[at : at + size] = rng.choices(alphabet, k=rng.choice([0, 1, size, size]))
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


@pytest.mark.parametrize(("indices", "values"), [(2, 1), (2, 0), (2, 2), (0, 1)])
def test_the_bit_scanner_agrees_with_a_regular_expression(indices, values):
    rng = random.Random(0)
    fields = rb"[ \t]+".join([rb"\+?\d+"] * indices + [NUMBER] * values)
    grammar = re.compile(rb"[ \t]*(" + fields + rb")?[ \t]*\r?")
    numbers = [b"1", b"-2.", b"+.5", b"1.25e-7", b"-123456789.123456789E+100"]
    for _ in range(CASES):
        rows = [[b"12"] * indices + rng.choices(numbers, k=values) for _ in range(9)]
        text = mutate(rng, b"\n".join(map(b" ".join, rows))) + b"\n"
        matches = [grammar.fullmatch(line) for line in text.split(b"\n")]
        expected = sum(bool(match[1]) for match in matches) if all(matches) else None
        assert count_plain_lines(text, indices, values) == expected, text


def by_hand(body):
    M = np.zeros((3, 3))
    lines = [line.partition(b"%")[0].split() for line in body.lower().split(b"\n")]
    entries = [[float(word.replace(b"d", b"e")) for word in line] for line in lines if line]
    if len(entries) != 5:
        raise ValueError
    for i, j, value in entries:
        M[[1, 2, 3].index(i), [1, 2, 3].index(j)] += value
    return M


def test_market_entries_agree_with_a_naive_reader(save, refused):
    rng = random.Random(1)
    for _ in range(CASES):
        body = mutate(rng, BODY)
        try:
            expected = by_hand(body)
        except ValueError:
            refused(save(HEADER + body), "line|cut short")
        else:
            found = read_matrix(save(HEADER + body)).toarray()
            np.testing.assert_allclose(found, expected, rtol=1e-15, err_msg=repr(body))


def petsc(index):
    matrix = np.array([1211216, 2, 2, 3, 2, 1, 0, 1, 1], index).tobytes() + b"?" * 24
    return matrix + np.array([1211214, 2], index).tobytes() + b"?" * 16


SAMPLES = {
    "general.mtx": HEADER + BODY,
    "packed.mtx.gz": gzip.compress(HEADER + BODY, mtime=0),
    "array.mtx": b"%%MatrixMarket matrix array complex hermitian\n2 2\n1 0\n2 3\n4 0\n",
    "A.00000": b"0 1 0 1\n0 0 2.0\n0 1 -1e0\n1 1 3\n",
    "b.00000": b"0 1\n0 2.0\n1 3\n",
    "petsc32": petsc(">i4"),
    "petsc64": petsc(">i8"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_a_valid_result_or_one_line(save, name):
    rng = random.Random(2)
    for _ in range(CASES):
        alphabet = b"\0\0\0\1\2\3\x7f\xff" if "petsc" in name else b"0123 \r\n.-e%\xff"
        path = save(mutate(rng, SAMPLES[name], alphabet), name)
        try:
            A, b, _ = read(path)
        except ValueError as error:
            assert re.fullmatch(re.escape(str(path)) + ": .+", str(error))
        else:
            assert A is not None or b is not None
            if A is not None:
                A.check_format(full_check=True)
