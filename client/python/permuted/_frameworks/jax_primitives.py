"""What JAX's transformations need to know of our calls. XLA runs our handler on its own stream."""

import contextlib
import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from permuted import _native
from permuted._arrays import native_dtype
from permuted._clients import client_for
from permuted._frameworks.jax import name_of

_TARGET = "permuted"


@functools.cache
def _register() -> None:
    jax.ffi.register_ffi_target(_TARGET, _native.xla_handler_for_host(), "cpu")
    gpus = []
    with contextlib.suppress(RuntimeError):
        gpus = jax.devices("cuda")
    if gpus:
        on_gpu = _native.xla_handler_for_gpu(client_for(None))
        jax.ffi.register_ffi_target(_TARGET, {"initialize": on_gpu, "execute": on_gpu}, "CUDA")


def handler(results: Any, vmap_method: str | None = None) -> Any:
    """The attribute `task` says what it does. client/python/native/xla.cpp reads the others."""
    _register()
    return jax.ffi.ffi_call(_TARGET, results, vmap_method=vmap_method)


class Call(NamedTuple):
    axes: tuple[int, ...]
    dtype: Any
    # JAX's caches compare calls, and as numbers 0.0 and -0.0 are equal. Empty means none.
    scale_bytes: bytes = b""
    bias_bytes: bytes = b""
    saturate: bool = True


def bytes_of(number: float | None) -> bytes:
    return b"" if number is None else np.float64(number).tobytes()


_PERMUTE = Primitive("permuted")


def permute(x: Any, call: Call) -> Any:
    has_gradient = jax.dtypes.issubdtype(call.dtype, np.inexact)
    return _PERMUTE.bind(x if has_gradient else jax.lax.stop_gradient(x), call=call)


def _like_result(x: Any, call: Call) -> Any:
    """So that JAX's own rules say how the result is spread over a mesh."""
    return jax.numpy.zeros_like(x.transpose(call.axes), call.dtype)


def _type_of_result(x: Any, *, call: Call) -> Any:
    return jax.make_jaxpr(lambda x: _like_result(x, call))(x).out_avals[0]


def _by_handler(x: Any, *, call: Call) -> Any:
    return handler(jax.eval_shape(lambda x: _like_result(x, call), x))(
        x,
        task="permute",
        axes=np.array(call.axes, np.int64),
        dtype=native_dtype(name_of(x.dtype)),
        destination_dtype=native_dtype(name_of(call.dtype)),
        scale=np.frombuffer(call.scale_bytes, np.float64),
        bias=np.frombuffer(call.bias_bytes, np.float64),
        overflow="saturate" if call.saturate else "wrap",
    )


def _forward(tangent: Any, x: Any, *, call: Call) -> Any:
    """As for a cast in JAX, rounding and saturation count as the identity."""
    return permute(tangent, call._replace(bias_bytes=b""))


def _backward(gradient: Any, x: Any, *, call: Call) -> list[Any]:
    inverse = tuple(sorted(range(len(call.axes)), key=call.axes.__getitem__))
    return [permute(gradient, Call(inverse, x.aval.dtype, call.scale_bytes))]


def _under_vmap(arrays: Any, batch_axes: Any, *, call: Call) -> tuple[Any, int]:
    [x], [batch] = arrays, batch_axes
    axes = (batch, *(axis + (axis >= batch) for axis in call.axes))
    return permute(x, call._replace(axes=axes)), 0


_PERMUTE.def_impl(jax.jit(_by_handler, static_argnames="call"))
_PERMUTE.def_abstract_eval(_type_of_result)
mlir.register_lowering(_PERMUTE, mlir.lower_fun(_by_handler, multiple_results=False))
ad.deflinear2(_PERMUTE, _backward)
ad.defjvp(_PERMUTE, _forward)
batching.primitive_batchers[_PERMUTE] = _under_vmap
