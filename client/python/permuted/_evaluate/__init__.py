"""Arithmetic over views of any layouts, in one pass."""

from typing import Any

from permuted._evaluate import eager
from permuted._evaluate.inputs import check_expression, with_plain_numbers
from permuted._frameworks import is_instance, needs_operator
from permuted._recurring import table_of_calls
from permuted._symbols import is_compiling


def _needs_xla(x: Any) -> bool:
    """A sharded array stays on its devices."""
    if not is_instance(x, "jax", "Array"):
        return False
    return is_instance(x, "jax.core", "Tracer") or len(x.sharding.device_set) > 1


def _run(expression: str, inputs: dict[str, Any], out: Any, dtype: Any) -> Any:
    check_expression(expression)
    if needs_operator(out, *inputs.values()):
        import permuted._torch.evaluation as for_torch

        return for_torch.evaluate(expression, inputs, out, dtype)
    if any(_needs_xla(each) for each in inputs.values()):
        import permuted._evaluate.for_jax as for_jax

        return for_jax.evaluate(expression, inputs, out, dtype)
    return eager.Call(expression, inputs, out, dtype).run()


def _in_general(_: None, facts: tuple[str, Any], out: Any, inputs: dict[str, Any]) -> Any:
    return _run(facts[0], with_plain_numbers(inputs), out, facts[1])


def _bind(_: None, facts: tuple[str, Any], out: Any, inputs: dict[str, Any]) -> Any:
    check_expression(facts[0])
    if needs_operator(out, *inputs.values()):
        import permuted._torch.evaluate_gradients as gradients

        return (out is None and gradients.bind(_CALLS, evaluate, facts, inputs)) or _in_general
    return eager.bound_call(facts[0], inputs, out, facts[1]) or _in_general


_CALLS = table_of_calls(_bind, _in_general)


def evaluate(expression: str, /, *, out: Any = None, dtype: Any = None, **inputs: Any) -> Any:
    """Works out an expression over arrays of any layouts, in one pass.

        y = permuted.evaluate("a + b", a=x, b=residual.transpose(1, 2))

    The text reads as Python does. It has `+ - * /`, comparisons, `& | ~`, numbers, `inf`, `nan`,
    `where`, `fma`, `abs`, `minimum`, `maximum`, `conj`, `sqrt`, `rsqrt`, `exp`, `log`, `tanh` and
    `erf`. A type's name, such as `bfloat16`, is a function that rounds to it.

    Each other keyword is a number, or one of up to 8 arrays, which broadcast as in NumPy. The
    result has their promoted type, or `dtype`. It is fresh and in C order, unless `out` is given.
    """
    if is_compiling():
        import permuted._torch.compiling  # noqa: F401 (it tells torch.compile how to read the text)

        return _run(expression, inputs, out, dtype)
    return _CALLS.call(None, (expression, dtype), out, inputs)
