"""Writes tests/data/releases/VERSION from this build. See tests/data/README.md."""

import base64
import json
import shlex
import shutil
import struct
import sys
import tempfile
from pathlib import Path

from google.protobuf import json_format
from processes import Daemon, Valkey
from releases import RELEASES, Schema, current_schema, public_surface

GPU_MODEL = "NVIDIA H100 80GB HBM3"
SWIZZLED = "SW_3_3_3 o 0 o ((128,64),(64,64)):((64,524288),(1,8192))"
TUNED = [
    ("tiled", {"dtype": "float32", "shape": [4099, 4111]}),
    ("tma", {"dtype": "float16", "shape": [8192, 4096]}),
    ("direct", {"dtype": "uint8", "shape": [512, 256, 333], "axes": [1, 0, 2]}),
    ("generic", {"dtype": "float32", "shape": [64, 96, 32], "axes": [1, 0, 2]}),
    ("tiled", {"dtype": "float32", "shape": [4096, 4096], "destinationDtype": "bfloat16"}),
    ("generic", {"dtype": "bfloat16", "destinationLayout": SWIZZLED}),
    ("turn", {"dtype": "float32", "shape": [2048, 1024]}),
    ("auto", {"dtype": "uint8", "shape": [1301, 1499]}),
]
TIERS = ["class", "exact"]
FLAGS = {"destinationDtype": "to", "destinationLayout": "destination-layout"}


def b64(data):
    return base64.b64encode(data).decode()


def get_kernel(problem, **more):
    request = {"problem": problem, "arch": "sm_90", "omitCubin": True}
    return "GetKernel", request | {"tier": "class"} | more


def execute(problem, **data):
    inline = {name: b64(value) for name, value in data.items()}
    return "Execute", {"problem": problem, "device": "cpu", "inlineData": inline}


SMALL = {"dtype": "uint8", "shape": [4, 2, 3], "axes": [0, 2, 1]}
SCALED = SMALL | {
    "destinationDtype": "float16",
    "scale": {"dtype": "float32", "shape": [3]},
    "bias": {"value": -0.5},
}
PADDED = SMALL | {"paddedShape": [4, 4, 3], "fill": 7}
PAGED = SMALL | {"pages": {"count": 2, "sourceIndexDtype": "int32"}}
PATTERN = {"dtype": "int16", "shape": [2, 6], "pattern": "a (b c) -> c b a", "sizes": {"b": 3}}
FLIPPED = {
    "dtype": "uint8",
    "shape": [4, 6],
    "sourceStrides": [6, 1],
    "destinationStrides": [-5, 1],
}
NIBBLES = {"dtype": "uint8", "shape": [6, 4], "bits": 4}
SUMMED = {"dtype": "float32", "shape": [2, 3], "scale": {"value": 2}, "beta": 0.5}
FLOATS = struct.pack("<64f", *range(-20, 44))
QUANTIZED = [
    {"recipe": recipe, "dtype": "float32", "shape": [2, 32]}
    for recipe in ("fp8_1x128", "fp8_128x128", "fp8_row", "fp8_tensor", "mxfp8", "mxfp4", "nvfp4")
]
CARD = {"smCount": 132, "clockKhz": 1980000, "memoryMegabytesPerSecond": 4814000}
BYTES = bytes(range(24))
TENSOR = {"dtype": "bfloat16", "shape": [512, 256], "blockShape": [64, 128]}
USERS_SOURCE = {
    "source": '#include "one.cuh"\ntemplate <class T> __global__ void set(T* x) { *x = ONE + N; }',
    "headers": {"one.cuh": "#define ONE 1"},
    "defines": {"N": "2"},
    "nameExpressions": ["set<float>"],
    "arch": "sm_90",
}
# The cubins of these are kept as cache entries.
KEPT = [get_kernel(SMALL, omitCubin=False), ("Compile", USERS_SOURCE)]
OTHERS = [
    *(
        get_kernel(problem, gpuModel=GPU_MODEL, strategy=strategy, tier=tier)
        for strategy, problem in TUNED
        for tier in TIERS
    ),
    get_kernel(SMALL, tier="exact", card=CARD),
    *map(get_kernel, [SCALED, PADDED, PAGED, PATTERN, FLIPPED, SMALL | {"listLength": 3}]),
    get_kernel(SMALL | {"inPlace": True}),
    get_kernel(SMALL | {"shape": [4, 0, 3]}),
    get_kernel(SMALL | {"axes": [0, 0, 1]}),
    *(execute(problem, source=BYTES) for problem in [SMALL, PADDED, PATTERN, FLIPPED]),
    execute(SCALED, source=BYTES, scale=struct.pack("<3f", 0.5, 2, -3)),
    execute(PAGED, source=BYTES, sourcePages=struct.pack("<2i", 3, 1)),
    execute(SMALL, source=BYTES[1:]),
    execute(NIBBLES, source=BYTES),
    execute(SUMMED, source=FLOATS[:24], destination=FLOATS[24:48]),
    *(
        ("Execute", {"quantization": each, "device": "cpu", "inlineData": {"source": b64(FLOATS)}})
        for each in QUANTIZED
    ),
    ("GetQuantizeKernel", {"quantization": QUANTIZED[0] | {"columns": True}, "arch": "sm_90"}),
    ("Explain", {"problem": PATTERN, "arch": "sm_80"}),
    ("Tune", {"problem": SMALL, "device": "cpu"}),
    ("PlanTensorMap", {"tensor": TENSOR}),
    ("PlanTensorMap", {"tensor": TENSOR | {"strides": [257, 1]}}),
    ("LookupKernel", {"key": "0" * 64}),
    ("GetStatus", {}),
]


def print_tuning_commands():
    for strategy, problem in TUNED:
        words = ["permuted", "tune", "--strategy", strategy]
        for field, value in problem.items():
            text = value if isinstance(value, str) else ",".join(map(str, value))
            words += [f"--{FLAGS.get(field, field)}", text]
        print(shlex.join(words))


def record_call(daemon, schema, method, request):
    request_type, reply_type = schema.types_of(method)
    encoded = json_format.ParseDict(request, request_type()).SerializeToString()
    call = {"method": method, "request": request, "request_proto": b64(encoded)}
    answer = daemon.post(method, request)
    call |= {"status": answer.status, "reply": json.loads(answer.body)}
    if method == "GetStatus":
        # The rest describes the machine.
        call["reply"] = {"version": call["reply"]["version"]}
    if answer.status == 200:
        reply = json_format.ParseDict(call["reply"], reply_type())
        call["reply_proto"] = b64(reply.SerializeToString())
    return call


def record(daemon, valkey, tuning):
    release = RELEASES / daemon.status()["version"]
    release.mkdir(parents=True)  # What a release has recorded is never replaced.
    descriptors = current_schema()
    (release / "schema.pb").write_bytes(descriptors)
    (release / "surface.txt").write_text("".join(f"{x}\n" for x in sorted(public_surface())))
    schema = Schema(descriptors)

    shutil.copytree(tuning, daemon.cache / "tuning")
    calls = [record_call(daemon, schema, *call) for call in KEPT]
    keys = [call["reply"].get("kernel", call["reply"])["key"] for call in calls]
    shutil.copytree(daemon.cache, release / "cache", ignore=shutil.ignore_patterns("lock"))
    names = valkey.names("kernels")
    lookups = [("LookupKernel", {"key": key}) for key in keys]
    calls += [record_call(daemon, schema, *call) for call in lookups + OTHERS]
    assert sum(call["reply"].get("tuned", False) for call in calls) == len(TUNED) * len(TIERS)
    (release / "calls.jsonl").write_text("".join(json.dumps(call) + "\n" for call in calls))

    entries = {n.decode(): b64(valkey.client.get(n)) for n in names + valkey.names("tuning")}
    remote = {"key": valkey.env["PERMUTED_REMOTE_KEY"], "entries": entries}
    (release / "remote.json").write_text(json.dumps(remote, indent=1) + "\n")


def main(tuning):
    with tempfile.TemporaryDirectory() as folder:
        valkey = Valkey(Path(folder))
        daemon = Daemon(Path(folder) / "daemon", [], valkey.env)
        try:
            record(daemon, valkey, tuning)
        finally:
            daemon.kill()
            valkey.kill()


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else print_tuning_commands()
