"""`evaluate` on tensors that need a gradient, in eager mode. Each gradient takes one pass too.

An operator's call costs ten times as much, and its backward pass replays each step by itself.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from permuted._evaluate.derivatives import (
    NoTextError,
    derivatives,
    inputs_to_save,
    name_of_gradient,
    names_read,
)
from permuted._evaluate.inputs import is_number
from permuted._evaluate.replay import kind_of_number, sample_of, tape_of
from permuted._frameworks.torch import name_of, needs_operator
from permuted._options import name_of_dtype
from permuted._torch.gradients import strided


class _Derivative(NamedTuple):
    text: str
    names: list[str]  # Of the inputs that it reads.
    like: Any  # A meta tensor with the input's type and shape, dense in the order of its axes.


class _Backward(NamedTuple):
    evaluate: Callable[..., Any]
    arrays: list[str]
    saved: list[str]  # Those of them that a derivative reads.
    gradient: str  # The name of the result's gradient in the derivatives.
    derivatives: dict[str, _Derivative]

    def of(self, name: str, inputs: dict[str, Any]) -> Any:
        """Autograd sums it over the axes along which the input is broadcast, and then rounds."""
        if name not in self.derivatives:
            return None
        (text, names, like), gradient = self.derivatives[name], inputs[self.gradient]
        if text == self.gradient and gradient.dtype == like.dtype:
            return gradient
        read = {each: inputs[each] for each in names}
        if like.shape != gradient.shape:
            return self.evaluate(text, dtype=torch.promote_types(like.dtype, torch.float32), **read)
        if like.is_contiguous() or torch.is_grad_enabled() or needs_operator(gradient):
            return self.evaluate(text, dtype=like.dtype, **read)
        # In another order, autograd would copy it once more.
        out = gradient.new_empty_strided(like.shape, like.stride(), dtype=like.dtype)
        return self.evaluate(text, out=out, **read)


class _Eagerly(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *_: Any) -> Any:
        table, facts, inputs, ctx.way_back = call
        ctx.numbers = {name: x for name, x in inputs.items() if name not in ctx.way_back.arrays}
        ctx.save_for_backward(*[inputs[name] for name in ctx.way_back.saved])
        return table.call(None, facts, None, inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        way_back: _Backward = ctx.way_back
        inputs = dict(zip(way_back.saved, ctx.saved_tensors, strict=True))
        inputs |= ctx.numbers | {way_back.gradient: strided(gradient)}
        return None, *[way_back.of(name, inputs) for name in way_back.arrays]


# Function.apply only adds tests for torch.func, which the table has made already.
_apply = super(torch.autograd.Function, _Eagerly).apply


def _kind_of(x: Any) -> str:
    return kind_of_number(x) if is_number(x) else name_of(x.dtype)


def _derivative(text: str, kinds: dict[str, str], x: Any) -> _Derivative:
    names = names_read([text], kinds)
    try:
        sample_of(text, ",".join(names), ",".join(kinds[name] for name in names), "").result_shape()
    except ValueError as error:  # It is past a limit, such as that of 8 arrays.
        raise NoTextError from error
    return _Derivative(text, names, torch.empty_like(x, device="meta"))


def _backward_of(
    evaluate: Callable[..., Any], expression: str, dtype: Any, inputs: dict[str, Any]
) -> _Backward:
    kinds = {name: _kind_of(x) for name, x in inputs.items()}
    asked = "" if dtype is None else name_of_dtype(dtype)
    tape = tape_of(expression, ",".join(kinds), ",".join(kinds.values()), asked)
    arrays = [name for name, x in inputs.items() if not is_number(x)]
    wanted = [name for name in arrays if inputs[name].requires_grad]
    gradient = name_of_gradient(kinds)
    found = {
        name: _derivative(text, kinds | {gradient: tape[2]}, inputs[name])
        for name, text in derivatives(tape, kinds, wanted).items()
    }
    if not found:
        raise NoTextError
    saved = [name for name in inputs_to_save(tape, kinds, wanted) if name in arrays]
    return _Backward(evaluate, arrays, saved, gradient, found)


def bind(
    table: Any, evaluate: Callable[..., Any], facts: tuple[str, Any], inputs: dict[str, Any]
) -> Callable[..., Any] | None:
    """For a call with no `out`. Nothing if the operator must take it."""
    others = [x for x in inputs.values() if type(x) not in (bool, int, float)]
    if not all(torch.is_tensor(x) for x in others) or len({x.device for x in others}) > 1:
        return None
    try:
        way_back = _backward_of(evaluate, *facts, inputs)
    except NoTextError:
        return None
    return lambda _, facts, __, inputs: _apply(
        (table, facts, inputs, way_back), *[inputs[name] for name in way_back.arrays]
    )
