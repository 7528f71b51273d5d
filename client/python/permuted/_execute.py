"""Runs a Permutation between arrays, on the host or on their device."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, cast

from permuted import _options, _pinned, _readable, _stages, _zeros
from permuted._arrays import HOST, NAMED_TYPES, Array, joined, native_dtype, place_of, wait_for
from permuted._clients import client_for
from permuted._frameworks import describe, framework_of
from permuted._native import Pointers
from permuted._orders import Order, permutation_of

_FULL_ALIGNMENT = 256


def _alignment(arrays: Sequence[Array]) -> int:
    """A host array may stand for one on a GPU, where it would be a fresh allocation."""
    bits = _FULL_ALIGNMENT
    for array in arrays:
        bits |= 0 if array.device == HOST else array.pointer
    return bits & -bits


def _members(x: Any) -> list[Any]:
    return list(x) if isinstance(x, list | tuple) else [x]


def _describe_alike(name: str, x: Any, writes: bool) -> list[Array]:
    described = [describe(name, each, writes) for each in _members(x)]
    if len({each.kind() for each in described}) != 1:
        raise ValueError(f"{name}: a list needs one or more arrays of one shape, strides and type")
    return described


def _has_gaps_in_rows(array: Array) -> bool:
    """Nibbles are read only from a last axis that is contiguous."""
    return bool(array.shape) and array.shape[-1] > 1 and array.strides[-1] != 1


def _check_packed(array: Array) -> None:
    """The narrow types of ml_dtypes hold one value in each byte, unlike PyTorch's x2 ones."""
    name = array.dtype.rpartition(":")[2]
    if re.fullmatch(r"u?int[1-7]|float[46]_\w+fn", name):
        raise TypeError(f"bits: {name} holds one value in each byte, so permute it without bits")


def common_device(named: Sequence[tuple[str, Array]]) -> int:
    """Memory that both the host and a GPU can reach goes wherever the other arrays are."""
    tied = [pair for pair in named if not pair[1].is_host_visible] or named
    first, device = tied[0][0], tied[0][1].device
    for name, array in named:
        if array.device != device and not (array.is_host_visible and device == HOST):
            here, there = place_of(device), place_of(array.device)
            raise ValueError(f"{first} is on {here}, but {name} is on {there}")
    return device


def dense_copy(name: str, array: Any, dtype: str | None, sides: Sequence[Any]) -> Any:
    """Of an array that a call reads. `sides` are that call's source and its `out`, or None.

    A copy of pinned memory would be pageable, so it is made on the GPU if either side is there.
    """
    source = describe(name, array)
    axes = range(len(source.shape))
    for like in sides if source.device == HOST else ():
        if like is not None and (gpu := _pinned.first_on_gpu([describe("out", like)])):
            _pinned.seen_from(gpu, name, source)
            kind = dtype or source.dtype.rpartition(":")[2]
            return Job(array, axes, {}, framework_of(like).empty(like, source.shape, kind)).run()
    return Job(array, axes, {"dtype": dtype}).run()


class Job:
    """One launch: from an array, or from a list of them.

    The request is built in steps, and the library judges it only when it is whole.
    """

    def __init__(
        self,
        x: Any,
        order: Order | None,
        options: _options.Options,
        out: Any = None,
        view: Callable[[Array], Array] | None = None,
    ) -> None:
        """`view` changes how the source's memory is seen."""
        self._is_list = isinstance(x, list | tuple)
        self._inputs, self._order, self._options, self._out = _members(x), order, options, out
        self._view = view
        self.has_copied = False
        self.destinations = [] if out is None else self._describe_out(out)
        self.sources = self._describe_sources()
        self._is_unswapped = self._needs_numbers()
        if self._is_unswapped:
            self.sources = [each.as_numbers() for each in self.sources]
            self.destinations = [each.as_numbers() for each in self.destinations]
        gpu = _pinned.first_on_gpu([self.sources[0], *self.destinations[:1]])
        self.sources = [_pinned.seen_from(gpu, "x", each) for each in self.sources]
        self.destinations = [_pinned.seen_from(gpu, "out", each) for each in self.destinations]
        if view:
            self.sources = [view(each) for each in self.sources]
        self.source = self.sources[0]
        self.permutation = permutation_of(self.source, order)
        self.permutation.list_length = len(self._inputs) if self._is_list else 0
        if self.source.is_pinned:
            self.permutation.max_blocks = _pinned.BLOCKS_TO_READ
        elif self.destinations and self.destinations[0].is_pinned:
            self.permutation.max_blocks = _pinned.BLOCKS_TO_WRITE
        self._operands = self._apply_options(gpu) if options else _options.NO_OPERANDS
        self.source.allow_for_view(self.permutation)
        if self.destinations:
            self._take_type(self.destinations[0])
        _options.check_exact(options, self.permutation.destination_dtype or self.source.dtype)

    def place_destination(self, memory_shape: Sequence[int] | None = None) -> None:
        """The last step of the request. `memory_shape` is for a destination that is a layout."""
        if self.permutation.in_place and self._out is None:
            self._out = self._same_memory()
            self.destinations = self._describe_out(self._out)
            if self._is_unswapped:
                self.destinations = [each.as_numbers() for each in self.destinations]
            self._take_type(self.destinations[0])
        if self.destinations:
            self._take_shape(self.destinations[0], memory_shape)
            _stages.check_staged_outputs(
                (f"out[{i}]" if self._is_list else "out", each)
                for i, each in enumerate(self.destinations)
            )

    def take_alignments(self) -> None:
        """For a kernel that is fetched before its launch."""
        self.permutation.source_alignment = _alignment(self.sources)
        self.permutation.destination_alignment = _alignment(self.destinations)

    def operand_of(self, name: str) -> Array | None:
        """A factor or page indices, if that option was taken as an array."""
        return self._operands[_options.OPERANDS.index(name)]

    def run(self, memory_shape: Sequence[int] | None = None) -> Any:
        if self._out is None and (cause := _options.missing_out(self._options)):
            raise ValueError(cause)
        self.place_destination(memory_shape)
        if self.permutation.in_place and (self.source.is_staged or self.destinations[0].is_staged):
            return self._in_place_through_stage()
        if self._out is None:
            return self._into_fresh(memory_shape)
        # A temporary would bring along what it holds where nothing is written.
        writes_all = memory_shape is None and not self.permutation.pages and not self._is_list
        if not writes_all or not self.permutation.may_overlap(self._pointers(self.destinations)):
            self._launch(self.destinations)
        elif self.permutation.beta or self.permutation.beta_imaginary:
            self._from_temporary()
        else:
            self._through_temporary()
        return self._out

    def _describe_sources(self) -> list[Array]:
        if self._options.get("in_place"):
            return _describe_alike("x", self._inputs, True)
        sources = [describe("x", each) for each in self._inputs]
        if len({each.kind() for each in sources}) != 1:
            self._inputs = _readable.alike(self._inputs, sources, self._copy)
            sources = [describe("x", each) for each in self._inputs]
        if self._options.get("bits"):
            _check_packed(sources[0])
            if _has_gaps_in_rows(sources[0]):
                self._inputs = [self._copy("x", each, None) for each in self._inputs]
                sources = [describe("x", each) for each in self._inputs]
        return sources

    def _copy(self, name: str, array: Any, dtype: str | None) -> Any:
        self.has_copied = True
        return dense_copy(name, array, dtype, (self._inputs[0], _members(self._out)[0]))

    def _apply_options(self, gpu: Array | None) -> list[Array | None]:
        like = _members(self._out)[0] if self.source.is_pinned else self._inputs[0]
        if made := _readable.operands(self._options, like, self._copy):
            self.has_copied = True
            self._options = cast("_options.Options", {**self._options, **made})
        operands = _options.apply(self._options, self.permutation, self.source.device)
        named = zip(_options.OPERANDS, operands, strict=True)
        return [array and _pinned.seen_from(gpu, name, array) for name, array in named]

    def _describe_out(self, out: Any) -> list[Array]:
        if self._is_list != isinstance(out, list | tuple):
            raise TypeError("out: it must be a list if the source is one, and only then")
        return _describe_alike("out", out, True)

    def _needs_numbers(self) -> bool:
        """Whether an array has swapped bytes, and they are to be more than moved."""
        sides = [self.sources[0], *self.destinations[:1]]
        return any(side.stage_unswapped for side in sides) and (
            sides[0].dtype != sides[-1].dtype or _options.reads_numbers(self._options)
        )

    def _take_type(self, destination: Array) -> None:
        asked = self.permutation.destination_dtype
        holds_codes = _options.holds_codes(destination.dtype, asked)
        if asked and asked != destination.dtype and not holds_codes:
            raise TypeError(f"dtype: it is {asked}, but the destination is {destination.dtype}")
        if destination.dtype != self.source.dtype and ":" in destination.dtype + self.source.dtype:
            raise TypeError(
                f"dtype: {self.source.dtype} cannot be converted to {destination.dtype}"
            )
        self.permutation.destination_dtype = asked or native_dtype(destination.dtype)
        destination.allow_for_written_view(self.permutation)

    def _take_shape(self, destination: Array, memory_shape: Sequence[int] | None) -> None:
        if self._options.get("out_pages") is not None:
            self.permutation.take_pool_from(destination.shape)
        needed = tuple(self.permutation.result_shape() if memory_shape is None else memory_shape)
        if tuple(destination.shape) != needed:
            raise ValueError(
                f"the destination has the shape {tuple(destination.shape)}, but needs {needed}"
            )
        if memory_shape is None:
            self.permutation.destination_strides = destination.strides
        elif not destination.is_dense():
            raise ValueError("the destination of a layout must be contiguous")

    def _in_place_through_stage(self) -> Any:
        """A stage is other memory than the source, so this is a plain call on the same pages."""
        options = self._options.copy()
        options.update({"in_place": False, "out_pages": options.get("pages")})
        x = self._inputs if self._is_list else self._inputs[0]
        return Job(x, self._order, options, self._out).run()

    def _same_memory(self) -> Any:
        if self.permutation.destination_dtype not in ("", self.source.dtype):
            raise ValueError("in_place: for a cast, pass a view of the array as out=")
        shape = tuple(self.permutation.result_shape())
        if math.prod(shape) != math.prod(self._inputs[0].shape):
            raise ValueError(
                f"in_place: the result's shape {shape} must hold as many elements as x"
            )
        views = [
            each if tuple(each.shape) == shape else each.reshape(shape) for each in self._inputs
        ]
        addresses = {describe("x", each).pointer for each in (views[0], self._inputs[0])}
        if 0 not in shape and views[0] is not self._inputs[0] and len(addresses) > 1:
            raise ValueError(
                f"in_place: with its gaps, x has no view of the shape {shape}; pass one as out="
            )
        return views if self._is_list else views[0]

    def _allocate(
        self, like: Any, model: Array, shape: Sequence[int], dtype: str | None
    ) -> tuple[Any, Array]:
        """We write through a pointer, so no framework is trusted to make what it is asked for."""
        result = framework_of(like).empty(like, shape, dtype)
        made = describe("the result", result)
        if made.dtype != (dtype or model.dtype):
            raise TypeError(f"dtype: asked for {dtype or model.dtype}, but got {made.dtype}")
        if tuple(made.shape) != tuple(shape) or not made.is_dense():
            raise TypeError(f"a new {type(result).__name__} is not dense in row order; pass out=")
        return result, made

    def _into_fresh(self, memory_shape: Sequence[int] | None) -> Any:
        shape = self.permutation.result_shape() if memory_shape is None else memory_shape
        dtype = self.permutation.destination_dtype or None
        if not dtype and self._is_unswapped and self.source.dtype in NAMED_TYPES:
            dtype = self.source.dtype
        fresh = [self._allocate(each, self.source, shape, dtype) for each in self._inputs]
        if self._may_skip_pages():
            for result, _ in fresh:
                _zeros.cleared(result)
        self._launch([made for _, made in fresh])
        return [result for result, _ in fresh] if self._is_list else fresh[0][0]

    def _may_skip_pages(self) -> bool:
        pages, axis = self.operand_of("pages"), self._options.get("page_axis") or 0
        return pages is not None and _zeros.may_skip(pages, self.permutation.shape[axis])

    def _through_temporary(self) -> None:
        destination = self.destinations[0]
        try:
            temporary, made = self._allocate(self._out, destination, destination.shape, None)
        except TypeError:
            raise ValueError(
                f"the arrays overlap, and a {type(self._out).__name__} gives no temporary"
            ) from None
        self.permutation.destination_strides = ()
        destination.allow_for_written_view(self.permutation)
        self._launch([made])
        Job(temporary, range(len(destination.shape)), {}, self._out).run()

    def _from_temporary(self) -> None:
        """With a beta, the destination is read too. So it is the source that moves aside."""
        x = self._inputs[0]
        aside = Job(x, range(len(describe("x", x).shape)), {}).run()
        job = Job(aside, self._order, self._options, self._out, self._view)
        job.permutation.source_layout = self.permutation.source_layout
        job.permutation.destination_layout = self.permutation.destination_layout
        job.place_destination()
        job._launch(job.destinations)

    def _pointers(self, destinations: Sequence[Array]) -> Pointers:
        sides = [[each.pointer for each in side] for side in (self.sources, destinations)]
        others = [[array.pointer] if array else [] for array in self._operands]
        return Pointers([*sides, *others], self._is_list)

    def _launch(self, destinations: Sequence[Array]) -> None:
        named = [("the source", each) for each in self.sources]
        named += [("the destination", each) for each in destinations]
        operands = zip(_options.OPERANDS, self._operands, strict=True)
        named += [(name, array) for name, array in operands if array]
        arrays = [array for _, array in named]
        device = common_device(named)
        if device == HOST:
            for array in arrays:
                if array.device != HOST:
                    wait_for(array)
            self.permutation.run_on_host(self._pointers(destinations))
        else:
            stream = self.source.stream
            with joined(arrays, stream):
                client_for(device).launch(self.permutation, self._pointers(destinations), stream)
            _pinned.hold(arrays, stream)
        for array in destinations:
            if array.after_write:
                array.after_write()
