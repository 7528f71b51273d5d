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


def has_axis(pattern: object, name: str) -> bool:
    return name in str(pattern).replace("(", " ").replace(")", " ").replace("->", " ").split()


def least_rank(pattern: str) -> int:
    """The axes of the source, with an ellipsis standing for none."""
    return len(_sides(pattern, 0)[0])


def check_broadcast(name: str, shape: Sequence[int], target: Sequence[int]) -> None:
    wanted = ([1] * len(shape) + list(target))[len(target) :]
    if any(shape[i] != 1 and shape[i] != wanted[i] for i in range(len(shape))):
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
    source_axes: int  # How many of the split axes the source has. The rest are new.


def _product(extents: Sequence[int]) -> int:
    product = 1
    for extent in extents:
        product = product * extent
    return product


def steps_by_axes(axes: Sequence[int], shape: Sequence[int]) -> Steps:
    order = [axis + len(shape) if axis < 0 else axis for axis in axes]
    if sorted(order) != list(range(len(shape))):
        raise ValueError(f"axes: {tuple(axes)} must name each of {len(shape)} axes once")
    return Steps(list(shape), list(shape), order, [shape[axis] for axis in order], len(shape))


def _check_names(pattern: str, left: Side, right: Side, sizes: Mapping[str, int]) -> None:
    given = [name for group in left for name in group]
    wanted = [name for group in right for name in group if not name.isdigit()]
    is_sound = (
        len(set(given)) == len(given)
        and len(set(wanted)) == len(wanted)
        and all(name in wanted for name in given)
        and all(name in given or name in sizes for name in wanted)
        and all(name in wanted and size >= 0 for name, size in sizes.items())
        and all(len([name for name in group if name not in sizes]) <= 1 for group in left)
    )
    if not is_sound:
        raise ValueError(f"pattern: '{pattern}' does not go with the sizes {list(sizes)}")


def steps_of(pattern: str, shape: Sequence[int], sizes: Mapping[str, int]) -> Steps:
    left, right = _sides(pattern, len(shape))
    if len(left) != len(shape):
        raise ValueError(f"pattern: '{pattern}' does not fit an array of rank {len(shape)}")
    _check_names(pattern, left, right, sizes)
    names: list[str] = []
    split: list[int] = []
    for group, extent in zip(left, shape):  # noqa: B905 (torch.compile cannot trace strict=)
        rest = extent // _product([sizes[name] for name in group if name in sizes])
        names += group
        parts = [sizes.get(name, rest) for name in group]
        if _product(parts) != extent:
            raise ValueError(f"sizes: they do not fit an axis of '{pattern}'")
        split += parts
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
    return Steps(split + [1] * (len(expanded) - len(split)), expanded, axes, result, len(split))
