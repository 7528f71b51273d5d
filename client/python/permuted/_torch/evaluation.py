"""From a call of `evaluate` to our operator, or to a replay in PyTorch's own."""

from typing import Any

import torch

from permuted import _patterns
from permuted._evaluate.inputs import is_number, result_type
from permuted._evaluate.replay import replay, tape_of
from permuted._symbols import is_jit_tracing
from permuted._torch import compiling, moves, subclasses  # noqa: F401 (compiling acts on import)
from permuted._torch.evaluate_operators import device_among, kind_of
from permuted._torch.numbers import varies
from permuted._torch.options import name_of
from permuted._torch.replaying import Operators

_HOLDERS = {
    "boolean": torch.bool,
    "integer": torch.int64,
    "real": torch.float64,
    "complex": torch.complex128,
}


def _as_number(name: str, value: Any) -> Any:
    if varies(value) or isinstance(value, bool | int | float | complex):
        return value
    if not is_number(value):
        raise TypeError(f"{name}: beside a tensor that is traced, it must be a tensor or a number")
    return value.item() if hasattr(value, "item") else float(value)


def _needs_replay(arrays: list[Any]) -> bool:
    if moves.is_beyond_operators() or is_jit_tracing():
        return True
    if any(subclasses.is_wrapper(each) for each in arrays):
        return True
    # Autograd passes such a gradient under is_grads_batched.
    is_batched = torch._C._functorch.is_legacy_batchedtensor
    return not torch.compiler.is_compiling() and any(is_batched(each) for each in arrays)


def _beside_wrapper(arrays: dict[str, Any]) -> dict[str, Any]:
    wrappers = [each for each in arrays.values() if subclasses.is_wrapper(each)]
    if not wrappers:
        return arrays
    return {name: subclasses.beside(wrappers[0], each) for name, each in arrays.items()}


def _by_operator(expression: str, names: str, arrays: list[Any], numbers: Any, dtype: Any) -> Any:
    if not any(varies(each) for each in numbers):
        text = ",".join([f"{each}" for each in numbers])
        return torch.ops.permuted.evaluate(expression, names, arrays, text, dtype)
    holders = [Operators("cpu").number(each, name_of(_HOLDERS[kind_of(each)])) for each in numbers]
    return torch.ops.permuted.evaluate_varying(expression, names, arrays, holders, dtype)


def evaluate(expression: str, inputs: dict[str, Any], out: Any, dtype: Any) -> Any:
    if out is not None and not isinstance(out, torch.Tensor):
        raise TypeError("out: beside a tensor that is traced, it must be a tensor")
    arrays = {name: x for name, x in inputs.items() if isinstance(x, torch.Tensor)}
    numbers = {name: _as_number(name, x) for name, x in inputs.items() if name not in arrays}
    names = ",".join([*arrays, *numbers])
    kinds = [name_of(x.dtype) for x in arrays.values()] + [kind_of(x) for x in numbers.values()]
    asked = result_type(
        name_of(dtype) if isinstance(dtype, torch.dtype) else dtype,
        None if out is None else name_of(out.dtype),
    )
    tape = tape_of(expression, names, ",".join(kinds), asked)
    tensors = list(arrays.values())
    if _needs_replay(tensors):
        framework = Operators(device_among(tensors))
        result = replay(tape, {**_beside_wrapper(arrays), **numbers}, framework)
        result = result.clone(memory_format=torch.contiguous_format)
    else:
        # Autograd keeps the inputs, and `out` may be one of them.
        if out is not None and moves.needs_gradient(*tensors):
            tensors = [each.clone() for each in tensors]
        result = _by_operator(
            expression, names, tensors, [*numbers.values()], getattr(torch, tape[2])
        )
    if out is None:
        return result
    _patterns.check_broadcast("the result", result.shape, out.shape)
    return out.copy_(subclasses.beside(out, result))
