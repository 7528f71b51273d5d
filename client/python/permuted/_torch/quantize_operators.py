"""The operators permuted::quantize and permuted::dequantize, and one that copies codes."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import torch

from permuted._frameworks.torch import is_traced, name_of
from permuted._quantize import forms, recurring
from permuted._quantize.plans import Given, types_of_parts
from permuted._quantize.quantized import (
    RECIPES_WITH_ONE_MAXIMUM,
    Recipe,
    Stored,
    parts_of,
)
from permuted._quantize.shapes import shape_and_strides
from permuted._symbols import constant
from permuted._torch import no_gradient
from permuted._torch.moves import needs_gradient

_RECIPE = (
    "str recipe, bool rows, bool columns, bool power_of_two, str element_dtype, str scale_layout, "
    "str rounding"
)
_UNKNOWN_TO_INDUCTOR = (torch.float8_e8m0fnu, torch.float4_e2m1fn_x2)


@constant
def part_types(
    dtype: str, has_scale: bool, has_maximum: bool, *recipe: Any
) -> tuple[tuple[str, str], ...]:
    """The name and type of each result of the operator."""
    wanted = {"scale": has_scale, "maximum": has_maximum}
    givens = tuple(Given(name, 1.0) for name in wanted if wanted[name])
    return tuple(types_of_parts(Recipe(*recipe), forms.type_of_source(dtype), givens).items())


def _givens(rest: Sequence[Any]) -> list[Any]:
    """The scale and the maximum, of the arguments after `x`."""
    return [n if t is None else t for t, n in zip(rest[:2], rest[2:4], strict=True)]


def _part_types_of(x: Any, rest: Sequence[Any]) -> dict[str, Any]:
    scale, maximum = _givens(rest)
    types = part_types(name_of(x.dtype), scale is not None, maximum is not None, *rest[4:])
    return {name: getattr(torch, dtype) for name, dtype in types}


def _quantize(x: Any, *rest: Any) -> list[Any]:
    scale, maximum = _givens(rest)
    return list(parts_of(recurring.quantize(x, Recipe(*rest[4:]), scale, maximum, None)).values())


@functools.cache
def _let_inductor_copy_codes() -> None:
    """Inductor's GPU code moves these types as bytes, but its C++ has no name for them.

    PyTorch ends each change of a graph's input with a copy that Inductor must generate, so no
    operator of ours could write such a tensor.
    """
    with contextlib.suppress(ImportError):
        from torch._inductor.codegen.cpp_utils import DTYPE_TO_CPP

        for dtype in _UNKNOWN_TO_INDUCTOR:
            DTYPE_TO_CPP.setdefault(dtype, "uint8_t")


def _fake_quantize(x: Any, *rest: Any) -> list[Any]:
    recipe, types = Recipe(*rest[4:]), _part_types_of(x, rest)
    if x.device.type == "cpu" and any(each in _UNKNOWN_TO_INDUCTOR for each in types.values()):
        _let_inductor_copy_codes()
    return [
        x.new_empty_strided(*shape_and_strides(recipe, name, x.shape), dtype=dtype)
        for name, dtype in types.items()
    ]


def _below_autograd(operator: Any, arguments: Sequence[Any]) -> Any:
    no_gradient.check_sources(arguments[:3])
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def _quantize_under_autograd(x: Any, *rest: Any) -> Any:
    parts = _below_autograd(torch.ops.permuted.quantize.default, (x, *rest))
    if not needs_gradient(x, *rest[:2]):
        return parts
    named = dict(zip(_part_types_of(x, rest), parts, strict=True))
    if is_traced(x):
        # A compiled backward pass wants zeros for each result, and a GPU cannot fill nibbles. Their
        # scales still refuse a gradient.
        named = {name: each for name, each in named.items() if each.dtype != torch.float4_e2m1fn_x2}
    no_gradient.mark_parts(named, x, *rest[:2])
    return parts


def _batch_first(info: Any, dims: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
    def moved(x: Any, dim: int | None) -> Any:
        return x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)

    return [None if x is None else moved(x, dims[i]) for i, x in enumerate(tensors)]


def _for_each_member(info: Any, operator: Any, tensors: Sequence[Any], rest: Any) -> list[Any]:
    """Each member of a batch has its own maximum."""
    return [
        operator(*(None if x is None else x[i] for x in tensors), *rest)
        for i in range(info.batch_size)
    ]


def _quantize_under_vmap(info: Any, dims: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
    tensors, rest = _batch_first(info, dims, arguments[:3]), arguments[3:]
    recipe = Recipe(*rest[2:])
    shape_and_strides(recipe, "data", tensors[0].shape[1:])  # Refuses vectors.
    if recipe.recipe in RECIPES_WITH_ONE_MAXIMUM:
        members = _for_each_member(info, torch.ops.permuted.quantize, tensors, rest)
        parts = [_stack(each) for each in zip(*members, strict=True)]
    else:
        parts = torch.ops.permuted.quantize(*tensors, *rest)
    return parts, [0] * len(parts)


def _stack(parts: Sequence[Any]) -> Any:
    """PyTorch stacks nibbles only as bytes. Their scales still refuse a gradient."""
    if parts[0].dtype != torch.float4_e2m1fn_x2:
        return torch.stack(parts)
    return torch.stack([each.view(torch.uint8) for each in parts]).view(parts[0].dtype)


def _stored(codes: Any, scales: Any, tensor_scale: Any, shape: Any, rest: Sequence[Any]) -> Stored:
    """`rest` is the recipe, and then perhaps the shape as torch.jit.trace follows it."""
    recipe, traced_shape = Recipe(*rest[: len(Recipe._fields)]), rest[len(Recipe._fields) :]
    if traced_shape and traced_shape[0] is not None:
        shape = traced_shape[0].tolist()
    return Stored(recipe, shape, codes, scales, tensor_scale)


def _dequantize(
    codes: Any, scales: Any, tensor_scale: Any, shape: Any, dtype: Any, *rest: Any
) -> Any:
    return recurring.dequantize(
        _stored(codes, scales, tensor_scale, shape, rest), name_of(dtype), None
    )


def _fake_dequantize(
    codes: Any, scales: Any, tensor_scale: Any, shape: Any, dtype: Any, *rest: Any
) -> Any:
    stored = _stored(codes, scales, tensor_scale, shape, rest)
    stored.parts_to_read(types_of_parts(stored.recipe, name_of(dtype)))
    return codes.new_empty(stored.shape, dtype=dtype)


def _dequantize_under_autograd(*arguments: Any) -> Any:
    result = _below_autograd(torch.ops.permuted.dequantize.default, arguments)
    no_gradient.mark_written(result, arguments[:3])
    return result


def _dequantize_under_vmap(info: Any, dims: Sequence[Any], *arguments: Any) -> tuple[Any, int]:
    tensors, (shape, dtype, *rest) = _batch_first(info, dims, arguments[:3]), arguments[3:]
    stored = _stored(None, None, None, shape, rest)
    operator = torch.ops.permuted.dequantize
    if stored.recipe.recipe in RECIPES_WITH_ONE_MAXIMUM:
        return torch.stack(_for_each_member(info, operator, tensors, arguments[3:])), 0
    return operator(*tensors, [info.batch_size, *stored.shape], dtype, *stored.recipe), 0


def _copy_codes(out: Any, codes: Any) -> None:
    out.view(torch.uint8).copy_(codes.view(torch.uint8))
    torch.autograd.graph.increment_version(out)


def _copy_codes_under_vmap(info: Any, dims: Sequence[Any], out: Any, codes: Any) -> Any:
    if dims[0] is None:
        raise ValueError("out: under vmap it must be mapped, as the source is")
    torch.ops.permuted.copy_codes(*_batch_first(info, dims, (out, codes)))
    return None, None


def _define(name: str, schema: str, real: Any, fake: Any) -> None:
    torch.library.define(name, schema, tags=torch.Tag.pt2_compliant_tag)
    torch.library.impl(name, ("cpu", "cuda"), real)
    torch.library.register_fake(name, fake)


_define(
    "permuted::quantize",
    "(Tensor x, Tensor? scale, Tensor? maximum, float? scale_number, float? maximum_number, "
    f"{_RECIPE}) -> Tensor[]",
    _quantize,
    _fake_quantize,
)
torch.library.impl("permuted::quantize", "Autograd", _quantize_under_autograd)
torch.library.register_vmap("permuted::quantize", _quantize_under_vmap)

_define(
    "permuted::dequantize",
    "(Tensor codes, Tensor? scales, Tensor? tensor_scale, SymInt[] shape, ScalarType dtype, "
    f"{_RECIPE}, Tensor? traced_shape=None) -> Tensor",
    _dequantize,
    _fake_dequantize,
)
torch.library.impl("permuted::dequantize", "Autograd", _dequantize_under_autograd)
torch.library.register_vmap("permuted::dequantize", _dequantize_under_vmap)

_define(
    "permuted::copy_codes", "(Tensor(a!) out, Tensor codes) -> ()", _copy_codes, lambda *_: None
)
torch.library.register_vmap("permuted::copy_codes", _copy_codes_under_vmap)
