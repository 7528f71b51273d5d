"""The way of a call that permutes: to a view, a tracer, a launch, or the table of calls."""

from collections.abc import Callable
from typing import Any

from permuted import _options
from permuted._arguments import Request
from permuted._execute import Job
from permuted._frameworks import is_instance, needs_operator
from permuted._job_calls import bound_call, has_a_destination, names_of_arrays
from permuted._recurring import table_of_calls
from permuted._symbols import is_compiling
from permuted._views import find_viewer, take_copy


class Calls:
    """Those of one public function. `parse` reads its arguments. Gradients go `by_axes`."""

    def __init__(self, parse: Callable[..., Request], by_axes: "Calls | None" = None) -> None:
        self._parse, self._by_axes = parse, by_axes or self
        self.table = table_of_calls(self._bind, self._run_in_general)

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
            if (result := for_jax.run_jitted(x, order, out, options)) is not None:
                return result
        return Job(x, order, options, out).run()

    def _bind(self, x: Any, given_order: Any, given_out: Any, keywords: dict[str, Any]) -> Any:
        _, order, out, options = self._parse(x, given_order, given_out, keywords)
        arrays = names_of_arrays(x, given_order, given_out, keywords)
        # The value of an array that is read as a number, such as a size, is in no signature.
        operands = {"out": out} | {name: options.get(name) for name in _options.OPERANDS}
        if any(operands.get(name) is None for name in arrays[1:]):
            return self._run_in_general
        copy, options = take_copy(options)
        if (viewer := find_viewer(x, order, out, options, copy)) is not None:
            return lambda x, *_: viewer(x)
        if needs_operator(x, out, *_options.factors_in(options)):
            import permuted._torch.gradients as gradients

            bound = gradients.bind(self.table, self._by_axes.run, x, order, out, options)
            return bound or self._run_in_general
        if not has_a_destination(out, options):
            return self._run_in_general
        return bound_call(Job(x, order, options, out), x, arrays) or self._run_in_general
