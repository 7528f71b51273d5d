"""The gradient of our operators, and a short cut to the same for plain calls in eager mode.

As for a cast in PyTorch, rounding and saturation count as the identity.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from permuted import _options
from permuted._execute import Job
from permuted._native import CallTable
from permuted._orders import Order, Pattern, steps_for
from permuted._patterns import product
from permuted._torch import moves
from permuted._torch.moves import Move, permuted_densely

_CAST_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_EAGER_OPTIONS = {"dtype", "scale", "bias", "pad_to", "fill", "pages", "page_axis"}


def strided(gradient: Any) -> Any:
    """An embedding may pass a sparse one back."""
    return gradient if gradient.layout is torch.strided else gradient.to_dense()


def keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    move = moves.move_of(inputs, (*moves.LISTS, "page_axis", "bits"))
    ctx.is_permute = moves.is_permute(inputs)
    if not ctx.is_permute:
        # A graph that was traced with no gradient may be run with one.
        moves.check_differentiable(move, lambda x: x is not None and x.requires_grad)
    ctx.dtypes = [getattr(each, "dtype", None) for each in (move.x, move.scale, move.bias)]
    ctx.shape = move.x.shape
    ctx.source_shape, ctx.moved_shape = moves.source_shape(move), moves.moved_shape(move)
    ctx.move = move._replace(x=None, pages=None, scale=None, bias=None)
    wants_scale = ctx.is_permute and ctx.needs_input_grad[3]
    ctx.save_for_backward(move.x if wants_scale else None, move.pages, move.scale)


def _wide_type(of_gradient: Any, *others: Any) -> Any:
    is_double = any(each in (torch.float64, torch.complex128) for each in (of_gradient, *others))
    if of_gradient.is_complex:
        return torch.complex128 if is_double else torch.complex64
    return torch.float64 if is_double else torch.float32


def _with_scale_applied(ctx: Any, gradient: Any, move: Move) -> Any:
    """Pages, patterns and layouts choose among the scales. Moving ones shows which each met."""
    if move.scale is not None or move.scale_number is not None:
        wide = torch.promote_types(ctx.dtypes[0], torch.float32)
        ones = gradient.new_ones(ctx.shape if move.source_layout else (), dtype=wide)
        scales = move._replace(x=ones.expand(ctx.shape), dtype=wide, bias_number=None)
        gradient = gradient.to(wide) * torch.ops.permuted.move(*scales)
    return gradient.to(ctx.dtypes[0])


def _unmoved(gradient: Any, move: Move, shape: Sequence[int], dtype: Any, scale: Any = None) -> Any:
    """From the order of the result back to `shape`. A layout takes no cast or scale."""
    if move.destination_layout:
        back = Move(gradient.contiguous(), dtype=dtype, unpacked_shape=shape)
        return torch.ops.permuted.move(*back._replace(source_layout=move.destination_layout))
    if move.source_layout:
        return gradient
    steps = steps_for(shape, moves.order_of(move))
    split = gradient.reshape(steps.moved()) if move.pattern else gradient
    back = permuted_densely(split, steps.inverse(), dtype, scale, None, False)
    return back.sum_to_size(steps.split).reshape(shape) if move.pattern else back


def _scattered(gradient: Any, pages: Any, axis: int, extent: int) -> Any:
    """Skipped pages go to a spare one."""
    shape = list(gradient.shape)
    shape[axis] = extent + 1
    pages = pages.long()
    places = torch.where((pages >= 0) & (pages < extent), pages, extent)
    return gradient.new_zeros(shape).index_add(axis, places, gradient).narrow(axis, 0, extent)


def _of_source(back: Any, pages: Any, page_axis: int, padded: Any, shape: Sequence[int]) -> Any:
    """From the gradient of what was moved, once it was padded and its pages were chosen."""
    if pages is not None:
        back = _scattered(back, pages, page_axis, shape[page_axis])
    return back[tuple(slice(extent) for extent in shape)] if padded else back


def _summed_into_memory(gradient: Any, move: Move, shape: Sequence[int]) -> Any:
    """A source's layout may read an element more than once."""
    offsets = torch.arange(product(shape), device=gradient.device)
    unpacking = Move(offsets, source_layout=move.source_layout, unpacked_shape=move.unpacked_shape)
    read = torch.ops.permuted.move(*unpacking._replace(dtype=offsets.dtype))
    memory = gradient.new_zeros(offsets.shape)
    return memory.index_add(0, read.flatten(), gradient.flatten()).view(shape)


def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    (x, pages, scale), gradient = ctx.saved_tensors, strided(gradient)
    move: Move = ctx.move._replace(pages=pages, scale=scale)
    fields = moves.PERMUTE_FIELDS if ctx.is_permute else (*Move._fields, "fields", "numbers")
    wants = dict(zip(fields, ctx.needs_input_grad, strict=False))
    number, found = move.scale_number, {}
    if not ctx.is_permute:
        gradient, scale, number = _with_scale_applied(ctx, gradient, move), None, None
    if scale is None and not wants["bias"]:
        back = _unmoved(gradient, move, ctx.moved_shape, ctx.dtypes[0], number)
    else:
        wide = _wide_type(gradient.dtype, *ctx.dtypes)
        back = _unmoved(gradient, move, ctx.moved_shape, wide)
        if wants["scale"]:
            found["scale"] = (back * x.to(wide).conj()).real.to(ctx.dtypes[1])
        if wants["bias"]:
            found["bias"] = back.real.to(ctx.dtypes[2])
        if wants["x"]:
            factor = number if scale is None else scale.to(wide)
            back = (back if factor is None else back * factor).to(ctx.dtypes[0])
    back = _of_source(back, pages, move.page_axis, move.pad_to, ctx.source_shape)
    if wants["x"]:
        found["x"] = _summed_into_memory(back, move, ctx.shape) if move.source_layout else back
    return tuple(found.get(name) for name in wants)


class _Eagerly(torch.autograd.Function):  # type: ignore[misc]
    """It stays on the native way of a call, where an operator costs ten times as much."""

    @staticmethod
    def forward(ctx: Any, x: Any, call: tuple[Any, ...]) -> Any:
        table, order, keywords, ctx.way_back = call
        if (pages := keywords.get("pages")) is not None and torch.is_tensor(pages):
            ctx.save_for_backward(pages)
        return table.call(x, order, None, keywords)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, None]:
        return ctx.way_back(strided(gradient), *ctx.saved_tensors), None


# Function.apply only adds tests for torch.func, which the table has made already.
_apply = super(torch.autograd.Function, _Eagerly).apply


def _is_plain(x: Any, order: Order, out: Any, options: Any) -> bool:
    if out is not None or not options.keys() <= _EAGER_OPTIONS:
        return False
    given = {name: value for name, value in options.items() if value is not None}
    dtype, pages = given.pop("dtype", x.dtype), given.pop("pages", None)
    result = getattr(torch, _options.name_of_dtype(dtype), None)
    only_moves = result == x.dtype and not given.keys() & {"scale", "bias"}
    entries = [size for _, size in order.sizes] if isinstance(order, Pattern) else order
    pad_to = given.pop("pad_to", ())
    return (
        (only_moves or (x.dtype in _CAST_TYPES and result in _CAST_TYPES))
        and (pages is None or (torch.is_tensor(pages) and pages.device == x.device))
        and isinstance(pad_to, list | tuple)
        and all(type(entry) is int for entry in (*entries, *pad_to, given.get("page_axis", 0)))
        and all(isinstance(value, int | float) for value in given.values())
    )


def bind(
    table: CallTable, permute: Callable[..., Any], x: Any, order: Order, out: Any, options: Any
) -> Callable[..., Any] | None:
    """Nothing for a call that the operator must take, such as one with `out` or a repeat."""
    if not _is_plain(x, order, out, options):
        return None
    Job(x.detach(), order, options).result_shape()  # Refuses what is wrong with the options.
    pad_to, page_axis = tuple(options.get("pad_to") or ()), options.get("page_axis") or 0
    move = Move(x, pad_to=pad_to, pages=options.get("pages"), page_axis=page_axis)
    shape, moved_shape = x.shape, moves.moved_shape(move)
    steps = steps_for(moved_shape, order)
    if steps.expanded != steps.split:
        return None
    moved, inverse = steps.moved(), steps.inverse()
    cast = {"dtype": x.dtype, "scale": options.get("scale")}
    cast = {name: value for name, value in cast.items() if options.get(name) is not None}

    def way_back(gradient: Any, pages: Any = None) -> Any:
        back = permute(gradient.reshape(moved), inverse, None, cast).view(moved_shape)
        return _of_source(back, pages, page_axis, pad_to, shape)

    return lambda x, order, _, keywords: _apply(x, (table, order, keywords, way_back))
