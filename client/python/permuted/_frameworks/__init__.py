"""A module for each kind of array. Each is imported only once such an array has been seen."""

from collections.abc import Sequence
from typing import Any, Protocol

from permuted._arrays import Array
from permuted._frameworks.instances import is_instance as is_instance


class Framework(Protocol):
    def describe(self, x: Any, writes: bool, /) -> Array:
        """Raises if `writes` is set and the array may not be changed."""

    def empty(self, like: Any, shape: Sequence[int], dtype: str | None, /) -> Any:
        """A dense array in the same place. By default it has the same type."""

    def stack(self, arrays: Sequence[Any], /) -> Any:
        """One array with a new first axis."""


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
    # Some of Numba's arrays are NumPy's too.
    if getattr(x, "__cuda_ndarray__", False):
        import permuted._frameworks.numba as for_numba

        return for_numba
    if is_instance(x, "numpy", "ndarray") or is_instance(x, "numpy", "generic"):
        import permuted._frameworks.numpy as for_numpy

        return for_numpy
    if is_instance(x, "cupy", "ndarray"):
        import permuted._frameworks.cupy as for_cupy

        return for_cupy
    if is_instance(x, "jax", "Array"):
        import permuted._frameworks.jax as for_jax

        return for_jax
    import permuted._frameworks.protocols as for_others

    return for_others


def describe(name: str, x: Any, writes: bool = False) -> Array:
    """`name` is the argument's, for errors."""
    try:
        return framework_of(x).describe(x, writes)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name}: {error}") from None


def describe_own_memory(name: str, x: Any) -> Array:
    """For code that is given the array's pointer, and so can be given no copy and no flag."""
    array = describe(name, x)
    if array.is_staged or array.is_conjugated:
        raise ValueError(
            f"{name}: its memory is not aligned, or does not hold the values that it shows (as "
            "after conj()); pass a copy"
        )
    return array
