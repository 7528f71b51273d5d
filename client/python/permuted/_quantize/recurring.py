"""Quantises with little work on the host, if the same call has been checked and made before."""

from typing import Any, NamedTuple

from permuted._arrays import HOST
from permuted._clients import client_for
from permuted._frameworks import describe, framework_of
from permuted._native import PART_NAMES
from permuted._quantize import eager
from permuted._quantize.eager import dequantize
from permuted._quantize.plans import Plan
from permuted._quantize.quantized import Quantized, Recipe

__all__ = ["dequantize", "quantize"]

_MAX_CALLS = 1024
# The value of an array would be in no signature.
_PLAIN_GIVENS = (type(None), int, float)


class _Call(NamedTuple):
    plan: Plan
    dtype: str
    device: int
    facts: dict[str, Any]  # Of each part, as its framework reads them.


_calls: dict[Any, _Call] = {}


def _repeat(call: _Call, framework: Any, x: Any, pointer: int, stream: int) -> Any:
    """Returns the parts, or None if the framework made others than the first time."""
    parts, pointers = {}, {"values": pointer}
    for name, part in call.plan.parts.items():
        parts[name] = framework.empty_strided(x, part)
        seen = framework.read(parts[name])
        if seen is None or seen[2] != call.facts[name]:
            return None
        pointers[name] = seen[0]
    client = None if call.device == HOST else client_for(call.device)
    call.plan.quantization.run(False, client, [pointers.get(n, 0) for n in PART_NAMES], stream)
    return parts


def quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None) -> Quantized:
    framework: Any = framework_of(x)
    is_plain = out is None and type(x) in getattr(framework, "PLAIN_TYPES", ())
    has_numbers = type(scale) in _PLAIN_GIVENS and type(maximum) in _PLAIN_GIVENS
    if (seen := framework.read(x) if is_plain and has_numbers else None) is None:
        return eager.quantize(x, recipe, scale, maximum, out)
    pointer, stream, facts = seen
    signature = recipe, scale, maximum, facts
    if (call := _calls.get(signature)) and (parts := _repeat(call, framework, x, pointer, stream)):
        return recipe.result(parts, call.dtype, x.shape)

    result, plan = eager.quantize_with_plan(x, recipe, scale, maximum, None)
    if plan is None:
        return result
    made = {name: framework.read(getattr(result, name)) for name in plan.parts}
    if None not in made.values():
        if len(_calls) >= _MAX_CALLS:
            _calls.clear()
        facts = {name: each[2] for name, each in made.items()}
        _calls[signature] = _Call(plan, result.dtype, describe("x", x).device, facts)
    return result
