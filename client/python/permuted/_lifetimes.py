"""Keeps objects alive for as long as queued or captured work may use their memory."""

import os
import threading
from collections.abc import Callable

from permuted import _native

_FIRST_PAUSE = 0.0005
_LONGEST_PAUSE = 0.05


class _Keeper:
    """Its thread lets go of what is no longer needed, and ends when nothing is left."""

    def __init__(self) -> None:
        # Letting go of an object may run a finaliser that calls us.
        self._changed = threading.Condition(threading.RLock())
        self._kept: list[tuple[Callable[[], bool], object]] = []
        self._has_thread = False

    def keep(self, owner: object, is_done: Callable[[], bool]) -> None:
        with self._changed:
            self._kept.append((is_done, owner))
            self._changed.notify()
            if not self._has_thread:
                threading.Thread(target=self._watch, name="permuted-keeper", daemon=True).start()
                self._has_thread = True

    def release_finished(self) -> None:
        with self._changed:
            self._kept = [entry for entry in self._kept if not entry[0]()]

    def _watch(self) -> None:
        pause = _FIRST_PAUSE
        with self._changed:
            while self._kept:
                pause = (
                    _FIRST_PAUSE if self._changed.wait(pause) else min(2 * pause, _LONGEST_PAUSE)
                )
                # Freeing pinned memory would otherwise break another thread's graph capture.
                _native.with_relaxed_capture(self.release_finished)
            self._has_thread = False


_keeper = _Keeper()


def _renew_keeper() -> None:
    global _keeper
    _keeper = _Keeper()


os.register_at_fork(after_in_child=_renew_keeper)


def keep(owner: object, queue: tuple[int, int, int]) -> None:
    """Until the work that is now queued is done, or the graph that captures it is destroyed."""
    _keeper.keep(owner, _native.watch(queue))


def release_finished() -> None:
    _keeper.release_finished()
