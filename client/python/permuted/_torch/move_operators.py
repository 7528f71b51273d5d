"""The operators that permute. They differ in their schemas, and share all else.

permuted::permute takes axes, since patterns become views around it, which PyTorch can trace. The
others take a whole request, for padding, pages, layouts and bits. move gives a fresh result,
move_into and move_in_place write, and move_onto gives what move_into would leave.

Those have a second form, such as move_varying, which takes some numbers of the request in a tensor
on the host, so that one graph serves all their values. A CUDA graph would keep the first values. A
tag warns Inductor of that, and a tag holds for a whole operator.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from permuted import _options, _packing
from permuted._arrays import HOST, native_dtype
from permuted._execute import Job
from permuted._frameworks.torch import name_of
from permuted._job_calls import JobCalls
from permuted._native import Permutation
from permuted._orders import steps_for
from permuted._torch import gradients, moves
from permuted._torch.moves import Move, order_of

_PERMUTE_SCHEMA = (
    "(Tensor x, int[] axes, ScalarType dtype, Tensor? scale, Tensor? bias, float? scale_number, "
    "float? bias_number, bool saturate) -> Tensor"
)
_OUT = "out, Tensor? out_pages, Tensor x"
# Those that follow the source, in the others.
_ARGUMENTS = (
    "int[] axes, str pattern, str size_names, SymInt[] sizes, SymInt[] pad_to, "
    "float fill, Tensor? pages, int page_axis, str source_layout, SymInt[] unpacked_shape, "
    "str destination_layout, ScalarType dtype, Tensor? scale, Tensor? bias, float? scale_number, "
    "float? bias_number, bool saturate, int bits, float scale_imaginary, float beta, "
    "float beta_imaginary, int slots_per_page, int? max_blocks, bool truncate=False"
)


def _read(arguments: Sequence[Any], *wanted: Sequence[str]) -> Move:
    """Our calls avoid the operators in forward mode, but a saved graph holds them already."""
    if torch.autograd.forward_ad._current_level >= 0:
        name = "permuted::permute" if moves.is_permute(arguments) else "permuted::move"
        raise RuntimeError(f"{name} has no forward derivative; trace the model in forward mode")
    return moves.move_of(arguments, *wanted)


_ORDER_FIELDS = (
    "axes",
    "pattern",
    "size_names",
    "sizes",
    "source_layout",
    "unpacked_shape",
    "destination_layout",
)


def _job_of(x: Any, order: Sequence[Any], out: Any, options: Any) -> Job:
    move = Move(x, **dict(zip(_ORDER_FIELDS, order, strict=True)))
    if move.source_layout:
        return _packing.unpacking(x, (move.source_layout, move.unpacked_shape), out, options)
    if move.destination_layout:
        return _packing.packing(x, move.destination_layout, out, options)
    return Job(x, order_of(move), options, out)


# Inside an operator, a call must run even if a tracer is still on.
_CALLS = JobCalls(_job_of, lambda *arguments: _job_of(*arguments).run())
_order_in = operator.attrgetter(*_ORDER_FIELDS)


def _run(move: Move, out: Any = None, out_pages: Any = None, in_place: bool = False) -> Any:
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
    return _CALLS.run(move.x, _order_in(move), out, options)


def _shape_of_nibbles(move: Move) -> list[int]:
    """The library judges the options on a stand-in, since extents may be symbols."""
    stand_in = Permutation(native_dtype(name_of(move.x.dtype)), [1] * min(move.x.ndim, 1), ())
    stand_in.axes = range(len(stand_in.shape))
    stand_in.destination_dtype = native_dtype(name_of(move.dtype))
    _options.apply({"bits": move.bits, "pad_to": [1] * len(move.pad_to)}, stand_in, HOST)
    stand_in.check()
    held = 2 * move.x.dtype.itemsize
    *outer, last = steps_for([*move.x.shape[:-1], move.x.shape[-1] * held], order_of(move)).result
    if last % held != 0:
        raise ValueError(
            f"bits: the result's last axis has {last} values, but must fill elements of {held}"
        )
    return [*outer, last // held]


def _fake(*arguments: Any) -> Any:
    move = _read(arguments, moves.LISTS)
    shape = moves.moved_shape(move)
    if move.destination_layout:
        shape = _packing.packed_shape(move.destination_layout, shape)
    elif move.bits:
        shape = _shape_of_nibbles(move)
    elif not move.source_layout:
        shape = steps_for(shape, order_of(move)).result
    return move.x.new_empty(shape, dtype=move.dtype)


def _refuse_gradient(name: str, *arrays: Any) -> None:
    """Our calls avoid these operators then, but a graph may have been traced with no gradient."""
    if moves.needs_gradient(*arrays):
        raise TypeError(
            f"permuted::{name} cannot be differentiated; detach its tensors, or use torch.no_grad()"
        )


def _move(*arguments: Any) -> Any:
    return _run(_read(arguments))


def _move_into(out: Any, out_pages: Any, *arguments: Any) -> None:
    move = _read(arguments)
    _refuse_gradient("move_into", out, move.x, move.scale, move.bias)
    _run(move, out, out_pages)


def _move_onto(out: Any, *arguments: Any) -> Any:
    result = Job(out, range(out.ndim), {}).run()
    with torch.no_grad():
        _move_into(result, *arguments)
    return result


def _no_backward(ctx: Any, gradient: Any) -> None:
    raise TypeError("permuted::move_onto cannot be differentiated; detach its tensors")


def _move_in_place(*arguments: Any) -> None:
    move = _read(arguments)
    _refuse_gradient("move_in_place", move.x, move.scale, move.bias)
    _run(move, in_place=True)
    # It was written through a view, and one that is made in here has a version of its own.
    torch.autograd.graph.increment_version(move.x)


def _resolved(value: Any) -> Any:
    """Not by resolve_conj(): that is a clone, which Inductor takes for needless and removes."""
    if not (isinstance(value, torch.Tensor) and (value.is_conj() or value.is_neg())):
        return value
    return moves.permuted_densely(value, list(range(value.ndim)), value.dtype)


def _write_through_stage(name: str, written: Any, *others: Any) -> None:
    """For a view such as `z.conj()`. PyTorch would lose its flag, or refuse the operator."""
    stage = _resolved(written)
    write = getattr(torch.ops.permuted, name.removeprefix("permuted::"))
    write(stage, *[_resolved(each) for each in others])
    if stage is not written:
        written.copy_(stage)


def _register_move(name: str) -> None:
    torch.library.register_fake(name, _fake)
    torch.library.register_autograd(name, gradients.backward, setup_context=gradients.keep_inputs)


def _register_onto(name: str) -> None:
    torch.library.register_fake(name, lambda out, *_: out.new_empty(out.shape))
    torch.library.register_autograd(name, _no_backward)


def _register_write(name: str) -> None:
    torch.library.register_fake(name, lambda *_: None)
    for key in ("Conjugate", "Negative"):
        torch.library.impl(name, key, functools.partial(_write_through_stage, name))


def _define(name: str, schema: str, real: Any, register: Callable[[str], None], *tags: Any) -> None:
    name = f"permuted::{name}"
    torch.library.define(name, schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    torch.library.impl(name, ("cpu", "cuda"), real)
    register(name)


def _define_both(name: str, first: str, result: str, real: Any, register: Any) -> None:
    """`fields` names the field of each of the numbers, with spaces between."""
    _define(name, f"({first}, {_ARGUMENTS}) -> {result}", real, register)
    varying = f'({first}, {_ARGUMENTS}, str fields="", Tensor? numbers=None) -> {result}'
    _define(f"{name}_varying", varying, real, register, torch.Tag.cudagraph_unsafe)


_define("permute", _PERMUTE_SCHEMA, _move, _register_move)
_define_both("move", "Tensor x", "Tensor", _move, _register_move)
_define_both("move_into", f"Tensor(a!) {_OUT}", "()", _move_into, _register_write)
_define_both("move_onto", f"Tensor {_OUT}", "Tensor", _move_onto, _register_onto)
_define_both("move_in_place", "Tensor(a!) x", "()", _move_in_place, _register_write)
