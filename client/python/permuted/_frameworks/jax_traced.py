"""Permutes that XLA runs."""

import functools
import itertools
import numbers
from typing import Any

import jax

from permuted import _options, _patterns
from permuted._arrays import HOST, Array
from permuted._frameworks.jax import checked_type, is_plain, name_of
from permuted._frameworks.jax_primitives import Call, bytes_of, permute
from permuted._orders import Order, Pattern, permutation_of, steps_for

_TRACED_OPTIONS = ("dtype", "scale", "bias", "saturate")


def _refusal(out: Any, options: _options.Options) -> str:
    """Why XLA cannot run such a call, or nothing if it can."""
    if out is not None:
        return "out: a JAX array is immutable, so it cannot be a destination"
    for name, value in options.items():
        if name not in _TRACED_OPTIONS and not _options.is_unset(value):
            return f"{name}: it is not an option under jit, vmap or grad"
        if name in _options.FACTORS and value is not None and not isinstance(value, numbers.Real):
            return f"{name}: under jit, vmap or grad it must be a real Python number"
    return ""


def _suits_jit(x: Any, order: Order, options: _options.Options) -> bool:
    """XLA would compile anew for each value of a factor. What is not an int needs its checks."""
    counts = [size for _, size in order.sizes] if isinstance(order, Pattern) else order
    return (
        options.keys() <= {"dtype"}
        and all(type(count) is int for count in counts)
        and (not isinstance(order, Pattern) or isinstance(order.text, str))
        and is_plain(x)
    )


def needs_xla(x: Any, out: Any, options: _options.Options) -> bool:
    """For a JAX array. One that is sharded stays on its devices, if XLA takes the options."""
    if isinstance(x, jax.core.Tracer):
        return True
    return len(x.sharding.device_set) > 1 and not _refusal(out, options)


def _has_symbols(extents: Any) -> bool:
    return any(jax.export.is_symbolic_dim(each) for each in extents)


def gathered(x: Any) -> Any:
    """Takes an explicit sharding out of its type. XLA gathers the inputs of our calls anyway."""
    sharding = jax.typeof(x).sharding
    if not any(sharding.spec):
        return x
    mesh = sharding.mesh if isinstance(x, jax.core.Tracer) else x.sharding.mesh
    return jax.sharding.reshard(x, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec()))


def _steps(x: Any, order: Order) -> _patterns.Steps:
    sizes = dict(order.sizes) if isinstance(order, Pattern) else {}
    if not _has_symbols([*x.shape, *sizes.values()]):
        return steps_for(x.shape, order)
    if not isinstance(order, Pattern):
        return _patterns.steps_by_axes(order, x.shape)
    order.check()
    return _patterns.steps_of(order.text, x.shape, sizes)


def _call(x: Any, axes: list[int], options: _options.Options) -> Call:
    """Bad options are refused here, and not when XLA runs the call."""
    permutation = permutation_of(Array(0, (1,), (), name_of(x.dtype), HOST), (0,))
    _options.apply(options, permutation, HOST)
    permutation.check()
    dtype = checked_type(permutation.destination_dtype or x.dtype)
    scale, bias = (bytes_of(each) for each in _options.factors_in(options))
    return Call(tuple(axes), dtype, scale, bias, _options.saturates(options))


def _rearranged(x: Any, steps: _patterns.Steps, call: Call) -> Any:
    """Axes are split and merged one by one, since JAX follows a sharding through no more."""
    shape = x.shape
    for axis, end in enumerate(itertools.accumulate(steps.source_groups)):
        x = x.reshape([*steps.split[:end], *shape[axis + 1 :]])
    x = permute(jax.numpy.broadcast_to(x.reshape(steps.split), steps.expanded), call)
    shape = x.shape
    for axis, end in enumerate(itertools.accumulate(steps.result_groups)):
        x = x.reshape([*steps.result[: axis + 1], *shape[end:]])
    return x.reshape(steps.result)


def run(x: Any, order: Order, out: Any, options: _options.Options) -> Any:
    _options.check_names(options)
    if refusal := _refusal(out, options):
        raise TypeError(refusal)
    steps = _steps(x, order)
    call = _call(x, steps.axes, options)
    if not isinstance(order, Pattern):
        return permute(x, call)

    try:
        return _rearranged(x, steps, call)
    except Exception:
        # JAX cannot follow a sharding through some reshapes. Its error has no public name.
        if (whole := gathered(x)) is x:
            raise
    return _rearranged(whole, steps, call)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _jitted(x: Any, order: Order, dtype: str | None) -> Any:
    return run(x, order, None, {"dtype": dtype})


def run_jitted(x: Any, order: Order, out: Any, options: _options.Options) -> Any:
    """The quick way for an array that is not traced, or None. Its result is not traced either."""
    if out is not None or not _suits_jit(x, order, options):
        return None
    dtype = options.get("dtype")
    result = _jitted(x, order, None if dtype is None else _options.name_of_dtype(dtype))
    return None if isinstance(result, jax.core.Tracer) else result
