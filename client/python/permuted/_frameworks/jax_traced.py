"""Calls under jax.jit, vmap and grad. XLA runs our handler on its own stream, and nothing waits."""

import contextlib
import functools
import numbers
from typing import Any, NamedTuple

import jax
import numpy as np

from permuted import _native, _options
from permuted._arrays import HOST, Array, native_dtype
from permuted._clients import client_for
from permuted._frameworks.jax import checked_type, name_of
from permuted._orders import Order, permutation_of, steps_for

_TARGET = "permuted"
_TRACED_OPTIONS = ("dtype", "scale", "bias", "saturate")


class _Call(NamedTuple):
    axes: tuple[int, ...]
    source_dtype: Any
    dtype: Any
    scale: float | None
    bias: float | None = None
    saturate: bool = True


@functools.cache
def _register() -> None:
    jax.ffi.register_ffi_target(_TARGET, _native.xla_handler_for_host(), "cpu")
    gpus = []
    with contextlib.suppress(RuntimeError):
        gpus = jax.devices("cuda")
    if gpus:
        jax.ffi.register_ffi_target(_TARGET, _native.xla_handler_for_gpu(client_for(None)), "CUDA")


def handler(results: Any, vmap_method: str) -> Any:
    """The attribute `task` says what it does. client/python/native/xla.cpp reads the others."""
    _register()
    return jax.ffi.ffi_call(_TARGET, results, vmap_method=vmap_method)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _permute(x: Any, call: _Call) -> Any:
    # JAX's own rules say how the result is spread over a mesh.
    result = jax.eval_shape(lambda x: jax.numpy.zeros_like(x.transpose(call.axes), call.dtype), x)
    return handler(result, "expand_dims")(
        x,
        task="permute",
        axes=np.array(call.axes, np.int64),
        dtype=native_dtype(name_of(x.dtype)),
        destination_dtype=native_dtype(name_of(call.dtype)),
        scale=np.array([] if call.scale is None else [call.scale], np.float64),
        bias=np.array([] if call.bias is None else [call.bias], np.float64),
        overflow="saturate" if call.saturate else "wrap",
    )


def _backward(call: _Call, _: None, gradient: Any) -> tuple[Any]:
    """As for a cast in JAX, rounding and saturation count as the identity."""
    if not all(jax.dtypes.issubdtype(each, np.inexact) for each in (call.source_dtype, call.dtype)):
        return (None,)
    inverse = tuple(sorted(range(len(call.axes)), key=call.axes.__getitem__))
    return (_permute(gradient, _Call(inverse, call.dtype, call.source_dtype, call.scale)),)


_permute.defvjp(lambda x, call: (_permute(x, call), None), _backward)


def _number(name: str, value: Any) -> float | None:
    if value is not None and not isinstance(value, numbers.Real):
        raise TypeError(f"{name}: under jit, vmap or grad it must be a real Python number")
    return None if value is None else float(value)


def run(x: Any, order: Order, out: Any, options: _options.Options) -> Any:
    _options.check_names(options)
    if out is not None:
        raise TypeError("out: a JAX array is immutable, so it cannot be a destination")
    for name, value in options.items():
        if name not in _TRACED_OPTIONS and not _options.is_unset(value):
            raise TypeError(f"{name}: it is not an option under jit, vmap or grad")
    scale, bias = (_number(name, options.get(name)) for name in ("scale", "bias"))
    # Bad input is refused here, and not when XLA runs the call.
    permutation = permutation_of(Array(0, x.shape, (), name_of(x.dtype), HOST), order)
    _options.apply(options, permutation, HOST)
    permutation.check()
    dtype = checked_type(permutation.destination_dtype or x.dtype)
    steps = steps_for(x.shape, order)
    call = _Call(tuple(steps.axes), x.dtype, dtype, scale, bias, _options.saturates(options))
    source = jax.numpy.broadcast_to(x.reshape(steps.split), steps.expanded)
    return _permute(source, call).reshape(steps.result)
