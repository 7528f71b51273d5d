"""Each limit of the daemon, at it and one past it. A refusal names the flag."""

import base64
import contextlib
import gzip
import re
import resource
import shutil

import pytest
from processes import (
    COPY_ON_GPU,
    MOCK_GPU,
    MOCK_NVRTC,
    ROOT,
    TOKEN,
    Reply,
    copy_of,
    environment,
    eventually,
    kernel,
    run,
)

KIB = 1024
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def padded(size):
    return b"{}" + b" " * (size - 2)


def refusal(reply):
    return reply.error(429, "resource_exhausted")


def test_the_manual_states_each_default(folder):
    def number(text):
        return text.replace(",", "").replace(".0 ", " ")

    text = run(environment(folder), "serve", "--help")
    defaults = dict(re.findall(r"(--[a-z-]+) (?:SIZE|SECONDS|N)\s.*\(default (.*)\)", text))
    manual = (ROOT / "docs/operation.md").read_text()
    stated = dict(re.findall(r"^\| `(--[a-z-]+)` \| (.*?) \|", manual, re.MULTILINE))
    assert set(re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE)) == set(stated)
    by_machine = ("--compile-workers", "--max-buffered")
    for flag in defaults.keys() - by_machine:
        assert number(stated[flag]).lower() == number(defaults[flag]).lower(), flag
    assert len(defaults) > 15


@pytest.mark.parametrize("form", ["whole", "chunked", "gzip"])
def test_a_body(start, form):
    daemon = start("--max-body", "100KiB", env=MOCK_NVRTC)

    def post(body):
        if form == "gzip":
            return daemon.post("GetStatus", gzip.compress(body), {"Content-Encoding": "gzip"})
        return daemon.post("GetStatus", body if form == "whole" else iter([body[:9], body[9:]]))

    assert post(padded(100 * KIB)).status == 200
    assert "102400 bytes (--max-body)" in refusal(post(padded(100 * KIB + 1)))


def test_a_body_that_is_too_long_is_refused_before_it_is_sent(start):
    with start().begin("Execute", b"", length=1 << 40) as connection:
        assert "--max-inline" in refusal(Reply.read_from(connection))


def test_gzip_must_be_whole_and_of_its_stated_size(start):
    daemon = start(env=MOCK_NVRTC)
    whole = gzip.compress(padded(5000))
    small = whole[:-4] + (2).to_bytes(4, "little")
    for body in (whole[:-1], whole[:20] + whole[-4:], whole + whole, small, b"{}"):
        reply = daemon.post("GetStatus", body, {"Content-Encoding": "gzip"})
        assert "gzip" in reply.error(400, "invalid_argument")
    reply = daemon.post("GetStatus", {}, {"Content-Encoding": "br"})
    assert "gzip or identity" in reply.error(501, "unimplemented")


def test_inline_data_and_its_result(start):
    daemon = start("--max-inline", "30KiB", "--max-body", 200)
    data = bytes(range(256)) * 120
    assert base64.b64decode(daemon.post("Execute", copy_of(data)).json()["destination"]) == data
    assert "--max-inline" in refusal(daemon.post("Execute", copy_of(data + b"x")))
    repeated = {"dtype": "uint8", "shape": [30 * KIB + 1], "sourceStrides": [0]}
    assert "--max-inline" in refusal(daemon.post("Execute", copy_of(b"x", problem=repeated)))


def test_all_buffered_bytes_but_never_a_hit(start):
    daemon = start("--max-buffered", "100KiB", env=MOCK_NVRTC)
    daemon.get_kernel()
    with daemon.begin("GetStatus", b"{", length=60 * KIB):
        eventually(lambda: daemon.metric("buffered_bytes") == 60 * KIB)
        assert daemon.post("GetStatus", padded(40 * KIB)).status == 200
        for body in (padded(40 * KIB + 1), iter([padded(40 * KIB + 1)])):
            assert "102400 (--max-buffered)" in refusal(daemon.post("GetStatus", body))
        repeated = {"dtype": "uint8", "shape": [40 * KIB], "sourceStrides": [0]}
        assert "--max-buffered" in refusal(daemon.post("Execute", copy_of(b"x", problem=repeated)))
        with daemon.begin("GetStatus", b"{", length=40 * KIB):
            eventually(lambda: daemon.metric("buffered_bytes") == 100 * KIB)
            assert daemon.get_kernel()["cache"] == "memory"
    eventually(lambda: daemon.metric("buffered_bytes") == 0)


def test_4096_connections(start):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 12_000:
        pytest.skip("the limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    daemon = start("--header-timeout", 600, env=MOCK_NVRTC)
    with contextlib.ExitStack() as held:
        for _ in range(4095):
            held.enter_context(daemon.connect())
        last = held.enter_context(daemon.begin("GetStatus", {}))
        assert Reply.read_from(last).status == 200
        assert "4096 connections is reached (--max-c" in refusal(daemon.post("GetStatus", {}))
        assert daemon.request("GET", "/healthz").status == 200
        assert daemon.post("GetStatus", {}, BEARER, tcp=True).status == 200
    eventually(lambda: daemon.post("GetStatus", {}).status == 200)


def test_a_low_limit_on_open_files_is_said_and_leaves_room_for_workers(start):
    daemon = start("--header-timeout", 600, wrapper=[shutil.which("prlimit"), "--nofile=400"])
    assert ["150 connections (ulimit -n)" in warning for warning in daemon.warnings()] == [True]
    with contextlib.ExitStack() as held:
        for _ in range(200):
            held.enter_context(daemon.connect())
        assert daemon.post("GetKernel", kernel(), BEARER, tcp=True).json()["cache"] == "miss"


def test_waiting_compiles_and_a_hit_beside_them(start):
    daemon = start("--compile-workers", 1, "--max-waiting-compiles", 3, env=MOCK_NVRTC)
    daemon.get_kernel(8)
    daemon.restart()
    daemon.get_kernel(9)
    thaw = daemon.freeze_compiler()
    calls = [daemon.begin("GetKernel", kernel(n)) for n in range(4)]
    eventually(lambda: daemon.metric("queue_depth", pool="compile") == 3)
    assert "limit of 3 jobs" in (message := refusal(daemon.post("GetKernel", kernel(4))))
    assert "--max-waiting-compiles" in message
    assert [daemon.get_kernel(n)["cache"] for n in (9, 8)] == ["memory", "disk"]
    thaw()
    for call in calls:
        with call:
            assert Reply.read_from(call).json()["cache"] == "miss"


def test_256_waiting_executes(start, folder):
    daemon = start(env=MOCK_GPU | MOCK_NVRTC | {"MOCK_CUDA_STEPS": folder})
    (folder / "launch").touch()
    calls = [daemon.begin("Execute", COPY_ON_GPU) for _ in range(257)]
    eventually(lambda: daemon.metric("queue_depth", pool="cuda:0") == 256)
    assert "--max-waiting-executes" in refusal(daemon.post("Execute", COPY_ON_GPU))
    (folder / "launch").unlink()
    for call in calls:
        with call:
            assert Reply.read_from(call).json()["device"] == "cuda:0"


def test_calls_that_go_on_past_their_timeout_are_bounded(start):
    daemon = start("--compile-workers", 1, "--max-connections", 8, env=MOCK_NVRTC)
    thaw = daemon.freeze_compiler()
    hurried = {"Connect-Timeout-Ms": "20"}
    for _ in range(8):
        daemon.post("GetKernel", kernel(), hurried).error(504, "deadline_exceeded")
    assert "8 calls at once" in refusal(daemon.post("GetKernel", kernel(), hurried))
    thaw()
    eventually(lambda: daemon.metric("requests_in_flight") == 0)
    assert daemon.metric("compiles_total") == 1


def test_a_slow_head(start):
    daemon = start("--header-timeout", 0.2)
    with daemon.connect() as silent, daemon.connect() as slow:
        slow.sendall(b"POST /permuted")
        message = Reply.read_from(slow).error(408, "deadline_exceeded")
        assert "0.2 s (--header-timeout)" in message
        assert silent.recv(1) == b""


def test_a_slow_body_has_a_second_for_each_mib(start):
    daemon = start("--body-timeout", 0.2)
    for length, time in [(1024 * KIB - 1, "0.2 s"), (1024 * KIB, "1.2 s")]:
        with daemon.begin("GetStatus", b"{", length) as slow:
            message = Reply.read_from(slow).error(408, "deadline_exceeded")
            assert f"{time} (--body-timeout)" in message


def test_a_client_that_does_not_read_is_dropped(start):
    daemon = start("--body-timeout", 0.2)
    repeated = {"dtype": "uint8", "shape": [1024 * KIB], "sourceStrides": [0]}
    with daemon.begin("Execute", copy_of(b"x", problem=repeated)) as deaf:
        eventually(lambda: daemon.metric("requests_total", method="Execute") == 1)
        eventually(lambda: daemon.metric("buffered_bytes") == 0)
        assert sum(map(len, iter(lambda: deaf.recv(1 << 20), b""))) < 1024 * KIB


def test_keep_alive_ends_and_a_slow_call_is_not_cut(start):
    times = ("--keep-alive", 0.2, "--header-timeout", 1, "--body-timeout", 1)
    daemon = start("--compile-workers", 1, *times, env=MOCK_NVRTC)
    thaw = daemon.freeze_compiler()
    with daemon.begin("GetKernel", kernel()) as call, daemon.connect() as clock:
        assert clock.recv(1) == b""
        thaw()
        reply = Reply.read_from(call)
        assert (reply.status, reply.headers["Connection"]) == (200, "keep-alive")
        assert call.recv(1) == b""


def test_a_hit_is_served_beside_stalled_clients(start):
    daemon = start("--header-timeout", 600, "--body-timeout", 600, env=MOCK_NVRTC)
    daemon.get_kernel()
    large = copy_of(b"x", problem={"dtype": "uint8", "shape": [1024 * KIB], "sourceStrides": [0]})
    with contextlib.ExitStack() as held:
        for _ in range(30):
            held.enter_context(daemon.connect()).sendall(b"POST /")
            held.enter_context(daemon.begin("GetKernel", b"{", length=100))
            held.enter_context(daemon.begin("Execute", large))
        eventually(lambda: daemon.metric("requests_total", method="Execute") == 30)
        assert daemon.get_kernel()["cache"] == "memory"
        assert daemon.metric("connections") > 90


def test_the_caches_keep_to_their_sizes(start):
    daemon = start("--memory-cache-size", "2KiB", "--cache-size", "64KiB", env=MOCK_NVRTC)
    for n in range(40):
        daemon.get_kernel(n)
        assert 0 < daemon.metric("cache_memory_bytes") <= 2 * KIB
    eventually(lambda: len(list(daemon.cache.glob("kernels/*/*"))) <= 16)
    assert [daemon.get_kernel(n)["cache"] for n in (39, 0)] == ["memory", "miss"]


@pytest.mark.parametrize("encoding", ["json", "proto"])
def test_only_an_executes_data_may_pass_the_body_limit(start, encoding):
    def field(number, contents):
        size = len(contents)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7]) + contents

    daemon = start("--max-body", "4KiB")
    bodies = {
        "json": [{"problem": {"shape": [1] * 5000}}],
        "proto": [field(1, field(2, b"\1" * 5000)), field(3, b"\x78\1" * 2500)],
    }
    for body in bodies[encoding]:
        reply = daemon.post("Execute", body, {"Content-Type": f"application/{encoding}"})
        assert "beside its data" in refusal(reply)
    data = field(1, field(1, b"u8") + field(2, b"\x88\x27")) + field(3, field(1, b"x" * 5000))
    assert b"x" * 5000 in daemon.post("Execute", data, {"Content-Type": "application/proto"}).body


def test_most_of_a_backlog_over_the_limit_gets_only_a_moment(start):
    daemon = start("--max-connections", 4, "--header-timeout", 600)
    with contextlib.ExitStack() as held:
        slow = [held.enter_context(daemon.connect()) for _ in range(300)]
        for connection in slow:
            with contextlib.suppress(BrokenPipeError):
                connection.sendall(b"GET /")
        assert daemon.request("GET", "/healthz").status == 200
    given = [line.get("error", "") for line in daemon.settled_log()]
    assert sum("within 0.02 s" in error for error in given) > 100
