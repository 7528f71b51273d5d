"""Runs a Permutation between arrays, by way of a fresh result or a temporary where it must."""

from collections.abc import Sequence
from typing import Any, cast

from permuted import _options, _pinned, _readable, _requests, _zeros
from permuted._arrays import HOST, NAMED_TYPES, Array
from permuted._frameworks import describe, framework_of
from permuted._launch import alignment_of, allocate_result, launch
from permuted._native import Client, Pointers
from permuted._orders import Order
from permuted._sides import Sides, View, members


def dense_copy(name: str, array: Any, dtype: str | None, sides: Sequence[Any]) -> Any:
    """Of an array that a call reads. `sides` are that call's source and its `out`, or None.

    A host array's copy is made on the GPU if either side is there, so the call need not wait.
    """
    source = describe(name, array)
    axes = range(len(source.shape))
    for like in sides if source.device == HOST else ():
        if like is not None and _pinned.first_on_gpu([describe("out", like)]):
            kind = dtype or source.dtype.rpartition(":")[2]
            return Job(array, axes, {}, framework_of(like).empty(like, source.shape, kind)).run()
    return Job(array, axes, {"dtype": dtype}).run()


class Job:
    """One permute: of an array, or of a list of them.

    A caller may add a layout to `permutation` before the destination is placed. For a destination
    that is a layout, it also sets `memory_shape`.
    """

    def __init__(
        self,
        x: Any,
        order: Order | None,
        options: _options.Options,
        out: Any = None,
        view: View | None = None,
    ) -> None:
        self._given, self._order, self._options, self._view = (x, out), order, options, view
        self.has_copied = False
        self.memory_shape: Sequence[int] | None = None
        self._sides = Sides(x, out, options, view, self._copy)
        self.source = self._sides.sources[0]
        self.permutation = _requests.begin(self._sides, order)
        self._operands = self._apply_options() if options else _options.NO_OPERANDS
        _requests.take_types(self.permutation, self._sides, options)

    @property
    def destinations(self) -> list[Array]:
        return self._sides.destinations

    def operand_of(self, name: str) -> Array | None:
        """A factor or page indices, if that option was taken as an array."""
        return self._operands[_options.OPERANDS.index(name)]

    def result_shape(self) -> Sequence[int]:
        return self.permutation.result_shape() if self.memory_shape is None else self.memory_shape

    def place_destination(self) -> None:
        """The last step of the request."""
        if self.permutation.in_place and not self.destinations:
            _requests.place_in_source(self.permutation, self._sides)
        if self.destinations:
            is_paged = self._options.get("out_pages") is not None
            _requests.place_in_out(self.permutation, self._sides, is_paged, self.memory_shape)

    def take_alignments(self) -> None:
        """For a kernel that is fetched before its launch."""
        self.permutation.source_alignment = alignment_of(self._sides.sources)
        self.permutation.destination_alignment = alignment_of(self.destinations)

    def run(self) -> Any:
        if not self.destinations and (cause := _options.missing_out(self._options)):
            raise ValueError(cause)
        self.place_destination()
        if self.permutation.in_place and (self.source.is_staged or self.destinations[0].is_staged):
            return self._in_place_through_stage()
        if not self.destinations:
            return self._into_fresh()
        # A temporary would bring along what it holds where nothing is written.
        writes_all = (
            self.memory_shape is None and not self.permutation.pages and not self._sides.is_list
        )
        if not writes_all or not self.permutation.may_overlap(self._pointers(self.destinations)):
            self._launch(self.destinations)
        elif self.permutation.beta or self.permutation.beta_imaginary:
            self._from_temporary()
        else:
            self._through_temporary()
        return self._sides.out

    def _copy(self, name: str, array: Any, dtype: str | None) -> Any:
        self.has_copied = True
        return dense_copy(name, array, dtype, [members(side)[0] for side in self._given])

    def _apply_options(self) -> list[Array | None]:
        like = members(self._sides.out)[0] if self.source.is_on_host else self._sides.inputs[0]
        asked = self._options.get("dtype")
        sides = [each.dtype for each in (self.source, *self.destinations[:1])]
        sides += [] if asked is None else [_options.name_of_dtype(asked)]
        if made := _readable.operands(self._options, like, sides, self._copy):
            self.has_copied = True
            self._options = cast("_options.Options", {**self._options, **made})
        operands = _options.apply(self._options, self.permutation, self.source.device)
        named = zip(_options.OPERANDS, operands, strict=True)
        return [array and _pinned.seen_from(self._sides.gpu, name, array) for name, array in named]

    def _into_fresh(self) -> Any:
        shape = self.result_shape()
        dtype = self.permutation.destination_dtype or None
        if not dtype and self._sides.is_unswapped and self.source.dtype in NAMED_TYPES:
            dtype = self.source.dtype
        fresh = [allocate_result(x, self.source.dtype, shape, dtype) for x in self._sides.inputs]
        pages, axis = self.operand_of("pages"), self._options.get("page_axis") or 0
        if pages is not None and _zeros.may_skip(pages, self.permutation.shape[axis]):
            for result, _ in fresh:
                _zeros.cleared(result)
        self._launch([made for _, made in fresh])
        return self._sides.as_given([result for result, _ in fresh])

    def _in_place_through_stage(self) -> Any:
        """A stage is other memory than the source, so this is a plain call on the same pages."""
        options = self._options.copy()
        options.update({"in_place": False, "out_pages": options.get("pages")})
        return Job(self._given[0], self._order, options, self._sides.out).run()

    def _through_temporary(self) -> None:
        out, destination = self._sides.out, self.destinations[0]
        try:
            temporary, made = allocate_result(out, destination.dtype, destination.shape)
        except TypeError:
            raise ValueError(
                f"the arrays overlap, and a {type(out).__name__} gives no temporary"
            ) from None
        self.permutation.destination_strides = ()
        destination.allow_for_written_view(self.permutation)
        self._launch([made])
        Job(temporary, range(len(destination.shape)), {}, out).run()

    def _from_temporary(self) -> None:
        """With a beta, the destination is read too. So it is the source that moves aside."""
        x = self._sides.inputs[0]
        aside = Job(x, range(len(describe("x", x).shape)), {}).run()
        job = Job(aside, self._order, self._options, self._sides.out, self._view)
        job.permutation.source_layout = self.permutation.source_layout
        job.permutation.destination_layout = self.permutation.destination_layout
        job.place_destination()
        job._launch(job.destinations)

    def _pointers(self, destinations: Sequence[Array]) -> Pointers:
        sides = [[each.pointer for each in side] for side in (self._sides.sources, destinations)]
        others = [[array.pointer] if array else [] for array in self._operands]
        return Pointers([*sides, *others], self._sides.is_list)

    def _launch(self, destinations: Sequence[Array]) -> None:
        def work(client: Client | None, stream: int) -> None:
            if client is None:
                self.permutation.run_on_host(self._pointers(destinations))
            else:
                client.launch(self.permutation, self._pointers(destinations), stream)

        named = [("the source", each) for each in self._sides.sources]
        named += [("the destination", each) for each in destinations]
        operands = zip(_options.OPERANDS, self._operands, strict=True)
        named += [(name, array) for name, array in operands if array]
        launch(named, destinations, work)
