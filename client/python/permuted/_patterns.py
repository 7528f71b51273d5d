"""A pattern as the views that it is made of, for sizes that may be symbolic.

The library reads and checks the text. torch.compile cannot trace that, so it runs those functions
while it compiles.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from permuted._native import Permutation, parse_pattern
from permuted._symbols import agree, constant, surely

Side = list[list[str]]  # For each axis, the names that it is made of.
_Terms = list[tuple[list[str], bool]]  # The same as it is written, and whether in parentheses.


@constant
def _terms_of(pattern: str) -> Sequence[_Terms]:
    """None for a pattern that is refused later, once the call is whole."""
    try:
        return parse_pattern(pattern)
    except (TypeError, ValueError):
        return [], []


@constant
def _fault_in(pattern: str, rank: int, names: Sequence[str]) -> str:
    """Whatever is wrong for all extents. It is not raised, since torch.compile would wrap that."""
    permutation = Permutation("uint8", [1] * rank, ())
    permutation.pattern, permutation.sizes = pattern, dict.fromkeys(names, 1)
    try:
        permutation.result_shape()
    except ValueError as error:
        return str(error)
    return ""


def _side(terms: _Terms, ellipsis: Sequence[str]) -> Side:
    axes: Side = []
    for words, is_parenthesised in terms:
        names: list[str] = []
        for word in words:
            if word == "...":
                names += ellipsis
            elif word.lstrip("0") != "1":
                names.append(word)
        is_bare_ellipsis = not is_parenthesised and words[0] == "..."
        axes += [[name] for name in names] if is_bare_ellipsis else [names]
    return axes


def _sides(pattern: str, rank: int) -> tuple[Side, Side]:
    left, right = _terms_of(pattern)
    ellipsis = [f"...{i}" for i in range(rank - len(_side(left, [])))]
    return _side(left, ellipsis), _side(right, ellipsis)


def has_axis(pattern: str, name: str) -> bool:
    return any(name in words for side in _terms_of(pattern) for words, _ in side)


def least_rank(pattern: str) -> int:
    """The axes of the source, with an ellipsis standing for none."""
    return len(_sides(pattern, 0)[0])


def check_broadcast(name: str, shape: Sequence[int], target: Sequence[int]) -> None:
    wanted = ([1] * len(shape) + list(target))[len(target) :]
    if not all(surely(shape[i] == 1) or agree(shape[i], wanted[i]) for i in range(len(shape))):
        raise ValueError(f"{name}: {tuple(shape)} does not broadcast to {tuple(target)}")


def new_axes(pattern: str) -> list[str]:
    """Those that only the result has."""
    left, right = _sides(pattern, 0)
    known = [name for group in left for name in group]
    return [name for group in right for name in group if name not in known]


class Steps(NamedTuple):
    """A pattern is reshape(split), broadcast to `expanded`, permute(axes), reshape(result)."""

    split: list[int]
    expanded: list[int]
    axes: list[int]
    result: list[int]
    source_groups: list[int]  # How many split axes make each axis of the source. The rest are new.
    result_groups: list[int]  # Likewise, in the order of `axes`.

    def moved(self) -> list[int]:
        """The shape between the permute and the last reshape."""
        return [self.expanded[axis] for axis in self.axes]

    def inverse(self) -> tuple[int, ...]:
        return tuple(sorted(range(len(self.axes)), key=self.axes.__getitem__))


def product(extents: Sequence[int]) -> int:
    total = 1
    for extent in extents:
        total = total * extent
    return total


def steps_by_axes(axes: Sequence[int], shape: Sequence[int]) -> Steps:
    order = [axis + len(shape) if axis < 0 else axis for axis in axes]
    if sorted(order) != list(range(len(shape))):
        raise ValueError(f"axes: {tuple(axes)} must name each of {len(shape)} axes once")
    ones = [1] * len(shape)
    return Steps(list(shape), list(shape), order, [shape[axis] for axis in order], ones, ones)


def _parts_of(
    extent: int, names: Sequence[str], sizes: Mapping[str, int], pattern: str
) -> list[int]:
    """The extents that one axis is split into. At most one of its names has no size."""
    known = [sizes[name] for name in names if name in sizes]
    rest = extent
    if known and len(known) < len(names):
        if surely(product(known) == 0):
            raise ValueError(
                f"sizes: beside one of 0, each part of an axis of '{pattern}' needs one"
            )
        rest = extent // product(known)
    parts = [sizes.get(name, rest) for name in names]
    if not agree(product(parts), extent):
        raise ValueError(f"sizes: they do not fit an axis of '{pattern}'")
    return parts


def steps_of(pattern: str, shape: Sequence[int], sizes: Mapping[str, int]) -> Steps:
    if fault := _fault_in(pattern, len(shape), list(sizes)):
        raise ValueError(fault)
    if any(surely(size < 0) for size in sizes.values()):
        raise ValueError(f"sizes: those of '{pattern}' may not be negative")
    left, right = _sides(pattern, len(shape))
    names: list[str] = []
    split: list[int] = []
    for group, extent in zip(left, shape):  # noqa: B905 (torch.compile cannot trace strict=)
        names += group
        split += _parts_of(extent, group, sizes, pattern)
    expanded = list(split)
    axes: list[int] = []
    result: list[int] = []
    for group in right:
        first = len(axes)
        for name in group:
            axes.append(names.index(name) if name in names else len(expanded))
            if name not in names:
                expanded.append(int(name) if name.isdigit() else sizes[name])
        result.append(product([expanded[axis] for axis in axes[first:]]))
    split += [1] * (len(expanded) - len(split))
    return Steps(split, expanded, axes, result, [len(g) for g in left], [len(g) for g in right])
