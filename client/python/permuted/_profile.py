"""`permuted profile`: runs a Python program under accelerate(), and prints the report."""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import _permuted_autostart as autostart
from permuted._acceleration import Profile


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "permuted profile",
        description="Runs a Python program under permuted.accelerate(), and prints its gain.",
    )
    parser.add_argument("--cpu", action="store_true", help="take host tensors too")
    parser.add_argument("--json", action="store_true", help="print it as one line of JSON")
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


def _print_report(started: list[Profile], as_json: bool) -> None:
    note = "This process did not import PyTorch."
    without = json.dumps({"process": os.getpid(), "calls": 0, "notes": [note]}) if as_json else note
    print("\n" + (started[0].text(as_json) if started else without))


def _save_cases_at_exit(
    path: Path, command: list[str], program: str, failures: list[BaseException]
) -> None:
    """Every process of the program notes its calls in one journal, which has no name on disk."""
    words = [*command, *(word.partition("=")[2] for word in command)]
    files = ["--", str(path.absolute()), *map(os.path.abspath, filter(os.path.isfile, words))]
    if refusal := subprocess.call([program, "save-cases", *files]):
        sys.exit(refusal)
    journal = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the process)
    name = os.environ["_PERMUTED_JOURNAL"] = f"/proc/{os.getpid()}/fd/{journal.fileno()}"

    def save() -> None:
        with journal:
            if failures and os.path.lexists(files[1]):
                print(
                    f"permuted: {path} is not replaced, since the program failed", file=sys.stderr
                )
            else:
                subprocess.call([program, "save-cases", "--journal", name, *files])

    autostart.at_exit_of_this_process(save)


def main(arguments: Sequence[str], program: str) -> None:
    options = _parse(arguments)
    failures: list[BaseException] = []
    if options.save_cases:
        _save_cases_at_exit(options.save_cases, options.command, program, failures)
    started: list[Profile] = []
    autostart.prints_report = False
    autostart.after_torch(lambda: started.append(Profile(options.cpu)))
    autostart.at_exit_of_this_process(lambda: _print_report(started, options.json))
    # Each Python process that it starts, such as a rank, prints a report of its own.
    os.environ["PERMUTED_ACCELERATE"] = "report" + ",cpu" * options.cpu + ",json" * options.json
    try:
        _run(options.command, options.is_module)
    except (Exception, SystemExit) as error:  # Ctrl-C is how a server is meant to end.
        if not isinstance(error, SystemExit) or error.code:
            failures.append(error)
        raise
