"""Checks that includes point one way, and that each layer uses only the libraries it may."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Each may include itself and those before it.
LAYERS = [
    "core",
    "client",
    "server/plan",
    "server/codegen",
    "server/compile",
    "server/cache",
    "server/execute",
    "server/rpc",
    "server/cli",
]

# For each folder, what none of its includes may start with.
PURE = ("google/", "permuted/v1", "permuted/internal", "boost/asio", "boost/beast", "cuda", "nvrtc")
PRIVATE = (*PURE, "boost/", "fmt/", "core/", "client/")
FORBIDDEN = {
    "core": (*PURE, "permuted/permuted."),
    "server/plan": (*PURE, "client/"),
    "server/codegen": (*PURE, "client/"),
    "core/include": PRIVATE,
    "client/include": PRIVATE,
    "client/python": PRIVATE,
}


def faults_in(path: str, text: str) -> Iterator[str]:
    rank = next(i for i, layer in enumerate(LAYERS) if path.startswith(layer + "/"))
    banned = [*(layer + "/" for layer in LAYERS[rank + 1 :]), "tests/", "../"]
    banned += [
        ban for folder, bans in FORBIDDEN.items() if path.startswith(folder + "/") for ban in bans
    ]
    for name in re.findall(r'^#\s*include\s*[<"]([^>"]+)', text, re.MULTILINE):
        if name.startswith(tuple(banned)):
            yield f"{path}: may not include {name}"


def main() -> int:
    paths = [path for layer in LAYERS for path in sorted((ROOT / layer).rglob("*"))]
    paths = [path for path in paths if path.suffix in (".cpp", ".hpp", ".h")]
    faults = [f for path in paths for f in faults_in(str(path.relative_to(ROOT)), path.read_text())]
    print("\n".join(faults) or f"includes: {len(paths)} files point the right way")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
