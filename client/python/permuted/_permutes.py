"""The calls that move data."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from permuted import _arguments, _options, _packing, _patterns
from permuted._arguments import rank_of
from permuted._arrays import Array
from permuted._calls import Calls
from permuted._execute import Job
from permuted._frameworks import describe, framework_of, is_instance
from permuted._job_calls import JobCalls
from permuted._views import is_viewed_densely, take_copy
from permuted.layout import ComposedLayout, Layout

if TYPE_CHECKING:
    from typing_extensions import Unpack

ArrayT = TypeVar("ArrayT")
AnyLayout = Layout | ComposedLayout | str

_MISSING: Any = object()
_PERMUTES = Calls(_arguments.by_axes)
_REARRANGES = Calls(_arguments.by_rearranging, _PERMUTES)
_REPEATS = Calls(_arguments.by_repeating, _PERMUTES)


def permute(
    x: ArrayT,
    axes: Sequence[int] | None = None,
    *,
    out: ArrayT | None = None,
    **options: Unpack[_options.OptionsWithCopy],
) -> ArrayT:
    """`numpy.transpose(x, axes)` as a fresh, dense array of the same kind, or written into `out`.

    The work runs on the array's device and its framework's current stream. `out` may have any
    strides, and may overlap `x`. A list of equally shaped arrays gives a list, in one launch.

    The options work in the same pass. They cast and scale each element, pad the source, choose
    pages, or work in place: dtype, scale, bias, beta, saturate, truncate, conjugate, pad_to, fill,
    pages, out_pages, page_axis, slots_per_page, in_place, bits and max_blocks. Beside an array on a
    GPU, another may be in host memory.

    With `copy=None` the result is a view of `x` where one exists. With `copy=False` it must be.
    """
    result: ArrayT = _PERMUTES.run(x, axes, out, options)  # type: ignore[arg-type]
    return result


def _take_keywords(x: Any, keywords: dict[str, Any]) -> tuple[Any, Any]:
    """einops names these two. They are no plain parameters, since an axis may have such a name."""
    for name in ("tensor", "pattern") if x is _MISSING else ("pattern",):
        if name not in keywords:
            raise TypeError(f"{name}: this argument is missing")
    return keywords.pop("tensor") if x is _MISSING else x, keywords.pop("pattern")


def rearrange(x: ArrayT = _MISSING, pattern: str = _MISSING, /, **sizes_and_options: Any) -> ArrayT:
    """`einops.rearrange`, with the result, `out` and options of `permute`."""
    if pattern is _MISSING:
        x, pattern = _take_keywords(x, sizes_and_options)
    result: ArrayT = _REARRANGES.run(x, pattern, None, sizes_and_options)
    return result


def repeat(x: ArrayT = _MISSING, pattern: str = _MISSING, /, **sizes_and_options: Any) -> ArrayT:
    """`einops.repeat`, with the result, `out` and options of `permute`."""
    if pattern is _MISSING:
        x, pattern = _take_keywords(x, sizes_and_options)
    result: ArrayT = _REPEATS.run(x, pattern, None, sizes_and_options)
    return result


def contiguous(x: ArrayT, **options: Unpack[_options.OptionsWithCopy]) -> ArrayT:
    """A fresh, dense copy of any view. With `copy=None`, an array that is dense already stays."""
    if "copy" in options and not is_viewed_densely(x):
        if take_copy(options)[0] is False:
            raise ValueError("copy: it is False, but the array is not a dense one with views")
        options["copy"] = True
    keywords = cast("dict[str, Any]", options)
    result: ArrayT = _PERMUTES.run(x, tuple(range(rank_of(x))), keywords.pop("out", None), keywords)
    return result


def _is_axes(b: Any, a: Any) -> bool:
    """A destination has the rank of its source, so a NumPy vector beside a matrix is none."""
    is_vector = is_instance(b, "numpy", "ndarray") and b.ndim == 1 and rank_of(a) != 1
    is_sequence = is_vector or isinstance(b, list | tuple | range)
    return is_sequence and all(isinstance(n, numbers.Integral) for n in b)


def transpose(
    a: ArrayT, b: ArrayT | Sequence[int] | None = None, *, axes: Sequence[int] | None = None
) -> ArrayT:
    """NumPy's `transpose(a, axes)` and Numba's `transpose(a, b)`, which writes into `b`."""
    if _is_axes(b, a):
        if axes is not None:
            raise TypeError("axes: they are given twice")
        return permute(a, cast("Sequence[int]", b))
    return permute(a, axes, out=cast("ArrayT | None", b))


def _copying(src: Any, _: None, dst: Any, __: Any) -> Job:
    shape = describe("dst", dst).shape

    def broadcast(source: Array) -> Array:
        _patterns.check_broadcast("src", source.shape, shape)
        axes = zip(source.shape, source.strides, strict=True)
        steps = [0 if extent == 1 else step for extent, step in axes]
        strides = ([0] * len(shape) + steps)[len(steps) :]
        return dataclasses.replace(source, shape=shape, strides=strides)

    describe("src", src)  # Refuses a list, by the argument's name.
    saturates = getattr(framework_of(dst), "saturates_in_assignment", lambda _: False)(dst)
    return Job(src, range(len(shape)), {"truncate": True, "saturate": saturates}, dst, broadcast)


def _for_torch() -> Any:
    import permuted._torch.calls as for_torch

    return for_torch


_COPIES = JobCalls(_copying, lambda src, _, dst, __: _for_torch().copy(dst, src))
_PACKS = JobCalls(_packing.packing, lambda *arguments: _for_torch().pack(*arguments))
_UNPACKS = JobCalls(_packing.unpacking, lambda x, how, *rest: _for_torch().unpack(x, *how, *rest))


def copy(dst: ArrayT, src: Any) -> ArrayT:
    """`dst[...] = src` for any two views, which may overlap. Returns `dst`.

    `src` is broadcast, and cast as assignment casts it: to integers it truncates and wraps.
    """
    _COPIES.run(src, None, dst, {})
    return dst


def pack(
    x: ArrayT, layout: AnyLayout, *, out: ArrayT | None = None, **options: Unpack[_options.Options]
) -> ArrayT:
    """Lays `x` out as plain memory: by a CuTe layout with a mode for each axis, or by name.

    A CuTe layout gives a vector of its cosize, and one with gaps needs `out`. "blocked_scales"
    turns the last two axes into one, as tensor cores take the scale factors of NVFP4 and MXFP8.
    """
    result: ArrayT = _PACKS.run(x, str(layout), out, options)
    return result


def unpack(
    memory: ArrayT,
    layout: AnyLayout,
    *,
    shape: Sequence[int] = (),
    out: ArrayT | None = None,
    **options: Unpack[_options.Options],
) -> ArrayT:
    """The inverse of `pack`. "blocked_scales" needs the `shape` that was packed."""
    result: ArrayT = _UNPACKS.run(memory, (str(layout), shape), out, options)
    return result
