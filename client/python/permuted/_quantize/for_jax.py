"""JAX arrays, inside jit or not. XLA runs our handler on its own stream, and nothing waits."""

import dataclasses
import numbers
from typing import Any

import jax
import numpy as np

from permuted._frameworks import jax_traced
from permuted._frameworks.jax import name_of
from permuted._native import PART_NAMES
from permuted._quantize.eager import check_stored
from permuted._quantize.plans import Given, plan_for
from permuted._quantize.quantized import PARTS, Quantized, Recipe, Stored

# An array of JAX's has no strides of its own.
_DENSE_LAYOUTS = ("", "plain", "blocked_scales")
_WITH_ONE_MAXIMUM = ("fp8_tensor", "nvfp4")

jax.tree_util.register_dataclass(
    Quantized,
    PARTS,
    [each.name for each in dataclasses.fields(Quantized) if each.name not in PARTS],
)


def _check_for_jax(recipe: Recipe, out: Any) -> None:
    if recipe.scale_layout not in _DENSE_LAYOUTS:
        raise TypeError(f"scale_layout: {recipe.scale_layout} has strides, which JAX's arrays lack")
    if out is not None:
        raise TypeError("out: a JAX array is immutable, so it cannot be a destination")


def _call(
    task: str, recipe: Recipe, inputs: dict[str, Any], results: dict[str, Any], given: str = ""
) -> Any:
    # Each member of a batch must get its own maximum.
    method = "sequential" if recipe.recipe in _WITH_ONE_MAXIMUM else "broadcast_all"
    # Under shard_map, the results differ between devices where the first input does.
    typed = jax.eval_shape(
        lambda x: [jax.numpy.zeros_like(x, each.dtype, each.shape) for each in results.values()],
        next(iter(inputs.values())),
    )
    return jax_traced.handler(typed, method)(
        *map(jax.lax.stop_gradient, inputs.values()),
        task=task,
        parts=np.array([PART_NAMES.index(name) for name in (*inputs, *results)], np.int64),
        dtype=name_of((inputs | results)["values"].dtype),
        given=given,
        **{name: str(value) for name, value in recipe._asdict().items()},
    )


def _given_of(name: str, value: Any) -> Given:
    if isinstance(value, numbers.Real):
        return Given(name, float(value))
    if not hasattr(value, "dtype"):
        raise TypeError(f"{name}: it must be a number or an array, not a {type(value).__name__}")
    return Given(name, None, name_of(value.dtype), value.shape)


def quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Any) -> Quantized:
    givens = {k: v for k, v in (("scale", scale), ("maximum", maximum)) if v is not None}
    dtype = name_of(x.dtype)
    parts = plan_for(
        recipe, dtype, x.shape, tuple(_given_of(*each) for each in givens.items())
    ).parts
    _check_for_jax(recipe, out)
    inputs = {"values": x}
    if givens:
        inputs["given"] = jax.numpy.float32(maximum if scale is None else scale)
    results = {
        name: jax.ShapeDtypeStruct(part.shape, "uint8" if "x2" in part.dtype else part.dtype)
        for name, part in parts.items()
    }
    made = _call("quantize", recipe, inputs, results, "".join(givens))
    return recipe.result(dict(zip(parts, made, strict=True)), dtype, x.shape)


def dequantize(stored: Stored, dtype: str, out: Any) -> Any:
    _check_for_jax(stored.recipe, out)
    # vmap adds and takes away batch axes, which the stated shape does not follow.
    shape = (*stored.codes.shape[:-2], *stored.shape[-2:])
    parts = plan_for(stored.recipe, dtype, shape).parts
    inputs = check_stored(stored, parts)
    for name, array in inputs.items():
        parts[name].check(name, name_of(array.dtype), array.shape)
    return _call(
        "dequantize", stored.recipe, inputs, {"values": jax.ShapeDtypeStruct(shape, dtype)}
    )[0]
