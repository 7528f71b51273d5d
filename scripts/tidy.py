"""Runs clang-tidy on every source of a build, in parallel.

A file that passed is not checked again until its object file or the configuration changes. The
object is rebuilt whenever any header that it reads does, so it stands for all of them.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def findings(build: Path, entry: dict[str, str]) -> str:
    words = entry["command"].split()
    compiled = Path(entry["directory"], words[words.index("-o") + 1])
    passed = compiled.with_suffix(".tidy")
    newest = max(compiled.stat().st_mtime, (ROOT / ".clang-tidy").stat().st_mtime)
    if passed.exists() and passed.stat().st_mtime > newest:
        return ""
    quiet_compiler = ["--extra-arg=-w", "--extra-arg=-Wno-unknown-warning-option"]
    settings = ["--quiet", f"--config-file={ROOT}/.clang-tidy", "-p", str(build)]
    command = ["clang-tidy", *settings, *quiet_compiler, entry["file"]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return result.stdout or result.stderr or f"{entry['file']}: clang-tidy crashed\n"
    passed.touch()
    return ""


def is_ours(source: Path, build: Path) -> bool:
    """Of the generated sources, only the units that include a folder's files count."""
    return build not in source.parents or source.parent.name == "Unity"


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    database = json.loads((build / "compile_commands.json").read_text())
    entries = {entry["file"]: entry for entry in database if is_ours(Path(entry["file"]), build)}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(lambda entry: findings(build, entry), entries.values()))
    print(report or f"clang-tidy: {len(entries)} units are clean")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
