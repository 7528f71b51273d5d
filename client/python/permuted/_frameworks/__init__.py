"""A module for each kind of array. Each is imported only once such an array has been seen."""

import sys
from collections.abc import Sequence
from typing import Any, Protocol

from permuted._arrays import Array


class Framework(Protocol):
    def describe(self, x: Any, writes: bool, /) -> Array:
        """Raises if `writes` is set and the array may not be changed."""

    def empty(self, like: Any, shape: Sequence[int], dtype: str | None, /) -> tuple[Any, int]:
        """A dense array on the same device, and its pointer. By default it has the same type."""


def is_instance(x: object, module: str, name: str) -> bool:
    """If its module was never imported, nothing is an instance of it."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(x, kind)


def needs_operator(*arrays: Any) -> bool:
    """Whether PyTorch itself must see what is done to any of these, or to a list's members."""
    for x in arrays:
        for each in x if isinstance(x, list | tuple) else (x,):
            if is_instance(each, "torch", "Tensor"):
                import permuted._frameworks.torch as for_torch

                if for_torch.needs_operator(each):
                    return True
    return False


def framework_of(x: object) -> Framework:
    if is_instance(x, "torch", "Tensor"):
        import permuted._frameworks.torch as for_torch

        return for_torch
    if is_instance(x, "numpy", "ndarray") or is_instance(x, "numpy", "generic"):
        import permuted._frameworks.numpy as for_numpy

        return for_numpy
    if is_instance(x, "cupy", "ndarray"):
        import permuted._frameworks.cupy as for_cupy

        return for_cupy
    if is_instance(x, "jax", "Array"):
        import permuted._frameworks.jax as for_jax

        return for_jax
    if getattr(x, "__cuda_ndarray__", False):
        import permuted._frameworks.numba as for_numba

        return for_numba
    import permuted._frameworks.protocols as for_others

    return for_others
