"""The way of a call. The first with a signature is worked out here; later ones stay native.

A signature is all that a call's arguments hold but their pointers. Frameworks whose arrays are
quick to read take part: their modules have `read`, `allocator` and a few hooks.
"""

import math
from collections.abc import Callable
from typing import Any

from permuted import _options, _zeros
from permuted._arguments import Request
from permuted._arrays import HOST, width_of
from permuted._clients import client_for
from permuted._execute import Job
from permuted._frameworks import framework_of, is_instance, needs_operator
from permuted._native import BoundCall, CallTable
from permuted._symbols import is_compiling
from permuted._views import find_viewer, take_copy

# In the library's order of operands.
_OPERANDS = ("x", "out", *_options.OPERANDS)


class Calls:
    """Those of one public function. `parse` reads its arguments."""

    def __init__(self, parse: Callable[..., Request]) -> None:
        self._parse = parse
        self._known_types: set[type] = set()
        self.table = CallTable(self._bind, self._run_unbound)

    def run(self, x: Any, order: Any, out: Any, keywords: dict[str, Any]) -> Any:
        if is_compiling():
            import permuted._torch.compiling  # noqa: F401 (it tells torch.compile how to read patterns)

            return self._run_in_general(x, order, out, keywords)
        return self.table.call(x, order, out, keywords)

    def _run_in_general(self, *arguments: Any) -> Any:
        x, order, out, options = self._parse(*arguments)
        if "copy" in options:
            copy, options = take_copy(options)
            if (viewer := find_viewer(x, order, out, options, copy)) is not None:
                return viewer(x)
        if needs_operator(x, out, *_options.factors_in(options)):
            import permuted._torch.calls as for_torch

            return for_torch.run(x, order, out, options)
        if is_instance(x, "jax", "Array"):
            import permuted._frameworks.jax_traced as for_jax

            if for_jax.needs_xla(x, out, options):
                return for_jax.run(x, order, out, options)
        return Job(x, order, options, out).run()

    def _run_unbound(self, x: Any, *arguments: Any) -> Any:
        framework: Any = framework_of(x)
        for kind in getattr(framework, "PLAIN_TYPES", ()):
            if kind not in self._known_types:
                self._known_types.add(kind)
                hooks = framework.read, framework.is_watched, framework.needs_gradient
                self.table.add_kind(kind, *hooks)
        return self._run_in_general(x, *arguments)

    def _bind(self, x: Any, given_order: Any, given_out: Any, keywords: dict[str, Any]) -> Any:
        _, order, out, options = self._parse(x, given_order, given_out, keywords)
        framework: Any = framework_of(x)
        # In the order in which the table reads them.
        arguments = [("x", x), ("order", given_order), ("out", given_out), *keywords.items()]
        arrays = [name for name, value in arguments if type(value) in framework.PLAIN_TYPES]
        # The value of an array that is read as a number, such as a size, is in no signature.
        operands = {"out": out} | {name: options.get(name) for name in _options.OPERANDS}
        if any(operands.get(name) is None for name in arrays[1:]):
            return self._run_in_general
        copy, options = take_copy(options)
        if (viewer := find_viewer(x, order, out, options, copy)) is not None:
            return lambda x, *_: viewer(x)
        if needs_operator(x, out, *_options.factors_in(options)):
            import permuted._torch.gradients as gradients

            return gradients.bind(self.table, x, order, out, options) or self._run_in_general
        if out is None and (options.get("in_place") or _options.missing_out(options)):
            return self._run_in_general
        job = Job(x, order, options, out)
        job.place_destination()
        if (
            job.has_copied
            or job.source.is_pinned
            or not all(_is_taken_as_an_array(job, name) for name in arrays[1:])
        ):
            return self._run_in_general
        return _bound_call(job, framework, [_OPERANDS.index(name) for name in arrays])


def _is_taken_as_an_array(job: Job, name: str) -> bool:
    """A factor on the host may have been read as a number. No signature says what is pinned."""
    array = job.destinations[0] if name == "out" else job.operand_of(name)
    return array is not None and array.device == job.source.device and not array.is_pinned


def _bound_call(job: Job, framework: Any, operands: list[int]) -> BoundCall:
    job.take_alignments()
    client = None if job.source.device == HOST else client_for(job.source.device)
    if job.destinations:
        return BoundCall(client, job.permutation, operands, None, 0, framework.after_write)
    shape, dtype = job.permutation.result_shape(), job.permutation.destination_dtype
    size = math.prod(shape) * width_of(dtype or job.source.dtype)
    allocate = framework.allocator(shape, dtype or None)
    if job.operand_of("pages") is not None:
        allocate = _zeros.clearing(allocate)
    return BoundCall(client, job.permutation, operands, allocate, size, None)
