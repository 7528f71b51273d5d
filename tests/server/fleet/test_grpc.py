"""gRPC, through clients that we did not write: grpcio, grpcurl, curl and h2."""

import base64
import json
import random
import re
import shutil
import signal
import subprocess

import grpc
import h2.events
import numpy as np
import pytest
from grpc_clients import BEARER, Client, Frames, channel_to, fails_with, framed
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from processes import MOCK_NVRTC, PATIENCE, PROGRAM, SERVICE, TOKEN, copy_of, eventually, kernel

MIB = 1 << 20
IS_SANITIZED = bool(re.search(rb"__[at]san_init", PROGRAM.read_bytes()))


def repeated(count):
    return copy_of(b"x", problem={"dtype": "uint8", "shape": [count], "sourceStrides": [0]})


@pytest.fixture
def frozen(start):
    """A daemon whose compiles hang, and what lets them go on."""

    def frozen(*flags):
        daemon = start("--compile-workers", 1, *flags, env=MOCK_NVRTC)
        daemon.get_kernel()
        return daemon, daemon.freeze_compiler()

    return frozen


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
@pytest.mark.parametrize("tcp", [False, True])
def test_it_answers_as_connect_does(start, tcp, compression):
    daemon = start(env=MOCK_NVRTC)
    call = Client(daemon, channel_to(daemon, tcp))
    options = {"metadata": BEARER, "compression": compression}
    cubin = call("GetKernel", kernel(), **options).kernel.cubin
    assert cubin == base64.b64decode(daemon.get_kernel()["kernel"]["cubin"])
    for shape in [(0, 3), (5, 7), (1500, 2000)]:
        array = np.random.default_rng(0).integers(9, size=shape, dtype=np.int32)
        request = copy_of(array.tobytes(), problem={"dtype": "int32", "shape": shape})
        assert call("Execute", request, **options).destination == array.T.tobytes()


def test_many_streams_at_once_each_get_their_own_bytes(start):
    call, rng = Client(start()), random.Random(1)
    data = [rng.randbytes(rng.choice([1, 16_379, 16_384, 65_535, 300_000])) for _ in range(200)]
    calls = [call.begin("Execute", copy_of(each)) for each in data]
    assert [each.result().destination for each in calls] == data


def test_the_rules_of_access(start):
    daemon = start()
    call = Client(daemon, channel_to(daemon, tcp=True))
    for metadata in [[], [("authorization", "Bearer wrong")]]:
        with fails_with("UNAUTHENTICATED", "token"):
            call("Execute", copy_of(bytes(MIB)), metadata=metadata)
    with fails_with("UNAUTHENTICATED"):
        ProtoReflectionDescriptorDatabase(call.channel).get_services()
    ipc = {"problem": {"dtype": "uint8", "shape": [1]}, "ipc": {}}
    for method, request in [("Stop", {}), ("Compile", {"source": "x"}), ("Execute", ipc)]:
        with fails_with("PERMISSION_DENIED", "owner"):
            call(method, request, metadata=BEARER)
    with fails_with("PERMISSION_DENIED", "web pages"):
        call("GetStatus", {}, metadata=[*BEARER, ("origin", "http://page")])
    Client(daemon)("Stop", {})
    assert daemon.process.wait(PATIENCE) == 0


def test_errors_arrive_with_their_codes_and_are_counted(start):
    daemon = start()
    call = Client(daemon)
    with fails_with("INVALID_ARGUMENT", "'100%"):
        call("Explain", {"problem": {"dtype": "100%"}}, metadata=[("x-request-id", "mine")])
    with fails_with("NOT_FOUND", "key"):
        call("LookupKernel", {"key": "0" * 64})
    with fails_with("INVALID_ARGUMENT", "größe"):
        call("Compile", {"source": f"#error größe\n{'x x;' * 2000}", "arch": "sm_90"})
    for path in [SERVICE + "Guess", "/another.Service/Call"]:
        with fails_with("UNIMPLEMENTED"):
            call.channel.unary_unary(path)(b"")
    with fails_with("UNIMPLEMENTED", "deflate"):
        call("Execute", copy_of(bytes(999)), compression=grpc.Compression.Deflate)
    assert daemon.metric("requests_total", method="LookupKernel", code="not_found") == 1
    (line,) = (line for line in daemon.settled_log() if line.get("request_id") == "mine")
    assert (line["method"], line["code"]) == ("Explain", "invalid_argument")


@pytest.mark.parametrize(
    ("body", "headers", "code", "words"),
    [
        (b"", {}, 12, "no message"),
        (framed(b"") * 2, {}, 12, "several messages"),
        (b"\0\0", {}, 3, "not a gRPC message"),
        (framed(b"", flag=2), {}, 3, "not a gRPC message"),
        (framed(b"x", length=9), {}, 3, "cut short"),
        (framed(b"x", flag=1), {}, 3, "grpc-encoding"),
        (framed(b"x", flag=1), {"grpc-encoding": "gzip"}, 3, "gzip"),
        (framed(b"\x78\x01"), {}, 3, "unknown"),
        (framed(b""), {"grpc-timeout": "5"}, 3, "grpc-timeout"),
        (framed(b""), {"grpc-timeout": "99999999H"}, 0, ""),
        (framed(b"{}"), {"content-type": "application/grpc+json"}, 0, ""),
        (framed(b"", length=0xFFFFFFFF), {}, 8, "--max-body"),
    ],
)
def test_an_odd_request_costs_only_its_stream(start, body, headers, code, words):
    frames = Frames(start(env=MOCK_NVRTC))
    status, message = frames.status(frames.begin("GetStatus", body, headers=headers))
    assert (status, words in message) == (code, True), message
    assert frames.status(frames.begin("GetStatus", framed(b""))) == (0, "")


def test_the_limits_on_sizes(start):
    daemon = start("--max-body", "1KiB", "--max-inline", "64KiB")
    call = Client(daemon)
    assert call("Execute", copy_of(bytes(1 << 16))).destination == bytes(1 << 16)
    for compression in [None, grpc.Compression.Gzip]:
        with fails_with("RESOURCE_EXHAUSTED", "--max-inline"):
            call("Execute", copy_of(bytes(8 * MIB)), compression=compression)
    with fails_with("RESOURCE_EXHAUSTED", "--max-buffered"):
        Client(start("--max-buffered", "1MiB"))("Execute", copy_of(bytes(2 * MIB)))
    eventually(lambda: daemon.metric("buffered_bytes") == 0)


def test_streams_count_as_connections_until_their_work_ends(frozen):
    daemon, thaw = frozen("--max-connections", 3)
    call = Client(daemon, channel_to(daemon, tcp=True))
    message = call.message("GetKernel", kernel(1)).SerializeToString()
    raw = call.channel.unary_unary(SERVICE + "GetKernel")
    waiting = [raw.future(message, metadata=BEARER) for _ in range(3)]
    eventually(lambda: daemon.metric("requests_in_flight") == 3)
    waiting.pop().cancel()
    with fails_with("RESOURCE_EXHAUSTED", "--max-connections"):
        call("GetStatus", {}, metadata=BEARER)
    assert "--max-connections" in daemon.post("GetStatus", {}, dict(BEARER), True).body.decode()
    for channel in [call.channel, channel_to(daemon, tcp=True)]:
        assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    thaw()
    assert all(each.result() for each in waiting)
    assert call("GetStatus", {}, metadata=BEARER).version


def test_a_deadline_is_kept_and_the_compile_goes_on(frozen):
    daemon, thaw = frozen()
    frames, message = Frames(daemon), Client(daemon).message("GetKernel", kernel(1))
    body = framed(message.SerializeToString())
    stream = frames.begin("GetKernel", body, headers={"grpc-timeout": "19500u"})
    assert frames.status(stream) == (4, "grpc-timeout: the 20 ms have passed")
    thaw()
    eventually(lambda: daemon.metric("compiles_total") == 2)


@pytest.mark.parametrize("closes", [False, True])
def test_cancelling_ends_an_execute(start, closes):
    daemon = start()
    call = Client(daemon)
    repeating = {"name": "x", "dtype": "float32", "shape": [1 << 27], "strides": [0]}
    slow = {"expression": "erf(" * 25 + "x" + ")" * 25, "inputs": [repeating]}
    running = call.begin("Execute", {"evaluation": slow, "inlineData": {"source": "AACAPw=="}})
    eventually(lambda: daemon.metric("requests_in_flight") == 1)
    call.channel.close() if closes else running.cancel()
    eventually(lambda: daemon.metric("requests_total", method="Execute") == 1)
    assert daemon.metric("requests_total", method="Execute", code="unavailable") == 1
    eventually(lambda: daemon.metric("buffered_bytes") == 0)


def test_stalled_streams_delay_no_other_and_time_out(start):
    daemon = start("--body-timeout", 2, "--keep-alive", 0.3, env=MOCK_NVRTC)
    large = Client(daemon).message("Execute", repeated(MIB // 2)).SerializeToString()
    daemon.status()
    frames = Frames(daemon)
    deaf = frames.begin("Execute", framed(large))
    mute = frames.begin("Execute", framed(b"x", length=100), ends=False)
    frames.wait_for(h2.events.DataReceived, deaf)
    assert frames.status(frames.begin("GetStatus", framed(b""))) == (0, "")
    assert not any(isinstance(event, h2.events.StreamReset) for event in frames.events)
    assert frames.status(mute) == (4, "body: it did not arrive within 2 s (--body-timeout)")
    frames.wait_for(h2.events.StreamReset, deaf)
    frames.wait_for(h2.events.ConnectionTerminated)
    frames.close()
    eventually(lambda: (daemon.metric("buffered_bytes"), daemon.metric("connections")) == (0, 1))


def test_a_head_must_be_quick_and_short(start):
    frames = Frames(start("--header-timeout", 0.5))
    long = frames.begin("GetStatus", framed(b""), headers={"padding": "x" * 9000})
    frames.wait_for(h2.events.StreamReset, long)
    # A HEADERS frame of no bytes on stream 3, which promises more.
    frames.socket.sendall(bytes([0, 0, 0, 1, 0, 0, 0, 0, 3]))
    frames.wait_for(h2.events.ConnectionTerminated)


def test_health_follows_a_stop_which_answers_what_is_in_flight(frozen):
    daemon, thaw = frozen()
    health = HealthStub(channel_to(daemon, tcp=True))
    with fails_with("NOT_FOUND"):
        health.Check(HealthCheckRequest(service="another"))
    states = health.Watch(HealthCheckRequest(service=SERVICE.strip("/")), timeout=PATIENCE)
    assert next(states).status == HealthCheckResponse.SERVING
    call = Client(daemon)
    waiting = call.begin("GetKernel", kernel(1))
    eventually(lambda: daemon.metric("requests_in_flight") == 1)
    daemon.process.send_signal(signal.SIGTERM)
    assert [state.status for state in states] == [HealthCheckResponse.NOT_SERVING]
    with fails_with("UNAVAILABLE"):
        call("GetStatus", {})
    thaw()
    assert waiting.result().kernel.cubin
    assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="there is no grpcurl")
def test_grpcurl_needs_no_proto_file(start):
    daemon = start(env=MOCK_NVRTC)

    def grpcurl(*words, data="{}"):
        flags = ["-plaintext", "-H", f"Authorization: Bearer {TOKEN}", "-d", data]
        command = ["grpcurl", *flags, daemon.authority, *words]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        return result.stdout if result.returncode == 0 else result.stderr

    assert SERVICE.strip("/") in grpcurl("list").split()
    assert "string dtype = 1" in grpcurl("describe", "permuted.v1.Problem")
    assert "not found" in grpcurl("describe", "permuted.internal.Fault")
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    reply = json.loads(grpcurl(SERVICE[1:] + "GetKernel", data=json.dumps(kernel())))
    assert reply["kernel"] == daemon.get_kernel()["kernel"]


def test_a_watch_lasts_no_longer_than_an_idle_connection(start):
    health = HealthStub(channel_to(start("--keep-alive", 0.5, env=MOCK_NVRTC), tcp=True))
    assert len(list(health.Watch(HealthCheckRequest(), timeout=PATIENCE))) == 1


def test_a_stop_waits_for_a_slow_reader(start):
    daemon = start()
    request = Client(daemon).message("Execute", repeated(MIB)).SerializeToString()
    frames = Frames(daemon, tcp=True)
    stream = frames.begin("Execute", framed(request), headers=BEARER)
    frames.h2.increment_flow_control_window(2 * MIB, stream)
    frames.flush()
    eventually(lambda: daemon.metric("requests_total", method="Execute") == 1)
    daemon.process.send_signal(signal.SIGTERM)
    with pytest.raises(subprocess.TimeoutExpired):
        daemon.process.wait(0.3)
    assert frames.status(stream) == (0, "")
    frames.close()
    assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.skipif(not shutil.which("valgrind") or IS_SANITIZED, reason="it needs valgrind")
def test_nghttp2_touches_no_freed_stream(start):
    """A sanitizer does not look into that library."""
    daemon = start(wrapper=["valgrind", "-q", "--exit-on-first-error=yes", "--error-exitcode=9"])
    call = Client(daemon, channel_to(daemon, tcp=True))
    with fails_with("UNAUTHENTICATED"):
        call("Execute", copy_of(bytes(MIB)))
    assert call("Execute", copy_of(b"data"), metadata=BEARER).destination == b"data"
    assert daemon.process.poll() is None


def test_a_refusal_lets_a_short_body_arrive(start):
    """Otherwise the stream is reset, and curl drops the reply."""
    frames = Frames(start(), tcp=True)
    headers = {"content-type": "application/json", "content-length": "2"}
    late = frames.begin("GetStatus", b"{", ends=False, headers=headers)
    frames.wait_for(h2.events.StreamEnded, frames.begin("GetStatus", b"{}", headers=headers))
    frames.h2.send_data(late, b"}", end_stream=True)
    frames.flush()
    assert (b":status", b"401") in frames.wait_for(h2.events.ResponseReceived, late).headers
    frames.wait_for(h2.events.StreamEnded, frames.begin("GetStatus", b"{}", headers=headers))
    assert not any(isinstance(event, h2.events.StreamReset) for event in frames.events)
