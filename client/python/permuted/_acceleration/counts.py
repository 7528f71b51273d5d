"""What the native code has counted, over a span of time."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from permuted._native import Record

if TYPE_CHECKING:
    from permuted._acceleration.dispatcher import Overrides

Ending = tuple[str, str]  # An operator, and "taken" or why a call was left.
Signature = tuple[str, int]  # A dispatch key, and a serial number.


@dataclass
class Counts:
    calls: Counter[Ending] = field(default_factory=Counter)
    bytes: Counter[Ending] = field(default_factory=Counter)
    records: dict[Signature, Record] = field(default_factory=dict)
    taken: Counter[Signature] = field(default_factory=Counter)
    left: Counter[Signature] = field(default_factory=Counter)
    forgotten: int = 0  # How many signatures were.

    @classmethod
    def of(cls, overrides: Overrides) -> Counts:
        """Since the process began."""
        counts = cls()
        for key, override in overrides.by_key.items():
            for operator, outcome, calls, size in override.tallies():
                counts.calls[operator, outcome] += calls
                counts.bytes[operator, outcome] += size
            counts.forgotten += override.forgotten
            for record in override.records():
                counts.records[key, record.serial] = record
                counts.taken[key, record.serial] = record.calls_taken
                counts.left[key, record.serial] = record.calls_left
        return counts

    def since(self, start: Counts) -> Counts:
        taken, left = self.taken - start.taken, self.left - start.left
        records = {signature: self.records[signature] for signature in taken + left}
        totals = self.calls - start.calls, self.bytes - start.bytes
        return Counts(*totals, records, taken, left, self.forgotten - start.forgotten)
