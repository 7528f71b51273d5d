"""JAX arrays, inside jit or not. XLA runs our handler on its own stream, and nothing waits."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from permuted._frameworks import jax_primitives
from permuted._frameworks.jax import is_plain, name_of
from permuted._frameworks.jax_traced import gathered
from permuted._native import PART_NAMES
from permuted._quantize import forms
from permuted._quantize.jax_gradients import refusing_gradients
from permuted._quantize.plans import Given, types_of_parts
from permuted._quantize.quantized import (
    PARTS,
    RECIPES_WITH_ONE_MAXIMUM,
    Quantized,
    Recipe,
    Stored,
)
from permuted._quantize.shapes import shape_and_strides

# An array of JAX's has no strides of its own.
_DENSE_LAYOUTS = ("", "plain", "blocked_scales")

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


def _type_held(name: str, value: Any) -> str:
    if not isinstance(value, jax.Array | np.ndarray | np.generic):
        raise TypeError(
            f"{name}: it must be an array of JAX's or NumPy's, not {type(value).__name__}"
        )
    # Under jit a Python number has no fixed type yet.
    is_number = getattr(value, "weak_type", False) and value.ndim == 0
    return "float32" if is_number else name_of(value.dtype.newbyteorder("="))


# This also gathers the axis of vmap, which JAX can loop over only if it is not sharded.
_gathered_batch = jax.custom_batching.custom_vmap(lambda x: x)
_gathered_batch.def_vmap(lambda _, is_batched, x: (_gathered_batch(gathered(x)), is_batched[0]))


def _read(value: Any, dtype: str | None = None) -> Any:
    """The cast is ours, since XLA's flushes the smallest scales to zero."""
    if not isinstance(value, jax.Array):
        value = np.asarray(value, value.dtype.newbyteorder("="))
    x = gathered(jax.lax.stop_gradient(jax.numpy.asarray(value)))
    if dtype is None or x.dtype == dtype:
        return x
    return jax_primitives.permute(x, jax_primitives.Call(tuple(range(x.ndim)), np.dtype(dtype)))


def _varying_alike(arrays: list[Any]) -> list[Any]:
    """Under shard_map, each then varies between devices where any did. XLA drops these steps."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return arrays
    never = functools.reduce(
        jax.numpy.logical_or, (jax.numpy.zeros_like(x, bool, ()) for x in arrays)
    )
    return [jax.numpy.where(never, x, x) for x in arrays]


def _call(
    task: str, recipe: Recipe, inputs: dict[str, Any], results: dict[str, Any], given: str = ""
) -> Any:
    # Each member of a batch must get its own maximum.
    method = "sequential" if recipe.recipe in RECIPES_WITH_ONE_MAXIMUM else "broadcast_all"
    arrays = _varying_alike(list(inputs.values()))
    if method == "sequential":
        arrays = [_gathered_batch(x) if isinstance(x, jax.core.Tracer) else x for x in arrays]
    typed = jax.eval_shape(
        lambda x: [jax.numpy.zeros_like(x, each.dtype, each.shape) for each in results.values()],
        arrays[0],
    )
    return jax_primitives.handler(typed, method)(
        *arrays,
        task=task,
        parts=np.array([PART_NAMES.index(name) for name in (*inputs, *results)], np.int64),
        dtype=name_of((inputs | results)["values"].dtype),
        given=given,
        **{name: str(value) for name, value in recipe._asdict().items()},
    )


def _coming_from(result: Any, *sources: Any) -> Any:
    traced = [each for each in sources if isinstance(each, jax.core.Tracer)]
    return refusing_gradients(result, traced) if traced else result


def _given_of(name: str, value: Any) -> Given:
    if forms.is_number(value):
        return Given(name, float(value))
    return Given(name, None, forms.type_of_given(_type_held(name, value)), value.shape)


def _quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Any) -> Quantized:
    values = {k: v for k, v in (("scale", scale), ("maximum", maximum)) if v is not None}
    givens = tuple(_given_of(*each) for each in values.items())
    dtype = forms.type_of_source(name_of(x.dtype))
    types = types_of_parts(recipe, dtype, givens)
    _check_for_jax(recipe, out)
    inputs = {"values": _read(x, dtype)}
    for given in givens:
        value = values[given.name] if given.number is None else np.float32(given.number)
        inputs["given"] = _read(value, "float32").reshape(())
    results = {
        name: jax.ShapeDtypeStruct(
            shape_and_strides(recipe, name, x.shape)[0], "uint8" if "x2" in kind else kind
        )
        for name, kind in types.items()
    }
    made = _call("quantize", recipe, inputs, results, "".join(values))
    parts = {
        name: _coming_from(part, x, *forms.givens_behind(name, scale, maximum))
        for name, part in zip(types, made, strict=True)
    }
    return recipe.result(parts, dtype, x.shape)


def _current_shape(stored: Stored) -> tuple[Any, ...]:
    """vmap, scan and shard_map change the batch axes and the lines, but not the stated shape."""
    recipe, (*batch, lines, _) = stored.recipe, stored.codes.shape
    rows, columns = stored.shape[-2:]
    if recipe.recipe == "fp8_128x128" or recipe.scale_layout == "blocked_scales":
        return *batch, rows, columns  # Their lines cannot be split or joined at will.
    return (*batch, lines, columns) if recipe.rows else (*batch, rows, lines)


def _dequantize(stored: Stored, dtype: str, out: Any) -> Any:
    recipe, shape = stored.recipe, _current_shape(stored)
    _check_for_jax(recipe, out)
    types = types_of_parts(recipe, dtype)
    inputs = {}
    for name, array in stored.parts_to_read(types).items():
        needed = shape_and_strides(recipe, name, shape)[0]
        forms.check_read_type(name, _type_held(name, array), types[name])
        forms.check_shape(name, array.shape, needed, forms.is_blocked(recipe, name))
        inputs[name] = _read(array, "float32" if types[name] == "float32" else None).reshape(needed)
    [values] = _call("dequantize", recipe, inputs, {"values": jax.ShapeDtypeStruct(shape, dtype)})
    return _coming_from(values, *stored.parts().values())


# Outside jit, these spare a call the tracing of each step.
_jitted_quantize = jax.jit(_quantize, static_argnums=1)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _jitted_dequantize(recipe: Recipe, shape: tuple[int, ...], dtype: str, *parts: Any) -> Any:
    return _dequantize(Stored(recipe, shape, *parts), dtype, None)


def quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Any) -> Quantized:
    is_usual = scale is None and maximum is None and out is None and is_plain(x)
    result: Quantized = (_jitted_quantize if is_usual else _quantize)(
        x, recipe, scale, maximum, out
    )
    return result


def dequantize(stored: Stored, dtype: str, out: Any) -> Any:
    recipe, shape, *parts = stored
    if out is None and all(part is None or is_plain(part) for part in parts):
        return _jitted_dequantize(recipe, tuple(shape), dtype, *parts)
    return _dequantize(stored, dtype, out)
