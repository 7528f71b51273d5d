"""The source and the destination of a permute, as the library takes them."""

import math
import re
from collections.abc import Callable
from typing import Any

from permuted import _options, _pinned, _readable
from permuted._arrays import Array
from permuted._frameworks import describe

View = Callable[[Array], Array]  # Changes how a source's memory is seen.


def members(x: Any) -> list[Any]:
    return list(x) if isinstance(x, list | tuple) else [x]


def _describe_written(name: str, x: Any) -> list[Array]:
    described = [describe(name, each, True) for each in members(x)]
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


class Sides:
    """`inputs` and `out` are a framework's arrays. `sources` and `destinations` describe them.

    An input that the library cannot read as it lies is replaced by a copy.
    """

    def __init__(
        self, x: Any, out: Any, options: _options.Options, view: View | None, copy: _readable.Copier
    ) -> None:
        self.is_list, self.inputs, self.out = isinstance(x, list | tuple), members(x), out
        if out is not None and self.is_list != isinstance(out, list | tuple):
            raise TypeError("out: it must be a list if the source is one, and only then")
        destinations = [] if out is None else _describe_written("out", out)
        sources = self._describe_inputs(options, copy)
        firsts = [sources[0], *destinations[:1]]
        # Swapped bytes are moved as they are, unless their values matter.
        self.is_unswapped = any(each.stage_unswapped for each in firsts) and (
            firsts[0].dtype != firsts[-1].dtype or _options.reads_numbers(options)
        )
        sources, destinations = self._unswapped(sources), self._unswapped(destinations)
        self.gpu = _pinned.first_on_gpu([sources[0], *destinations[:1]])
        sources = [_pinned.seen_from(self.gpu, "x", each) for each in sources]
        self.destinations = [_pinned.seen_from(self.gpu, "out", each) for each in destinations]
        self.sources = [view(each) for each in sources] if view else sources

    def as_given(self, arrays: list[Any]) -> Any:
        """A list only if the source is one."""
        return arrays if self.is_list else arrays[0]

    def write_to_inputs(self, shape: tuple[int, ...]) -> None:
        """Makes `out` a view of the inputs' own memory."""
        first = self.inputs[0]
        if math.prod(shape) != math.prod(first.shape):
            raise ValueError(
                f"in_place: the result's shape {shape} must hold as many elements as x"
            )
        views = [x if tuple(x.shape) == shape else x.reshape(shape) for x in self.inputs]
        addresses = {describe("x", each).pointer for each in (views[0], first)}
        if 0 not in shape and views[0] is not first and len(addresses) > 1:
            raise ValueError(
                f"in_place: with its gaps, x has no view of the shape {shape}; pass one as out="
            )
        self.out = self.as_given(views)
        self.destinations = self._unswapped(_describe_written("out", views))

    def _describe_inputs(self, options: _options.Options, copy: _readable.Copier) -> list[Array]:
        if options.get("in_place"):
            return _describe_written("x", self.inputs)
        sources = [describe("x", each) for each in self.inputs]
        if len({each.kind() for each in sources}) != 1:
            self.inputs = _readable.alike(self.inputs, sources, copy)
            sources = [describe("x", each) for each in self.inputs]
        if options.get("bits"):
            _check_packed(sources[0])
            if _has_gaps_in_rows(sources[0]):
                self.inputs = [copy("x", each, None) for each in self.inputs]
                sources = [describe("x", each) for each in self.inputs]
        return sources

    def _unswapped(self, arrays: list[Array]) -> list[Array]:
        return [each.as_numbers() for each in arrays] if self.is_unswapped else arrays
