"""What a newcomer does first: the README's lines, the demo, and building against an install."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def call(permuted, *command):
    result = subprocess.run(
        command, cwd=permuted.folder, env=permuted.env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_curl_lines_of_the_readme(permuted):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    [lines] = [block for block in blocks if "curl" in block]
    (permuted.folder / "build").symlink_to(permuted.program.parent)
    reply = json.loads(call(permuted, "bash", "-e", "-c", lines).splitlines()[0])
    assert (reply["cache"], reply["strategy"]) == ("miss", "turn")


def test_the_demo(permuted):
    output = call(permuted, sys.executable, ROOT / "scripts/demo.py", permuted.program)
    assert re.search("no GPU.*cache: miss.*cache: memory.*matches NumPy", output, re.DOTALL)


def test_an_example_outside_the_tree_builds_against_an_install(permuted):
    prefix = permuted.folder / "prefix"
    call(permuted, "cmake", "--install", permuted.program.parent, "--prefix", prefix)
    shutil.copytree(ROOT / "examples/transpose", permuted.folder / "example")
    call(
        permuted,
        "cmake",
        "-G",
        "Ninja",
        "-S",
        "example",
        "-B",
        "out",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    call(permuted, "cmake", "--build", "out")
    assert call(permuted, "out/on_host") == "1 4\n2 5\n3 6\n"

    [library] = prefix.rglob("libpermuted.so")
    symbols = call(permuted, "nm", "--dynamic", "--defined-only", "--demangle", library)
    names = [line.split(maxsplit=2)[2] for line in symbols.splitlines()]
    assert "permuted_kernel_launch" in names
    assert not [name for name in names if not re.match("permuted|.* for permuted::Error", name)]


def test_the_include_check_notices_a_wrong_direction(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from check_includes import faults_in

    assert not list(faults_in("server/http/a.cpp", '#include "jit/planner/plan.hpp"'))
    assert list(faults_in("jit/planner/a.cpp", '#include "server/http/codec.hpp"'))
    assert list(faults_in("jit/cache/a.cpp", "#include <boost/asio/post.hpp>"))
    assert list(faults_in("jit/a.cpp", '#include "jit/strategies/tiled/gather.hpp"'))
    assert list(faults_in("core/lower/a.cpp", "#include <cuda.h>"))


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("import os", 0),
        ("import package.a", 1),
        ("def late():\n    from package import a", 1),
        ("from .a import name", 1),
    ],
)
def test_the_import_check_notices_a_cycle(monkeypatch, tmp_path, text, status):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from check_imports import main

    package = tmp_path / "package"
    package.mkdir()
    (package / "a.py").write_text("from package.b import name")
    (package / "b.py").write_text(text)
    assert main(package) == status


def test_the_library_alone_needs_nothing_of_the_daemons(permuted):
    """It is only configured here, since a second build would take minutes."""
    cache = (permuted.program.parent / "CMakeCache.txt").read_text()
    cuda = re.search("PERMUTED_CUDA_ROOT:PATH=(.*)", cache)[1]
    options = ["-DCMAKE_BUILD_TYPE=Release", f"-DPERMUTED_CUDA_ROOT={cuda}"]
    call(permuted, "cmake", "-G", "Ninja", "-S", ROOT / "examples/embedded", "-B", "out", *options)
    commands = call(permuted, "ninja", "-C", "out", "-t", "commands")
    assert "client_sources" in commands and "on_host.c" in commands
    assert not re.search("permuted_server|transport|hiredis|prometheus|seccomp|spdlog", commands)


def test_missing_packages_are_named_in_one_command(permuted):
    hiding = "-DCMAKE_FIND_ROOT_PATH=/nonexistent", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"
    command = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", permuted.folder / "out", *hiding]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert re.search("apt-get install -y libfmt-dev libprotobuf-dev .* prometheus-cpp-dev", errors)
