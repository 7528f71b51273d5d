"""Has the daemon transpose a PyTorch tensor that stays on the GPU, and times that.

Set up as for launch.py, and install PyTorch. The daemon must be this user's, on a Unix socket.

python execute_ipc.py unix:daemon.sock
"""

import ctypes
import statistics
import sys
import timeit
from typing import Any

import grpc
import kernel_service_pb2 as messages
import torch
from cuda.bindings import driver as cu
from kernel_service_pb2_grpc import KernelServiceStub
from launch import checked

Request = messages.ExecuteRequest


def buffer_of(tensor: torch.Tensor) -> Any:
    """PyTorch cuts many tensors from one allocation, and a handle stands for the whole of that.

    Memory from its `expandable_segments` has no such handle.
    """
    base = int(checked(cu.cuMemGetAddressRange(tensor.data_ptr())))
    handle = checked(cu.cuIpcGetMemHandle(base))
    return Request.IpcBuffer(
        handle=ctypes.string_at(handle.getPtr(), 64), offset=tensor.data_ptr() - base
    )


def main(address: str) -> None:
    daemon = KernelServiceStub(grpc.insecure_channel(address))
    x = torch.randn(1000, 3001, device="cuda")
    out = torch.empty(3001, 1000, device="cuda")
    ready = torch.cuda.Event(interprocess=True)
    request = Request(
        problem=messages.Problem(
            dtype="float32", shape=x.shape, source_strides=x.stride(), axes=[1, 0]
        ),
        device=f"GPU-{torch.cuda.get_device_properties(x.device).uuid}",
        ipc=Request.Ipc(
            source=buffer_of(x), destination=buffer_of(out), ready_event=ready.ipc_handle()
        ),
    )

    def transpose() -> None:
        ready.record()  # The daemon's kernel waits for all that our stream has so far.
        daemon.Execute(request)  # It returns when `out` is complete.

    # The last calls close the handles, so we may then free the tensors.
    for keep_open in (True, False):
        request.ipc.keep_open = keep_open
        out.zero_()
        seconds = statistics.median(timeit.repeat(transpose, number=1, repeat=200))
        assert torch.equal(out, x.T)
        print(f"keep_open={keep_open}: {seconds * 1e6:.0f} us a call")


if __name__ == "__main__":
    main(sys.argv[1])
