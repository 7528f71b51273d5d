"""One rank of a distributed test: distributed.py DEVICE RANKS RANK STORE."""

import copy
import sys

import einops
import torch
import torch.distributed as dist
from tensors import assert_unchanged
from test_accelerate_training import Mixer
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

import permuted


def trained(model, x):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(2):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    return [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]


def check_training(mesh, device, rank):
    model = Mixer().to(device)
    x = torch.randn(4, 16, 24, device=device) + rank
    parallel = torch.nn.parallel.DistributedDataParallel
    assert_unchanged(lambda: trained(parallel(copy.deepcopy(model)), x))
    assert_unchanged(lambda: trained(fully_shard(copy.deepcopy(model), mesh=mesh), x))


def check_explicit_calls(mesh, device):
    whole = torch.randn(5, 6, 4, device=device)
    for placement in (Replicate(), Shard(0), Shard(1), Shard(2)):
        x = distribute_tensor(whole, mesh, [placement]).requires_grad_()
        for pattern in ("a (b c) d -> d a b c", "a (b c) d -> (d c a) b"):
            expected = einops.rearrange(whole, pattern, c=2)
            for wish in (True, None):
                result = permuted.rearrange(x, pattern, c=2, copy=wish)
                assert torch.equal(result.full_tensor(), expected)
        result = permuted.permute(x, (2, 0, 1), dtype=torch.float16, scale=2, pad_to=(5, 8, 4))
        options = {"dtype": torch.float16, "scale": 2, "pad_to": (5, 8, 4)}
        assert torch.equal(result.full_tensor(), permuted.permute(whole, (2, 0, 1), **options))
        plain = {"pages": torch.tensor([3, 0], device=device), "scale": whole[0, 0]}
        result_of_plain = permuted.contiguous(x, **plain).full_tensor()
        assert torch.equal(result_of_plain, permuted.contiguous(whole, **plain))
        [gradient] = torch.autograd.grad(result.sum(), x)
        assert torch.equal(gradient.full_tensor(), torch.full_like(whole, 2))
    assert permuted.permute(x, (2, 0, 1)).placements == (Shard(0),)
    heads = permuted.rearrange(x, "a b (h d) -> a h b d", h=2)
    assert heads.placements == (Shard(1),)
    assert torch.equal(permuted.rearrange(heads, "a h b d -> a b (h d)").to_local(), x.to_local())


def main():
    device, ranks, rank = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    backend = "gloo" if device == "cpu" else "nccl"
    dist.init_process_group(backend, f"file://{sys.argv[4]}", rank=rank, world_size=ranks)
    mesh = init_device_mesh(device, (ranks,))
    torch.manual_seed(0)
    check_training(mesh, device, rank)
    check_explicit_calls(mesh, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
