"""Results that have no gradient. It is an error only if one is used, as in PyTorch."""

from typing import Any, NoReturn

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from permuted._quantize.quantized import NO_GRADIENT

# Stands for a result's tangent. It takes that result, and the tangents of its sources.
_MISSING_TANGENT = Primitive("permuted_missing_tangent")


def _refuse(*_: Any) -> NoReturn:
    raise RuntimeError(NO_GRADIENT)


def _backward(gradient: Any, *arguments: Any) -> list[None]:
    if not isinstance(gradient, ad.Zero):
        _refuse()
    return [None] * len(arguments)


_MISSING_TANGENT.def_abstract_eval(lambda result, *_: result)
_MISSING_TANGENT.def_impl(_refuse)
mlir.register_lowering(_MISSING_TANGENT, _refuse)
ad.primitive_jvps[_MISSING_TANGENT] = _refuse
ad.primitive_transposes[_MISSING_TANGENT] = _backward
batching.primitive_batchers[_MISSING_TANGENT] = lambda arrays, batch_axes: (
    _MISSING_TANGENT.bind(*arrays),
    batch_axes[0],
)


def _first(result: Any, sources: list[Any]) -> Any:
    return result


def _with_tangent(arguments: Any, tangents: Any) -> tuple[Any, Any]:
    (result, _), (zero, of_sources) = arguments, tangents
    live = [
        each
        for each in of_sources
        if not isinstance(each, SymbolicZero) and each.dtype != jax.dtypes.float0
    ]
    if not live or not jax.dtypes.issubdtype(result.dtype, np.inexact):
        return result, zero
    return result, _MISSING_TANGENT.bind(result, *live)


# Returns a result that was made from `stop_gradient` of the sources.
refusing_gradients = jax.custom_jvp(_first)
refusing_gradients.defjvp(_with_tangent, symbolic_zeros=True)
