"""No single request stalls or swells the daemon."""

import base64
import json
import os
import resource
import socket
import subprocess
from pathlib import Path

import pytest
from processes import (
    PATIENCE,
    PROGRAM,
    SERVICE,
    TOKEN,
    Reply,
    copy_of,
    environment,
    eventually,
    run,
)

MIB = 1 << 20
PROTO = {"Content-Type": "application/proto"}


@pytest.fixture
def start(start):
    """Under caps on memory and time, so that a fault here fails the test and not the machine."""

    def capped(*flags):
        daemon = start(*flags)
        if memory(daemon, "VmSize") > 1 << 40:
            pytest.skip("a sanitizer reserves terabytes, and keeps freed memory")
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))
        resource.prlimit(daemon.process.pid, resource.RLIMIT_CPU, (PATIENCE, PATIENCE))
        return daemon

    return capped


def memory(daemon, field):
    lines = Path(f"/proc/{daemon.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def io_thread_seconds(daemon):
    pid = daemon.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, contents):
    return bytes([number << 3 | 2]) + varint(len(contents)) + contents


def repeated(count):
    problem = {"dtype": "uint8", "shape": [1], "pattern": "a -> a r", "sizes": {"r": count}}
    return copy_of(b"x", problem=problem)


def binary_copy(count):
    return field(1, field(1, b"u8") + field(2, varint(count))) + field(3, field(1, b"x" * count))


@pytest.mark.parametrize(
    ("body_of", "headers"),
    [(repeated, {}), (lambda count: copy_of(b"x" * count), {}), (binary_copy, PROTO)],
)
def test_the_largest_call_that_is_let_in_is_right_and_fits_the_buffers(start, body_of, headers):
    daemon = start("--max-buffered", "128MiB")
    daemon.status()
    idle = memory(daemon, "VmHWM")
    for count in (120 * MIB, 60 * MIB, 50 * MIB, 19 * MIB):
        try:
            reply = daemon.post("Execute", body_of(count), headers)
        except ConnectionError:
            continue
        if reply.status == 200:
            break
        assert "--max-buffered" in reply.error(429, "resource_exhausted")
    data = reply.body if headers else base64.b64decode(reply.json()["destination"])
    assert data.endswith(b"x" * count)
    assert memory(daemon, "VmHWM") - idle < 1.25 * 128 * MIB


@pytest.mark.parametrize(
    ("body", "headers", "words"),
    [
        (b'{"problem":' + b"[" * 2_000_000, {}, "nested deeper than the limit of 32"),
        (b'{"problem":{"shape":[' + b"1," * 2_000_000 + b"1]}}", {}, "limit of 65536 values"),
        (field(1, field(2, b"\1" * 4_000_000)), PROTO, "limit of 65536 values"),
        (b"\x78\1" * 2_000_000, PROTO, "limit of 65536 values"),
    ],
    ids=["nested", "list", "packed", "unknown"],
)
def test_much_structure_is_refused_before_it_is_built(start, body, headers, words):
    daemon = start()
    before = memory(daemon, "VmHWM")
    assert words in daemon.post("Explain", body, headers).error(400, "invalid_argument")
    assert memory(daemon, "VmHWM") - before < 32 * MIB


@pytest.mark.parametrize(
    ("method", "body"),
    [
        ("Explain", {"problem": {"dtype": "u8", "sizes": {f"a{n}": 1 for n in range(60_000)}}}),
        (
            "Compile",
            {"source": "#include <cuda_fp8.h>\n#error", "arch": "sm_90"},
        ),
    ],
)
def test_what_requests_grow_into_counts_against_the_buffers(start, threads, method, body):
    daemon = start("--max-buffered", "32MiB")
    daemon.status()
    idle = memory(daemon, "VmHWM")

    def status_of(_):
        try:
            return daemon.post(method, body).status
        except ConnectionError:
            return 429

    assert 400 in set(threads.map(status_of, range(48)))
    assert memory(daemon, "VmHWM") - idle < 2 * 32 * MIB


def test_gathering_headers_has_a_time_limit(start):
    lines = [f"#define A A A{n}" for n in range(200)] + [f"#include A B{n}" for n in range(9000)]
    reply = start("--compile-timeout", 1).post(
        "Compile", {"source": "\n".join(lines), "arch": "90"}
    )
    assert "gathering its headers" in reply.error(504, "deadline_exceeded")


def test_brackets_in_a_string_are_text(start):
    body = {"problem": {"dtype": '\\"' + "[" * 40, "shape": [1]}}
    assert "dtype" in start().post("Explain", body).error(400, "invalid_argument")


def test_a_costly_layout_is_not_worked_on_by_the_io_thread(start):
    twos = ",".join(["2"] * 37)
    strides = ",".join(str(1 << (7 * i % 37)) for i in range(37))
    layout = f"({twos}):({strides}) o 1 o (1024,1023):(1,1025)"
    problem = {"dtype": "uint8", "sourceLayout": layout, "destinationLayout": layout}
    daemon = start()
    daemon.post("Explain", {"problem": problem, "arch": "sm_90"}).json()
    before = io_thread_seconds(daemon)
    daemon.post("Explain", {"problem": problem, "arch": "sm_90"}).json()
    spent = io_thread_seconds(daemon) - before
    assert spent < 0.1 * daemon.metric("request_duration_seconds_sum")


def endless():
    """It writes one page of 1 MiB 200,000 times."""
    pages = {"count": 200_000, "sourceIndexDtype": "int32", "destinationIndexDtype": "int32"}
    problem = {"dtype": "uint8", "shape": [1, 1024, 1024], "axes": [0, 2, 1], "pages": pages}
    zeros = base64.b64encode(bytes(800_000)).decode()
    request = copy_of(bytes(MIB), problem=problem)
    request["inlineData"] |= {"sourcePages": zeros, "destinationPages": zeros}
    return request


def test_a_cpu_execute_ends_at_its_time_limit(start):
    daemon = start("--device-timeout", 0.3)
    message = daemon.post("Execute", endless() | {"device": "cpu"}).error(504, "deadline_exceeded")
    assert "0.3 s (--device-timeout)" in message


def begin_over(daemon, transport, request):
    if transport == "unix":
        return daemon.begin("Execute", request)
    body = json.dumps(request).encode()
    connection = socket.create_connection(("127.0.0.1", int(daemon.url.rpartition(":")[2])))
    head = f"POST {SERVICE}Execute HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


@pytest.mark.parametrize("transport", ["unix", "tcp"])
def test_a_cpu_execute_ends_when_its_caller_leaves_but_not_when_it_stops_sending(start, transport):
    daemon = start("--device-timeout", 1.5)
    with begin_over(daemon, transport, endless()) as connection:
        connection.shutdown(socket.SHUT_WR)
        Reply.read_from(connection).error(504, "deadline_exceeded")
    daemon = start()
    with begin_over(daemon, transport, endless()):
        eventually(lambda: daemon.metric("requests_in_flight") == 1)
    eventually(lambda: daemon.metric("requests_in_flight") == 0)
    assert any("the caller has left" in line.get("error", "") for line in daemon.settled_log())


def test_a_librarys_complaint_goes_through_the_log(start):
    daemon = start()
    daemon.post("Explain", field(1, field(1, b"\xff")), PROTO).error(400, "invalid_argument")
    eventually(lambda: any("UTF-8" in line for line in daemon.warnings()))


def test_a_full_standard_error_blocks_nothing(folder):
    unread, full = os.pipe2(os.O_NONBLOCK)
    os.write(full, bytes(MIB))
    os.set_blocking(full, True)
    env, address = environment(folder), f"unix:{folder}/d.sock"
    process = subprocess.Popen([PROGRAM, "serve", "--listen", address], env=env, stderr=full)
    try:
        run(env | {"PERMUTED_CONNECT_TIMEOUT": "60"}, "status", "--server", address)
        body = field(1, field(1, b"\xff"))
        head = f"POST {SERVICE}Explain HTTP/1.1\r\nContent-Type: application/proto\r\n"
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(f"{folder}/d.sock")
            connection.settimeout(PATIENCE)
            for _ in range(1000):
                connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
                Reply.read_from(connection).error(400, "invalid_argument")
    finally:
        process.kill()
        process.wait()
        os.close(unread)
        os.close(full)
