"""What a report says, as plain data. `profile --json` prints just this."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from permuted._acceleration.counts import Counts, Signature
from permuted._acceleration.gain import Gain

Summary = dict[str, Any]

_MAX_CALLS_SHOWN = 15
REASONS = {
    "small": "it is too small to gain",
    "already fast": "PyTorch is as fast here",
    "first call": "it was the first call with its pattern of strides",
    "compiling": "our kernel had not arrived yet; permuted.settle() waits for it",
    "timed": "the profile timed PyTorch's kernel",
    "between devices": "it goes from one GPU to another",
    "many pieces": "it would take too many launches",
    "type": "we do not take these types or numbers",
    "other bits": "this PyTorch gives other bits than we do",
    "flags": "a tensor is conjugated, negated or named",
    "overlap": "what it writes shares memory with an input",
    "irregular": "we do not take such arguments",
}
FORGOTTEN = "There were too many shapes to remember, so the list of calls and the cases lack some."


def place_of_caller() -> str:
    """The innermost line that is neither PyTorch's nor ours. Empty in a backward pass."""
    folders = Path(sys.modules["torch"].__file__ or "").parent, Path(__file__).parents[1]
    frame = sys._getframe().f_back
    while frame and frame.f_code.co_filename.startswith(tuple(f"{each}/" for each in folders)):
        if frame.f_code.co_name == "_engine_run_backward":
            return ""
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def _call_of(signature: Signature, counts: Counts, gains: Mapping[str, Gain]) -> Summary:
    record, (key, serial) = counts.records[signature], signature
    calls = counts.taken[signature] + counts.left[signature]
    call = {
        "operator": record.operator,
        "outcome": record.outcome,
        "tensors": [
            {"dtype": view.dtype, "shape": view.shape, "strides": view.strides}
            for view in record.arrays
        ],
        "calls": calls,
        "calls_taken": counts.taken[signature],
        "bytes": calls * max(view.bytes for view in record.arrays + record.results),
    }
    if key in gains and (times := gains[key].times.get(serial)):
        call |= {"pytorch_seconds": times.pytorch, "our_seconds": times.ours, "place": record.place}
    return call


def _largest_calls(counts: Counts, gains: Mapping[str, Gain]) -> list[Summary]:
    calls = [_call_of(signature, counts, gains) for signature in counts.records]
    calls.sort(key=lambda call: (call["calls"] * call.get("pytorch_seconds", 0), call["bytes"]))
    return calls[::-1][:_MAX_CALLS_SHOWN]


def next_step(gain: Gain | None, counts: Counts, takes_host: bool) -> str:
    if not counts.calls.total() and not takes_host:
        return "It made no call on GPU tensors. To profile its host tensors, add --cpu."
    if gain is None:
        return "It made too few large calls to judge. Let it run for more steps, or on larger data."
    if gain.speed_up >= 1.02:
        switch = "cpu" if takes_host else "1"
        return f"Run it with PERMUTED_ACCELERATE={switch}, or call permuted.accelerate() in it."
    if gain.host_bound > 0.5:
        return "Its GPU mostly waits for the host. Try larger batches, or CUDA graphs."
    return "Its time goes elsewhere, so accelerate() is not worth it here. Try torch.compile."


def summary_of(counts: Counts, gains: Mapping[str, Gain], notes: Sequence[str]) -> Summary:
    left = [ending for ending in counts.calls if ending[1] != "taken"]
    left.sort(key=counts.bytes.__getitem__)
    return {
        "process": os.getpid(),
        "calls": counts.calls.total(),
        "calls_taken": counts.calls.total() - sum(counts.calls[ending] for ending in left),
        "largest_calls": _largest_calls(counts, gains),
        "left": [
            {"operator": op, "outcome": why, "calls": counts.calls[op, why]}
            | {"bytes": counts.bytes[op, why]}
            for op, why in reversed(left)
        ],
        "notes": [*notes, FORGOTTEN] if counts.forgotten else list(notes),
    }
