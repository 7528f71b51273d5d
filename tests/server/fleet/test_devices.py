"""GPUs and drivers other than those that we know, through the mock driver."""

import json
import os
import re

import pytest
from processes import MOCK_GPU, MOCK_NVRTC, copy_of, kernel, run

REPEATED = {"name": "x", "dtype": "float32", "shape": [os.cpu_count() << 18], "strides": [0]}
SLOW_ON_CPU = {
    "evaluation": {"expression": "erf(" * 20 + "x" + ")" * 20, "inputs": [REPEATED]},
    "inlineData": {"source": "AAAAAA=="},
}


def gpu(major, minor):
    return MOCK_GPU | {"MOCK_CUDA_MAJOR": major, "MOCK_CUDA_MINOR": minor}


@pytest.mark.parametrize(
    ("major", "minor", "device"),
    [(7, 5, "cuda:0"), (10, 9, "cuda:0"), (6, 1, "cpu"), (42, 0, "cpu")],
)
def test_auto_serves_every_gpu_on_the_cpu_at_worst(start, major, minor, device):
    daemon = start(env=gpu(major, minor))
    assert daemon.post("Execute", copy_of(b"data")).json()["device"] == "cpu"
    assert daemon.post("Execute", SLOW_ON_CPU).json()["device"] == device


def test_only_a_real_gpu_gets_the_cubin_of_an_earlier_one(start):
    daemon = start()
    assert daemon.get_kernel(arch="sm_99", gpuModel="Later GPU")["kernel"]["arch"] == "sm_90"
    message = daemon.post("GetKernel", kernel(arch="sm_99")).error(400, "invalid_argument")
    assert re.search("'sm_99'.*only for .*sm_90", message)


def test_a_partitions_uuid_names_its_device(start):
    daemon = start(env=MOCK_GPU | MOCK_NVRTC)
    uuid = daemon.status()["devices"][0]["uuid"].replace("GPU-", "MIG-")
    assert daemon.post("Execute", copy_of(b"data", device=uuid)).json()["device"] == "cuda:0"


def test_a_caller_with_a_driver_does_not_get_a_daemon_without_one(private):
    explain = ["explain", "--shape", "8,8", "--dtype", "i8", "--json"]
    run(private | MOCK_NVRTC, *explain)
    assert json.loads(run(private | MOCK_NVRTC | gpu("8", "6"), *explain))["arch"] == "sm_86"


def test_a_forced_tuning_serves_only_those_who_force_it(start):
    problem = {"dtype": "int32", "shape": [256, 1024], "axes": [0, 1]}
    daemon = start(
        env=MOCK_GPU | MOCK_NVRTC | {"MOCK_CUDA_COPY_BYTES": 1 << 20, "MOCK_CUDA_MIB": 1000}
    )

    def is_tuned(strategy):
        reply = daemon.get_kernel(problem=problem, gpuModel="Mock GPU", strategy=strategy)
        return reply.get("tuned", False)

    daemon.post("Tune", {"problem": problem, "strategy": "generic"}).json()
    assert [is_tuned(each) for each in ("generic", "")] == [True, False]
    assert "generic (forced)" in daemon.run("cache", "list")
    daemon.post("Tune", {"problem": problem}).json()
    assert [is_tuned(each) for each in ("generic", "")] == [True, True]
