"""quantize and dequantize where PyTorch must see them: under autograd, or as operators."""

from typing import Any

import torch

from permuted._frameworks.torch import is_traced
from permuted._quantize import forms, recurring
from permuted._quantize.quantized import Quantized, Recipe, Stored, parts_of, supplied_parts
from permuted._symbols import agree, is_recorded
from permuted._torch import no_gradient
from permuted._torch.numbers import held, varies
from permuted._torch.quantize_operators import part_types
from permuted._torch.subclasses import is_wrapper


def _is_any_traced(*values: Any) -> bool:
    return any(isinstance(each, torch.Tensor) and is_traced(each) for each in values)


def _check_tensors(arrays: dict[str, Any]) -> None:
    for name, x in arrays.items():
        if x is not None and not isinstance(x, torch.Tensor):
            raise TypeError(
                f"{name}: beside a traced tensor it must be one, not {type(x).__name__}"
            )
        if is_wrapper(x):
            kind = type(x).__name__
            raise TypeError(f"{name}: a {kind} does not hold its elements in plain memory")


def _name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _copy_into(name: str, out: Any, result: Any, may_split: bool) -> Any:
    _check_tensors({name: out})
    forms.check_type(name, _name_of(out.dtype), _name_of(result.dtype))
    forms.check_shape(name, out.shape, result.shape, may_split, agree)
    result = result if out.ndim == result.ndim else result.reshape(out.shape)
    if out.dtype == result.dtype != torch.float4_e2m1fn_x2:
        out.copy_(result)
    elif result.dtype == torch.float8_e8m0fnu and torch.compiler.is_compiling():
        # Inductor gives this type to no operator that writes an argument.
        out.copy_(result.view(out.dtype))
    else:
        # Not all tracers can view codes as bytes, and not all versions can copy nibbles.
        torch.ops.permuted.copy_codes(out.detach(), result.detach())
    return out


def _tensor_and_number(name: str, given: Any, device: Any) -> tuple[Any, float | None]:
    if given is None or isinstance(given, torch.Tensor):
        return given, None
    if varies(given):
        return held(given, torch.float32, device), None
    if not forms.is_number(given) and getattr(given, "ndim", None) != 0:
        raise TypeError(f"{name}: it must be a number or a tensor, not a {type(given).__name__}")
    return None, float(given)


def _quantize_by_operator(
    x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None
) -> Quantized:
    _check_tensors({"x": x})
    scale_tensor, scale_number = _tensor_and_number("scale", scale, x.device)
    maximum_tensor, maximum_number = _tensor_and_number("maximum", maximum, x.device)
    _check_tensors({"scale": scale_tensor, "maximum": maximum_tensor})
    dtype = _name_of(x.dtype)
    types = part_types(dtype, scale is not None, maximum is not None, *recipe)
    made = torch.ops.permuted.quantize(
        x, scale_tensor, maximum_tensor, scale_number, maximum_number, *recipe
    )
    results = {name: made[i] for i, (name, _) in enumerate(types)}
    for name, part in supplied_parts(out, results).items():
        may_split = forms.is_blocked(recipe, name)
        results[name] = _copy_into(f"out.{name}", part, results[name], may_split)
    return recipe.result(results, forms.type_of_source(dtype), x.shape)


def quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None) -> Quantized:
    supplied = parts_of(out)
    no_gradient.check_can_refuse(x, recipe.recipe, supplied)
    if _is_any_traced(x, scale, maximum, *supplied.values()):
        return _quantize_by_operator(x, recipe, scale, maximum, out)
    for name, part in supplied.items():
        no_gradient.check_writable(f"out.{name}", part)
    result = recurring.quantize(x, recipe, scale, maximum, out)
    no_gradient.mark_parts(parts_of(result), x, scale, maximum)
    return result


def _dequantize_by_operator(stored: Stored, dtype: str | None, out: Any) -> Any:
    _check_tensors({**stored.parts(), "out": out})
    kind = out.dtype if dtype is None else getattr(torch, dtype)
    shape, traced_shape = list(stored.shape), []
    if any(is_recorded(extent) for extent in shape):
        # torch.jit.trace follows no extents into a list of SymInt.
        extents = [n if is_recorded(n) else torch.tensor(n) for n in shape]
        shape, traced_shape = [], [torch.stack(extents)]
    parts = stored.codes, stored.scales, stored.tensor_scale
    result = torch.ops.permuted.dequantize(*parts, shape, kind, *stored.recipe, *traced_shape)
    return result if out is None else _copy_into("out", out, result, False)


def dequantize(stored: Stored, dtype: str | None, out: Any) -> Any:
    sources = stored.codes, stored.scales, stored.tensor_scale
    if _is_any_traced(*sources, out):
        return _dequantize_by_operator(stored, dtype, out)
    no_gradient.check_writable("out", out)
    result = recurring.dequantize(stored, dtype, out)
    no_gradient.mark_written(result, sources)
    return result
