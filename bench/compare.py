"""Times permuted beside a device copy, PyTorch eager, torch.compile and cuTENSOR on one GPU.

python3 compare.py measure CASES.jsonl.. > h100.jsonl    # cuTENSOR only if its library is found
python3 compare.py report h100.jsonl h200.jsonl          # rewrites the tables and the chart
"""

import argparse
import json
import os
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from case_files import Case, moved_bytes, random_tensors, read_cases
from turns import Timer, in_turns

OURS = "permuted"
PEERS = ["torch.compile", "cuTENSOR", "PyTorch eager"]
SUITES = ["medium", "casts", "slices", "ttc", "ml", "awkward", "random"]
MAX_COMPILED_RANK = 16  # torch.compile takes long past it.
MARGIN = 0.02  # A case is lost if a peer is this much ahead.

Work = Callable[[Any], Any]
Result = dict[str, Any]


def contenders_for(case: Case, compiles: bool) -> dict[str, Work]:
    """Each makes a fresh result, and is compiled and checked."""
    import torch
    from cutensor_peer import permuter

    import permuted

    axes = tuple(case["axes"])
    dtype = getattr(torch, case.get("destination_dtype", case["dtype"]))

    def eager(x: Any) -> Any:
        return x.permute(axes).to(dtype, memory_format=torch.contiguous_format, copy=True)

    (x,) = random_tensors(case)
    works = {OURS: lambda x: permuted.permute(x, axes, dtype=dtype), "PyTorch eager": eager}
    if compiles and len(axes) <= MAX_COMPILED_RANK and not dtype.is_complex:
        works["torch.compile"] = torch.compile(eager, dynamic=False, fullgraph=True)
    if (cutensor := permuter(x, axes, dtype)) is not None:
        works["cuTENSOR"] = cutensor
    works[OURS](x)
    permuted.settle()
    expected = eager(x).view(torch.uint8)
    for name, work in works.items():
        if not torch.equal(work(x).view(torch.uint8), expected):
            raise RuntimeError(f"{case['name']}: the result of {name} differs from PyTorch's")
    return works


def time_case(case: Case, works: dict[str, Work]) -> Result:
    import torch
    from timing import copy_seconds, graph_seconds, rotations_for

    inputs = random_tensors(case, rotations_for(moved_bytes(case)))
    copy = copy_seconds(moved_bytes(case))
    shares = {name: round(copy / graph_seconds(work, inputs), 4) for name, work in works.items()}
    release = torch.__version__.rsplit(".", 1)[0]
    return case | {"gpu": torch.cuda.get_device_name(), "torch": release, "shares": shares}


def prepare(case: Case, compiles: bool) -> Timer:
    import torch

    if compiles:
        config = torch._dynamo.config
        config.recompile_limit = config.accumulated_recompile_limit = 4096
    works = contenders_for(case, compiles)
    return lambda: time_case(case, works)


def measure(paths: list[Path], compiles: bool) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    for result in in_turns(prepare, [(case, compiles) for case in read_cases(paths)]):
        print(json.dumps(result), flush=True)


def shares_of(results: list[Result], suite: str, name: str) -> list[float]:
    return [r["shares"][name] for r in results if r["suite"] == suite and name in r["shares"]]


def rows_as_text(head: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows)]


def summary(results: list[Result]) -> list[str]:
    def cell(suite: str, name: str) -> str:
        shares = shares_of(results, suite, name)
        return f"{statistics.geometric_mean(shares):.3f} ({min(shares):.2f})" if shares else ""

    suites = [suite for suite in SUITES if shares_of(results, suite, OURS)]
    rows = [[name, *(cell(suite, name) for suite in suites)] for name in (OURS, *PEERS)]
    return rows_as_text([results[0]["gpu"], *suites], [row for row in rows if any(row[1:])])


def description(case: Case) -> list[str]:
    shape = " x ".join(map(str, case["shape"]))
    if strides := case.get("source_strides"):
        shape += f", with the strides {tuple(strides)}"
    types = [case[key] for key in ("dtype", "destination_dtype") if key in case]
    return [shape, str(tuple(case["axes"])), " to ".join(types)]


def losses(results: list[Result]) -> list[str]:
    rows = []
    for result in sorted(results, key=lambda result: result["shares"][OURS]):
        shares = result["shares"]
        peer = max((name for name in PEERS if name in shares), key=shares.get)
        if shares[peer] - shares[OURS] > MARGIN:
            cells = f"{shares[OURS]:.2f}", f"{shares[peer]:.2f} ({peer})"
            rows.append([*description(result), *cells])
    title = f"{results[0]['gpu']}: {len(rows)} of {len(results)} cases"
    return [f"## {title}", "", *rows_as_text(["Shape", "Axes", "Type", OURS, "Best peer"], rows)]


def chart(results: list[Result], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "permuted"}
    figure, panels = pyplot.subplots(
        1, len(SUITES), figsize=(12, 3), sharey=True, layout="constrained"
    )
    for panel, suite in zip(panels, SUITES, strict=True):
        for number, name in enumerate((OURS, *PEERS)):
            if shares := sorted(shares_of(results, suite, name)):
                places = [100 * i / max(len(shares) - 1, 1) for i in range(len(shares))]
                width = 2.6 if name == OURS else 1.2
                panel.plot(places, shares, f"C{number}", label=name, linewidth=width)
        panel.set(title=suite, ylim=(0, 1.1))
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("share of copy speed")
    where = f"on an {results[0]['gpu']} with PyTorch {results[0]['torch']}"
    figure.supxlabel(f"cases {where}, slowest first (%)", fontsize="medium")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def rewrite(page: Path, mark: str, tables: list[list[str]]) -> None:
    text = "\n\n".join("\n".join(table) for table in tables) + "\n"
    marked = rf"(?s)(?<=<!-- compare.py: {re.escape(mark)} -->\n).*?(?=<!-- end -->)"
    page.write_text(re.sub(marked, text, page.read_text(), count=1))


def report(paths: list[Path], docs: Path) -> None:
    cards = [[json.loads(line) for line in path.read_text().splitlines()] for path in paths]
    chart(cards[0], docs / "peers.svg")
    release = cards[0][0]["torch"]
    for page in (docs.parent / "README.md", docs / "performance.md"):
        rewrite(page, f"summary, PyTorch {release}", [summary(results) for results in cards])
    rewrite(
        docs / "losses.md", f"losses, PyTorch {release}", [losses(results) for results in cards]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    measuring = commands.add_parser("measure")
    measuring.add_argument("cases", type=Path, nargs="+")
    measuring.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    reporting = commands.add_parser("report")
    reporting.add_argument("results", type=Path, nargs="+", help="One file for each card")
    reporting.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
    args = parser.parse_args()
    if args.command == "measure":
        measure(args.cases, args.compile)
    else:
        report(args.results, args.docs)


if __name__ == "__main__":
    main()
