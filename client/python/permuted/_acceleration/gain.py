"""How much faster a profiled program gets, from the times of its large calls.

Some calls of each signature ran on PyTorch's kernel, and some on ours. The later half of the
timeline stands for the program once it has warmed up.
"""

import functools
import itertools
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from permuted._arrays import HOST
from permuted._native import Record, TimedCall

_LEAST_CALLS = 4
# Such calls are taken once their kernels are there.
_OURS = ("taken", "compiling", "timed")
# For a GPU's call that never ran on our kernel: about what the class tier reaches.
_SHARE_OF_PEAK = 0.8


@dataclass
class Times:
    """Of one call, in seconds."""

    pytorch: float
    ours: float


@dataclass
class Gain:
    speed_up: float
    share: float  # Of the time without us, in the calls that we take.
    seconds: float  # Of the stretch that was judged.
    host_bound: float  # The share of those calls for which the GPU was waiting.
    times: dict[int, Times]  # By the signature's serial number.


@functools.cache
def _peak_bytes_per_second(device: int) -> float:
    import torch

    card = torch.cuda.get_device_properties(device)
    return float(2 * card.memory_clock_rate * 1e3 * card.memory_bus_width / 8)


def _typical(calls: Sequence[TimedCall]) -> float:
    """The latest count, since a first call may load its kernel, and a better one may arrive."""
    return statistics.median_low(call.seconds for call in calls[-9:])


def _times_of(record: Record, calls: Sequence[TimedCall]) -> Times:
    taken = [call for call in calls if call.outcome == "taken"]
    pytorch = _typical([call for call in calls if call.outcome != "taken"] or taken)
    device = min(view.device for view in record.arrays)
    if taken or device == HOST or record.outcome != "taken":
        return Times(pytorch, _typical(taken) if taken else pytorch)
    moved = sum({view.pointer: view.bytes for view in record.arrays + record.results}.values())
    return Times(pytorch, min(pytorch, moved / _SHARE_OF_PEAK / _peak_bytes_per_second(device)))


def _delay(calls: Sequence[TimedCall], seconds_of: Callable[[TimedCall], float]) -> float:
    """How much later the last call would start, if those that we take had these times."""
    delay = 0.0
    for call, following in itertools.pairwise(calls):
        if call.outcome in _OURS:
            delay += seconds_of(call) - call.seconds
        # A GPU that waits for the host at both ends of a gap would catch up there.
        if not (call.was_queued or following.was_queued):
            delay = max(delay - (following.start - call.start - call.seconds), 0)
    return delay


def gain_of(timeline: Sequence[TimedCall], records: Mapping[int, Record]) -> Gain | None:
    """None if there were too few calls."""
    timeline = [call for call in timeline if call.serial in records]
    if len(timeline) < _LEAST_CALLS:
        return None
    by_serial = defaultdict(list)
    for call in timeline:
        by_serial[call.serial].append(call)
    times = {serial: _times_of(records[serial], calls) for serial, calls in by_serial.items()}

    calls = timeline[len(timeline) // 2 - 1 :]
    seconds = calls[-1].start - calls[0].start
    ours = [call for call in calls[:-1] if call.outcome in _OURS]
    queued = [call for call in ours if call.was_queued]
    without = seconds + _delay(calls, lambda call: times[call.serial].pytorch)
    with_us = seconds + _delay(calls, lambda call: times[call.serial].ours)
    if not min(without, with_us) > 0:
        return None
    share = min(sum(times[call.serial].pytorch for call in ours) / without, 1)
    return Gain(
        without / with_us, share, seconds, 1 - len(queued) / len(ours) if ours else 0, times
    )
