"""Turns permuted.accelerate() on once the program itself has imported PyTorch.

permuted.pth calls `start` if PERMUTED_ACCELERATE is set. From Python 3.15 on, permuted.start takes
its place and calls it always, so this module imports next to nothing. It stands outside the
package, so that a process which never imports PyTorch loads nothing else, and a program can still
set PyTorch's variables before it does.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from permuted._acceleration import Profile

prints_report = True  # `permuted profile` prints its own.
_has_started = False  # A virtual environment runs each .pth file twice.


class _TorchWatcher:
    """A finder that has PyTorch found as usual, and acts when it has been imported."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action
        self._is_searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "torch" or self._is_searching:
            return None
        import importlib.util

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


def at_exit_of_this_process(action: Callable[[], object]) -> None:
    """Not of a fork. It also runs after Ctrl-C, which is how a long training run is cut short."""
    process = os.getpid()
    atexit.register(lambda: os.getpid() == process and action())


def _warn(message: str) -> None:
    import warnings

    warnings.warn(f"PERMUTED_ACCELERATE: {message}", RuntimeWarning, stacklevel=1)


def _print_report(profile: Profile, as_json: bool) -> None:
    """A helper process may have no calls."""
    if prints_report and profile.has_calls():
        heading = "" if as_json else f"\nIn process {os.getpid()}:\n"
        print(heading + profile.text(as_json), flush=True)


def _accelerate(words: set[str]) -> None:
    try:
        from permuted import _acceleration
    except ImportError as error:
        return _warn(str(error))
    if "report" in words:
        profile = _acceleration.Profile("cpu" in words)
        at_exit_of_this_process(lambda: _print_report(profile, "json" in words))
    else:
        _acceleration.accelerate(cpu="cpu" in words)


def start() -> None:
    global _has_started
    value = os.environ.get("PERMUTED_ACCELERATE", "")
    words = set(value.lower().replace(",", " ").split())
    if _has_started or words <= {"0", "false", "no", "off"}:
        return
    _has_started = True
    if words <= {"1", "true", "yes", "on", "cpu", "report", "json"}:
        after_torch(lambda: _accelerate(words))
    else:
        _warn(f"{value!r} must be 1, cpu, report or 0, so it is off")
