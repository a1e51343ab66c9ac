import numpy as np
import pytest
import scipy.sparse as sp

import amg
from amg.io import read, read_matrix, read_vector

FIRST, SECOND = "1 2 1 2\n1 1 4\n1 3 -1\n2 2 5D0\n", "3 3 3 3\n3 1 -2\n3 3 6\n"


@pytest.fixture
def prefix(save, tmp_path):
    save("\ufeff" + FIRST.replace("\n", "\r\n\r\n"), "IJ.out.A.00000")
    save("3 2 3 2\n", "IJ.out.A.00001")  # a rank without rows
    save(SECOND.replace(" ", "\t")[:-1], "IJ.out.A.00002")
    save("1 3\n1 7\n3 9\n2 8\n", "IJ.out.b.00000")
    save(b"\x00\x05\x16\x07", "._IJ.out.A.00000")  # as macOS leaves on a foreign disk
    return tmp_path / "IJ.out.A"


def test_prefix_part_and_folder(prefix):
    for path in prefix, f"{prefix}.00002", prefix.parent:
        assert read(path).A.toarray().tolist() == [[4, 0, -1], [0, 5, 0], [-2, 0, 6]]
    assert read(prefix.parent).b.tolist() == [7, 8, 9]
    assert read_vector(prefix.with_suffix(".b")).tolist() == [7, 8, 9]


@pytest.mark.parametrize(
    ("part", "text", "cause"),
    [
        ("A.00001", None, "A.00001 is missing"),
        ("A.00002", None, "line 5: column index 3 is out of range.*last part missing"),
        ("A.00000", FIRST[:-8], "A.00000: the file is cut short"),
        ("A.00000", FIRST.replace("-1", "-1,5"), "A.00000: line 3: '-1,5' has a comma"),
        ("A.00002", SECOND.replace("3 1", "2 1"), "line 2: row index 2 is out of range"),
        ("A.00002", "4 4 3 3\n4 3 1\n", "rows start at 4"),
        ("A.00002", "3 99999999999 3 3\n", "headers promise"),
        ("b.00000", "1 3\n1 7\n3 9\n", "one value for each row"),
    ],
)
def test_faults_are_named(prefix, refused, part, text, cause):
    path = prefix.parent / f"IJ.out.{part}"
    if text is None:
        path.unlink()
    else:
        path.write_text(text)
    refused(path.with_suffix(""), cause)


@pytest.mark.parametrize("factor", [1, 1 / 3 - 2j])
@pytest.mark.parametrize("filled", [0, 2, 100])
def test_a_dump_reads_back(tmp_path, factor, filled):
    dense = np.arange(200).reshape(100, 2) / 7 * (np.arange(100) < filled)[:, None] * factor
    amg.ParCSR(sp.csr_array(dense), None).dump(tmp_path / "A")
    back = read_matrix(tmp_path / "A")
    assert back.dtype == dense.dtype and np.array_equal(back.toarray(), dense)
