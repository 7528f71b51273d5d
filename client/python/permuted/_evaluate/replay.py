"""Replays an expression's tape in a framework's own operators, so that the framework can follow.

torch.compile traces all of this but `tape_of`, which it runs.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from permuted._evaluate.inputs import add_number
from permuted._native import Evaluation
from permuted._symbols import constant

# Its operation, type, operands, input, part, whether it saturates, and its literal.
Step = tuple[str, str, tuple[int, ...], str, int, bool, Any]
# The steps, those that are the result's parts, and the result's type.
Tape = tuple[tuple[Step, ...], tuple[int, ...], str]

_SAMPLES = {"boolean": True, "integer": 1, "real": 1.0, "complex": 1j}

_OPERATORS: dict[str, Callable[..., Any]] = {
    "Negate": operator.neg,
    "Add": operator.add,
    "Subtract": operator.sub,
    "Multiply": operator.mul,
    "Divide": operator.truediv,
    "Abs": operator.abs,
    "And": operator.and_,
    "Or": operator.or_,
    "Not": operator.invert,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Equal": operator.eq,
    "NotEqual": operator.ne,
}


class Operators(Protocol):
    """What Python has no operator for."""

    def number(self, value: Any, dtype: str, /) -> Any:
        """As an array with no axes."""

    def cast(self, x: Any, source: str, dtype: str, saturates: bool, /) -> Any:
        """As our kernels do. A comparison's result is boolean, whatever `source` says."""

    def apply(self, operation: str, dtype: str, operands: Sequence[Any], /) -> Any: ...

    def complex(self, real: Any, imaginary: Any, /) -> Any: ...


def kind_of_number(value: Any) -> str:
    if isinstance(value, bool):
        return "boolean"
    return (
        "integer" if isinstance(value, int) else "real" if isinstance(value, float) else "complex"
    )


def sample_of(expression: str, names: str, kinds: str, dtype: str) -> Evaluation:
    """The inputs' names and kinds have commas between. An array's kind is its type."""
    evaluation = Evaluation(expression, dtype)
    for name, kind in zip(names.split(","), kinds.split(","), strict=True):
        if kind in _SAMPLES:
            add_number(evaluation, name, _SAMPLES[kind])
        else:
            evaluation.add_array(name, kind, (), (), 0)
    return evaluation


@constant
def tape_of(expression: str, names: str, kinds: str, dtype: str) -> Tape:
    """It takes what sample_of does."""
    tape = sample_of(expression, names, kinds, dtype).replay()
    steps = tuple(
        (s.operation, s.dtype, tuple(s.operands), s.input, s.part, s.saturates, s.literal)
        for s in tape.steps
    )
    return steps, tuple(tape.results), tape.dtype


def _part_of(value: Any, part: int) -> Any:
    if isinstance(value, complex) or "complex" in str(getattr(value, "dtype", "")):
        return value.imag if part else value.real
    return value


def replay(tape: Tape, inputs: dict[str, Any], framework: Operators) -> Any:
    steps, results, _ = tape
    values: list[Any] = []
    for operation, dtype, places, name, part, saturates, literal in steps:
        operands = [values[place] for place in places]
        if operation == "Read":
            value = _part_of(inputs[name], part)
        elif operation == "Number":
            value = framework.number(_part_of(inputs[name], part) if name else literal, dtype)
        elif operation == "Cast":
            value = framework.cast(operands[0], steps[places[0]][1], dtype, saturates)
        else:
            value = framework.apply(operation, dtype, operands)
        values.append(value)
    parts = [values[place] for place in results]
    return parts[0] if len(parts) == 1 else framework.complex(*parts)


def by_python(operation: str, operands: Sequence[Any]) -> Any:
    """For the operations that every framework spells as Python does."""
    return _OPERATORS[operation](*operands)
