"""Outside jit, JAX shows no stream to others. So a call waits for its input and its own work."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from permuted._arrays import Array, dtype_name
from permuted._frameworks import protocols

_PACKED = ("int2", "int4", "uint2", "uint4", "float4_", "float6_")


@functools.cache
def name_of(dtype: Any) -> str:
    if jax.dtypes.issubdtype(dtype, jax.dtypes.extended) or dtype.name.startswith(_PACKED):
        raise TypeError(f"dtype: the elements of {dtype} are not whole bytes of plain memory")
    return dtype_name(dtype.name, dtype.itemsize)


def checked_type(dtype: Any) -> Any:
    kind = jax.numpy.dtype(dtype)
    if jax.dtypes.canonicalize_dtype(kind) != kind:
        raise TypeError(f"dtype: JAX makes no {kind} unless jax_enable_x64 is set")
    return kind


def describe(x: Any, writes: bool) -> Array:
    if writes:
        raise TypeError("a JAX array is immutable, so it cannot be a destination")
    if isinstance(x, jax.core.Tracer):
        raise TypeError(
            "this JAX array is being traced, so it can only be an input of evaluate, or the one "
            "source of permute, rearrange, repeat, contiguous or quantize"
        )
    dtype = name_of(x.dtype)
    if not x.is_fully_addressable:
        raise ValueError("other processes hold parts of this JAX array; call it under jax.jit")
    if len(x.devices()) > 1:
        x = _untraced(functools.partial(jax.device_put, x, _first_device(x)))
    return protocols.borrow(x.block_until_ready(), False, dtype)


def _first_device(x: Any) -> Any:
    return min(x.devices(), key=lambda device: device.id)


def _untraced(make: Callable[[], Any]) -> Any:
    """Makes an array at once, and does not spread it over the current mesh."""
    if jax.sharding.get_abstract_mesh().empty:
        with jax.ensure_compile_time_eval():
            return make()
    # A mesh cannot be unset while a function is traced, but it holds only for its own thread.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


def _allocate(like: Any, shape: Sequence[int], kind: Any) -> Any:
    device = _first_device(like)
    with jax.default_device(device):
        result = jax.numpy.empty(shape, kind)
        # As with JAX's own operations, the result is tied to its place only if the input is. That
        # of a sharded array stays free, so that JAX moves it to wherever it is used.
        if not like.committed or len(like.devices()) > 1:
            return result
        place = jax.sharding.SingleDeviceSharding(device, memory_kind=like.sharding.memory_kind)
        return jax.device_put(result, place)


def is_plain(x: Any) -> bool:
    """Whether a function that we have jitted gives for it what the function itself would."""
    return (
        isinstance(x, jax.Array)
        and not isinstance(x, jax.core.Tracer)
        and isinstance(x.sharding, jax.sharding.SingleDeviceSharding)
        and x.sharding.memory_kind == "device"
        and jax.sharding.get_abstract_mesh().empty
    )


@functools.partial(jax.jit, static_argnums=(1, 2), keep_unused=True)
def _allocate_beside(_: Any, shape: Sequence[int], kind: Any) -> Any:
    """As _allocate does for a plain array, but in one dispatch."""
    return jax.numpy.empty(shape, kind)


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> Any:
    """No one else has seen it yet, so it may still be written."""
    kind = checked_type(dtype or like.dtype)
    if is_plain(like):
        result = _allocate_beside(like, tuple(shape), kind)
        # Inside a trace it is traced, and for an input that is not committed it may be elsewhere.
        if is_plain(result) and (result.device, result.committed) == (like.device, like.committed):
            return result
    return _untraced(lambda: _allocate(like, shape, kind))


def stack(arrays: Sequence[Any]) -> Any:
    return jax.numpy.stack(arrays)
