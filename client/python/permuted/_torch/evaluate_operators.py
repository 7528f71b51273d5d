"""The operator permuted::evaluate. Its gradient comes from a replay in PyTorch's own operators.

`names` has those of the arrays and then those of the numbers, with commas between. `numbers`
has their values likewise, since a saved graph cannot hold a list of mixed kinds. In
evaluate_varying they are tensors on the host, as in move_varying.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from permuted._evaluate.derivatives import inputs_to_save
from permuted._evaluate.eager import Call, bound_call
from permuted._evaluate.replay import Tape, kind_of_number, replay, tape_of
from permuted._frameworks.torch import name_of
from permuted._recurring import table_of_calls
from permuted._torch.replaying import Operators


def kind_of(number: Any) -> str:
    """torch.compile shows a NumPy scalar as an array."""
    if isinstance(number, torch.SymInt | torch.SymFloat):
        return "integer" if isinstance(number, torch.SymInt) else "real"
    if isinstance(number, bool | int | float | complex):
        return kind_of_number(number)
    tensor = torch.as_tensor(number)
    if tensor.is_complex() or tensor.is_floating_point():
        return "complex" if tensor.is_complex() else "real"
    return "boolean" if tensor.dtype == torch.bool else "integer"


def _number_in(text: str) -> Any:
    if text in ("True", "False"):
        return text == "True"
    return (
        complex(text) if "j" in text else int(text) if text.lstrip("-").isdigit() else float(text)
    )


def _listed(numbers: str | list[Any]) -> list[Any]:
    if isinstance(numbers, str):
        return [_number_in(each) for each in numbers.split(",") if each]
    return numbers


def _by_name(names: str, arrays: Sequence[Any], numbers: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(names.split(","), [*arrays, *numbers], strict=True))


def _in_general(_: None, facts: tuple[str, Any], out: None, inputs: dict[str, Any]) -> Any:
    return Call(facts[0], inputs, out, facts[1]).run()


def _bind(_: None, facts: tuple[str, Any], out: None, inputs: dict[str, Any]) -> Any:
    return bound_call(facts[0], inputs, out, facts[1]) or _in_general


_CALLS = table_of_calls(_bind, _in_general)


def _run(expression: str, names: str, arrays: Any, numbers: Any, dtype: Any) -> Any:
    values = [each.item() if torch.is_tensor(each) else each for each in _listed(numbers)]
    return _CALLS.call(None, (expression, dtype), None, _by_name(names, arrays, values))


def device_among(arrays: Sequence[Any]) -> Any:
    """A host tensor with no axes goes with any device."""
    others = [each.device for each in arrays if each.device.type != "cpu"]
    return others[0] if others else arrays[0].device


def _fake(expression: str, names: str, arrays: Any, numbers: Any, dtype: Any) -> Any:
    shape = torch.broadcast_shapes(*[each.shape for each in arrays])
    return arrays[0].new_empty(shape, dtype=dtype, device=device_among(arrays))


@functools.lru_cache(maxsize=256)
def _tape_and_saved(
    expression: str, names: str, kinds: tuple[str, ...], dtype: str, wanted: tuple[str, ...]
) -> tuple[Tape, frozenset[str]]:
    tape = tape_of(expression, names, ",".join(kinds), dtype)
    named_kinds = dict(zip(names.split(","), kinds, strict=True))
    return tape, frozenset(inputs_to_save(tape, named_kinds, wanted))


def _keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    expression, ctx.names, arrays, numbers, dtype = inputs
    ctx.numbers = numbers = _listed(numbers)
    kinds = (*[name_of(each.dtype) for each in arrays], *[kind_of(each) for each in numbers])
    named = dict(zip(ctx.names.split(","), arrays, strict=False))
    wanted = tuple(name for name, x in named.items() if x.requires_grad)
    ctx.tape, saved = _tape_and_saved(expression, ctx.names, kinds, name_of(dtype), wanted)
    ctx.forms = [(x.shape, x.dtype, x.device) for x in arrays]
    ctx.save_for_backward(*[x if name in saved else None for name, x in named.items()])


def _saved_or_zeros(ctx: Any) -> list[Any]:
    """No gradient depends on the values of an input that was not saved."""
    return [
        torch.zeros((), dtype=dtype, device=device).requires_grad_(is_wanted).expand(shape)
        if x is None
        else x
        for x, is_wanted, (shape, dtype, device) in zip(
            ctx.saved_tensors, ctx.needs_input_grad[2], ctx.forms, strict=True
        )
    ]


def _gradients(tape: Tape, inputs: dict[str, Any], wanted: Sequence[Any], gradient: Any) -> Any:
    is_differentiated = torch.is_grad_enabled()
    with torch.enable_grad():
        result = replay(tape, inputs, Operators(gradient.device))
    if not result.requires_grad:
        return [None] * len(wanted)
    return torch.autograd.grad(
        result, wanted, gradient, create_graph=is_differentiated, allow_unused=True
    )


def _backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    needs = ctx.needs_input_grad[2]
    # Each input gets a node of its own, since one may be another, or depend on it.
    pairs = zip(_saved_or_zeros(ctx), needs, strict=True)
    arrays = [
        each.view_as(each) if torch.is_grad_enabled() else each.detach().requires_grad_(is_wanted)
        for each, is_wanted in pairs
    ]
    wanted = [each for each, is_wanted in zip(arrays, needs, strict=True) if is_wanted]
    found = iter(_gradients(ctx.tape, _by_name(ctx.names, arrays, ctx.numbers), wanted, gradient))
    of_numbers = [None] * len(ctx.numbers) if isinstance(ctx.needs_input_grad[3], list) else None
    return None, None, [next(found) if is_wanted else None for is_wanted in needs], of_numbers, None


def _define(name: str, numbers: str, *tags: Any) -> None:
    schema = f"(str expression, str names, Tensor[] arrays, {numbers} numbers, ScalarType dtype)"
    torch.library.define(name, f"{schema} -> Tensor", tags=(torch.Tag.pt2_compliant_tag, *tags))
    torch.library.impl(name, ("cpu", "cuda"), _run)
    torch.library.register_fake(name, _fake)
    torch.library.register_autograd(name, _backward, setup_context=_keep_inputs)


_define("permuted::evaluate", "str")
_define("permuted::evaluate_varying", "Tensor[]", torch.Tag.cudagraph_unsafe)
