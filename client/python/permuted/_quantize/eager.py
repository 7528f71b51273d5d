"""Quantises and dequantises arrays whose memory is at hand."""

from typing import Any, NamedTuple

from permuted import _pinned
from permuted._arrays import Array, dense_strides
from permuted._frameworks import describe, framework_of
from permuted._launch import launch
from permuted._native import PART_NAMES, Client, Quantization
from permuted._quantize.arguments import Arguments
from permuted._quantize.plans import Part, parts_for, quantization_for
from permuted._quantize.quantized import PARTS, Quantized, Recipe, Stored, supplied_parts

_STRIDES_FIELDS = {"values": "strides"} | {name: f"{name}_strides" for name in PARTS[:4]}


def allocate(like: Any, name: str, part: Part) -> Any:
    framework: Any = framework_of(like)
    if hasattr(framework, "allocator_of_part"):
        return framework.allocator_of_part(like, part)(like)
    if not part.is_dense():
        raise TypeError(f"{name}: a {type(like).__name__} cannot be made in this layout; pass out=")
    return framework.empty(like, part.shape, "uint8" if part.is_narrow() else part.dtype)


def _strides_of(arrays: dict[str, Array]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """An array of one element may have axes, where its part has none."""
    return tuple(
        (_STRIDES_FIELDS[name], tuple(array.strides))
        for name, array in arrays.items()
        if name in _STRIDES_FIELDS and set(array.shape) - {1}
    )


class Call(NamedTuple):
    """One that has been checked, and has all of its arrays."""

    quantization: Quantization
    dequantizes: bool
    arguments: Arguments
    results: dict[str, Any]  # By the names of the parts that are written.
    fresh: dict[str, Part]  # Those of them that the caller did not supply.

    def run(self) -> dict[str, Any]:
        gpu = _pinned.first_on_gpu(self.arguments.arrays.values())
        arrays = {n: _pinned.seen_from(gpu, n, each) for n, each in self.arguments.arrays.items()}
        pointers = [arrays[name].pointer if name in arrays else 0 for name in PART_NAMES]

        def work(client: Client | None, stream: int) -> None:
            self.quantization.run(self.dequantizes, client, pointers, stream)

        # The stream is that of the values.
        named = sorted(arrays.items(), key=lambda pair: pair[0] != "values")
        launch(named, [arrays[name] for name in self.results], work)
        return self.results


def quantizing(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None) -> Call:
    arguments = Arguments()
    source = arguments.read_source(x)
    givens = tuple(
        arguments.read_given(name, value)
        for name, value in (("scale", scale), ("maximum", maximum))
        if value is not None
    )
    request = recipe, source.dtype, tuple(source.shape), givens
    parts = parts_for(*request)
    results = supplied_parts(out, parts)
    fresh = {name: part for name, part in parts.items() if name not in results}
    for name, part in parts.items():
        if name in results:
            arguments.take_supplied(name, f"out.{name}", results[name], part)
        else:
            results[name] = allocate(x, name, part)
            arguments.take_fresh(name, results[name], part)
    arguments.check_apart()
    quantization = quantization_for(*request, _strides_of(arguments.arrays))
    return Call(quantization, False, arguments, results, fresh)


def dequantizing(stored: Stored, dtype: str | None, out: Any) -> Call:
    dtype = dtype or describe("out", out, True).as_numbers().dtype
    shape = tuple(stored.shape)
    request = stored.recipe, dtype, shape, ()
    parts, values = parts_for(*request), Part(dtype, shape, tuple(dense_strides(shape)), 0)
    fresh = {"values": values} if out is None else {}
    arguments = Arguments()
    if out is not None:
        arguments.take_supplied("values", "out", out, values)
    for name, array in stored.parts_to_read(parts).items():
        arguments.read_part(name, array, parts[name])
    if out is None:
        out = framework_of(stored.codes).empty(stored.codes, stored.shape, dtype)
        arguments.take_fresh("values", out, values)
    arguments.check_apart()
    quantization = quantization_for(*request, _strides_of(arguments.arrays))
    return Call(quantization, True, arguments, {"values": out}, fresh)


def quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None) -> Quantized:
    call = quantizing(x, recipe, scale, maximum, out)
    return recipe.result(call.run(), call.quantization.dtype, call.quantization.shape)


def dequantize(stored: Stored, dtype: str | None, out: Any) -> Any:
    return dequantizing(stored, dtype, out).run()["values"]
