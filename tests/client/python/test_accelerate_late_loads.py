"""A kernel that arrives late never makes a call wait for another stream, or breaks a capture.

tests/client/late_loads_test.cpp has the same on the mock driver. Here a long kernel on a side
stream stands for a posted receive.
"""

import os

import pytest

torch = pytest.importorskip("torch")

from tensors import needs_gpu  # noqa: E402

pytestmark = needs_gpu
LIBRARIES = os.environ.get("LD_LIBRARY_PATH", "")  # Without the mock driver.

PROGRAM = """
import threading, time, torch

x = torch.randn(2048, 1031, device="cuda", dtype=torch.bfloat16)
side = torch.cuda.Stream()

def step():
    x.T.contiguous(), x + x[0], permuted.permute(x, (1, 0))

def calls_taken(acceleration):
    return sum(n for (_, end), n in acceleration._counts().calls.items() if end == "taken")

def step_for(seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        step()

def is_taken_in_time(before_each_step=lambda: None):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with permuted.accelerate() as taken:
            for _ in range(20):
                before_each_step()
                step()
        if calls_taken(taken) == 40:
            return True
    return False

# PyTorch loads its own kernels, and we our built-in ones.
torch.cuda._sleep(1), x.T.contiguous(), x + x[0], permuted.permute(x[:8, :8], (1, 0))
torch.cuda.synchronize()
"""


@pytest.fixture
def on_gpu(script):
    return lambda code, **settings: script(PROGRAM + code, LD_LIBRARY_PATH=LIBRARIES, **settings)


@pytest.mark.parametrize("follows", [False, True])
def test_no_call_waits_for_a_side_stream(on_gpu, follows):
    code = f"""
with torch.cuda.stream(side):
    torch.cuda._sleep(20_000_000_000)
if {follows}:
    torch.cuda.current_stream().wait_stream(side)
with permuted.accelerate():
    for _ in range(100):
        step()
        time.sleep(0.04)
    print(side.query(), is_taken_in_time())
"""
    assert on_gpu(code) == "False True\n"


def test_kernels_arrive_beside_a_stream_that_keeps_step(on_gpu):
    code = """
def as_under_ddp():
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(1_000_000)
    torch.cuda.current_stream().wait_stream(side)

print(is_taken_in_time(as_under_ddp))
"""
    assert on_gpu(code) == "True\n"


def test_another_threads_capture_stays_whole(on_gpu):
    code = """
graph, y = torch.cuda.CUDAGraph(), torch.zeros(8, device="cuda")
has_begun, may_end = threading.Event(), threading.Event()

def capture():
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        y.add_(1)
        has_begun.set()
        may_end.wait()

y.add_(0)
thread = threading.Thread(target=capture)
thread.start()
has_begun.wait()
with permuted.accelerate():
    step_for(4)
may_end.set()
thread.join()
graph.replay()
print(y.sum().item(), is_taken_in_time())
"""
    assert on_gpu(code) == "8.0 True\n"


def test_under_eager_loading_only_settle_loads(on_gpu):
    code = """
with permuted.accelerate() as taken:
    step_for(3)
    before = calls_taken(taken)
    permuted.settle()
    step()
print(before, calls_taken(taken))
"""
    assert on_gpu(code, CUDA_MODULE_LOADING="EAGER") == "0 2\n"


def test_the_pool_of_streams_is_known():
    from permuted._native import pytorch_streams

    streams = {torch.cuda.Stream(priority=-(i % 2)).cuda_stream for i in range(64)}
    assert streams <= set(pytorch_streams(torch.cuda.current_device()))
