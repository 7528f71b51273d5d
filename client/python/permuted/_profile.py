"""`permuted profile`: runs a Python program under accelerate(), and prints the report."""

import argparse
import atexit
import os
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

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
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("name a Python program")
    if not options.is_module and not Path(options.command[0]).is_file():
        parser.error(f"there is no file {options.command[0]!r}")
    if options.save_cases:
        options.save_cases = options.save_cases.absolute()
        if options.save_cases.is_dir() or not os.access(options.save_cases.parent, os.W_OK):
            parser.error(f"--save-cases: {options.save_cases} cannot be written")
    return options


def _run(command: list[str], is_module: bool) -> None:
    """As `python` itself would. The program stays __main__, for its threads and exit handlers."""
    sys.argv = command
    program = sys.modules["__main__"] = ModuleType("__main__")
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(Path.cwd() if is_module else Path(command[0]).resolve().parent)
    if is_module:
        runpy._run_module_as_main(command[0])  # type: ignore[attr-defined]
    else:
        path = Path(command[0]).absolute()
        program.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec"), vars(program))


def _finish(started: list[Acceleration], cases: Path | None, process: int) -> None:
    if os.getpid() != process:
        return
    print("\n" + (started[0].report() if started else "This process did not import PyTorch."))
    if started and cases:
        started[0].save_cases(cases)


def main(arguments: Sequence[str]) -> None:
    options = _parse(arguments)
    started: list[Acceleration] = []
    after_torch(lambda: started.append(accelerate(cpu=options.cpu)))
    # This also runs after Ctrl-C, which is how a long training run is cut short.
    atexit.register(_finish, started, options.save_cases, os.getpid())
    # Each Python process that it starts, such as a rank, prints a report of its own.
    os.environ["PERMUTED_ACCELERATE"] = "report,cpu" if options.cpu else "report"
    _run(options.command, options.is_module)
