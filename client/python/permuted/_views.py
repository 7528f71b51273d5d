"""`copy=None` and `copy=False`: the result as a view, where one exists."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from permuted import _options
from permuted._frameworks import framework_of
from permuted._orders import Order, steps_for
from permuted._patterns import Steps
from permuted._symbols import is_jit_tracing, is_symbol, surely


def take_copy(options: Any) -> tuple[bool | None, Any]:
    """Returns `copy`, and the other options."""
    others = {name: value for name, value in options.items() if name != "copy"}
    copy = options.get("copy", True)
    if isinstance(copy, str):
        raise TypeError(f"copy: {copy!r} must be True, False or None")
    return None if copy is None else bool(copy), others


def _split_strides(strides: Sequence[int], steps: Steps) -> list[int]:
    """A new axis has the stride 0."""
    parts: list[int] = []
    for stride, count in zip(strides, steps.source_groups):  # noqa: B905 (for torch.compile)
        group = []
        for extent in steps.split[len(parts) : len(parts) + count][::-1]:
            group.append(stride)
            stride = stride * extent
        parts += group[::-1]
    return parts + [0] * (len(steps.split) - len(parts))


def _can_merge(strides: Sequence[int], steps: Steps) -> bool:
    """Whether each axis of the result steps evenly through memory."""
    if any(surely(extent == 0) for extent in steps.result):
        return True
    parts = _split_strides(strides, steps)
    first = 0
    for count in steps.result_groups:
        axes = steps.axes[first : first + count]
        group = [axis for axis in axes if not surely(steps.expanded[axis] == 1)]
        first += count
        for i in range(1, len(group)):
            if not surely(parts[group[i - 1]] == parts[group[i]] * steps.expanded[group[i]]):
                return False
    return True


def _must_gather(x: Any, steps: Steps) -> bool:
    """Only a DTensor may have to."""
    if not hasattr(x, "placements"):
        return False
    import permuted._torch.subclasses as subclasses

    return bool(subclasses.meshes_to_gather(x, steps))


def is_viewed_densely(x: Any) -> bool:
    framework: Any = framework_of(x)
    return hasattr(framework, "strides_of") and bool(framework.is_dense(x))


def _changes_values(x: Any, options: Any) -> bool:
    _options.check_names(options)
    dtype = options.get("dtype")
    if dtype is not None and _options.name_of_dtype(dtype) != str(x.dtype).removeprefix("torch."):
        return True
    if any(factor is not None for factor in _options.factors_in(options)):
        return True
    others = ("dtype", "saturate", "fill", "page_axis", "max_blocks")
    return not all(name in others or _options.is_unset(value) for name, value in options.items())


def _apply(calls: Sequence[tuple[Callable[[Any, Any], Any], Any]], x: Any) -> Any:
    for function, argument in calls:
        x = function(x, argument)
    return x


def _viewer(framework: Any, shape: Sequence[int], steps: Steps) -> Callable[[Any], Any]:
    """It skips each step that changes nothing, since autograd pays for every one.

    A traced graph keeps them all, since at another shape they may change something.
    """
    is_traced = is_jit_tracing() or any(is_symbol(extent) for extent in steps.expanded)
    candidates = [
        (framework.reshape, steps.split, list(shape)),
        (framework.broadcast, steps.expanded, steps.split),
        (framework.transpose, steps.axes, list(range(len(steps.axes)))),
        (framework.reshape, steps.result, steps.moved()),
    ]
    calls = [(function, tuple(new)) for function, new, old in candidates if is_traced or new != old]
    return functools.partial(_apply, calls)


def find_viewer(
    x: Any, order: Order, out: Any, options: Any, copy: bool | None
) -> Callable[[Any], Any] | None:
    """A function that makes the view from any array like `x`, or None if a copy is due."""
    if copy:
        return None
    framework: Any = framework_of(x)
    if not hasattr(framework, "strides_of"):
        cause = f"a {type(x).__name__} has no views"
    elif out is not None or _changes_values(x, options):
        cause = "out= and these options need a copy"
    else:
        strides = framework.strides_of(x)
        steps = steps_for(x.shape, order)
        if _can_merge(strides, steps) and not _must_gather(x, steps):
            return _viewer(framework, x.shape, steps)
        cause = f"no view of an array with the strides {tuple(strides)} has this order"
    if copy is None:
        return None
    raise ValueError(f"copy: it is False, but {cause}")
