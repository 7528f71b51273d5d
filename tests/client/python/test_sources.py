"""Kernels with no daemon: compiled in the caller's own process, or taken from a pack."""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import MOCKS, PROGRAM, private_settings

import permuted

CASES = [
    {"name": "matrix", "dtype": "float16", "shape": [4096, 4100]},
    {"name": "cast", "dtype": "float16", "shape": [512, 4096], "destination_dtype": "int8"},
    {"name": "rows", "dtype": "float16", "shape": [1, 4096], "ranges": {"0": [1, 700]}},
]
STORED = Path(__file__).parents[2] / "data/packs"
NOTHING_AT_HAND = {
    "PERMUTED_PROGRAM": "/nonexistent",
    "PERMUTED_NVRTC": "/nonexistent",
    "PERMUTED_CACHE_DIR": "/proc/nowhere",
    "XDG_RUNTIME_DIR": "/proc",
}
# Warnings of the library's own go to standard error, which here joins the output.
CALLS = """
import os
os.dup2(1, 2)
mock = ctypes.CDLL("libcuda.so.1")

def transposed(*shape, to="<f2"):
    permuted.transpose(OnGpu(1 << 40, shape), OnGpu(2 << 40, shape[::-1], to))
    return mock.mock_last_launched_library()
"""
COMPILE = ("compile", "--shape", "4096,4100", "--dtype", "fp16", "--arch", "sm_90", "--json")


@pytest.fixture
def command(tmp_path):
    def run(*arguments, code=0, **settings):
        env = os.environ | private_settings(tmp_path) | {"PERMUTED_SERVER": "local"} | settings
        result = subprocess.run(
            [PROGRAM, *arguments], env=env, cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


@pytest.fixture
def pack(command, tmp_path):
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, CASES)))
    output = command("warm", "cases.jsonl", "--arch", "sm_80,sm_90", "--pack", "model.pack")
    assert re.search(r"needs a driver for CUDA 1\d or later", output)
    return tmp_path / "model.pack"


def test_local_rises_with_no_process_and_no_socket(script, tmp_path):
    code = """
built_in = transposed(4096, 4100)
permuted.settle()
assert transposed(4096, 4100) != built_in
assert permuted.explain(OnGpu(1 << 40, (4096, 4100))).strategy == "tiled"
assert not [fd for fd in os.scandir("/proc/self/fd") if "socket" in os.path.realpath(fd.path)]
"""
    assert script(CALLS + code, PERMUTED_SERVER="local", PERMUTED_PROGRAM="/nonexistent") == ""
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_sixteen_processes_and_a_daemon_share_one_folder(command, script):
    with ThreadPoolExecutor(16) as pool:
        replies = [json.loads(text) for text in pool.map(lambda _: command(*COMPILE), range(16))]
    assert len({reply["key"] for reply in replies}) == 1
    assert "Bad: 0" in command("cache", "verify")
    from_daemon = json.loads(command(*COMPILE, PERMUTED_SERVER=""))
    assert (from_daemon["key"], from_daemon["cache"]) == (replies[0]["key"], "disk")


@pytest.mark.parametrize("delay", [0, 0.02, 0.05, 0.1, 0.2])
def test_a_process_may_exit_in_the_middle_of_a_compile(script, delay):
    code = f"[transposed(4096, n) for n in (3, 40, 4100)]; __import__('time').sleep({delay})"
    assert script(CALLS + code, PERMUTED_SERVER="local") == ""


@pytest.mark.parametrize("delay", [0.01, 0.05, 0.2])
def test_a_child_forked_during_a_compile_can_compile(script, delay):
    code = f"""
import threading, time
kernel = 'extern "C" __global__ void k() {{}}'
threading.Thread(target=lambda: [permuted.compile(kernel) for _ in range(20)]).start()
time.sleep({delay})
if os.fork() == 0:
    permuted.compile(kernel)
    os._exit(0)
assert os.wait()[1] == 0
"""
    script(CALLS + code, PERMUTED_SERVER="local")


def test_a_users_source_is_never_cached_and_never_stale(script, tmp_path):
    code = """
for value in (1, 2):
    open("value.h", "w").write(f"#define VALUE {value}")
    kernel = 'extern "C" __global__ void k(int* x) { *x = VALUE; }'
    permuted.compile(f'#include "{os.getcwd()}/value.h"\\n{kernel}')["k"]
print(mock.mock_load_count())
"""
    assert script(CALLS + code, PERMUTED_SERVER="local") == "2\n"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_what_needs_a_daemon_says_so(command):
    assert "needs a daemon" in command("tune", "--shape", "64,64", "--dtype", "fp16", code=1)
    assert "remote cache needs a daemon" in command(
        *COMPILE, PERMUTED_REMOTE_CACHE="redis://unused"
    )


def test_only_a_private_daemon_is_replaced_and_that_is_said_once(script):
    code = "for n in (40, 4100):\n    transposed(4096, n)\n    permuted.settle()"
    output = script(CALLS + code, PERMUTED_PROGRAM="/nonexistent")
    assert output.count("\n") == 1 and "compiling in this process" in output
    named = {"PERMUTED_SERVER": "unix:lost.sock", "PERMUTED_CONNECT_TIMEOUT": "0.01"}
    with pytest.raises(AssertionError):
        script(CALLS + code, **named)


@pytest.mark.parametrize("stored", [None, *STORED.glob("*.pack")])
def test_a_pack_serves_its_cases_with_nothing_else_at_hand(script, request, stored):
    code = """
exact = transposed(4096, 4100)
assert transposed(4096, 4102) != exact
transposed(512, 4096, to="|i1")
permuted.prepare(OnGpu(1 << 40, (2, 4096)), ranges={0: (1, 700)})
for rows in range(1, 700):
    transposed(rows, 4096)
permuted.settle()
assert transposed(4096, 4100) == exact == 0
"""
    path = stored or request.getfixturevalue("pack")
    assert script(CALLS + code, PERMUTED_PACK=str(path), **NOTHING_AT_HAND) == ""


def test_an_old_pack_serves_a_transposed_scale_only_at_its_own_alignment(script):
    code = """
    scale = OnGpu(3 << 40, (1024, 768), "<f4", strides=(4, 4096))
    for offset in (0, 16, 0):
        x, out = OnGpu((1 << 40) + offset, (1024, 768), "<f4"), OnGpu(2 << 40, (1024, 768), "<f4")
        permuted.contiguous(x, out=out, scale=scale)
    print(launches())
    """
    assert script(code, PERMUTED_PACK=str(STORED / "stages/format-1.pack")) == "3\n"


def test_with_only_a_pack_settle_warns_of_what_it_lacks(script):
    code = "transposed(3, 1 << 22)\npermuted.settle()"
    pack = str(STORED / "format-1.pack")
    assert "NVRTC was not found" in script(CALLS + code, PERMUTED_PACK=pack, **NOTHING_AT_HAND)


@pytest.mark.parametrize("mode", [0o666, 0o664])
def test_a_pack_that_others_can_write_is_not_used(script, tmp_path, mode):
    Path(shutil.copy(STORED / "format-1.pack", tmp_path)).chmod(mode)
    code = "assert transposed(4096, 4100) == transposed(4096, 4102)"
    assert "chmod go-w" in script(CALLS + code, PERMUTED_PACK="format-1.pack", **NOTHING_AT_HAND)


def test_a_problem_outside_the_pack_goes_to_the_next_source(script, pack):
    code = (
        "first = transposed(3, 1 << 22)\npermuted.settle()\nassert transposed(3, 1 << 22) != first"
    )
    assert script(CALLS + code, PERMUTED_PACK=str(pack)) == ""


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"MOCK_CUDA_MAJOR": "8", "MOCK_CUDA_MINOR": "6"},
            "is for sm_80, sm_90, but the GPU is sm_86",
        ),
        ({"MOCK_CUDA_VERSION": "12040"}, "the driver supports only CUDA 12.4"),
    ],
)
def test_a_foreign_pack_is_named_once_and_not_used(script, settings, message):
    code = "assert transposed(4096, 4100) == transposed(4096, 4102)"
    pack = str(STORED / "format-1.pack")
    assert (
        script(CALLS + code, PERMUTED_PACK=pack, **NOTHING_AT_HAND, **settings).count(message) == 1
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "damaged or cut short"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:], "damaged"),
        (lambda data: data[:8] + b"\3" + data[9:], "a later release"),
        (lambda data: b"{}", "not written by"),
    ],
)
def test_a_damaged_pack_is_refused(script, command, tmp_path, damage, message):
    (tmp_path / "bad.pack").write_bytes(damage((STORED / "format-1.pack").read_bytes()))
    assert message in command("cache", "verify", "bad.pack", code=1)
    code = (
        "try:\n    transposed(8, 8)\nexcept permuted.Error as error:\n    print(error, launches())"
    )
    output = script(CALLS + code, PERMUTED_PACK="bad.pack")
    assert message in output and output.endswith(" 0\n")


def test_list_and_verify_read_a_pack(command, pack):
    entries = [json.loads(line) for line in command("cache", "list", pack, "--json").splitlines()]
    kinds = {(entry["tier"], entry["target"]) for entry in entries}
    assert kinds == {(tier, arch) for tier in ("class", "exact") for arch in ("sm_80", "sm_90")}
    assert f": {len(entries)}. Bad: 0" in command("cache", "verify", "--pack", pack)
    assert "is a case file" in command("warm", "cases.jsonl", "--pack", "cases.jsonl", code=2)


def test_doctor(command, tmp_path):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    output = command("doctor", **hidden)
    assert "a transpose on the CPU is right" in output and str(tmp_path / "cache") in output
    assert "pip install" in command("doctor", code=1, PERMUTED_NVRTC="/nonexistent", **hidden)
    named = {"PERMUTED_SERVER": "unix:lost.sock", "PERMUTED_CONNECT_TIMEOUT": "0.01"}
    assert "PERMUTED_SERVER=local" in command("doctor", code=1, **named, **hidden)
    assert "must be a count" in command("doctor", code=1, PERMUTED_EXACT_KERNELS="abc", **hidden)
    # The mock's kernels do nothing, which the check must notice.
    assert "on cuda:0 by a compiled kernel FAILED" in command(
        "doctor", code=1, LD_LIBRARY_PATH=MOCKS
    )
    shutil.copy(STORED / "format-1.pack", tmp_path)
    packed = {"PERMUTED_PACK": "format-1.pack", "PERMUTED_NVRTC": "/nonexistent"}
    assert "format-1.pack, with" in command("doctor", **packed, **hidden)


@pytest.mark.parametrize(("arch", "start"), [("sm_90", b"\x7fELF"), ("compute_90", b"//")])
def test_a_named_architecture_needs_no_driver(arch, start):
    program = permuted.compile('extern "C" __global__ void own() {}', arch=arch)
    assert program.cubin.startswith(start)
    assert b"own" in program.cubin
