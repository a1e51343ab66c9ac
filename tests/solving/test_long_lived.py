"""What a program that runs for days needs."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ROOT, has_gpu, host, on, relative_residual
from systems import central_flow, decades, diagonal, neumann, noise, solve

import amg
from amg.gallery import convection, poisson5
from amg.warp import device as devices

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not has_gpu(), reason="needs a GPU")]
A, B = poisson5(30), noise(900)
LARGE, LARGE_B = poisson5(200), noise(200**2)  # enough rows for threads


def held(device):
    if device == "cpu":
        # Python keeps the last few thousand attribute names that libraries have built.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]
    import cupy

    return cupy.get_default_memory_pool().used_bytes()


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    tracemalloc.start()
    yield
    tracemalloc.stop()
    gc.enable()


def interrupt(_):
    raise KeyboardInterrupt


def every_kind_of_use(device):
    b = on(device, B)
    M = amg.setup(on(device, A))
    M @ b
    str(M)
    for krylov in ("cg", "gmres", "bicgstab", "none"):
        M.solve(b, krylov=krylov, callback=lambda x: None)
        try:
            M.solve(b, krylov=krylov, callback=interrupt)
        except KeyboardInterrupt:
            pass
    solve(device, neumann(30), B, nullspace="constant")
    solve(device, central_flow(30, 3), B, transpose=True)
    solve(device, diagonal(units := decades(900, 12, 0)) @ A, units * B)
    try:
        solve(device, neumann(30), B)
    except amg.ConvergenceError:
        pass


def test_nothing_is_left_to_the_garbage_collector(device):
    every_kind_of_use(device)
    gc.collect()
    gc.disable()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        every_kind_of_use(device)
        gc.collect()
        kinds = {type(item) for item in gc.get_referents(*gc.garbage)}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
    assert not [k for k in kinds if k.__name__ == "ndarray" or k.__module__.startswith("amg.")]


@pytest.mark.parametrize("count", [40, pytest.param(500, marks=pytest.mark.slow)])
def test_many_setups_and_solves_leak_nothing(device, count, request):
    matrix, b = on(device, poisson5(15)), on(device, noise(225))
    amg.solve(matrix, b)
    request.getfixturevalue("no_collector")
    levels = []
    for _ in range(2):
        for _ in range(count):
            amg.solve(matrix, b)
        gc.collect()  # which empties Python's lists of spare tuples; cycles have their own test
        levels.append(held(device))
    assert levels[1] - levels[0] < count * 100  # less than an empty array for each


@pytest.mark.parametrize("krylov", ["cg", "bicgstab", "none"])
def test_a_repeated_solve_records_nothing_and_gives_the_same_bits(device, krylov, monkeypatch):
    M, b = amg.setup(on(device, A)), on(device, B)
    first = M.solve(b, krylov=krylov)
    monkeypatch.setattr(devices.Program, "__init__", None)
    M.solve(on(device, 1e30 * noise(900, seed=1)), b, krylov=krylov)
    again = M.solve(b, krylov=krylov)
    assert np.array_equal(host(again.x), host(first.x))
    assert np.array_equal(again.residuals, first.residuals)


def test_threads_share_a_hierarchy_and_make_their_own(device):
    matrix, b = on(device, LARGE), on(device, LARGE_B)
    M = amg.setup(matrix)
    tasks = [lambda: M.solve(b).x, lambda: M @ b, lambda: amg.solve(matrix, b).x] * 3
    alone = [host(task()) for task in tasks[:3]] * 3
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda task: host(task()), tasks))
    assert all(map(np.array_equal, together, alone))


def solve_large():
    return amg.solve(LARGE, LARGE_B).x


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_solves_after_its_parent():
    x = solve_large()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(solve_large).get(300), x)


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="no signals")
@pytest.mark.parametrize("krylov", ["cg", "gmres"])
def test_ctrl_c_stops_a_solve_and_leaves_the_hierarchy_usable(device, krylov):
    M, b, steps = amg.setup(on(device, A)), on(device, B), []

    def press(x):
        steps.append(x)
        if len(steps) == 2:
            signal.raise_signal(signal.SIGINT)

    before = M.solve(b, krylov=krylov)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            M.solve(b, krylov=krylov, callback=press)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(steps) == 2
    assert np.array_equal(host(M.solve(b, krylov=krylov).x), host(before.x))


@pytest.mark.parametrize("share", [0.3, 0.6, 0.98])
def test_running_out_of_memory(device, share, monkeypatch, request):
    matrix, b = on(device, LARGE), on(device, LARGE_B)
    kind, calls, fatal = type(amg.setup(matrix)._device), [], [np.inf]
    allocate = kind.empty

    def empty(self, size, dtype):
        calls.append(size)
        return allocate(self, 2**56 if len(calls) >= fatal[0] else size, dtype)

    amg.solve(matrix, b)
    monkeypatch.setattr(kind, "empty", empty)
    x = host(amg.solve(matrix, b).x)
    fatal[0] = len(calls) + int(share * len(calls))
    request.getfixturevalue("no_collector")
    before = held(device)
    with pytest.raises(MemoryError, match=r"(?s)allocat.* \d.*ran out of memory") as caught:
        amg.solve(matrix, b)
    # Some versions of NumPy tell tracemalloc of the allocation that failed, at least 2**56 bytes.
    assert held(device) % 2**56 - before < LARGE_B.nbytes, caught
    fatal[0] = np.inf
    assert np.array_equal(host(amg.solve(matrix, b).x), x)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])
def test_the_callers_stream_and_device_are_respected(device):
    import cupy

    matrix, b = on(device, convection(20)), on(device, noise(8000))
    M, card = amg.setup(matrix), cupy.cuda.Device().id
    expected = [host(x) for x in (M.solve(b).x, M @ b, M.solve(b).x)]
    with cupy.cuda.Stream(non_blocking=True) as stream:
        # Work queued on any other stream would meet the zeros that this one has yet to replace.
        late, ballast = cupy.zeros_like(b), cupy.ones(2**26)
        for _ in range(50):
            ballast += 1
        late += b
        found = [host(x) for x in (M @ late, M.solve(late).x, amg.solve(matrix, late).x)]
        assert cupy.cuda.get_current_stream().ptr == stream.ptr
    assert cupy.cuda.Device().id == card
    assert all(map(np.array_equal, found, [expected[1], expected[0], expected[2]]))


def test_the_same_bits_in_another_process(device, tmp_path):
    script = (
        "import amg, numpy as np, sys; A = amg.gallery.poisson5(200); "
        "np.save(sys.argv[1], amg.solve(A, A @ np.ones(200**2), device=sys.argv[2]).x)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "x.npy", device], cwd=ROOT, check=True)
    x, b = np.load(tmp_path / "x.npy"), LARGE @ np.ones(200**2)
    assert np.array_equal(x, amg.solve(LARGE, b, device=device).x)
    assert relative_residual(LARGE, x, b) <= 1e-8


KERNEL = """
import sys
import numpy as np
from amg.warp import empty, kernel, select, teams, to_host
from helper import value

@kernel
def fill(n, x):
    for i in teams(n):
        x[i] = value(i)

with select(sys.argv[1]).active():
    fill(3, x := empty(3, np.int32))
    print(*to_host(x))
"""


def start(folder, device, cache, factor=None):
    """A process that runs one kernel, whose helper lies in another file."""
    if factor:
        (folder / "run.py").write_text(KERNEL)
        (folder / "helper.py").write_text(f"def value(i):\n    return {factor} * i\n")
    environment = {
        "AMG_CACHE_DIR": str(cache),
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
    }
    command = [sys.executable, "-B", folder / "run.py", device]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE)


def printed(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return list(map(int, output.split()))


@pytest.mark.parametrize("count", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_processes_on_an_empty_cache_and_then_an_edit(device, tmp_path, count):
    cache = tmp_path / "cache"
    processes = [start(tmp_path, device, cache, None if k else 2) for k in range(count)]
    assert list(map(printed, processes)) == [[0, 2, 4]] * count
    assert printed(start(tmp_path, device, cache, 3)) == [0, 3, 6]


def test_nowhere_to_write_a_cache(device, tmp_path):
    """A file in the folder's place stops even root. Nothing is written into the package."""
    (tmp_path / "file").touch()
    assert printed(start(tmp_path, device, tmp_path / "file" / "cache", 2)) == [0, 2, 4]
    assert not [path for path in (ROOT / "amg").rglob("*") if path.suffix in (".nbi", ".cubin")]
