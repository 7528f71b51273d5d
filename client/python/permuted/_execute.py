"""Runs a Permutation between arrays, on the host or on their device."""

from collections.abc import Sequence
from typing import Any

from permuted import _options
from permuted._arrays import HOST, Array, dense_strides, joined, native_dtype, place_of
from permuted._clients import client_for
from permuted._frameworks import framework_of
from permuted._native import Pointers
from permuted._orders import Order, permutation_of


def _describe_alike(name: str, arrays: Sequence[Any], writes: bool) -> list[Array]:
    described = [framework_of(each).describe(each, writes) for each in arrays]
    if len({each.kind() for each in described}) != 1:
        raise ValueError(f"{name}: a list needs one or more arrays of one shape, strides and type")
    return described


def is_dense(array: Array) -> bool:
    if not array.strides or 0 in array.shape:
        return True
    axes = zip(array.shape, array.strides, dense_strides(array.shape), strict=True)
    return all(extent == 1 or stride == dense for extent, stride, dense in axes)


class Job:
    """One launch: from an array, or from a list of them."""

    def __init__(
        self, x: Any, order: Order | None, options: _options.Options, seen_as: Array | None = None
    ) -> None:
        self._is_list = isinstance(x, list | tuple)
        self._inputs = list(x) if self._is_list else [x]
        self._sources = (
            [seen_as]
            if seen_as
            else _describe_alike("x", self._inputs, bool(options.get("in_place")))
        )
        self._options = options
        self.source = self._sources[0]
        self.permutation = permutation_of(self.source, order)
        self.permutation.list_length = len(self._inputs) if self._is_list else 0
        self._operands = (
            _options.apply(options, self.permutation) if options else _options.NO_OPERANDS
        )
        self.source.allow_for_view(self.permutation)

    def run(self, out: Any, shape: Sequence[int] | None = None) -> Any:
        """`shape` is that of plain memory, for a destination that is a layout."""
        if out is not None:
            return self._into(out, shape)
        if self._options.get("out_pages") is not None:
            raise ValueError("out_pages: they choose pages of out=, which is missing")
        shape = self.permutation.result_shape() if shape is None else shape
        if self.permutation.in_place:
            return self._into(self._same_memory(shape), None)
        dtype = self.permutation.destination_dtype or None
        fresh = [framework_of(each).empty(each, shape, dtype) for each in self._inputs]
        # Smaller elements than were asked for would be overrun.
        if dtype and (made := _describe_alike("dtype", fresh[0][:1], False)[0].dtype) != dtype:
            raise TypeError(f"dtype: asked for {dtype}, the array's framework made {made}")
        self._launch([pointer for _, pointer in fresh], ())
        return [result for result, _ in fresh] if self._is_list else fresh[0][0]

    def _same_memory(self, shape: Sequence[int]) -> Any:
        casts = self.permutation.destination_dtype not in ("", self.source.dtype)
        if casts or not is_dense(self.source):
            raise ValueError(
                "in_place: for a cast, or an array with gaps, pass a view of it as out="
            )
        views = [each.reshape(tuple(shape)) for each in self._inputs]
        return views if self._is_list else views[0]

    def _pointers(self, destinations: Sequence[int]) -> Pointers:
        sources = [each.pointer for each in self._sources]
        others = [[array.pointer] if array else [] for array in self._operands]
        return Pointers([sources, destinations, *others], self._is_list)

    def _launch(self, pointers: Sequence[int], destinations: Sequence[Array]) -> None:
        arrays = [*self._sources, *destinations, *filter(None, self._operands)]
        device, stream = self.source.device, self.source.stream
        for array in arrays:
            if array.device != device:
                here, there = place_of(device), place_of(array.device)
                raise ValueError(f"the source is on {here}, but another array is on {there}")
        if device == HOST:
            self.permutation.run_on_host(self._pointers(pointers))
        else:
            with joined(arrays, device, stream):
                client_for(device).launch(self.permutation, self._pointers(pointers), stream)
        for array in destinations:
            if array.note_write:
                array.note_write()

    def _take_type(self, destination: Array) -> None:
        asked = self.permutation.destination_dtype
        if asked and asked != destination.dtype:
            raise TypeError(f"dtype: it is {asked}, but the destination is {destination.dtype}")
        if destination.dtype != self.source.dtype and ":" in destination.dtype + self.source.dtype:
            raise TypeError(
                f"dtype: {self.source.dtype} cannot be converted to {destination.dtype}"
            )
        self.permutation.destination_dtype = native_dtype(destination.dtype)
        destination.allow_for_view(self.permutation)

    def _take_shape(self, destination: Array, shape: Sequence[int] | None) -> None:
        if self._options.get("out_pages") is not None:
            self.permutation.take_pool_from(destination.shape)
        needed = tuple(self.permutation.result_shape() if shape is None else shape)
        if tuple(destination.shape) != needed:
            raise ValueError(
                f"the destination has the shape {tuple(destination.shape)}, but needs {needed}"
            )
        if shape is None:
            self.permutation.destination_strides = destination.strides
        elif not is_dense(destination):
            raise ValueError("the destination of a layout must be contiguous")

    def _into(self, out: Any, shape: Sequence[int] | None) -> Any:
        if self._is_list != isinstance(out, list | tuple):
            raise TypeError("out: it must be a list if the source is one, and only then")
        destinations = _describe_alike("out", out if self._is_list else [out], True)
        self._take_type(destinations[0])
        self._take_shape(destinations[0], shape)
        pointers = [each.pointer for each in destinations]
        # A temporary would bring along what it holds where nothing is written.
        writes_all = shape is None and not self.permutation.pages and not self._is_list
        if writes_all and self.permutation.may_overlap(self._pointers(pointers)):
            self._through_temporary(out, destinations[0])
        else:
            self._launch(pointers, destinations)
        return out

    def _through_temporary(self, out: Any, destination: Array) -> None:
        try:
            temporary, pointer = framework_of(out).empty(out, destination.shape, None)
        except TypeError:
            raise ValueError(
                f"the arrays overlap, and a {type(out).__name__} gives no temporary"
            ) from None
        self.permutation.destination_strides = ()
        destination.allow_for_view(self.permutation)
        self._launch([pointer], (destination,))
        Job(temporary, range(len(destination.shape)), {}).run(out)
