"""From the arguments of a call to its order of axes and its options."""

import numbers
from typing import Any

from permuted import _options, _patterns
from permuted._frameworks import describe, framework_of
from permuted._orders import Order, Pattern

# The source, the order, `out` and the options.
Request = tuple[Any, Order, Any, Any]


def rank_of(x: Any) -> int:
    x = x[0] if isinstance(x, list | tuple) and x else x
    return len(x.shape if hasattr(x, "shape") else describe("x", x).shape)


def reversed_axes(x: Any) -> tuple[int, ...]:
    return tuple(range(rank_of(x) - 1, -1, -1))


def split_keywords(
    pattern: str, keywords: dict[str, Any], may_repeat: bool = True
) -> tuple[Pattern, dict[str, Any]]:
    """A name that the pattern has is an axis, even if there is such an option."""
    options = {}
    for name in list(keywords):
        if name in ("out", "copy", *_options.NAMES) and not _patterns.has_axis(pattern, name):
            options[name] = keywords.pop(name)
    return Pattern(pattern, tuple(keywords.items()), may_repeat), options


def stacked_if_needed(x: Any, pattern: object, options: dict[str, Any]) -> Any:
    """A pattern applies to each array of a list. If it has an axis more, that is the list's."""
    if not (isinstance(x, list | tuple) and x and isinstance(pattern, str)):
        return x
    if _patterns.least_rank(pattern) != rank_of(x) + 1:
        return x
    if options.get("in_place"):
        raise ValueError("in_place: this pattern stacks the list, which makes a new array")
    return framework_of(x[0]).stack(x)


def by_axes(x: Any, axes: Any, out: Any, options: dict[str, Any]) -> Request:
    if isinstance(axes, str):
        raise TypeError(f"axes: {axes!r} must be a sequence of integers; rearrange takes a pattern")
    if axes is None:
        axes = reversed_axes(x)
    elif not isinstance(axes, tuple) and isinstance(axes, numbers.Integral):
        axes = (int(axes),)
    return x, tuple(axes), out, options


def _by_pattern(x: Any, pattern: Any, keywords: dict[str, Any], may_repeat: bool) -> Request:
    order, options = split_keywords(pattern, dict(keywords), may_repeat)
    return stacked_if_needed(x, pattern, options), order, options.pop("out", None), options


def by_rearranging(x: Any, pattern: Any, _: None, keywords: dict[str, Any]) -> Request:
    return _by_pattern(x, pattern, keywords, False)


def by_repeating(x: Any, pattern: Any, _: None, keywords: dict[str, Any]) -> Request:
    return _by_pattern(x, pattern, keywords, True)
