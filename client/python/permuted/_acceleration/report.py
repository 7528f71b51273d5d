"""A summary as text for people."""

from collections.abc import Sequence
from pathlib import Path

from permuted._acceleration.summary import REASONS, Summary

_MAX_TENSORS_SHOWN = 3
_MAX_REASONS_SHOWN = 12


class _Text(str):
    """A notebook or a prompt shows it as a table, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _size(count: float) -> str:
    for unit, name in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if count >= unit:
            return f"{count / unit:.1f} {name}"
    return f"{count:.0f} B"


def _time(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1e3:.1f} ms"


def _table(title: str, rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """The first row holds the headings. A table with no other is left out."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(map("{:{}{}}".format, ["", *row], "<" + alignments, [1, *widths])).rstrip()
        for row in rows
    ]
    return ["", title, *lines] if rows[1:] else []


def _tensor(tensor: Summary) -> str:
    shape, strides = (",".join(map(str, tensor[each])) for each in ("shape", "strides"))
    return f"{tensor['dtype']} ({shape}):({strides})"


def _call_lines(call: Summary) -> list[str]:
    """Its shapes are too long for a table."""
    head = f"{call['operator']}: {call['calls_taken']:,} of {call['calls']:,} calls taken"
    if call["outcome"] != "taken":
        head = f"{call['operator']}: {call['calls']:,} calls left, since {REASONS[call['outcome']]}"
    facts = [_size(call["bytes"])]
    if "place" in call:
        ours = f", {_time(call['our_seconds'])} with us" if call["outcome"] == "taken" else ""
        facts = [f"{_time(call['pytorch_seconds'])} each{ours}"]
        facts.append(call["place"].removeprefix(f"{Path.cwd()}/") or "in a backward pass")
    tensors = [_tensor(each) for each in call["tensors"][:_MAX_TENSORS_SHOWN]]
    tensors += ["and more"] if call["tensors"][_MAX_TENSORS_SHOWN:] else []
    return [f"  {'; '.join([head, *facts])}", f"      {', '.join(tensors)}"]


def _left_rows(left: Sequence[Summary]) -> list[list[str]]:
    rows = [["operator", "calls", "written", "why"]]
    for each in left[:_MAX_REASONS_SHOWN]:
        figures = f"{each['calls']:,}", _size(each["bytes"])
        rows.append([each["operator"], *figures, REASONS[each["outcome"]]])
    return rows


def _answer(summary: Summary) -> list[str]:
    if "speed_up" not in summary:
        return []
    return [
        f"With accelerate(), this program runs about {summary['speed_up']:.2f} times as fast once "
        "it has warmed up.",
        f"The calls that we take are {summary['share_of_time']:.0%} of its time without us, "
        f"judged over its last {_time(summary['seconds_judged'])}.",
    ]


def text_of(summary: Summary) -> str:
    lines = _answer(summary)
    lines.append(f"permuted took {summary['calls_taken']:,} of {summary['calls']:,} calls.")
    lines += summary["notes"]
    if summary["largest_calls"]:
        lines += ["", "The largest calls, with each tensor's type, (shape):(strides)"]
        lines += [line for call in summary["largest_calls"] for line in _call_lines(call)]
    lines += _table("Left to PyTorch", _left_rows(summary["left"]), "<>><")
    if "next_step" in summary:
        lines += ["", f"Next: {summary['next_step']}"]
    return _Text("\n".join(lines))
