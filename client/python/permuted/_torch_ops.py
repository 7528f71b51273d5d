"""The operator permuted::permute, for autograd, torch.compile and other tracing.

Patterns become views around it, which PyTorch already knows how to trace. Importing this module
registers it, and torch.compile runs an import for real, even in the function that it traces.
"""

from collections.abc import Sequence
from typing import Any

import torch

from permuted import _execute, _patterns
from permuted._arrays import HOST, Array
from permuted._frameworks import torch as for_torch

_NAME = "permuted::permute"


def _permute(x: Any, axes: Sequence[int]) -> Any:
    x = x.resolve_conj().resolve_neg()
    source = for_torch.describe(x, False)
    return _execute.into_fresh(for_torch, x, source, _execute.permutation_of(source, axes))


def _fake(x: Any, axes: Sequence[int]) -> Any:
    return x.new_empty([x.shape[axis] for axis in axes])


def _inverse(axes: Sequence[int]) -> list[int]:
    return sorted(range(len(axes)), key=axes.__getitem__)


def _keep_axes(ctx: Any, inputs: tuple[Any, Sequence[int]], output: Any) -> None:
    ctx.axes = inputs[1]


def _backward(ctx: Any, gradient: Any) -> tuple[Any, None]:
    return torch.ops.permuted.permute(gradient, _inverse(ctx.axes)), None


torch.library.define(_NAME, "(Tensor x, int[] axes) -> Tensor", tags=torch.Tag.pt2_compliant_tag)
torch.library.impl(_NAME, ("cpu", "cuda"), _permute)
torch.library.register_fake(_NAME, _fake)
torch.library.register_autograd(_NAME, _backward, setup_context=_keep_axes)


def _dense(x: Any, axes: Sequence[int]) -> Any:
    # An operator's autograd formula serves neither forward mode nor torch.func.
    if not torch.compiler.is_compiling() and (
        torch.autograd.forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    ):
        return x.permute(axes).clone(memory_format=torch.contiguous_format)
    return torch.ops.permuted.permute(x, axes)


def _require_tensors(*arrays: object) -> None:
    if not all(isinstance(each, torch.Tensor) for each in arrays):
        raise TypeError("a tensor that needs gradients or is traced goes only with other tensors")


def _write(out: Any, result: Any) -> Any:
    if out.shape != result.shape:
        raise ValueError(
            f"the destination has the shape {tuple(out.shape)}, but needs {tuple(result.shape)}"
        )
    if out.dtype != result.dtype:
        raise TypeError(f"the destination is {out.dtype}, but the source {result.dtype}")
    return out.copy_(result)


def run(x: Any, order: _execute.Order, out: Any) -> Any:
    _require_tensors(x, x if out is None else out)
    if not torch.compiler.is_compiling() and all(isinstance(extent, int) for extent in x.shape):
        _execute.permutation_of(Array(0, x.shape, (), "uint8", HOST), order).result_shape()
    if isinstance(order, _execute.Pattern):
        order.check()
        steps = _patterns.steps_of(order.text, x.shape, dict(order.sizes))
        result = _dense(x.reshape(steps.split).expand(steps.expanded), steps.axes)
        result = result.view(steps.result)
    else:
        result = _dense(x, [axis + x.ndim if axis < 0 else axis for axis in order])
    return result if out is None else _write(out, result)


def copy(dst: Any, src: Any) -> None:
    _require_tensors(dst, src)
    _write(dst, _dense(src.expand(dst.shape), list(range(dst.ndim))))
