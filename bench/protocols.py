"""Measures the daemon's CPU time for a cached GetKernel, over gRPC and over Connect.

python3 protocols.py PROGRAM    # needs grpcio and protoc, and no GPU
"""

import http.client
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import grpc

PROTO = Path(__file__).parents[1] / "proto"
METHOD = "/permuted.v1.KernelService/GetKernel"
REQUEST = b'problem {dtype: "float16" shape: [8192, 8192]} arch: "sm_90"'
CALLS, ROUNDS = 2000, 7


def cpu_microseconds(pid: int, call: Callable[[], object]) -> float:
    def total() -> int:
        threads = Path(f"/proc/{pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)

    start = total()
    for _ in range(CALLS):
        call()
    return (total() - start) / CALLS / 1e3


def compare(pid: int, path: str) -> None:
    encode = ["protoc", "--encode=permuted.v1.GetKernelRequest", "permuted/v1/kernel_service.proto"]
    request = subprocess.check_output(encode, input=REQUEST, cwd=PROTO)
    over_grpc = grpc.insecure_channel(f"unix:{path}").unary_unary(METHOD)
    reply = over_grpc(request, wait_for_ready=True)
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(path)

    def over_connect() -> bytes:
        connection.request("POST", METHOD, request, {"Content-Type": "application/proto"})
        return connection.getresponse().read()

    calls = over_connect, lambda: over_grpc(request)
    rounds = [[cpu_microseconds(pid, call) for call in calls] for _ in range(ROUNDS)]
    connect, ours = map(statistics.median, zip(*rounds, strict=True))
    print(f"{len(reply)} bytes: Connect {connect:.1f} us, gRPC {ours:.1f} us, {ours / connect:.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/daemon.sock"
        serve = [sys.argv[1], "serve", "--listen", f"unix:{path}", "--cache-dir", folder]
        with subprocess.Popen([*serve, "--log-level", "warning"]) as daemon:
            try:
                compare(daemon.pid, path)
            finally:
                daemon.terminate()


if __name__ == "__main__":
    main()
