"""Quotients and roots of float32 that are rounded correctly. On a GPU, XLA's own are not."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_BY_DOUBLES = Primitive("permuted_by_doubles")


def divide(a: Any, b: Any) -> Any:
    return _BY_DOUBLES.bind(*jnp.broadcast_arrays(a, b), function=lax.div)


def sqrt(x: Any) -> Any:
    return _BY_DOUBLES.bind(x, function=lax.sqrt)


def _lowered(*operands: Any, function: Callable[..., Any]) -> Any:
    """A double has bits enough that rounding twice does no harm to these two functions."""
    with jax.enable_x64(True):
        # XLA would drop a rounding that is followed by a widening,
        wide = [lax.reduce_precision(each.astype(jnp.float64), 11, 23) for each in operands]
        # and would multiply by the reciprocal of what is broadcast.
        return lax.optimization_barrier(
            function(*lax.optimization_barrier(wide)).astype(jnp.float32)
        )


def _forward(operands: Any, tangents: Any, *, function: Callable[..., Any]) -> Any:
    _, tangent = jax.jvp(function, tuple(operands), tuple(map(ad.instantiate_zeros, tangents)))
    return _BY_DOUBLES.bind(*operands, function=function), tangent


def _under_vmap(operands: Any, axes: Any, *, function: Callable[..., Any]) -> tuple[Any, int]:
    alike = jax.vmap(lambda *each: each, tuple(axes))(*operands)
    return _BY_DOUBLES.bind(*alike, function=function), 0


_BY_DOUBLES.def_impl(jax.jit(_lowered, static_argnames="function"))
_BY_DOUBLES.def_abstract_eval(
    lambda *operands, function: jax.make_jaxpr(function)(*operands).out_avals[0]
)
mlir.register_lowering(_BY_DOUBLES, mlir.lower_fun(_lowered, multiple_results=False))
ad.primitive_jvps[_BY_DOUBLES] = _forward
batching.primitive_batchers[_BY_DOUBLES] = _under_vmap
