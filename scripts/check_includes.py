"""Checks that includes point one way, and that each layer uses only the libraries it may."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Each may include itself and those before it. A path belongs to the longest name that starts it.
LAYERS = [
    "core/include/",
    "core/base/",
    "core/request/",
    "core/layout/",
    "core/tma/",
    "core/expression/",
    "core/cpu/vectors/",
    "core/lower/",
    "core/classify/",
    "core/launch/",
    "core/quantize/",
    "core/cpu/",
    "core/work/",
    "posix/",
    "proto/",
    "jit/codegen/constants",
    "jit/planner/",
    "jit/strategies/",
    "jit/codegen/",
    "jit/includes/",
    "jit/nvrtc/",
    "jit/cache/",
    "jit/",
    "client/include/",
    "client/cuda/",
    "client/transfer/",
    "client/sources/",
    "client/transport/",
    "client/tiers/",
    "client/",
    "server/base/",
    "server/gpu/",
    "server/workers/",
    "server/remote_cache/",
    "server/kernels/",
    "server/service/",
    "server/http/",
    "cli/formats/",
    "cli/",
]

# For each folder, what none of its includes may start with.
SYNCHRONOUS = ("boost/asio", "boost/beast", "spdlog/")
PURE = (*SYNCHRONOUS, "google/", "permuted/v1", "permuted/internal", "cuda", "nvrtc", "posix/")
PRIVATE = (*PURE, "boost/", "fmt/", "core/", "proto/", "jit/", "client/")
FORBIDDEN = {
    "core/": (*PURE, "permuted/permuted."),
    "jit/": SYNCHRONOUS,
    "jit/planner/": PURE,
    "jit/strategies/": PURE,
    "jit/codegen/": PURE,
    "core/include/": PRIVATE,
    "client/include/": PRIVATE,
    "client/python/": PRIVATE,
}
# The extension sees only the public API, and what starts with these.
FOR_EXTENSION = (
    "boost/container/",
    "core/base/integers.hpp",
    "core/base/call_table.hpp",
    "core/request/fields.hpp",
    "core/request/request.hpp",
    "core/request/operands.hpp",
    "core/request/quantization_fields.hpp",
    "core/base/refusals.hpp",
    "client/api/for_python.hpp",
    "client/python/native/",
)


def rank_of(path: str) -> int:
    """-1 for a header that is not ours."""
    matches = [layer for layer in LAYERS if path.startswith(layer)]
    return LAYERS.index(max(matches, key=len)) if matches else -1


def may_include(path: str, name: str) -> bool:
    if path.startswith("client/python/") and name.startswith(FOR_EXTENSION):
        return True
    if re.match(r"jit/strategies/\w+/", name):
        return Path(name).parent == Path(path).parent
    banned = [ban for folder, bans in FORBIDDEN.items() if path.startswith(folder) for ban in bans]
    return rank_of(name) <= rank_of(path) and not name.startswith((*banned, "tests/", "../"))


def faults_in(path: str, text: str) -> Iterator[str]:
    for name in re.findall(r'^#\s*include\s*[<"]([^>"]+)', text, re.MULTILINE):
        if not may_include(path, name):
            yield f"{path}: may not include {name}"


def main() -> int:
    folders = sorted({layer.partition("/")[0] for layer in LAYERS})
    paths = [path for folder in folders for path in sorted((ROOT / folder).rglob("*"))]
    paths = [path for path in paths if path.suffix in (".cpp", ".hpp", ".h")]
    faults = [f for path in paths for f in faults_in(str(path.relative_to(ROOT)), path.read_text())]
    print("\n".join(faults) or f"includes: {len(paths)} files point the right way")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
