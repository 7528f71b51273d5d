"""What our permuting operators take, and the calls to them. move_operators.py defines them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from permuted import _packing
from permuted._orders import Order, Pattern
from permuted._symbols import is_recorded
from permuted._torch.numbers import held, varies


class Move(NamedTuple):
    """The arguments of permuted::move. It has axes, a pattern or one of the layouts."""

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


# Those of permuted::permute. Its scale or bias is a tensor of the source's shape, or a number.
PERMUTE_FIELDS = ("x", "axes", "dtype", "scale", "bias", "scale_number", "bias_number", "saturate")
# A tracer may follow these numbers, or those of these lists.
_NUMBERS = ("fill", "beta", "page_axis", "bits", "slots_per_page", "max_blocks")
LISTS = ("axes", "sizes", "pad_to", "unpacked_shape")


def _held_numbers(move: Move) -> list[tuple[str, Any]]:
    """Each number that is a tensor, or is in a list with one, after the name of its field."""
    pairs = [(name, getattr(move, name)) for name in _NUMBERS]
    pairs = [(name, value) for name, value in pairs if isinstance(value, torch.Tensor)]
    for name in LISTS:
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


def is_permute(arguments: Sequence[Any]) -> bool:
    return len(arguments) == len(PERMUTE_FIELDS)


def move_of(arguments: Sequence[Any], wanted: Sequence[str] = (*_NUMBERS, *LISTS)) -> Move:
    """From any operator's arguments. Only the wanted fields are read from a tensor."""
    if is_permute(arguments):
        return Move(**dict(zip(PERMUTE_FIELDS, arguments, strict=True)))
    move, rest = Move(*arguments[: len(Move._fields)]), arguments[len(Move._fields) :]
    read: dict[str, Any] = {}
    for i, field in enumerate(rest[0].split() if rest else ()):
        if field in wanted:
            number = (float if field in ("fill", "beta") else int)(rest[1][i].item())
            read[field] = [*read.get(field, ()), number] if field in LISTS else number
    return move._replace(**read)


def order_of(move: Move) -> Order:
    if not move.pattern:
        return move.axes
    return Pattern(move.pattern, tuple(zip(move.size_names.split(), move.sizes, strict=True)))


def source_shape(move: Move) -> list[int]:
    if not move.source_layout:
        return list(move.x.shape)
    return _packing.unpacked_shape(move.source_layout, move.unpacked_shape)


def moved_shape(move: Move) -> list[int]:
    """The source's, once it is padded and its pages are chosen."""
    shape = list(move.pad_to or source_shape(move))
    if move.pages is not None:
        shape[move.page_axis] = move.pages.shape[0]
    return shape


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


def is_beyond_operators() -> bool:
    """An operator's autograd formula serves neither forward mode nor torch.func."""
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    return bool(torch._C._are_functorch_transforms_active())


def factor_arguments(*given: Any, device: Any = "cpu") -> list[Any]:
    """An operator takes each factor as a tensor or None, and then each as a number or None.

    A number that changes becomes a float32 tensor on `device`, which should be the source's.
    """
    factors = [held(each, torch.float32, device) if varies(each) else each for each in given]
    tensors = [each if isinstance(each, torch.Tensor) else None for each in factors]
    numbers = [
        None if each is None or isinstance(each, torch.Tensor) else float(each) for each in factors
    ]
    return [*tensors, *numbers]


def permuted_densely(
    x: Any,
    axes: Sequence[int],
    dtype: Any,
    scale: Any = None,
    bias: Any = None,
    saturate: bool = True,
) -> Any:
    if is_beyond_operators():
        if dtype == x.dtype and scale is None and bias is None:
            return x.permute(axes).clone(memory_format=torch.contiguous_format)
        # Once compiled, vmap runs the operator in a loop, and torch.func.grad refuses it itself.
        if torch.autograd.forward_ad._current_level >= 0 or not torch.compiler.is_compiling():
            raise TypeError("forward mode and torch.func take no cast, scale or bias")
    return torch.ops.permuted.permute(x, axes, dtype, *factor_arguments(scale, bias), saturate)
