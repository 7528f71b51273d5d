"""Into and out of layouts that strides cannot describe."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from permuted import _options
from permuted._arrays import Array
from permuted._execute import Job
from permuted._frameworks import describe, needs_operator
from permuted.layout import ComposedLayout, Layout, flatten, parse

if TYPE_CHECKING:
    from typing_extensions import Unpack

ArrayT = TypeVar("ArrayT")
AnyLayout = Layout | ComposedLayout | str

_BLOCKED_SCALES = "blocked_scales"


def _refuse_tracing(x: Any, out: Any, options: _options.Options) -> None:
    if needs_operator(x, out, *_options.factors_in(options)):
        raise TypeError("pack and unpack cannot be differentiated or traced; detach the tensor")


def _extent(layout: AnyLayout) -> tuple[int, int]:
    """Its elements, and those of the memory that it needs."""
    parsed = parse(layout) if isinstance(layout, str) else layout
    outermost = parsed.layoutB if isinstance(parsed, ComposedLayout) else parsed
    if isinstance(outermost, Layout) and min(flatten(outermost.stride), default=0) < 0:
        raise ValueError(f"layout: {parsed} has a negative stride; flip the array instead")
    return parsed.size(), parsed.cosize()


def pack(
    x: ArrayT, layout: AnyLayout, *, out: ArrayT | None = None, **options: Unpack[_options.Options]
) -> ArrayT:
    """Lays `x` out as plain memory: by a CuTe layout with a mode for each axis, or by name.

    A CuTe layout gives a vector of its cosize, and one with gaps needs `out`. "blocked_scales"
    turns the last two axes into one, as tensor cores take the scale factors of NVFP4 and MXFP8.
    """
    _refuse_tracing(x, out, options)
    job = Job(x, None, options, out)
    job.permutation.destination_layout = str(layout)
    shape = None
    if layout != _BLOCKED_SCALES:
        size, cosize = _extent(layout)
        job.permutation.result_shape()
        if out is None and size != cosize:
            raise ValueError(f"layout: {layout} leaves gaps, so pass a vector of {cosize} as out=")
        shape = (cosize,)
    result: ArrayT = job.run(shape)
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
    _refuse_tracing(memory, out, options)
    source = describe("memory", memory)

    def unpacked(array: Array) -> Array:
        return dataclasses.replace(array, shape=shape, strides=())

    job = Job(memory, None, options, out, unpacked)
    job.permutation.source_layout = str(layout)
    job.permutation.result_shape()
    held = math.prod(source.shape)
    if layout == _BLOCKED_SCALES:
        needed = math.prod(shape[:-2]) * -(-shape[-2] // 128) * -(-shape[-1] // 4) * 512
        # With fewer tiles than were packed, each would be taken from the wrong place.
        fits = held == needed
    else:
        needed = _extent(layout)[1]
        fits = held >= needed
    if not source.is_dense() or not fits:
        raise ValueError(
            f"memory: the layout needs {needed} contiguous elements, and it has {held}"
        )
    result: ArrayT = job.run()
    return result
