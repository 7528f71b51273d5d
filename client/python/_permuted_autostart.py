"""Turns permuted.accelerate() on once the program itself has imported PyTorch.

permuted.pth imports this if PERMUTED_ACCELERATE is set. It stands outside the package, so that a
process which never imports PyTorch loads nothing else, and a program can still set PyTorch's
variables before it does.
"""

import atexit
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from permuted import Acceleration


class _TorchWatcher:
    """A finder that has PyTorch found as usual, and acts when it has been imported."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action
        self._is_searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None and spec.loader is not None:
            self._follow(spec.loader)
        return spec

    def _follow(self, loader: object) -> None:
        execute = loader.exec_module  # type: ignore[attr-defined]

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == "torch" and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._action()

        loader.exec_module = execute_and_act  # type: ignore[attr-defined]


def after_torch(action: Callable[[], object]) -> None:
    if "torch" in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _TorchWatcher(action))


def _print_report(acceleration: "Acceleration", process: int) -> None:
    """A fork has its parent's counts, and a helper process may have none."""
    report = acceleration.report()
    if os.getpid() == process and not report.startswith("permuted took 0 of 0"):
        print(f"\nIn process {process}, {report}", flush=True)


def _accelerate(words: set[str]) -> None:
    try:
        import permuted
    except ImportError as error:
        warnings.warn(f"PERMUTED_ACCELERATE: {error}", RuntimeWarning, stacklevel=1)
        return
    acceleration = permuted.accelerate(cpu="cpu" in words)
    if "report" in words:
        atexit.register(_print_report, acceleration, os.getpid())


def start() -> None:
    value = os.environ.get("PERMUTED_ACCELERATE", "")
    words = set(value.lower().replace(",", " ").split())
    if words <= {"0", "false", "no", "off"}:
        return
    if words <= {"1", "true", "yes", "on", "cpu", "report"}:
        after_torch(lambda: _accelerate(words))
    else:
        message = f"PERMUTED_ACCELERATE: {value!r} must be 1, cpu, report or 0, so it is off"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
