"""Starting, stopping and replacing a daemon, as its clients see it."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from processes import (
    MOCK_NVRTC,
    PATIENCE,
    PROGRAM,
    SERVICE,
    Reply,
    eventually,
    is_alive,
    kernel,
    run,
)

COMPILE = ("compile", "--shape", "64,64", "--dtype", "int8", "--arch", "sm_90", "--json")


def status(env):
    """With or without problems."""
    return json.loads(
        subprocess.run([PROGRAM, "status", "--json"], env=env, capture_output=True).stdout
    )


def test_a_private_daemon_keeps_none_of_its_starters_descriptors(private):
    read_end, write_end = os.pipe()
    subprocess.run(
        [PROGRAM, *COMPILE], env=private, pass_fds=[write_end], capture_output=True, check=True
    )
    os.close(write_end)
    os.set_blocking(read_end, False)
    assert status(private)["running"]
    assert os.read(read_end, 1) == b""
    os.close(read_end)


def test_it_works_with_no_home_and_no_runtime_directory(private, folder):
    unset = ("HOME", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "PERMUTED_CACHE_DIR")
    # A setting of its own gives it a socket of its own.
    env = {k: v for k, v in private.items() if k not in unset} | {"PERMUTED_TEST": str(folder)}
    try:
        assert [json.loads(run(env, *COMPILE))["cache"] for _ in range(2)] == ["miss", "memory"]
        assert "set PERMUTED_CACHE_DIR" in run(env, "status", code=1)
    finally:
        path = Path(status(env)["addresses"][0].removeprefix("unix:"))
        run(env, "stop")
        for leftover in path.parent.glob(path.name + ".*"):
            leftover.unlink()
    assert path.parent == Path(f"/tmp/permuted-{os.getuid()}")


def test_each_setting_but_a_secret_names_another_private_daemon(private):
    def address(**changes):
        return status(private | MOCK_NVRTC | changes)["addresses"][0]

    remotes = [{"PERMUTED_REMOTE_CACHE": f"redis://:word@{host}"} for host in "ab"]
    different = [{}, {"PERMUTED_CACHE_SIZE": "1"}, {"PERMUTED_REMOTE_KEY": "a"}, *remotes]
    assert len({address(**changes) for changes in different}) == len(different)
    assert address(PERMUTED_REMOTE_KEY="a") == address(PERMUTED_REMOTE_KEY="b")
    assert address(**remotes[0]) == address(PERMUTED_REMOTE_CACHE="redis://:other@a")


def test_calls_across_idle_exits_all_succeed(private, folder):
    env = private | MOCK_NVRTC | {"PERMUTED_IDLE_EXIT": "0.1"}
    tiers = []
    for step in range(30):
        tiers.append(json.loads(run(env, *COMPILE))["cache"])
        time.sleep(0.06 + 0.004 * step)
    eventually(lambda: not list(folder.glob("permuted/*.sock")))
    assert json.loads(run(env, *COMPILE))["cache"] == "disk"
    assert tiers.count("miss") == 1
    eventually(lambda: not list(folder.glob("permuted/*.sock")))


def test_a_client_waits_out_a_drain_and_reaches_the_next_daemon(start, threads):
    daemon = start("--compile-workers", 1, env=MOCK_NVRTC | {"PERMUTED_CONNECT_TIMEOUT": PATIENCE})
    thaw = daemon.freeze_compiler()
    with daemon.begin("GetKernel", kernel()) as in_flight:
        eventually(lambda: daemon.metric("jobs_running") == 1)
        daemon.process.terminate()
        eventually(lambda: daemon.request("GET", "/readyz").status == 503)
        assert daemon.request("GET", "/healthz").status == 200
        client = threads.submit(daemon.run, *COMPILE)
        eventually(lambda: daemon.metric("requests_total", code="unavailable") > 5)
        thaw()
        reply = Reply.read_from(in_flight)
    assert (reply.status, reply.headers["Connection"]) == (200, "close")
    assert daemon.process.wait() == 0
    daemon.start()
    assert json.loads(client.result())["cache"] == "miss"


def test_a_drain_has_an_end(start):
    daemon = start("--compile-workers", 1, "--drain-timeout", 0.3, env=MOCK_NVRTC)
    worker = daemon.worker()
    daemon.freeze_compiler()
    with daemon.begin("GetKernel", kernel()) as in_flight:
        eventually(lambda: daemon.metric("jobs_running") == 1)
        daemon.process.terminate()
        assert in_flight.recv(1) == b""
    assert daemon.process.wait() == 0
    assert "--drain-timeout" in daemon.messages("warning")[0]
    eventually(lambda: not is_alive(worker))


def test_a_named_daemon_that_is_not_there_is_an_error(private, folder):
    env = private | {"PERMUTED_SERVER": f"unix:{folder}/none", "PERMUTED_CONNECT_TIMEOUT": "0"}
    assert "no daemon answers" in run(env, *COMPILE, code=1)
    assert "'soon'" in run(env | {"PERMUTED_CONNECT_TIMEOUT": "soon"}, *COMPILE, code=2)


def test_systemd_hears_when_it_is_ready_and_when_it_stops(start, folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(folder / "notify"))
        manager.settimeout(PATIENCE)
        daemon = start(env={"NOTIFY_SOCKET": folder / "notify"})
        assert manager.recv(99) == b"READY=1"
        daemon.process.terminate()
        assert manager.recv(99) == b"STOPPING=1"


@pytest.mark.parametrize("command", [["status"], ["stop"], ["cache", "clear"]])
def test_commands_wait_out_a_drain_and_start_nothing(private, folder, command):
    env = private | {"PERMUTED_DRAIN_TIMEOUT": "1"}
    run(env, "serve", "--detach")
    [path] = (folder / "permuted").glob("*.sock")
    with socket.socket(socket.AF_UNIX) as slow:
        slow.connect(str(path))
        head = f"POST {SERVICE}GetStatus HTTP/1.1\r\nContent-Type: application/json\r\n"
        slow.sendall(f"{head}Content-Length: 2\r\n\r\n".encode())
        os.kill(json.loads(run(env, "status", "--json"))["pid"], signal.SIGTERM)
        run(env, *command)
    assert not path.exists()
