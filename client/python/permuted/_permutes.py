"""The calls that move data."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from permuted import _execute
from permuted._frameworks import framework_of, is_instance

ArrayT = TypeVar("ArrayT")


def _needs_operator(x: object) -> bool:
    if not is_instance(x, "torch", "Tensor"):
        return False
    import permuted._frameworks.torch as for_torch

    return for_torch.needs_operator(x)


@functools.cache
def _shortcut() -> Callable[[Any, _execute.Order], Any]:
    """An import statement would cost each call a microsecond."""
    from permuted._torch_shortcut import run

    return run


def _rank(x: Any) -> int:
    return len(x.shape if hasattr(x, "shape") else framework_of(x).describe(x, False).shape)


def _run(x: Any, order: _execute.Order, out: Any) -> Any:
    torch = sys.modules.get("torch")
    if (
        out is None
        and torch is not None
        and isinstance(x, torch.Tensor)
        and not torch.compiler.is_compiling()
        and (result := _shortcut()(x, order)) is not None
    ):
        return result
    if _needs_operator(x) or _needs_operator(out):
        import permuted._torch_ops as torch_ops

        return torch_ops.run(x, order, out)
    framework = framework_of(x)
    source = framework.describe(x, False)
    permutation = _execute.permutation_of(source, order)
    if out is None:
        return _execute.into_fresh(framework, x, source, permutation)
    _execute.into(out, source, permutation)
    return out


def _run_pattern(x: Any, pattern: str, sizes: dict[str, int], out: Any, may_repeat: bool) -> Any:
    # No array is an integer, so this is the size of an axis that is named "out".
    if isinstance(out, int):
        sizes, out = {**sizes, "out": out}, None
    return _run(x, _execute.Pattern(pattern, tuple(sizes.items()), may_repeat), out)


def permute(x: ArrayT, axes: Sequence[int], *, out: ArrayT | None = None) -> ArrayT:
    """`numpy.transpose(x, axes)` as a fresh, dense array of the same kind, or written into `out`.

    The work runs on the array's device and its framework's current stream. `out` may have any
    strides, and may overlap `x`.
    """
    if isinstance(axes, str):
        raise TypeError(f"axes: {axes!r} must be a sequence of integers; rearrange takes a pattern")
    result: ArrayT = _run(x, tuple(axes), out)
    return result


def rearrange(x: ArrayT, pattern: str, /, *, out: ArrayT | None = None, **sizes: int) -> ArrayT:
    """`einops.rearrange`, with a result like that of `permute`."""
    result: ArrayT = _run_pattern(x, pattern, sizes, out, False)
    return result


def repeat(x: ArrayT, pattern: str, /, *, out: ArrayT | None = None, **sizes: int) -> ArrayT:
    """`einops.repeat`, with a result like that of `permute`."""
    result: ArrayT = _run_pattern(x, pattern, sizes, out, True)
    return result


def contiguous(x: ArrayT) -> ArrayT:
    """A fresh, dense copy of any view."""
    return permute(x, range(_rank(x)))


def transpose(a: ArrayT, b: ArrayT | None = None) -> ArrayT:
    """The transpose of a matrix, in `b` if it is given. It is queued on `a`'s stream."""
    if _rank(a) != 2:
        raise ValueError(f"a: it must be a matrix, but has rank {_rank(a)}")
    return permute(a, (1, 0), out=b)


def copy(dst: ArrayT, src: Any) -> ArrayT:
    """`dst[...] = src` for any two views, which may overlap. `src` is broadcast. Returns `dst`."""
    if _needs_operator(src) or _needs_operator(dst):
        import permuted._torch_ops as torch_ops

        torch_ops.copy(dst, src)
        return dst
    source = framework_of(src).describe(src, False)
    shape = framework_of(dst).describe(dst, False).shape
    extra = len(shape) - len(source.shape)
    extents = [1] * extra + list(source.shape)
    if extra < 0 or any(have not in (1, want) for have, want in zip(extents, shape, strict=True)):
        raise ValueError(f"src: {tuple(source.shape)} does not broadcast to {tuple(shape)}")
    strides = [0] * extra + list(source.strides)
    source.strides = [0 if have == 1 else step for have, step in zip(extents, strides, strict=True)]
    source.shape = shape
    _execute.into(dst, source, _execute.permutation_of(source, range(len(shape))))
    return dst
