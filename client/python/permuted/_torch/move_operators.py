"""The operators permuted::move, move_into and move_in_place, for padding, pages, layouts and bits.

Unlike permuted::permute, they take a whole request, since none of these is a view.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from permuted import _options, _packing, _patterns
from permuted._arrays import HOST, native_dtype
from permuted._execute import Job
from permuted._frameworks.torch import name_of
from permuted._native import Permutation
from permuted._orders import Order, Pattern, steps_for

# Those that follow the source.
_ARGUMENTS = (
    "int[] axes, str pattern, str size_names, SymInt[] sizes, SymInt[] pad_to, "
    "float fill, Tensor? pages, int page_axis, str source_layout, SymInt[] unpacked_shape, "
    "str destination_layout, ScalarType dtype, Tensor? scale, Tensor? bias, float? scale_number, "
    "float? bias_number, bool saturate, int bits, float scale_imaginary, float beta, "
    "float beta_imaginary, int slots_per_page, int? max_blocks"
)


class Move(NamedTuple):
    """The operators' arguments. It has axes, a pattern or one of the layouts."""

    x: Any
    axes: Sequence[int] = ()
    pattern: str = ""
    size_names: str = ""  # With spaces between them.
    sizes: Sequence[int] = ()
    pad_to: Sequence[int] = ()
    fill: float = 0.0
    pages: Any = None
    page_axis: int = 0
    source_layout: str = ""
    unpacked_shape: Sequence[int] = ()
    destination_layout: str = ""
    dtype: Any = None
    scale: Any = None
    bias: Any = None
    scale_number: float | None = None
    bias_number: float | None = None
    saturate: bool = True
    bits: int = 0
    scale_imaginary: float = 0.0
    beta: float = 0.0
    beta_imaginary: float = 0.0
    slots_per_page: int = 0
    max_blocks: int | None = None


def _order_of(move: Move) -> Order:
    if not move.pattern:
        return move.axes
    return Pattern(move.pattern, tuple(zip(move.size_names.split(), move.sizes, strict=True)))


def _run(move: Move, out: Any = None, out_pages: Any = None, in_place: bool = False) -> Any:
    options = _options.Options(
        scale=move.scale_number if move.scale is None else move.scale,
        bias=move.bias_number if move.bias is None else move.bias,
        saturate=move.saturate,
        pad_to=move.pad_to,
        fill=move.fill,
        pages=move.pages,
        out_pages=out_pages,
        page_axis=move.page_axis,
        in_place=in_place,
        bits=move.bits,
        beta=complex(move.beta, move.beta_imaginary),
        slots_per_page=move.slots_per_page,
    )
    if move.scale_imaginary:
        options["scale"] = complex(options["scale"], move.scale_imaginary)
    if move.max_blocks is not None:
        options["max_blocks"] = move.max_blocks
    if move.dtype != move.x.dtype:
        options["dtype"] = move.dtype
    if move.source_layout:
        return _packing.unpack_now(move.x, move.source_layout, move.unpacked_shape, out, options)
    if move.destination_layout:
        return _packing.pack_now(move.x, move.destination_layout, out, options)
    return Job(move.x, _order_of(move), options, out).run()


def _source_shape(move: Move) -> list[int]:
    if not move.source_layout:
        return list(move.x.shape)
    return _packing.unpacked_shape(move.source_layout, move.unpacked_shape)


def _moved_shape(move: Move) -> list[int]:
    """The source's, once it is padded and its pages are chosen."""
    shape = list(move.pad_to or _source_shape(move))
    if move.pages is not None:
        shape[move.page_axis] = move.pages.shape[0]
    return shape


def _shape_of_nibbles(move: Move) -> list[int]:
    """The library judges the options on a stand-in, since extents may be symbols."""
    stand_in = Permutation(native_dtype(name_of(move.x.dtype)), [1] * min(move.x.ndim, 1), ())
    stand_in.axes = range(len(stand_in.shape))
    stand_in.destination_dtype = native_dtype(name_of(move.dtype))
    _options.apply({"bits": move.bits, "pad_to": [1] * len(move.pad_to)}, stand_in, HOST)
    stand_in.check()
    held = 2 * move.x.dtype.itemsize
    *outer, last = steps_for([*move.x.shape[:-1], move.x.shape[-1] * held], _order_of(move)).result
    if last % held != 0:
        raise ValueError(
            f"bits: the result's last axis has {last} values, but must fill elements of {held}"
        )
    return [*outer, last // held]


def _fake(*arguments: Any) -> Any:
    move = Move(*arguments)
    shape = _moved_shape(move)
    if move.destination_layout:
        shape = _packing.packed_shape(move.destination_layout, shape)
    elif move.bits:
        shape = _shape_of_nibbles(move)
    elif not move.source_layout:
        shape = steps_for(shape, _order_of(move)).result
    return move.x.new_empty(shape, dtype=move.dtype)


def _keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    move = Move(*inputs)
    ctx.shape, ctx.dtype = move.x.shape, move.x.dtype
    ctx.source_shape, ctx.moved_shape = _source_shape(move), _moved_shape(move)
    ctx.move = move._replace(x=None, pages=None, scale=None, bias=None)
    ctx.save_for_backward(move.pages, move.scale)


def _unmoved(gradient: Any, move: Move, shape: Sequence[int]) -> Any:
    """From the order of the result back to `shape`."""
    if move.destination_layout:
        back = Move(gradient.contiguous(), dtype=gradient.dtype, unpacked_shape=shape)
        return torch.ops.permuted.move(*back._replace(source_layout=move.destination_layout))
    if move.source_layout:
        return gradient
    steps: _patterns.Steps = steps_for(shape, _order_of(move))
    inverse = sorted(range(len(steps.axes)), key=steps.axes.__getitem__)
    split = gradient.reshape([steps.expanded[axis] for axis in steps.axes])
    back = torch.ops.permuted.permute(split, inverse, split.dtype, None, None, None, None, True)
    return back.sum_to_size(steps.split).reshape(shape)


def _scattered(gradient: Any, pages: Any, axis: int, extent: int) -> Any:
    """Skipped pages go to a spare one."""
    shape = list(gradient.shape)
    shape[axis] = extent + 1
    places = torch.where((pages >= 0) & (pages < extent), pages, extent)
    return gradient.new_zeros(shape).index_add(axis, places, gradient).narrow(axis, 0, extent)


def _summed_into_memory(gradient: Any, move: Move, shape: Sequence[int]) -> Any:
    """A source's layout may read an element more than once."""
    offsets = torch.arange(_patterns.product(shape), device=gradient.device)
    unpacking = Move(offsets, source_layout=move.source_layout, unpacked_shape=move.unpacked_shape)
    read = torch.ops.permuted.move(*unpacking._replace(dtype=offsets.dtype))
    memory = gradient.new_zeros(offsets.shape)
    return memory.index_add(0, read.flatten(), gradient.flatten()).view(shape)


def _backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    pages, scale = ctx.saved_tensors
    move: Move = ctx.move
    if scale is not None or move.scale_number is not None:
        wide = torch.promote_types(ctx.dtype, torch.float32)
        ones = gradient.new_ones(ctx.shape if move.source_layout else (), dtype=wide)
        scales = move._replace(x=ones.expand(ctx.shape), pages=pages, scale=scale, dtype=wide)
        gradient = gradient.to(wide) * torch.ops.permuted.move(*scales._replace(bias_number=None))
    back = _unmoved(gradient.to(ctx.dtype), move, ctx.moved_shape)
    if pages is not None:
        back = _scattered(back, pages, move.page_axis, ctx.source_shape[move.page_axis])
    back = back[tuple(slice(extent) for extent in ctx.source_shape)]
    if move.source_layout:
        back = _summed_into_memory(back, move, ctx.shape)
    return back, *[None] * (len(move) - 1)


def _move_into(out: Any, out_pages: Any, *arguments: Any) -> None:
    _run(Move(*arguments), out, out_pages)


def _move_in_place(*arguments: Any) -> None:
    _run(Move(*arguments), in_place=True)


_TAG = torch.Tag.pt2_compliant_tag
torch.library.define("permuted::move", f"(Tensor x, {_ARGUMENTS}) -> Tensor", tags=_TAG)
torch.library.impl("permuted::move", ("cpu", "cuda"), lambda *arguments: _run(Move(*arguments)))
torch.library.register_fake("permuted::move", _fake)
torch.library.register_autograd("permuted::move", _backward, setup_context=_keep_inputs)

torch.library.define(
    "permuted::move_into",
    f"(Tensor(a!) out, Tensor? out_pages, Tensor x, {_ARGUMENTS}) -> ()",
    tags=_TAG,
)
torch.library.impl("permuted::move_into", ("cpu", "cuda"), _move_into)
torch.library.register_fake("permuted::move_into", lambda *_: None)

torch.library.define("permuted::move_in_place", f"(Tensor(a!) x, {_ARGUMENTS}) -> ()", tags=_TAG)
torch.library.impl("permuted::move_in_place", ("cpu", "cuda"), _move_in_place)
torch.library.register_fake("permuted::move_in_place", lambda *_: None)
