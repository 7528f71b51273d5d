"""Gets a kernel over gRPC, launches it with the driver API, and finds it again by its key.

pip install grpcio grpcio-tools cuda-python
python -m grpc_tools.protoc -I../../proto/permuted/v1 --python_out=. --grpc_python_out=. \
    kernel_service.proto
permuted serve --listen unix:daemon.sock --detach
python launch.py unix:daemon.sock
"""

import array
import ctypes
import sys
from typing import Any

import grpc
import kernel_service_pb2 as messages
from cuda.bindings import driver as cu
from kernel_service_pb2_grpc import KernelServiceStub

ROWS, COLUMNS = 1000, 3001
Argument = messages.Launch.Argument


def checked(result: tuple[Any, ...]) -> Any:
    error, *values = result
    if error != cu.CUresult.CUDA_SUCCESS:
        raise RuntimeError(error.name)
    return values[0] if values else None


def open_gpu() -> str:
    """Returns its architecture."""
    checked(cu.cuInit(0))
    device = checked(cu.cuDeviceGet(0))
    checked(cu.cuCtxSetCurrent(checked(cu.cuDevicePrimaryCtxRetain(device))))
    names = cu.CUdevice_attribute
    major = checked(
        cu.cuDeviceGetAttribute(names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    )
    minor = checked(
        cu.cuDeviceGetAttribute(names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    )
    return f"sm_{major}{minor}"


def launch(reply: Any, pointers: dict[int, int]) -> None:
    recipe = reply.kernel.recipe
    module = checked(cu.cuModuleLoadData(reply.kernel.cubin))
    function = checked(cu.cuModuleGetFunction(module, recipe.entry.encode()))
    limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    checked(cu.cuFuncSetAttribute(function, limit, recipe.shared_bytes))
    values = [
        ctypes.create_string_buffer(each.value)
        if each.value
        else ctypes.c_uint64(pointers[each.pointer])
        for each in reply.launch.arguments
    ]
    addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    grid, block = (reply.launch.blocks, 1, 1), (recipe.threads, 1, 1)
    arguments = ctypes.addressof(addresses)
    checked(cu.cuLaunchKernel(function, *grid, *block, recipe.shared_bytes, 0, arguments, 0))


def main(address: str) -> None:
    daemon = KernelServiceStub(grpc.insecure_channel(address))
    problem = messages.Problem(dtype="int32", shape=[ROWS, COLUMNS], axes=[1, 0])
    # With "tiled", no argument is a tensor map, which we would have to encode.
    reply = daemon.GetKernel(
        messages.GetKernelRequest(problem=problem, arch=open_gpu(), strategy="tiled")
    )

    matrix = array.array("i", range(ROWS * COLUMNS))
    size = len(matrix) * matrix.itemsize
    source, destination = (int(checked(cu.cuMemAlloc(size))) for _ in range(2))
    checked(cu.cuMemcpyHtoD(source, matrix, size))
    launch(reply, {Argument.POINTER_SOURCE: source, Argument.POINTER_DESTINATION: destination})
    result = array.array("i", bytes(size))
    checked(cu.cuMemcpyDtoH(result, destination, size))
    assert all(result[j * ROWS : (j + 1) * ROWS] == matrix[j::COLUMNS] for j in range(COLUMNS))

    found = daemon.LookupKernel(messages.LookupKernelRequest(key=reply.kernel.key))
    assert found.cubin == reply.kernel.cubin
    print("It transposes, and its key is", reply.kernel.key)


if __name__ == "__main__":
    main(sys.argv[1])
