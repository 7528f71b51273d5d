"""A client that Connect's own Python library generates from proto/, with its default options."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from connectrpc.code import Code
from connectrpc.codec import proto_binary_codec, proto_json_codec
from connectrpc.errors import ConnectError
from processes import ROOT, TOKEN
from protobuf import Oneof
from pyqwest import SyncClient, SyncHTTPTransport

BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """Its messages and its client class."""
    package = tmp_path_factory.mktemp("client") / "generated"
    package.mkdir()
    outputs = [f"--py_out={package}", f"--connectrpc_out={package}"]
    command = ["protoc", f"-I{ROOT}/proto", *outputs, "permuted/v1/kernel_service.proto"]
    subprocess.run(command, check=True)
    sys.path.append(str(package.parent))
    prefix = "generated.permuted.v1.kernel_service_"
    client = importlib.import_module(prefix + "connect").KernelServiceClientSync
    return importlib.import_module(prefix + "pb"), client


@pytest.mark.parametrize("codec", [proto_binary_codec, proto_json_codec])
@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_get_kernel_and_execute(start, generated, codec, transport):
    pb, client_class = generated
    daemon = start()
    http = SyncClient(SyncHTTPTransport(uds=daemon.socket)) if transport == "unix" else None
    client = client_class(daemon.url, codec=codec(), http_client=http, timeout_ms=120_000)

    problem = pb.Problem(dtype="float32", shape=[30, 50, 70], axes=[2, 0, 1])
    reply = client.get_kernel(pb.GetKernelRequest(problem=problem, arch="sm_90"), headers=BEARER)
    assert (reply.cache, list(reply.result_shape)) == ("miss", [70, 30, 50])
    assert reply.kernel.cubin.startswith(b"\x7fELF")
    assert reply.kernel.recipe.entry.encode() in reply.kernel.cubin
    assert [each.kind.field for each in reply.launch.arguments] == ["pointer", "pointer", "value"]

    array = np.random.default_rng(0).random((30, 50, 70), np.float32)
    data = Oneof("inline_data", pb.ExecuteRequest.Inline(source=array.tobytes()))
    reply = client.execute(pb.ExecuteRequest(problem=problem, data=data), headers=BEARER)
    assert reply.destination == array.transpose(2, 0, 1).tobytes()


def test_errors_arrive_with_their_codes(start, generated):
    pb, client_class = generated
    client = client_class(start().url)
    for call, request, headers, code, words in [
        (client.get_status, pb.GetStatusRequest(), {}, Code.UNAUTHENTICATED, "token"),
        (client.stop, pb.StopRequest(), BEARER, Code.PERMISSION_DENIED, "owner"),
        (client.explain, pb.ExplainRequest(), BEARER, Code.INVALID_ARGUMENT, "dtype"),
        (client.lookup_kernel, pb.LookupKernelRequest(key="0" * 64), BEARER, Code.NOT_FOUND, "key"),
    ]:
        with pytest.raises(ConnectError, match=words) as caught:
            call(request, headers=headers)
        assert caught.value.code == code
