"""The steps that build a Permutation. The library judges it only when it is whole."""

from collections.abc import Sequence

from permuted import _options, _pinned, _stages
from permuted._arrays import native_dtype
from permuted._native import Permutation
from permuted._orders import Order, permutation_of
from permuted._sides import Sides


def begin(sides: Sides, order: Order | None) -> Permutation:
    permutation = permutation_of(sides.sources[0], order)
    permutation.list_length = len(sides.inputs) if sides.is_list else 0
    if sides.sources[0].is_pinned:
        permutation.max_blocks = _pinned.BLOCKS_TO_READ
    elif sides.destinations and sides.destinations[0].is_pinned:
        permutation.max_blocks = _pinned.BLOCKS_TO_WRITE
    return permutation


def take_types(permutation: Permutation, sides: Sides, options: _options.Options) -> None:
    """Once the options are applied."""
    sides.sources[0].allow_for_view(permutation)
    if sides.destinations:
        _take_destination_type(permutation, sides)
    _options.check_exact(options, permutation.destination_dtype or sides.sources[0].dtype)


def _take_destination_type(permutation: Permutation, sides: Sides) -> None:
    source, destination = sides.sources[0], sides.destinations[0]
    asked = permutation.destination_dtype
    if asked and asked != destination.dtype and not _options.holds_codes(destination.dtype, asked):
        raise TypeError(f"dtype: it is {asked}, but the destination is {destination.dtype}")
    if destination.dtype != source.dtype and ":" in destination.dtype + source.dtype:
        raise TypeError(f"dtype: {source.dtype} cannot be converted to {destination.dtype}")
    permutation.destination_dtype = asked or native_dtype(destination.dtype)
    destination.allow_for_written_view(permutation)


def place_in_source(permutation: Permutation, sides: Sides) -> None:
    """For `in_place` with no `out`."""
    if permutation.destination_dtype not in ("", sides.sources[0].dtype):
        raise ValueError("in_place: for a cast, pass a view of the array as out=")
    sides.write_to_inputs(tuple(permutation.result_shape()))
    _take_destination_type(permutation, sides)


def place_in_out(
    permutation: Permutation, sides: Sides, is_paged: bool, memory_shape: Sequence[int] | None
) -> None:
    destination = sides.destinations[0]
    if is_paged:
        permutation.take_pool_from(destination.shape)
    needed = tuple(permutation.result_shape() if memory_shape is None else memory_shape)
    if tuple(destination.shape) != needed:
        raise ValueError(
            f"the destination has the shape {tuple(destination.shape)}, but needs {needed}"
        )
    if memory_shape is None:
        permutation.destination_strides = destination.strides
    elif not destination.is_dense():
        raise ValueError("the destination of a layout must be contiguous")
    _stages.check_staged_outputs(
        (f"out[{i}]" if sides.is_list else "out", each) for i, each in enumerate(sides.destinations)
    )
