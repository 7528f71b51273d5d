"""Workers that fail, hang or are killed, on the mock driver."""

import base64
import os
import re
import signal
import time
from pathlib import Path

import pytest
from processes import (
    COPY_ON_GPU,
    MOCK_GPU,
    MOCK_NVRTC,
    Reply,
    eventually,
    is_alive,
    kernel,
)


@pytest.fixture
def gpu(folder):
    steps = {"MOCK_CUDA_STEPS": folder, "MOCK_CUDA_FAULT": folder / "fault"}
    (folder / "trace").touch()
    return MOCK_GPU | MOCK_NVRTC | steps | {"MOCK_CUDA_COPY_BYTES": 4}


def steps_in(folder):
    return (folder / "trace").read_text().split()


def execute(daemon):
    return base64.b64decode(daemon.post("Execute", COPY_ON_GPU).json()["destination"])


def test_each_sticky_error_in_a_row_doubles_the_wait_for_a_new_worker(start, gpu, folder):
    daemon = start(env=gpu)

    def fail(times):
        (folder / "fault").touch()
        for _ in range(times):
            assert "MOCK" in daemon.post("Execute", COPY_ON_GPU).error(500, "internal")
        (folder / "fault").unlink()

    began = time.monotonic()
    fail(5)
    assert execute(daemon) == b"data"
    assert time.monotonic() - began >= 0.1 + 0.2 + 0.4 + 0.8
    fail(1)
    waits = [re.search(r" in (\S+) s", warning)[1] for warning in daemon.warnings()]
    assert waits == ["0", "0.1", "0.2", "0.4", "0.8", "0"]
    assert daemon.metric("worker_restarts_total", pool="cuda:0") == 6


def test_a_worker_that_hangs_is_replaced_and_the_queue_goes_on(start, gpu):
    daemon = start("--device-timeout", 2, env=gpu)
    execute(daemon)
    worker = daemon.worker("cuda:0")
    os.kill(worker, signal.SIGSTOP)
    with daemon.begin("Execute", COPY_ON_GPU) as hung:
        eventually(lambda: daemon.metric("jobs_running", pool="cuda:0") == 1)
        assert execute(daemon) == b"data"
        assert "2 s (--device-timeout)" in Reply.read_from(hung).error(504, "deadline_exceeded")
    eventually(lambda: not Path(f"/proc/{worker}").exists())


def test_a_worker_killed_in_mid_job_fails_that_request_alone(start, gpu, folder):
    daemon = start(env=gpu)
    (folder / "launch").touch()
    with daemon.begin("Execute", COPY_ON_GPU) as call:
        eventually(lambda: "launch" in steps_in(folder))
        os.kill(daemon.worker("cuda:0"), signal.SIGKILL)
        assert "cuda:0 worker died" in Reply.read_from(call).error(503, "unavailable")
    (folder / "launch").unlink()
    assert execute(daemon) == b"data"
    assert "restarts   1" in daemon.run("status")


def test_workers_die_with_the_front_even_in_mid_job(start, gpu, folder):
    daemon = start(env=gpu)
    (folder / "launch").touch()
    with daemon.begin("Execute", COPY_ON_GPU):
        eventually(lambda: "launch" in steps_in(folder))
        workers = [daemon.worker("cuda:0"), daemon.worker("compile")]
        daemon.freeze_compiler()
        daemon.kill()
    eventually(lambda: not any(map(is_alive, workers)))


def by_ipc(**more):
    def handle(name):
        return base64.b64encode((4).to_bytes(8, "little") + name * 56).decode()

    ipc = {side: {"handle": handle(side[0].encode())} for side in ("source", "destination")}
    return {"problem": COPY_ON_GPU["problem"], "ipc": ipc | {"readyEvent": handle(b"e")} | more}


def test_ipc_handles_stay_open_only_when_asked_and_not_for_long(start, gpu, folder):
    daemon = start(env=gpu)

    def closes_after(request):
        daemon.post("Execute", request)
        return steps_in(folder).count("close")

    kept = by_ipc(keepOpen=True)
    assert [closes_after(each) for each in (by_ipc(), kept, kept, by_ipc(), kept)] == [
        2,
        2,
        2,
        4,
        4,
    ]
    eventually(lambda: steps_in(folder).count("close") == 6)
    assert closes_after(kept | {"problem": {"dtype": "uint8", "shape": [5]}}) == 7


def test_ipc_waits_for_the_event_and_replies_only_when_it_is_complete(start, gpu, folder):
    daemon, request = start(env=gpu), by_ipc()
    (folder / "synchronize").touch()
    with daemon.begin("Execute", request) as call:
        eventually(lambda: "synchronize" in steps_in(folder))
        assert steps_in(folder) == ["load", "wait", "launch", "synchronize"]
        assert daemon.metric("requests_total", method="Execute") == 0
        (folder / "synchronize").unlink()
        assert Reply.read_from(call).status == 200


def test_a_compile_goes_on_for_others_when_its_first_caller_leaves(start):
    daemon = start("--compile-workers", 1, env=MOCK_NVRTC)
    thaw = daemon.freeze_compiler()
    with daemon.begin("GetKernel", kernel()):
        eventually(lambda: daemon.metric("jobs_running", pool="compile") == 1)
    with daemon.begin("GetKernel", kernel()) as second:
        eventually(lambda: daemon.metric("requests_in_flight") == 2)
        thaw()
        assert Reply.read_from(second).json()["cache"] == "memory"
    assert daemon.metric("compiles_total") == 1
