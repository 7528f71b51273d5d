"""The library's algebra, with pycute's habits around it.

A tiler is a Layout; an integer, which stands for a dense one; None, which leaves a mode alone; or a
tuple of tilers, one for each of the first modes.
"""

from collections.abc import Callable, Iterable
from typing import Any

from permuted import _native
from permuted.layout._layouts import ComposedLayout, Layout, LayoutBase, Swizzle, plain_from_native
from permuted.layout._tuples import IntTuple, crd2idx, flatten, is_int, is_tuple, product, slice_

Tiler = Any
Operation = Callable[[Layout, Tiler], Layout]


def _plain(layout: Layout | int) -> _native.Layout:
    if not is_int(layout) and not isinstance(layout, Layout):
        raise TypeError(f"{layout!r} must be a Layout or an integer")
    return (layout if isinstance(layout, Layout) else Layout(layout))._plain()


def make_layout(*layouts: Layout | Iterable[Layout]) -> Layout:
    """The layout with these as its modes. One iterable may stand for all."""
    first: Any = layouts[0] if len(layouts) == 1 else None
    modes: list[Any] = list(layouts if first is None or isinstance(first, Layout) else first)
    return Layout(tuple(mode.shape for mode in modes), tuple(mode.stride for mode in modes))


def size(layout: LayoutBase | IntTuple) -> int:
    return layout.size() if isinstance(layout, LayoutBase) else product(layout)


def cosize(layout: LayoutBase) -> int:
    return layout.cosize()


def _by_mode(operation: Operation, layout: Layout, tiler: tuple[Any, ...]) -> list[Layout]:
    if len(tiler) > len(layout):
        raise ValueError(f"{tiler} has more modes than {layout}")
    return [operation(layout[i], part) for i, part in enumerate(tiler)]


def _with_the_rest(operation: Operation, layout: Layout, tiler: tuple[Any, ...]) -> Layout:
    return make_layout(_by_mode(operation, layout, tiler) + list(layout)[len(tiler) :])


def coalesce(layout: Layout, profile: IntTuple = None) -> Layout:
    """The same offsets in the fewest modes: overall, or within each mode that `profile` has."""
    if is_tuple(profile):
        return _with_the_rest(coalesce, layout, profile)
    return plain_from_native(_native.coalesce(_plain(layout)))


def filter(layout: Layout, profile: IntTuple = None) -> Layout:
    """As coalesce, without the modes of stride zero."""
    if is_tuple(profile):
        return _with_the_rest(filter, layout, profile)
    leaves = zip(flatten(layout.shape), flatten(layout.stride), strict=True)
    return coalesce(make_layout([Layout(*leaf) for leaf in leaves if leaf[1] != 0]))


def composition(layoutA: Any, layoutB: Tiler) -> Any:
    """result(c) == layoutA(layoutB(c))"""
    if layoutB is None:
        return layoutA
    if isinstance(layoutA, Swizzle):
        return ComposedLayout(layoutA, 0, plain_from_native(_plain(layoutB)))
    if isinstance(layoutA, ComposedLayout):
        return ComposedLayout(
            layoutA.layoutB, layoutA.offset, composition(layoutA.layoutA, layoutB)
        )
    if is_tuple(layoutB):
        return make_layout(_by_mode(composition, layoutA, layoutB))
    return plain_from_native(_native.composition(_plain(layoutA), _plain(layoutB)))


def complement(layout: Layout | int, max_idx: int = 1) -> Layout:
    """The rising layout that fills this one's gaps, up to `max_idx` at least."""
    return plain_from_native(_native.complement(_plain(layout), max_idx))


def right_inverse(layout: Layout | int | None) -> Any:
    """layout(result(i)) == i"""
    return None if layout is None else plain_from_native(_native.right_inverse(_plain(layout)))


def left_inverse(layout: Layout | int | None) -> Any:
    """result(layout(i)) == i"""
    return None if layout is None else plain_from_native(_native.left_inverse(_plain(layout)))


def _by_tiler(native: Callable[[Any, Any], Any], layout: Layout, tiler: Tiler) -> Layout:
    if tiler is None:
        return layout
    if is_tuple(tiler):
        return _with_the_rest(lambda mode, part: _by_tiler(native, mode, part), layout, tiler)
    return plain_from_native(native(_plain(layout), _plain(tiler)))


def logical_divide(layoutA: Layout, layoutB: Tiler) -> Layout:
    """(one tile, which tile)"""
    return _by_tiler(_native.logical_divide, layoutA, layoutB)


def logical_product(layoutA: Layout, layoutB: Tiler) -> Layout:
    """(layoutA, which copy of it)"""
    return _by_tiler(_native.logical_product, layoutA, layoutB)


def hier_unzip(splitter: Operation, layoutA: Layout, layoutB: Tiler) -> Layout:
    """Splits by mode, and gathers the halves: ((first halves), (second halves, other modes))."""
    if layoutB is None:
        return make_layout(Layout(1, 0), layoutA)
    if not is_tuple(layoutB):
        return splitter(layoutA, layoutB)
    halves = _by_mode(lambda mode, part: hier_unzip(splitter, mode, part), layoutA, layoutB)
    seconds = [pair[1] for pair in halves] + list(layoutA)[len(layoutB) :]
    return make_layout(make_layout([pair[0] for pair in halves]), make_layout(seconds))


def zipped_divide(layoutA: Layout, layoutB: Tiler) -> Layout:
    return hier_unzip(logical_divide, layoutA, layoutB)


def zipped_product(layoutA: Layout, layoutB: Tiler) -> Layout:
    return hier_unzip(logical_product, layoutA, layoutB)


def tiled_divide(layoutA: Layout, layoutB: Tiler) -> Layout:
    """As zipped_divide, with the second half unpacked."""
    tile, rest = zipped_divide(layoutA, layoutB)
    return make_layout([tile, *rest])


def tiled_product(layoutA: Layout, layoutB: Tiler) -> Layout:
    """As zipped_product, with the second half unpacked."""
    tile, rest = zipped_product(layoutA, layoutB)
    return make_layout([tile, *rest])


def slice_and_offset(crd: IntTuple, layout: Layout) -> tuple[Layout, int]:
    """The layout of the modes at which `crd` has None, and the offset of the rest."""
    modes = Layout(slice_(crd, layout.shape), slice_(crd, layout.stride))
    return modes, crd2idx(crd, layout.shape, layout.stride)
