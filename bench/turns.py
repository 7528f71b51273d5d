"""Lets many processes compile at once, and then times each job while the others are idle."""

import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any

Timer = Callable[[], Any]
Prepare = Callable[..., Timer]

_timers: dict[int, Timer] = {}  # Of the jobs that this process has prepared.


def _leave_memory_to_the_others() -> None:
    if "torch" in sys.modules:
        from timing import free_unused_memory

        free_unused_memory()


def _keep_timer(number: int, prepare: Prepare, job: tuple[Any, ...]) -> None:
    _timers[number] = prepare(*job)
    _leave_memory_to_the_others()


def _run_timer(number: int) -> Any:
    result = _timers.pop(number)()
    _leave_memory_to_the_others()
    return result


def in_turns(
    prepare: Prepare, jobs: Sequence[tuple[Any, ...]], processes: int = 0
) -> Iterator[Any]:
    """Yields `prepare(*job)()` for each job. One that fails does not cost the others' results."""
    count = min(processes or len(os.sched_getaffinity(0)), len(jobs))
    context = multiprocessing.get_context("spawn")
    failures = 0
    pools = [ProcessPoolExecutor(1, context) for _ in range(count)]
    try:
        prepared = [
            pools[i % count].submit(_keep_timer, i, prepare, job) for i, job in enumerate(jobs)
        ]
        wait(prepared)
        for i, preparation in enumerate(prepared):
            try:
                preparation.result()
                yield pools[i % count].submit(_run_timer, i).result()
            except Exception:
                traceback.print_exc()
                failures += 1
    finally:
        # A process takes seconds to end, so none is waited for here.
        for pool in pools:
            pool.shutdown(wait=False)
    if failures:
        raise SystemExit(f"{failures} of {len(jobs)} jobs were not timed")
