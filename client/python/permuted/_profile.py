"""`permuted profile`: runs a Python program under accelerate(), and prints the report."""

import argparse
import os
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from _permuted_autostart import after_torch
from permuted._acceleration import Acceleration, accelerate


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "permuted profile",
        description="Runs a Python program under permuted.accelerate(), and prints what was taken.",
    )
    parser.add_argument("--cpu", action="store_true", help="take host tensors too")
    parser.add_argument("--save-cases", metavar="FILE", type=Path, help="for 'permuted warm'")
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    # One list, since argparse would drop a `--` that follows a positional argument.
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="PROGRAM [ARGUMENT..]")
    options = parser.parse_args(arguments)
    if not options.command:
        parser.error("name a Python program")
    if not options.is_module and not Path(options.command[0]).exists():
        parser.error(f"there is no file {options.command[0]!r}")
    if options.save_cases:
        options.save_cases = options.save_cases.absolute()
        if options.save_cases.is_dir() or not os.access(options.save_cases.parent, os.W_OK):
            parser.error(f"--save-cases: {options.save_cases} cannot be written")
    return options


def _run(command: list[str], is_module: bool) -> None:
    """As `python` itself would."""
    sys.argv = command
    if is_module:
        sys.path[0] = str(Path.cwd())
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(command[0]).resolve().parent)
        runpy.run_path(command[0], run_name="__main__")


def main(arguments: Sequence[str]) -> None:
    options = _parse(arguments)
    started: list[Acceleration] = []
    after_torch(lambda: started.append(accelerate(cpu=options.cpu)))
    process = os.getpid()
    try:
        _run(options.command, options.is_module)
    finally:
        # Also after Ctrl-C, which is how a long training run is cut short. But not in a fork.
        if os.getpid() == process:
            print(
                "\n" + (started[0].report() if started else "The program did not import PyTorch.")
            )
            if started and options.save_cases:
                started[0].save_cases(options.save_cases)
