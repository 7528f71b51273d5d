"""The shape of an einops pattern. The library checks and runs patterns. This is for what it cannot
do: tell a rearrange from a repeat, and work with PyTorch's symbolic sizes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Side = list[list[str]]  # For each axis, the names that it is made of.


def _side(text: str, ellipsis: Sequence[str]) -> Side:
    axes: Side = []
    is_open = False
    for word in text.replace("(", " ( ").replace(")", " ) ").replace("…", "...").split():
        names = list(ellipsis) if word == "..." else [] if word == "1" else [word]
        if word == "(":
            axes.append([])
        if word in ("(", ")"):
            is_open = word == "("
        elif is_open:
            axes[-1] += names
        else:
            axes += [[name] for name in names] if word == "..." else [names]
    return axes


def _sides(pattern: str, rank: int) -> tuple[Side, Side]:
    left, _, right = pattern.partition("->")
    ellipsis = [f"...{i}" for i in range(rank - len(_side(left, [])))]
    return _side(left, ellipsis), _side(right, ellipsis)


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


def _product(extents: Sequence[int]) -> int:
    product = 1
    for extent in extents:
        product = product * extent
    return product


def steps_of(pattern: str, shape: Sequence[int], sizes: Mapping[str, int]) -> Steps:
    left, right = _sides(pattern, len(shape))
    if len(left) != len(shape):
        raise ValueError(f"pattern: '{pattern}' does not fit an array of rank {len(shape)}")
    names: list[str] = []
    split: list[int] = []
    for group, extent in zip(left, shape):  # noqa: B905 (torch.compile cannot trace strict=)
        rest = extent // _product([sizes[name] for name in group if name in sizes])
        names += group
        split += [sizes.get(name, rest) for name in group]
    expanded = list(split)
    axes: list[int] = []
    result: list[int] = []
    for group in right:
        first = len(axes)
        for name in group:
            axes.append(names.index(name) if name in names else len(expanded))
            if name not in names:
                expanded.append(int(name) if name.isdigit() else sizes[name])
        result.append(_product([expanded[axis] for axis in axes[first:]]))
    return Steps(split + [1] * (len(expanded) - len(split)), expanded, axes, result)
