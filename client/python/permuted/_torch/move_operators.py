"""The operators permuted::move and its kin, for padding, pages, layouts and bits.

Unlike permuted::permute, they take a whole request, since none of these is a view. move gives a
fresh result, move_into and move_in_place write, and move_onto gives what move_into would leave.

Each has a second form, such as move_varying, which takes some numbers of the request in a tensor on
the host, so that one graph serves all their values. A CUDA graph would keep the first values. A tag
warns Inductor of that, and a tag holds for a whole operator.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from permuted import _options, _packing, _patterns
from permuted._arrays import HOST, native_dtype
from permuted._execute import Job
from permuted._frameworks.torch import name_of
from permuted._native import Permutation
from permuted._orders import Order, Pattern, steps_for
from permuted._symbols import is_recorded
from permuted._torch import offloading
from permuted._torch.numbers import held
from permuted._torch.permute_operator import permuted_densely, refuse_forward_mode

# Those that follow the source.
_ARGUMENTS = (
    "int[] axes, str pattern, str size_names, SymInt[] sizes, SymInt[] pad_to, "
    "float fill, Tensor? pages, int page_axis, str source_layout, SymInt[] unpacked_shape, "
    "str destination_layout, ScalarType dtype, Tensor? scale, Tensor? bias, float? scale_number, "
    "float? bias_number, bool saturate, int bits, float scale_imaginary, float beta, "
    "float beta_imaginary, int slots_per_page, int? max_blocks, bool truncate=False"
)


class Move(NamedTuple):
    """The operators' arguments. It has axes, a pattern or one of the layouts."""

    x: Any
    axes: Sequence[int] = ()
    pattern: str = ""
    size_names: str = ""  # With spaces between them.
    sizes: Sequence[int] = ()
    pad_to: Sequence[int] = ()
    fill: Any = 0.0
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
    beta: Any = 0.0
    beta_imaginary: float = 0.0
    slots_per_page: int = 0
    max_blocks: int | None = None
    truncate: bool = False


# A tracer may follow these numbers, or those of these lists.
_NUMBERS = ("fill", "beta", "page_axis", "bits", "slots_per_page", "max_blocks")
_LISTS = ("axes", "sizes", "pad_to", "unpacked_shape")


def _held_numbers(move: Move) -> list[tuple[str, Any]]:
    """Each number that is a tensor, or is in a list with one, after the name of its field."""
    pairs = [(name, getattr(move, name)) for name in _NUMBERS]
    pairs = [(name, value) for name, value in pairs if isinstance(value, torch.Tensor)]
    for name in _LISTS:
        if any(is_recorded(each) for each in getattr(move, name)):
            pairs += [(name, each) for each in getattr(move, name)]
    return pairs


def call(name: str, move: Move, *written: Any) -> Any:
    """Calls this operator, or its varying form if some numbers are tensors on the host."""
    pairs = _held_numbers(move)
    if not pairs:
        return getattr(torch.ops.permuted, name)(*written, *move)
    blanks = Move(None)
    blank = move._replace(**{field: getattr(blanks, field) for field, _ in pairs})
    fields = " ".join([field for field, _ in pairs])
    numbers = torch.stack([held(value, torch.float64, "cpu") for _, value in pairs])
    return getattr(torch.ops.permuted, f"{name}_varying")(*written, *blank, fields, numbers)


def _move_of(arguments: Sequence[Any], wanted: Sequence[str] = (*_NUMBERS, *_LISTS)) -> Move:
    """From any operator's arguments. Only the wanted fields are read from a tensor."""
    move, rest = Move(*arguments[: len(Move._fields)]), arguments[len(Move._fields) :]
    read: dict[str, Any] = {}
    for i, field in enumerate(rest[0].split() if rest else ()):
        if field in wanted:
            number = (float if field in ("fill", "beta") else int)(rest[1][i].item())
            read[field] = [*read.get(field, ()), number] if field in _LISTS else number
    return move._replace(**read)


def _order_of(move: Move) -> Order:
    if not move.pattern:
        return move.axes
    return Pattern(move.pattern, tuple(zip(move.size_names.split(), move.sizes, strict=True)))


def _run(move: Move, out: Any = None, out_pages: Any = None, in_place: bool = False) -> Any:
    refuse_forward_mode("permuted::move")
    options = _options.Options(
        scale=move.scale_number if move.scale is None else move.scale,
        bias=move.bias_number if move.bias is None else move.bias,
        saturate=move.saturate,
        truncate=move.truncate,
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
    if move.dtype != move.x.dtype or (out is not None and out.dtype != move.dtype):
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
    refuse_forward_mode("permuted::move")
    move = _move_of(arguments, _LISTS)
    shape = _moved_shape(move)
    if move.destination_layout:
        shape = _packing.packed_shape(move.destination_layout, shape)
    elif move.bits:
        shape = _shape_of_nibbles(move)
    elif not move.source_layout:
        shape = steps_for(shape, _order_of(move)).result
    return move.x.new_empty(shape, dtype=move.dtype)


def needs_gradient(*arrays: Any) -> bool:
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in arrays)


def check_differentiable(move: Move, is_wanted: Callable[..., bool] = needs_gradient) -> None:
    if move.scale_imaginary and is_wanted(move.x):
        raise TypeError("scale: a complex one cannot be differentiated; detach the tensor")
    if is_wanted(move.x) and move.bits:
        raise TypeError("bits: nibbles cannot be differentiated; detach the tensor")
    if is_wanted(move.scale) or is_wanted(move.bias):
        raise TypeError(
            "a scale or bias cannot be differentiated beside padding, pages or a layout"
        )


def _keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    move = _move_of(inputs, (*_LISTS, "page_axis", "bits"))
    # A graph that was traced with no gradient may be run with one.
    check_differentiable(move, lambda x: x is not None and x.requires_grad)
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
    pages = pages.long()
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
    return back, *[None] * (len(ctx.needs_input_grad) - 1)


def _refuse_gradient(name: str, *arrays: Any) -> None:
    """Our calls avoid these operators then, but a graph may have been traced with no gradient."""
    if needs_gradient(*arrays):
        raise TypeError(
            f"permuted::{name} cannot be differentiated; detach its tensors, or use torch.no_grad()"
        )


def _move(*arguments: Any) -> Any:
    return _run(_move_of(arguments))


def _move_into(out: Any, out_pages: Any, *arguments: Any) -> None:
    move = _move_of(arguments)
    _refuse_gradient("move_into", out, move.x, move.scale, move.bias)
    read = (move.x, move.pages, move.scale, move.bias, out_pages)
    with offloading.within_reach(out, *read) as (written, x, pages, scale, bias, indices):
        _run(move._replace(x=x, pages=pages, scale=scale, bias=bias), written, indices)


def _move_onto(out: Any, *arguments: Any) -> Any:
    result = Job(out, range(out.ndim), {}).run()
    with torch.no_grad():
        _move_into(result, *arguments)
    return result


def _no_backward(ctx: Any, gradient: Any) -> None:
    raise TypeError("permuted::move_onto cannot be differentiated; detach its tensors")


def _move_in_place(*arguments: Any) -> None:
    move = _move_of(arguments)
    _refuse_gradient("move_in_place", move.x, move.scale, move.bias)
    _run(move, in_place=True)


def _resolved(value: Any) -> Any:
    """Not by resolve_conj(): that is a clone, which Inductor takes for needless and removes."""
    if not (isinstance(value, torch.Tensor) and (value.is_conj() or value.is_neg())):
        return value
    return permuted_densely(value, list(range(value.ndim)), value.dtype)


def _write_through_stage(name: str, written: Any, *others: Any) -> None:
    """For a view such as `z.conj()`. PyTorch would lose its flag, or refuse the operator."""
    stage = _resolved(written)
    operator = getattr(torch.ops.permuted, name.removeprefix("permuted::"))
    operator(stage, *[_resolved(each) for each in others])
    if stage is not written:
        written.copy_(stage)


def _register_move(name: str) -> None:
    torch.library.register_fake(name, _fake)
    torch.library.register_autograd(name, _backward, setup_context=_keep_inputs)


def _register_onto(name: str) -> None:
    torch.library.register_fake(name, lambda out, *_: out.new_empty(out.shape))
    torch.library.register_autograd(name, _no_backward)


def _register_write(name: str) -> None:
    torch.library.register_fake(name, lambda *_: None)
    for key in ("Conjugate", "Negative"):
        torch.library.impl(name, key, functools.partial(_write_through_stage, name))


def _define(name: str, first: str, result: str, real: Any, register: Callable[[str], None]) -> None:
    """Both forms. `fields` names the field of each of the numbers, with spaces between."""
    for full_name, last, tags in (
        (f"permuted::{name}", "", ()),
        (
            f"permuted::{name}_varying",
            ', str fields="", Tensor? numbers=None',
            (torch.Tag.cudagraph_unsafe,),
        ),
    ):
        schema = f"({first}, {_ARGUMENTS}{last}) -> {result}"
        torch.library.define(full_name, schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
        torch.library.impl(full_name, ("cpu", "cuda"), real)
        register(full_name)


_define("move", "Tensor x", "Tensor", _move, _register_move)
_define(
    "move_into", "Tensor(a!) out, Tensor? out_pages, Tensor x", "()", _move_into, _register_write
)
_define(
    "move_onto", "Tensor out, Tensor? out_pages, Tensor x", "Tensor", _move_onto, _register_onto
)
_define("move_in_place", "Tensor(a!) x", "()", _move_in_place, _register_write)
