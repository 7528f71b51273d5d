"""Evaluates on memory, by way of a fresh result or a temporary where it must."""

import dataclasses
import math
from typing import Any

from permuted import _pinned
from permuted._arrays import HOST, NAMED_TYPES, Array, width_of
from permuted._clients import client_for
from permuted._evaluate.inputs import add_number, is_number, result_type
from permuted._execute import Job, dense_copy
from permuted._frameworks import describe, framework_of
from permuted._launch import alignment_of, allocate_result, common_device, launch
from permuted._native import ARRAY_IDS, OPERAND_IDS, BoundCall, Client, Evaluation, Fresh

_DESTINATION = OPERAND_IDS[1]


def _numbers_in(name: str, value: Any, writes: bool = False) -> Array:
    array = describe(name, value, writes).as_numbers()
    if array.dtype not in NAMED_TYPES:
        raise TypeError(f"{name}: the elements of {array.dtype.partition(':')[2]} are not numbers")
    return array


def _is_plain(array: Array) -> bool:
    """Whether its memory holds what it shows, with each element aligned as a whole."""
    return not array.is_conjugated and array.pointer % width_of(array.dtype) == 0


class Call:
    """`arrays` describes the inputs that are arrays, and `destination` describes `out`."""

    def __init__(self, expression: str, inputs: dict[str, Any], out: Any, dtype: Any) -> None:
        self._out = out
        self.destination = None if out is None else _numbers_in("out", out, True)
        arrays = {name: _numbers_in(name, x) for name, x in inputs.items() if not is_number(x)}
        named = {**arrays, "out": self.destination} if self.destination else arrays
        self._gpu = _pinned.first_on_gpu(named.values())
        if self._gpu:
            # As in PyTorch, a host array with no axes goes with any device.
            arrays = {name: x for name, x in arrays.items() if x.shape or x.device != HOST}
        given = {**inputs, "out": out}
        self._like = next((given[name] for name, x in named.items() if x is self._gpu), None)
        if self._like is None:
            self._like = next((given[name] for name in named), None)
        self.arrays = {name: self._readable(name, inputs[name], x) for name, x in arrays.items()}
        if self.destination:
            self.destination = _pinned.seen_from(self._gpu, "out", self.destination)
        asked = result_type(dtype, self.destination.dtype if self.destination else None)
        self.evaluation = self._request(Evaluation(expression, asked), inputs)

    def run(self) -> Any:
        if self.destination is None:
            return self._into_fresh()
        if self._is_in_the_way(self.destination):
            self.device()  # Only for its check, since the launch will not see `out`.
            self.evaluation.destination_strides = ()
            self.evaluation.destination_alignment = 0
            Job(self._into_fresh(), range(len(self.destination.shape)), {}, self._out).run()
        else:
            self._launch(self.destination)
        return self._out

    def device(self) -> int:
        self.evaluation.result_shape()
        written = [("out", self.destination)] if self.destination else []
        return common_device([*self.arrays.items(), *written])

    def bound(self) -> BoundCall | None:
        """For calls with the same signature. None if an array needs more than its pointer."""
        device = self.device()
        arrays = [*self.arrays.values(), *([self.destination] if self.destination else [])]
        if any(each.is_staged or each.is_on_host or not _is_plain(each) for each in arrays):
            return None
        client = None if device == HOST else client_for(device)
        framework: Any = framework_of(self._like)
        read = ARRAY_IDS[: len(self.arrays)]
        if self.destination:
            written, after_write = [_DESTINATION], framework.after_write
            return BoundCall(
                client, self.evaluation, written + read, written, [], after_write, None
            )
        shape, dtype = self.evaluation.result_shape(), self.evaluation.result_dtype()
        size = math.prod(shape) * width_of(dtype)
        fresh = Fresh(_DESTINATION, framework.allocator(self._like, shape, dtype), size, ())
        return BoundCall(client, self.evaluation, read, [], [fresh], None, None)

    def _readable(self, name: str, value: Any, array: Array) -> Array:
        if not _is_plain(array):
            copy = dense_copy(name, value, None, [self._like])
            array = dataclasses.replace(_numbers_in(name, copy), is_staged=True)
        return _pinned.seen_from(self._gpu, name, array)

    def _request(self, evaluation: Evaluation, inputs: dict[str, Any]) -> Evaluation:
        for name, value in inputs.items():
            if array := self.arrays.get(name):
                alignment = alignment_of([array])
                evaluation.add_array(name, array.dtype, array.shape, array.strides, alignment)
            else:
                add_number(evaluation, name, value)
        if self.destination:
            if not self.destination.shape and any(each.shape for each in self.arrays.values()):
                raise ValueError("out: it has no axes, but the result has")
            evaluation.shape = self.destination.shape
            evaluation.destination_strides = self.destination.strides
            if _is_plain(self.destination):
                evaluation.destination_alignment = alignment_of([self.destination])
        return evaluation

    def _pointers(self) -> list[int]:
        return [array.pointer for array in self.arrays.values()][: len(ARRAY_IDS)]

    def _is_in_the_way(self, destination: Array) -> bool:
        overlaps = self.evaluation.may_overlap(destination.pointer, self._pointers())
        return overlaps or not _is_plain(destination)

    def _into_fresh(self) -> Any:
        dtype = self.evaluation.result_dtype()
        result, made = allocate_result(self._like, dtype, self.evaluation.result_shape(), dtype)
        self._launch(made)
        return result

    def _launch(self, destination: Array) -> None:
        def work(client: Client | None, stream: int) -> None:
            self.evaluation.run(client, destination.pointer, self._pointers(), stream)

        launch([*self.arrays.items(), ("the result", destination)], [destination], work)


def bound_call(expression: str, inputs: dict[str, Any], out: Any, dtype: Any) -> BoundCall | None:
    call = Call(expression, inputs, out, dtype)
    # The value of an array that is read as a number is in no signature.
    arrays = [name for name, value in inputs.items() if not is_number(value)]
    return call.bound() if list(call.arrays) == arrays else None
