import xml.etree.ElementTree as ET

import numpy as np
import pytest
from support import host, on

import amg
from amg.timing import seconds_by_level

Figure = pytest.importorskip("matplotlib.figure").Figure

A = amg.gallery.poisson5(20)
XY = np.indices((20, 20)).reshape(2, -1).T


def axes(**keywords):
    return Figure().add_subplot(**keywords)


def test_residuals():
    one, two = amg.solve(A, np.ones(400)), amg.solve(A, np.c_[np.zeros(400), np.ones(400)])
    ax = amg.plot.residuals({"_one": one, "$two^$": two}, axes())
    ax.figure.draw_without_rendering()
    assert len(ax.lines) == 3
    assert np.allclose(ax.lines[0].get_ydata(), one.residuals / 20, atol=0)
    assert [text.get_text() for text in ax.get_legend().texts] == ["_one", "$two^$"]


def test_sizes_and_times(device):
    M = amg.setup(on(device, A), max_coarse=10)
    b = on(device, np.ones(400))
    before = host(M @ b)
    rows, entries = amg.plot.sizes(M, axes()).containers
    assert list(rows.datavalues) == [level.A.shape[0] for level in M.levels]
    assert list(entries.datavalues) == [level.A.nnz for level in M.levels]
    for bars in amg.plot.times(M, axes()).containers:
        assert len(bars) == len(M.levels)
        assert bars.datavalues.sum() == pytest.approx(100)
    assert seconds_by_level(M)["setup"].astype(bool).tolist() == [k.P is not None for k in M.levels]
    assert np.array_equal(host(M @ b), before)


def test_splitting_on_a_coarse_level(device):
    M = amg.setup(on(device, A), max_coarse=10, aggressive_levels=0)
    first, second = (host(level.splitting) for level in M.levels[:2])
    fine, coarse = amg.plot.splitting(M, on(device, XY), 1, axes()).collections
    assert np.array_equal(coarse.get_offsets(), XY[first][second])
    assert np.array_equal(fine.get_offsets(), XY[first][~second])


def test_aggregates(device):
    M = amg.setup(on(device, A), method="aggregation", max_coarse=5)
    owners = host(M.levels[0].aggregates)
    spokes = np.array(amg.plot.aggregates(M, XY, 0, axes()).collections[1].get_segments())
    assert np.array_equal(spokes[:, 0], XY[owners >= 0])
    assert np.allclose(spokes[:, 1], [XY[owners == k].mean(0) for k in owners[owners >= 0]])
    coarse = amg.plot.aggregates(M, XY, 1, axes()).collections[1].get_segments()
    centres = np.array([XY[owners == k].mean(0) for k in range(owners.max() + 1)])
    assert abs(np.array(coarse)[:, 0] - centres[host(M.levels[1].aggregates) >= 0]).max() < 1


def test_overview_of_nodes_in_space():
    K = amg.gallery.elasticity(4)
    M, nodes = amg.setup(K, block_size=3, max_coarse=50), np.indices((4, 4, 4)).reshape(3, -1).T
    figure = amg.plot.overview(M, M.solve(np.ones(192)), nodes, Figure())
    figure.draw_without_rendering()
    assert [ax.name for ax in figure.axes] == ["rectilinear"] * 3 + ["3d"]


def test_refusals():
    M = amg.setup(A, method="classical")
    with pytest.raises(ValueError, match=r"coordinates must have.*not the shape \(2, 400\)"):
        amg.plot.splitting(M, XY.T)
    with pytest.raises(ValueError, match="level must be from 0 to"):
        amg.plot.splitting(M, XY, len(M.levels) - 1)
    with pytest.raises(ValueError, match=r"amg\.plot\.splitting"):
        amg.plot.aggregates(M, XY)


def test_jupyter_table():
    M = amg.setup(A)
    rows = ET.fromstring(f"<div>{M._repr_html_()}</div>").findall("table/tbody/tr")
    assert [row[2].text for row in rows] == [f"{level.A.nnz:,}" for level in M.levels]
