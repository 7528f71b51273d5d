"""Saved sources compile with plain nvcc, and say how to launch them. PTX in place of a cubin."""

import base64
import json
import os
import re
import shutil
import subprocess

import pytest

TOOLKIT = os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"
NVCC = shutil.which("nvcc") or shutil.which("nvcc", path=TOOLKIT)
needs_nvcc = pytest.mark.skipif(not NVCC, reason="there is no nvcc")

MATRIX = {"dtype": "float16", "shape": [4096, 2048]}
ARRAY = {"dtype": "bfloat16", "shape": [512, 1024]}
PAGES = {"axis": 0, "count": 3, "sourceIndexDtype": "int32"}
INPUTS = [
    ARRAY | {"name": "a"},
    ARRAY | {"name": "b", "strides": [1, 512]},
    {"name": "k", "value": 2},
]
QUANTIZATION = ARRAY | {"recipe": "nvfp4"}
REQUESTS = {
    **{name: {"problem": MATRIX, "strategy": name} for name in ("tiled", "generic", "tma", "turn")},
    "direct": {
        "problem": {"dtype": "uint8", "shape": [409, 143, 129], "axes": [1, 0, 2]},
        "strategy": "direct",
    },
    "nibbles": {
        "problem": {"dtype": "uint8", "shape": [1002, 1001], "bits": 4},
        "strategy": "nibbles",
    },
    "exact": {"problem": MATRIX, "tier": "exact"},
    "stages": {"problem": MATRIX | {"destinationDtype": "float8_e4m3fn", "scale": {"value": 2}}},
    "wide integers": {"problem": MATRIX | {"dtype": "int64", "scale": {"value": 3}}},
    "pages": {
        "problem": {
            "dtype": "int8",
            "shape": [9, 16, 64],
            "axes": [0, 2, 1],
            "pages": PAGES,
            "listLength": 3,
        }
    },
    "expression": {"evaluation": {"expression": "tanh(a) +\n k * erf(b)", "inputs": INPUTS}},
    "quantize": {"quantization": QUANTIZATION},
    "dequantize": {"quantization": QUANTIZATION, "dequantizes": True},
}


def ask(permuted, request):
    permuted("serve", "--detach", "--listen", "unix:d.sock")
    method = "GetQuantizeKernel" if "quantization" in request else "GetKernel"
    curl = [
        "curl",
        "-sS",
        "--unix-socket",
        "d.sock",
        f"http://localhost/permuted.v1.KernelService/{method}",
    ]
    body = json.dumps({"arch": "sm_90", "includeSource": True} | request)
    reply = json.loads(subprocess.check_output([*curl, "--json", body], cwd=permuted.folder))
    assert "source" in reply, reply
    return reply


def launches_in(reply):
    """Each one's entry, blocks, threads, and the bytes of its values."""
    if "passes" in reply:
        return [(p["entry"], p["blocks"], p["threads"], [p["argument"]]) for p in reply["passes"]]
    recipe, launch = reply["kernel"]["recipe"], reply["launch"]
    values = [each["value"] for each in launch["arguments"] if "value" in each]
    return [(recipe["entry"], launch["blocks"], recipe["threads"], values)]


@pytest.mark.parametrize("name", REQUESTS)
def test_its_first_lines_have_the_launch(permuted, name):
    reply = ask(permuted, REQUESTS[name])
    head = reply["source"].partition("\n\n")[0]
    assert all(line.startswith("//") for line in head.splitlines())
    assert not re.search("^ *#(include|pragma once)", reply["source"], re.MULTILINE)
    steps = head.split("//\n// Launch ")[1:]
    for step, (entry, blocks, threads, values) in zip(steps, launches_in(reply), strict=True):
        assert step.startswith(f"{entry} with {blocks} blocks of {threads} threads")
        shown = bytes.fromhex("".join(re.findall("0x(..),", step)))
        assert shown == b"".join(map(base64.b64decode, values))
        count = len(reply["launch"]["arguments"]) if "launch" in reply else 1
        assert len(re.findall(r"^//   \d+\. ", step, re.MULTILINE)) == count


@needs_nvcc
@pytest.mark.parametrize("name", REQUESTS)
def test_its_own_command_compiles_it(permuted, name):
    reply = ask(permuted, REQUESTS[name])
    (permuted.folder / "kernel.cu").write_text(reply["source"])
    flags = re.search("Compile it with: nvcc (.*)", reply["source"])[1].split()
    result = subprocess.run([NVCC, *flags], cwd=permuted.folder, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    cubin = (permuted.folder / "kernel.cubin").read_bytes()
    assert all(entry.encode() in cubin for entry, *_ in launches_in(reply))


@pytest.mark.parametrize("server", [[], ["--server", "local"]])
def test_a_virtual_architecture_gives_ptx(permuted, server):
    (permuted.folder / "own.cu").write_text('extern "C" __global__ void own() {}')
    flags = ["--arch", "compute_90", "--save-cubin", "k.ptx", *server]
    for what, entry in [("--shape 999,777 --dtype f32", "permuted_"), ("--source own.cu", "own")]:
        permuted("compile", *what.split(), *flags)
        text = (permuted.folder / "k.ptx").read_text()
        assert ".target sm_90" in text and f".entry {entry}" in text and "\0" not in text
    (permuted.folder / "cases.jsonl").write_text(json.dumps(MATRIX))
    assert "sm_90" in permuted(
        "warm", "cases.jsonl", "--arch", "compute_90", "--pack", "k.pack", code=2
    )
