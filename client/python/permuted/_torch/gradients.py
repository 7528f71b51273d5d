"""Gradients in eager mode. The operator permuted::permute gives the same, at ten times the cost."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from permuted._native import CallTable
from permuted._orders import Order, Pattern, steps_for

_CAST_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class _Way(NamedTuple):
    """There and back, for one signature."""

    table: CallTable
    order: Any
    keywords: dict[str, Any]
    moved_shape: list[int]  # Of the result, with each axis split as the source's are.
    inverse: tuple[int, ...]
    shape: Any
    dtype: Any


class _Permute(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Any, way: _Way) -> Any:
        ctx.way = way
        return way.table.call(x, way.order, None, way.keywords)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, None]:
        from permuted._permutes import permute

        way = ctx.way
        back = permute(gradient.reshape(way.moved_shape), way.inverse, dtype=way.dtype)
        return back.view(way.shape), None


# Function.apply only adds tests for torch.func, which the table has made already.
_apply = super(torch.autograd.Function, _Permute).apply


def _is_plain(x: Any, order: Order, out: Any, options: Any) -> bool:
    dtype = options.get("dtype")
    casts_plainly = dtype is None or (dtype in _CAST_TYPES and x.dtype in _CAST_TYPES)
    entries = [size for _, size in order.sizes] if isinstance(order, Pattern) else order
    are_numbers = all(isinstance(entry, int) for entry in entries)
    return out is None and set(options) <= {"dtype"} and casts_plainly and are_numbers


def bind(
    table: CallTable, x: Any, order: Order, out: Any, options: Any
) -> Callable[..., Any] | None:
    """Nothing for a call that scales, repeats or has an `out`, which the operator takes."""
    if not _is_plain(x, order, out, options):
        return None
    steps = steps_for(x.shape, order)
    if steps.expanded != steps.split:
        return None
    moved_shape = [steps.split[axis] for axis in steps.axes]
    inverse = tuple(sorted(range(len(steps.axes)), key=steps.axes.__getitem__))
    back = moved_shape, inverse, x.shape, x.dtype if options.get("dtype") else None
    return lambda x, order, _, keywords: _apply(x, _Way(table, order, keywords, *back))
