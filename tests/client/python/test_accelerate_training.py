"""accelerate() beside the other features that a training program uses."""

import copy
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import permuted

torch = pytest.importorskip("torch")

from tensors import assert_unchanged, calls_of, facts_of, needs_gpu  # noqa: E402
from torch.testing._internal.two_tensor import TwoTensor  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402


class Mixer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.across, self.along = torch.nn.Linear(16, 16), torch.nn.Linear(32, 8)

    def forward(self, x):
        x = self.across(x.mT).mT.roll(2, 1)
        return self.along(torch.cat([x.flip(1), x[..., :8]], -1)).mT.reshape(len(x), -1)


def step(model, x, wrap=lambda model: model):
    model = copy.deepcopy(model)
    result = wrap(model)(x)
    result.float().square().sum().backward()
    return [result, *(parameter.grad for parameter in model.parameters())]


@pytest.fixture
def work(device):
    model, x = Mixer().to(device), torch.randn(4, 16, 24, device=device)
    return lambda *wrap: step(model, x, *wrap)


def test_autocast(device, work):
    assert_unchanged(lambda: work(torch.autocast(device, torch.bfloat16)))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(work, reentrant):
    def wrap(model):
        return lambda x: checkpoint(model, x.clone().requires_grad_(), use_reentrant=reentrant)

    assert_unchanged(lambda: work(wrap))


def test_deterministic_mode(device):
    x = torch.randn(40, 50, device=device)
    torch.use_deterministic_algorithms(True)
    try:
        assert_unchanged(lambda: [x.T.contiguous(), x.roll(3, 1), torch.cat([x, x], 1)])
    finally:
        torch.use_deterministic_algorithms(False)


def test_inference_mode_and_torch_func(device):
    model, x = Mixer().to(device), torch.randn(3, 4, 16, 24, device=device)
    assert_unchanged(torch.inference_mode()(lambda: model(x[0])))
    assert_unchanged(lambda: torch.vmap(torch.func.grad(lambda x: model(x).sum()))(x))


def test_the_backward_pass_is_taken(device):
    x = torch.randn(8, 9, device=device, requires_grad=True)
    result = x.flip(0)
    gradient = torch.randn_like(result)
    assert_unchanged(lambda: torch.autograd.grad(result, x, gradient, retain_graph=True))


def test_compile(device, work):
    backend = "inductor" if device == "cuda" else "aot_eager"
    expected = facts_of(work(lambda model: torch.compile(model, backend=backend)))
    torch.compiler.reset()
    with permuted.accelerate(cpu=True, min_bytes=0):
        for _ in range(2):
            compiled = work(lambda model: torch.compile(model, fullgraph=True, backend=backend))
            assert facts_of(compiled) == expected
            permuted.settle()


def test_subclasses_and_modes_see_what_they_always_saw(device):
    class Tagged(torch.Tensor):
        pass

    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.names.append(str(function))
            return function(*args, **(kwargs or {}))

    x = torch.randn(6, 7, device=device)

    def work():
        log = Log()
        log.names = []
        with log:
            logged = x.T.contiguous().roll(1, 0)
        pair, tagged = TwoTensor(x, -x).T.contiguous().flip(0), x.as_subclass(Tagged).flip(1)
        return log.names, logged, pair.a, pair.b, type(tagged), tagged.as_subclass(torch.Tensor)

    assert_unchanged(work)


def test_threads_while_it_is_turned_on_and_off(device):
    x, stop = torch.randn(33, 65, device=device), threading.Event()

    def results():
        return [x.T.contiguous(), x.roll(2, 1), torch.cat([x, x], 1)]

    expected = results()

    def agrees(_):
        while not stop.is_set():
            if not all(map(torch.equal, results(), expected)):
                return False
        return True

    taken = 0
    with ThreadPoolExecutor(3) as pool:
        verdicts = pool.map(agrees, range(3))
        try:
            for _ in range(100):
                with permuted.accelerate(cpu=True, min_bytes=0) as acceleration:
                    stop.wait(0.002)
                    permuted.settle()
                taken += calls_of(acceleration)
        finally:
            stop.set()
    assert all(verdicts) and taken > 0


def in_a_worker(batch):
    with permuted.accelerate(cpu=True) as taken:
        planes = batch[0].permute(2, 0, 1).contiguous()
    return planes, calls_of(taken)


def test_forked_data_loader_workers(device):
    images = torch.randn(4, 600, 600, 3)
    with permuted.accelerate(cpu=True):
        images.to(device).permute(0, 3, 1, 2).contiguous()
        loader = torch.utils.data.DataLoader(
            images,
            num_workers=2,
            collate_fn=in_a_worker,
            multiprocessing_context="fork",
            timeout=60,
        )
        planes, calls = zip(*loader, strict=True)
    assert torch.equal(torch.stack(planes), images.permute(0, 3, 1, 2))
    assert calls == (1, 1, 1, 1)


def test_ddp_fsdp2_and_dtensor(device, tmp_path):
    """NCCL takes one rank for each GPU, so on a GPU there is just one."""
    ranks = 2 if device == "cpu" else 1
    command = [sys.executable, "-B", Path(__file__).with_name("distributed.py"), device, str(ranks)]
    processes = [
        subprocess.Popen([*command, str(rank), tmp_path / "store"], env=os.environ | LOOPBACK)
        for rank in range(ranks)
    ]
    try:
        assert [process.wait(240) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()


LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


@needs_gpu
def test_a_side_stream():
    x, stream = torch.zeros(1500, 1100, device="cuda"), torch.cuda.Stream()
    with permuted.accelerate() as taken:
        x.T.contiguous()
        permuted.settle()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000)
            assert x.fill_(1).T.contiguous().all()
    assert calls_of(taken) >= 1


@needs_gpu
@pytest.mark.parametrize("settles", [False, True])
def test_a_graph_captures_whatever_is_at_hand(settles):
    x = torch.zeros(5, 1237 + settles, 3, 401, device="cuda")

    def work():
        half = x.mT.to(torch.float16, memory_format=torch.contiguous_format)
        return [x.permute(1, 3, 0, 2).contiguous(), x.roll(7, 1), half]

    graph = torch.cuda.CUDAGraph()
    with permuted.accelerate():
        if settles:
            work()
            permuted.settle()
        with permuted.accelerate() as taken, torch.cuda.graph(graph):
            results = work()
    assert not settles or calls_of(taken) >= 2
    x.normal_()
    graph.replay()
    assert facts_of(results) == facts_of(work())
