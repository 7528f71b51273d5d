"""Into and out of layouts that strides cannot describe."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from permuted import _options
from permuted._arrays import Array
from permuted._execute import Job, dense_copy
from permuted._frameworks import describe, needs_operator
from permuted._native import Permutation
from permuted.layout import ComposedLayout, Layout, flatten, parse

if TYPE_CHECKING:
    from typing_extensions import Unpack

ArrayT = TypeVar("ArrayT")
AnyLayout = Layout | ComposedLayout | str

_BLOCKED_SCALES = "blocked_scales"


def _extent(layout: str) -> tuple[int, int]:
    """Its elements, and those of the memory that it needs."""
    parsed = parse(layout)
    outermost = parsed.layoutB if isinstance(parsed, ComposedLayout) else parsed
    if isinstance(outermost, Layout) and min(flatten(outermost.stride), default=0) < 0:
        raise ValueError(f"layout: {parsed} has a negative stride; flip the array instead")
    return parsed.size(), parsed.cosize()


def packed_shape(layout: str, shape: Sequence[int]) -> list[int]:
    """The extents may be symbolic."""
    if layout != _BLOCKED_SCALES:
        return [_extent(layout)[1]]
    if len(shape) < 2:
        raise ValueError(f"layout: {layout} needs a shape of (rows, columns), after any batch axes")
    return [*shape[:-2], (shape[-2] + 127) // 128 * ((shape[-1] + 3) // 4) * 512]


def unpacked_shape(layout: str, shape: Sequence[int]) -> list[int]:
    if len(shape) > 0:
        return list(shape)
    permutation = Permutation("uint8", (), ())
    permutation.source_layout = layout
    return permutation.result_shape()


def pack(
    x: ArrayT, layout: AnyLayout, *, out: ArrayT | None = None, **options: Unpack[_options.Options]
) -> ArrayT:
    """Lays `x` out as plain memory: by a CuTe layout with a mode for each axis, or by name.

    A CuTe layout gives a vector of its cosize, and one with gaps needs `out`. "blocked_scales"
    turns the last two axes into one, as tensor cores take the scale factors of NVFP4 and MXFP8.
    """
    if needs_operator(x, out, *_options.factors_in(options)):
        import permuted._torch.calls as for_torch

        return cast("ArrayT", for_torch.pack(x, str(layout), out, options))
    return cast("ArrayT", pack_now(x, str(layout), out, options))


def pack_now(x: Any, layout: str, out: Any, options: _options.Options) -> Any:
    job = Job(x, None, options, out)
    job.permutation.destination_layout = layout
    shape = None
    if layout != _BLOCKED_SCALES:
        size, cosize = _extent(layout)
        job.permutation.result_shape()
        if out is None and size != cosize:
            raise ValueError(f"layout: {layout} leaves gaps, so pass a vector of {cosize} as out=")
        shape = (cosize,)
    return job.run(shape)


def unpack(
    memory: ArrayT,
    layout: AnyLayout,
    *,
    shape: Sequence[int] = (),
    out: ArrayT | None = None,
    **options: Unpack[_options.Options],
) -> ArrayT:
    """The inverse of `pack`. "blocked_scales" needs the `shape` that was packed."""
    if needs_operator(memory, out, *_options.factors_in(options)):
        import permuted._torch.calls as for_torch

        return cast("ArrayT", for_torch.unpack(memory, str(layout), shape, out, options))
    return cast("ArrayT", unpack_now(memory, str(layout), shape, out, options))


def unpack_now(
    memory: Any, layout: str, shape: Sequence[int], out: Any, options: _options.Options
) -> Any:
    source = describe("memory", memory)
    if not source.is_dense() and not options.get("in_place"):
        memory = dense_copy("memory", memory, None, [out])
        source = describe("memory", memory)
    shape = _options.read("shape", shape, list)

    def unpacked(array: Array) -> Array:
        return dataclasses.replace(array, shape=shape, strides=())

    job = Job(memory, None, options, out, unpacked)
    job.permutation.source_layout = layout
    job.permutation.result_shape()
    held = math.prod(source.shape)
    if layout == _BLOCKED_SCALES:
        needed = math.prod(packed_shape(layout, shape))
        # With fewer tiles than were packed, each would be taken from the wrong place.
        fits = held == needed
    else:
        needed = _extent(layout)[1]
        fits = held >= needed
    if not source.is_dense() or not fits:
        raise ValueError(
            f"memory: the layout needs {needed} contiguous elements, and it has {held}"
        )
    return job.run()
