"""JAX shows no stream to others. So a call waits for its input, and for its own work."""

from collections.abc import Sequence
from typing import Any

import jax

from permuted._arrays import Array, dtype_name
from permuted._frameworks import protocols


def describe(x: Any, writes: bool) -> Array:
    if writes:
        raise TypeError("a JAX array is immutable, so it cannot be a destination")
    if isinstance(x, jax.core.Tracer):
        raise TypeError("this JAX array is being traced; under jit or grad, use jnp.transpose")
    if len(x.devices()) != 1:
        raise ValueError(f"the JAX array must be on one device, but is on {len(x.devices())}")
    return protocols.borrow(x.block_until_ready(), dtype_name(x.dtype.name, x.dtype.itemsize))


def empty(like: Any, shape: Sequence[int]) -> tuple[Any, int]:
    """No one else has seen it yet, so it may still be written."""
    [device] = like.devices()
    with jax.ensure_compile_time_eval():
        result = jax.numpy.empty(shape, like.dtype, device=device).block_until_ready()
    return result, result.unsafe_buffer_pointer()
