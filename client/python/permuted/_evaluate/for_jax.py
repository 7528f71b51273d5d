"""Evaluates in JAX's own operators, for arrays that are traced or lie on several devices."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from permuted._evaluate import jax_rounding
from permuted._evaluate.eager import Call
from permuted._evaluate.inputs import is_number, result_type
from permuted._evaluate.replay import Step, Tape, by_python, kind_of_number, replay, tape_of
from permuted._frameworks.jax import checked_type, name_of

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Select": jnp.where,
    "Minimum": jnp.minimum,
    "Maximum": jnp.maximum,
    "Sqrt": lax.sqrt,
    "Rsqrt": lax.rsqrt,
    "Exp": lax.exp,
    "Log": lax.log,
    "Tanh": lax.tanh,
    "Erf": lax.erf,
}


def _held(dtype: str) -> Any:
    """Without jax_enable_x64, integers are computed in 32 bits. They wrap alike."""
    return jax.dtypes.canonicalize_dtype(jnp.dtype(dtype))


def _on_host(text: str, operands: Sequence[Any], dtype: str | None = None) -> Any:
    inputs = {name: np.asarray(x) for name, x in zip("abc", operands, strict=False)}
    return Call(text, inputs, None, dtype).run()


def _folded(operation: str, operands: Sequence[Any]) -> Any:
    if operation in _FUNCTIONS or operation == "MultiplyAdd":
        name = {"Select": "where", "MultiplyAdd": "fma"}.get(operation, operation.lower())
        return _on_host(f"{name}({','.join('abc'[: len(operands)])})", operands)
    with np.errstate(all="ignore"):
        return by_python(operation, operands)


class _Operators:
    """A number stays a NumPy array of 64 bits until it meets an array, as in our kernels."""

    def number(self, value: Any, dtype: str) -> Any:
        return (
            value.astype(_held(dtype)) if isinstance(value, jax.Array) else np.array(value, dtype)
        )

    def cast(self, x: Any, source: str, dtype: str, saturates: bool) -> Any:
        if not isinstance(x, jax.Array) and dtype in ("float32", "float64", "int64", "bool"):
            return _on_host("a", [x], dtype)
        x, kind = self._as_array(x), _held(dtype)
        if "float" in source and "int" in dtype:
            # XLA's own conversion saturates, and makes a NaN zero.
            return jnp.round(x).astype(kind)
        if dtype == "float8_e8m0fnu" and source != dtype:
            raise TypeError("dtype: under a JAX transform, nothing can be cast to float8_e8m0fnu")
        if saturates and "float8" in dtype:
            limit = float(jnp.finfo(kind).max)
            x = jnp.clip(x.astype(jnp.promote_types(x.dtype, jnp.float32)), -limit, limit)
        is_narrow = "float" in dtype and kind.itemsize < 4
        # XLA would drop a rounding that is followed by a widening.
        return lax.optimization_barrier(x.astype(kind)) if is_narrow else x.astype(kind)

    def apply(self, operation: str, dtype: str, operands: Sequence[Any]) -> Any:
        if not any(isinstance(each, jax.Array) for each in operands):
            return _folded(operation, operands)
        operands = [self._as_array(each) for each in operands]
        if operation == "MultiplyAdd":
            a, b, c = (each.astype(_held("float64")) for each in operands)
            return (a * b + c).astype(_held(dtype))
        if operation == "Sqrt" and dtype == "float32":
            return jax_rounding.sqrt(*operands)
        if operation in _FUNCTIONS:
            return _FUNCTIONS[operation](*operands)
        if operation == "Divide" and dtype == "float32":
            return jax_rounding.divide(*operands)
        if operation == "Divide":
            # XLA would multiply by the reciprocal of what is broadcast or constant.
            operands = lax.optimization_barrier(jnp.broadcast_arrays(*operands))
        result = by_python(operation, operands)
        if operation == "Multiply" and "float" in dtype:
            # No compiler fuses a product with a sum across a select.
            return jnp.where(jnp.isnan(result), jnp.nan, result)
        return result

    def complex(self, real: Any, imaginary: Any) -> Any:
        return lax.complex(*jnp.broadcast_arrays(real, imaginary))

    def _as_array(self, x: Any) -> Any:
        if isinstance(x, jax.Array):
            return x
        if x.dtype.kind == "i" and x != x.astype(_held("int64")):
            raise TypeError(f"the number {x} needs 64 bits, which JAX has only with jax_enable_x64")
        # XLA would regroup arithmetic on constants.
        return lax.optimization_barrier(jnp.asarray(x.astype(_held(x.dtype.name))))


def _as_input(name: str, value: Any) -> Any:
    if is_number(value):
        number = value.item() if hasattr(value, "item") else value
        return number if isinstance(number, int | complex) else float(number)
    if not isinstance(value, jax.Array | np.ndarray):
        raise TypeError(f"{name}: beside a traced JAX array it must be a JAX or a NumPy array")
    return value if isinstance(value, jax.Array) else jnp.asarray(value, checked_type(value.dtype))


def _kind_of(value: Any) -> str:
    """A Python number that is an argument of jit arrives as an array of a weak type."""
    if not isinstance(value, jax.Array):
        return kind_of_number(value)
    if value.ndim == 0 and value.weak_type:
        return {"b": "boolean", "i": "integer", "c": "complex"}.get(value.dtype.kind, "real")
    return name_of(value.dtype)


def _needs_64_bits(step: Step, sources: list[Step]) -> bool:
    """An integer may be computed in 32 bits if it then wraps to as few."""
    operation, dtype = step[:2]
    if operation != "Cast" and dtype == "float64":
        return True
    if (
        operation == "Cast"
        and dtype == "int64"
        and sources[0][1] in ("uint32", "float32", "float64")
    ):
        return True
    wraps = operation == "Cast" and "float" not in dtype and "64" not in dtype
    may_overflow = ("Add", "Subtract", "Multiply", "Negate", "Abs")
    is_long = any(each[0] in may_overflow and each[1] == "int64" for each in sources)
    return dtype == "uint64" or (is_long and not wraps)


def _check_types(tape: Tape) -> None:
    steps, _, dtype = tape
    checked_type(dtype)
    from_arrays: dict[int, Step] = {}
    for place, step in enumerate(steps if _held("int64").itemsize < 8 else ()):
        sources = [from_arrays[each] for each in step[2] if each in from_arrays]
        if sources and _needs_64_bits(step, sources):
            raise TypeError("the expression needs 64 bits, which JAX has only with jax_enable_x64")
        if sources or step[0] == "Read":
            from_arrays[place] = step


def evaluate(expression: str, given: dict[str, Any], out: Any, dtype: Any) -> Any:
    if out is not None:
        raise TypeError(
            "out: beside a traced or sharded JAX array the result is immutable and fresh"
        )
    inputs = {name: _as_input(name, value) for name, value in given.items()}
    kinds = [_kind_of(each) for each in inputs.values()]
    if all(kind in ("boolean", "integer", "real", "complex") for kind in kinds):
        kinds = [
            name_of(each.dtype) if isinstance(each, jax.Array) else kind
            for each, kind in zip(inputs.values(), kinds, strict=True)
        ]
    tape = tape_of(expression, ",".join(inputs), ",".join(kinds), result_type(dtype, None))
    _check_types(tape)
    return replay(tape, inputs, _Operators())
