"""Arrays of other libraries, such as PyTorch and JAX, seen through DLPack without a copy."""

import sys
from typing import Any

import numpy as np

from amg.warp import select

_HOST, _CUDA = (1, 3), (2, 13)  # DLPack's device types, with pinned and managed memory


def is_foreign(x: Any) -> bool:
    if isinstance(x, np.ndarray) or not (hasattr(x, "__dlpack__") or _is_traced(x)):
        return False
    return not isinstance(x, getattr(sys.modules.get("cupy"), "ndarray", ()))


def _is_traced(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("jax.core"), "Tracer", ()))


def imported(x: Any, name: str) -> Any:
    """A NumPy or CuPy view of another library's array; anything else as it is."""
    if not is_foreign(x):
        return x
    if getattr(x, "requires_grad", False):
        raise TypeError(f"{name} requires gradients, which amg does not give; pass {name}.detach()")
    if _is_traced(x):
        raise TypeError(f"{name} is traced by JAX; amg gives no gradients and runs outside of jit")
    if hasattr(x, "resolve_neg"):  # PyTorch keeps these two as flags, which DLPack lacks
        x = x.resolve_conj().resolve_neg()
    try:
        kind, index = x.__dlpack_device__()
        if kind in _HOST:
            return np.from_dlpack(x)
        if kind in _CUDA:
            with select(f"cuda:{index}").active() as device:
                return device.xp.from_dlpack(x)
    except (BufferError, RuntimeError, TypeError) as error:
        raise TypeError(
            f"{name} cannot be taken through DLPack ({error}); give a dense array of a type that "
            "NumPy has, or a sparse matrix through amg.csr"
        ) from error
    raise TypeError(f"{name} is on DLPack's device type {kind}, neither the CPU nor a CUDA GPU")


def exported(x: Any, like: Any) -> Any:
    """x as an array of `like`'s library, if that has a `from_dlpack`."""
    if not is_foreign(like):
        return x
    libraries = [like.__array_namespace__()] if hasattr(like, "__array_namespace__") else []
    libraries += [sys.modules.get(c.__module__.partition(".")[0]) for c in type(like).__mro__]
    makers = (library.from_dlpack for library in libraries if hasattr(library, "from_dlpack"))
    return next(makers, lambda x: x)(x)
