import os
import sys
import types

import numpy as np
import pytest
from support import host, on, relative_residual

import amg

# JAX would otherwise take most of the card's memory for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

A = amg.gallery.poisson5(20)
B = np.random.default_rng(0).random(400)


class Tensor:
    """The least that an array library can offer."""

    __module__ = "tensors.core"

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.fixture
def tensor(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensors", types.SimpleNamespace(from_dlpack=Tensor))
    return lambda x: Tensor(on(device, x))


def address(x):
    return x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr


def test_no_copy_and_x_in_kind(device, tensor):
    parts = [tensor(part) for part in (A.data, A.indices, A.indptr)]
    ours, b = amg.csr(*parts, A.shape), tensor(B)
    for part, kept in zip(parts, (ours.data, ours.indices, ours.indptr), strict=True):
        assert address(kept) == address(part.array)
    M, seen = amg.setup(ours), []
    x = M.solve(b, x0=tensor(np.ones(400)), callback=seen.append).x
    assert M.device.startswith(device)
    assert {type(y) for y in (x, M @ b, *seen)} == {Tensor}
    assert type(x.array) is type(b.array)
    assert relative_residual(A, x.array, B) <= 1e-8
    assert np.array_equal(host(b.array), B)


def test_dense_matrix_and_strided_vector(device, tensor):
    M = amg.setup(tensor(A.toarray()))
    b = Tensor(on(device, np.repeat(B, 2))[::2])
    assert M.device.startswith(device)
    assert relative_residual(A, M.solve(b).x.array, B) <= 1e-8


def test_a_library_without_from_dlpack_gets_numpy():
    assert relative_residual(A, amg.solve(A, Tensor(B)).x, B) <= 1e-8


def test_gradients_are_refused_by_name():
    tracked = Tensor(B)
    tracked.requires_grad = True
    with pytest.raises(TypeError, match=r"^b requires gradients.*b\.detach\(\)"):
        amg.solve(A, tracked)
    with pytest.raises(TypeError, match=r"^x0 requires gradients"):
        amg.solve(A, B, tracked)
    with pytest.raises(TypeError, match=r"^data requires gradients"):
        amg.csr(tracked, A.indices, A.indptr, A.shape)


def test_bad_parts_are_named():
    with pytest.raises(TypeError, match="indices must hold whole numbers"):
        amg.csr(A.data, A.indices + 0.5, A.indptr, A.shape)
    with pytest.raises(ValueError, match="data must have one dimension"):
        amg.csr(A.data[:, None], A.indices, A.indptr, A.shape)
    with pytest.raises(ValueError, match="index pointer"):
        amg.csr(A.data, A.indices, A.indptr[:-1], A.shape)
    with pytest.raises(ValueError, match="shape must be"):
        amg.csr(A.data, A.indices, A.indptr, 400)
    with pytest.raises(ValueError, match="column index out of range in row 0"):
        amg.setup(amg.csr(A.data, A.indices.astype(np.int64) + 2**32, A.indptr, A.shape))
    elsewhere = Tensor(B)
    elsewhere.__dlpack_device__ = lambda: (8, 0)
    with pytest.raises(TypeError, match="b is on DLPack's device type 8"):
        amg.solve(A, elsewhere)


def test_torch(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    data, b = (torch.tensor(x, device=device) for x in (A.data, B))
    indices, indptr = (torch.tensor(x, device=device).long() for x in (A.indices, A.indptr))
    ours = amg.csr(data, indices, indptr, A.shape)
    assert address(ours.data) == data.data_ptr()
    M = amg.setup(ours)
    x = M.solve(b).x
    assert M.device.startswith(device)
    assert (type(x), x.device, x.dtype) == (torch.Tensor, b.device, torch.float64)
    assert relative_residual(A, x.cpu().numpy(), B) <= 1e-8
    lazily_negated = torch.complex(b, b).conj().imag
    assert relative_residual(A, M.solve(lazily_negated).x.cpu().numpy(), -B) <= 1e-8
    on_host = amg.solve(A, b, device="cpu").x
    assert on_host.device == b.device
    assert relative_residual(A, on_host.cpu().numpy(), B) <= 1e-8
    with pytest.raises(TypeError, match="b requires gradients"):
        M.solve(b.clone().requires_grad_())
    with pytest.raises(TypeError, match=r"A cannot be taken.*amg\.csr"):
        amg.setup(torch.eye(3, device=device).to_sparse())


def test_jax(device):
    jax = pytest.importorskip("jax")
    try:
        place = jax.devices(device)[0]
    except RuntimeError:
        pytest.skip(f"this JAX has no {device} back end")
    single = A.astype(np.float32)
    parts = single.data, single.indices, single.indptr, B.astype(np.float32)
    data, indices, indptr, b = (jax.device_put(part, place) for part in parts)
    ours = amg.csr(data, indices, indptr, A.shape)
    assert address(ours.data) == data.unsafe_buffer_pointer()
    M = amg.setup(ours)
    x = M.solve(b, rtol=1e-4).x
    assert M.device.startswith(device)
    assert isinstance(x, jax.Array)
    assert (x.devices(), x.dtype) == ({place}, np.float32)
    assert relative_residual(A, np.asarray(x), parts[3]) <= 1e-4
    with pytest.raises(TypeError, match="b is traced by JAX"):
        jax.grad(lambda b: M.solve(b).x.sum())(b)
