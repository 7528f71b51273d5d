"""permuted.accelerate(): PyTorch's own strided copies and arithmetic, on our kernels."""

import importlib
import json
import operator
import os
import subprocess
import tempfile
import threading
import warnings
from pathlib import Path

from permuted._acceleration import report, summary
from permuted._acceleration.counts import Counts
from permuted._acceleration.gain import gain_of
from permuted._clients import PROGRAM

# Below these we do not gain. On the host, our threads must start first.
_GPU_MIN_BYTES = 1 << 20
_HOST_MIN_BYTES = 4 << 20

_lock = threading.RLock()
_active: list["Acceleration"] = []


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


class Acceleration:
    """What `accelerate` returns. It is on until `undo`, or the end of its `with` block."""

    def __init__(self, cpu: bool, min_bytes: int | None) -> None:
        # PyTorch comes first, since under PERMUTED_ACCELERATE its import calls this too.
        importlib.import_module("torch")
        from permuted._acceleration import dispatcher

        self._cpu = cpu
        self._host_min_bytes = _HOST_MIN_BYTES if min_bytes is None else min_bytes
        self._gpu_min_bytes = _GPU_MIN_BYTES if min_bytes is None else min_bytes
        self._final: Counts | None = None
        with _lock:
            self._overrides = dispatcher.overrides()
            self._start = Counts.of(self._overrides)
            _active.append(self)
            self._apply_all()

    def _apply_all(self) -> None:
        for_host = [each._host_min_bytes for each in _active if each._cpu]
        for_gpu = [each._gpu_min_bytes for each in _active]
        self._overrides.apply(min(for_host, default=None), min(for_gpu, default=None))

    def _counts(self) -> Counts:
        return self._final or Counts.of(self._overrides).since(self._start)

    def undo(self) -> None:
        """Gives the calls back to PyTorch, unless another `accelerate` is still on."""
        with _lock:
            if self in _active:
                _active.remove(self)
                self._apply_all()
                self._final = self._counts()

    def __enter__(self) -> "Acceleration":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def report(self) -> str:
        """A table of what was taken while this was on, and of what was left to PyTorch and why."""
        return report.text_of(summary.summary_of(self._counts(), {}, self._overrides.notes))

    def save_cases(self, path: str | os.PathLike[str]) -> None:
        """Writes the calls that we take as a case file, for `permuted warm` and `bench`."""
        counts = self._counts()
        if counts.forgotten:
            warnings.warn(f"permuted: {summary.FORGOTTEN}", RuntimeWarning, stacklevel=2)
        journal = b"".join(record.journal() for record in counts.records.values())
        Path(path).write_bytes(journal and _cases_in(journal))


def _cases_in(journal: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        given, cases = Path(folder, "journal"), Path(folder, "cases.jsonl")
        given.write_bytes(journal)
        subprocess.run([PROGRAM, "save-cases", "--journal", given, cases], check=True)
        return cases.read_bytes()


class Profile(Acceleration):
    """It also times the large calls, and notes the lines that made them."""

    def __init__(self, cpu: bool) -> None:
        super().__init__(cpu, None)
        for override in self._overrides.by_key.values():
            override.start_profile(summary.place_of_caller)

    def has_calls(self) -> bool:
        return self._counts().calls.total() > 0

    def text(self, as_json: bool) -> str:
        counts, gains = self._counts(), {}
        for key, override in self._overrides.by_key.items():
            records = {serial: each for (own, serial), each in counts.records.items() if own == key}
            if found := gain_of(override.timeline(), records):
                gains[key] = found
        facts = summary.summary_of(counts, gains, self._overrides.notes)
        gain = gains.get("CUDA") or gains.get("CPU")
        if gain:
            facts |= {"speed_up": gain.speed_up, "share_of_time": gain.share}
            facts["seconds_judged"] = gain.seconds
        facts["next_step"] = summary.next_step(gain, counts, self._cpu)
        return json.dumps(facts) if as_json else report.text_of(facts)


def accelerate(*, cpu: bool = False, min_bytes: int | None = None) -> Acceleration:
    """Runs PyTorch's strided copies and arithmetic on our kernels. Only their speed changes.

    That covers `contiguous`, `reshape`, `to`, `cat`, `pad`, `add`, `mul`, `where` and more, in all
    threads, inside other operators and in backward passes. Call it once, or in a `with` block.

    `cpu=True` takes host tensors too. Results under `min_bytes` are left to PyTorch. With 0 we take
    whatever we can do exactly, even where PyTorch is faster, which is for tests.
    """
    if min_bytes is not None and not 0 <= operator.index(min_bytes) < 1 << 62:
        raise ValueError(f"min_bytes: {min_bytes} must be a count of bytes")
    return Acceleration(bool(cpu), None if min_bytes is None else int(min_bytes))
