"""Daemons with a disk each, and one real Valkey or Redis between them."""

import json
import signal
import socket
import threading
import time
from pathlib import Path

import pytest
from processes import MOCK_GPU, MOCK_NVRTC, environment, eventually, kernel, run

DEFAULT_TIMES = {"PERMUTED_REMOTE_TIMEOUT": None, "PERMUTED_REMOTE_CONNECT_TIMEOUT": None}


def test_four_hosts_asked_for_the_same_50_kernels_compile_50(start, valkey, threads):
    hosts = [start("--compile-workers", 1, env=valkey.env) for _ in range(4)]
    calls = [[threads.submit(host.get_kernel, n) for host in hosts] for n in range(50)]
    kernels = [{json.dumps(call.result()["kernel"]) for call in row} for row in calls]
    assert all(len(answers) == 1 for answers in kernels)
    assert len(valkey.names("kernels")) == 50
    compiles = [host.metric("compiles_total") for host in hosts]
    assert sum(compiles) == 50
    assert max(compiles) < 50, "the hosts share the work"
    assert sum(host.metric("cache_hits_total", tier="remote") for host in hosts) == 150
    eventually(lambda: not valkey.names("lease"))


def test_what_one_host_compiled_reaches_anothers_memory_and_disk(start, valkey):
    first, second = start(env=valkey.env), start(env=valkey.env)
    made = [first.get_kernel(n)["kernel"] for n in range(2)]
    assert [second.get_kernel(0)["cache"] for _ in range(2)] == ["remote", "memory"]
    found = second.post("LookupKernel", {"key": made[1]["key"]}).json()
    assert found == {"cubin": made[1]["cubin"], "cache": "remote"}
    source = {"source": "template <int> __global__ void k() {}", "nameExpressions": ["k<1>"]}
    replies = [host.post("Compile", source | {"arch": "sm_90"}).json() for host in (first, second)]
    assert replies[0] | {"cache": "remote"} == replies[1]
    assert all(valkey.client.ttl(name) > 86400 for name in valkey.names("kernels"))
    valkey.kill()
    second.restart()
    again = second.get_kernel(0)
    assert (again["cache"], again["kernel"]) == ("disk", made[0])


def test_a_lease_lasts_while_its_host_lives_and_no_longer(start, valkey, threads):
    flags = ("--compile-workers", 1, "--remote-lease", 2)
    holder, waiter = (start(*flags, env=valkey.env | MOCK_NVRTC) for _ in range(2))
    holder.freeze_compiler()
    with holder.begin("GetKernel", kernel(0)):
        eventually(lambda: valkey.names("lease"))
        call = threads.submit(waiter.get_kernel, 0)
        time.sleep(5)
        assert not call.done()
        assert waiter.get_kernel(1)["cache"] == "miss", "a wait takes no worker"
        holder.kill()
        # Without the lease's end it would wait 70 s.
        assert call.result(timeout=40)["cache"] == "miss"


def test_a_host_that_lives_but_is_stuck_is_passed_over(start, valkey):
    host = start("--compile-timeout", 1, env=valkey.env | MOCK_NVRTC)
    key = host.get_kernel(0)["kernel"]["key"]
    [name] = valkey.names("kernels")
    valkey.client.delete(name)
    eventually(lambda: valkey.client.set(name.replace(b"kernels", b"lease"), "stuck", nx=True))
    reply = start("--compile-timeout", 1, env=valkey.env | MOCK_NVRTC).get_kernel(0)
    assert (reply["cache"], reply["kernel"]["key"]) == ("miss", key)


def test_a_failed_compile_gives_its_lease_back(start, valkey):
    host = start("--remote-lease", 3600, env=valkey.env)
    host.post("Compile", {"source": "not C++", "arch": "sm_90"}).error(400, "invalid_argument")
    eventually(lambda: "cmdstat_del" in valkey.client.info("commandstats"))
    assert valkey.client.keys() == []


@pytest.mark.parametrize("damage", ["flipped", "cut", "swapped", "unsigned", "another key's"])
def test_a_damaged_or_forged_entry_is_compiled_again(start, valkey, damage):
    maker = start(env=valkey.env | MOCK_NVRTC)
    key, other_key = (maker.get_kernel(n)["kernel"]["key"] for n in range(2))
    [name], [other] = (valkey.client.keys(f"*:kernels:{each}") for each in (key, other_key))
    entry = valkey.client.get(name)
    start(env=valkey.env | MOCK_NVRTC | {"PERMUTED_REMOTE_KEY": "a stranger's"}).get_kernel(0)
    [strangers] = set(valkey.client.keys(f"*:kernels:{key}")) - {name}
    forged = {
        "flipped": entry.replace(b"old", b"odd"),
        "cut": entry[:-1],
        "swapped": valkey.client.get(other),
        "unsigned": (maker.cache / "kernels" / key[:2] / key).read_bytes(),
        "another key's": valkey.client.get(strangers),
    }[damage]
    assert forged != entry
    valkey.client.set(name, forged)

    host = start(env=valkey.env | MOCK_NVRTC)
    assert host.get_kernel(0)["cache"] == "miss"
    assert valkey.client.get(name) == entry
    assert host.metric("cache_rejected_total", tier="remote") > 0
    [warning] = host.warnings()
    assert "forged" in warning


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stalled"])
def test_losing_the_server_in_mid_run_fails_no_request(start, valkey, threads, fault):
    env = valkey.env | MOCK_NVRTC | DEFAULT_TIMES
    hosts = [start("--remote-rest", 0.2, "--remote-lease", 1, env=env) for _ in range(2)]
    calls = []
    for n in range(90):
        calls += [threads.submit(host.get_kernel, n, gpuModel="A") for host in hosts]
        if n == 30:
            eventually(lambda: valkey.names("kernels"))
            valkey.process.send_signal(fault)
    assert {call.result()["kernel"]["cubin"] for call in calls} == {"b2xk"}
    for host in hosts:
        [warning] = host.warnings()
        assert "without the remote cache" in warning
        assert "the remote cache is failing" in host.run("status", code=1)

    if fault == signal.SIGKILL:
        valkey.process.wait()
        valkey.start()
    valkey.process.send_signal(signal.SIGCONT)
    for host in hosts:
        eventually(lambda host=host: host.metric("cache_faulty", tier="remote") == 0)
    assert [host.get_kernel(99)["cache"] for host in hosts] == ["miss", "remote"]


def test_after_three_failures_the_server_is_left_to_rest(start, valkey):
    valkey.process.send_signal(signal.SIGSTOP)
    host = start("--remote-rest", 3600, env=valkey.env | MOCK_NVRTC | DEFAULT_TIMES)
    eventually(lambda: host.metric("remote_failures_total") == 1)
    for n in range(20):
        assert host.get_kernel(n)["cache"] == "miss"
    assert host.metric("remote_failures_total") == 3
    assert "0.5 s (--remote-timeout)" in host.status()["cache"]["remoteFault"]


def test_a_restart_between_requests_is_no_fault(start, valkey):
    host = start(env=valkey.env | MOCK_NVRTC)
    host.get_kernel(0)
    eventually(lambda: not valkey.names("lease"))
    valkey.kill()
    valkey.start()
    host.get_kernel(1)
    assert len(valkey.names("kernels")) == 1
    assert host.warnings() == []


def test_a_full_server_still_serves_what_it_has(start, valkey):
    start(env=valkey.env | MOCK_NVRTC).get_kernel(0)
    valkey.client.config_set("maxmemory", 1)
    host = start(env=valkey.env | MOCK_NVRTC)
    assert [host.get_kernel(n)["cache"] for n in (1, 2, 3, 4, 0)] == ["miss"] * 4 + ["remote"]
    [warning] = host.warnings()
    assert "OOM" in warning


def test_a_server_that_takes_no_connection_is_a_miss(start, valkey):
    # With its backlog full, a listener drops further attempts unanswered.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        address = full.getsockname()
        with socket.create_connection(address):
            url = {"PERMUTED_REMOTE_CACHE": "redis://{}:{}".format(*address)}
            host = start(env=valkey.env | MOCK_NVRTC | DEFAULT_TIMES | url)
            assert host.get_kernel(0)["cache"] == "miss"
            [warning] = host.warnings()
    assert "0.25 s (--remote-connect-timeout)" in warning


@pytest.mark.parametrize("answer", [b"HTTP/1.1 400 No\r\n\r\n", b"*2000000000\r\n", b"$x\r\n"])
def test_a_server_of_another_kind_is_a_miss(start, valkey, answer):
    def serve(listener):
        for _ in range(3):
            with listener.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        url = {"PERMUTED_REMOTE_CACHE": "redis://{}:{}".format(*listener.getsockname())}
        host = start(env=valkey.env | MOCK_NVRTC | url)
        eventually(lambda: host.metric("remote_failures_total") == 1)
        assert host.get_kernel(0)["cache"] == "miss"
        [warning] = host.warnings()
    assert "malformed" in warning


@pytest.mark.parametrize(("password", "words"), [("hunter2", "WRONGPASS"), (None, "NOAUTH")])
def test_a_wrong_password_is_a_miss_and_is_said(start, valkey, password, words):
    host = start(env=valkey.env | MOCK_NVRTC | {"PERMUTED_REMOTE_PASSWORD": password})
    eventually(host.warnings)
    assert host.get_kernel(0)["cache"] == "miss"
    assert words in host.run("status", code=1)
    assert valkey.client.keys() == []


def test_a_user_and_a_database_in_the_url_and_no_secret_shows(start, valkey):
    commands = ["+get", "+set", "+del", "+pexpire", "+ping", "+select"]
    valkey.client.execute_command(
        "ACL", "SETUSER", "me", "on", ">hunter@2", "~permuted:*", *commands
    )
    url = {"PERMUTED_REMOTE_CACHE": f"valkey://me:hunter%402@localhost:{valkey.port}/3"}
    host = start("--log-level", "debug", env=valkey.env | MOCK_NVRTC | url)
    host.get_kernel(0)
    assert list(valkey.client.info("keyspace")) == ["db3"]
    assert host.warnings() == []
    workers = Path(f"/proc/{host.worker()}/environ").read_text()
    for text in (str(host.log()), host.run("status"), str(host.metrics()), workers):
        assert not [word for word in ("hunter", "fleet's", "sesame", "test-token") if word in text]


def test_with_no_key_it_does_not_start(folder):
    said = run(environment(folder), "serve", "--remote-cache", "redis://127.0.0.1:1", code=2)
    assert "PERMUTED_REMOTE_KEY" in said


def test_tuning_is_shared_and_the_later_result_counts(start, valkey):
    problem = {"dtype": "int32", "shape": [64, 1024], "axes": [0, 1]}
    gpu = MOCK_GPU | MOCK_NVRTC | {"MOCK_CUDA_COPY_BYTES": 64 * 1024 * 4}
    tuner = start(env=valkey.env | gpu)
    other = start("--tuning-refresh", 0.001, env=valkey.env | MOCK_NVRTC)

    def is_tuned(model="Mock GPU"):
        return other.get_kernel(problem=problem, gpuModel=model).get("tuned", False)

    def records(host):
        return [path.read_bytes() for path in host.cache.glob("tuning/*/*")]

    assert not is_tuned()
    for _ in range(2):
        before = records(other)
        assert tuner.post("Tune", {"problem": problem}).json()["stored"]
        eventually(lambda before=before: is_tuned() and records(other) != before)
        assert records(other) == records(tuner)
    assert not is_tuned("Another GPU")
    [name] = valkey.names("tuning")
    assert valkey.client.ttl(name) == -1

    # A server that has lost it gets it back from any host that has it.
    valkey.client.flushall()
    eventually(lambda: is_tuned() and valkey.names("tuning") == [name])


def test_warm_fills_a_new_server_from_a_warm_host(start, valkey, folder):
    host = start(env=valkey.env | MOCK_NVRTC)
    (folder / "cases.jsonl").write_text(json.dumps(kernel()["problem"]))
    warm = ("warm", folder / "cases.jsonl", "--arch", "sm_90")
    host.run(*warm)
    valkey.client.flushall()
    assert "Compiled now: 0" in host.run(*warm)
    assert len(valkey.names("kernels")) == 1
    valkey.client.execute_command("ACL", "SETUSER", "default", "-set")
    assert "not shared" in host.run(*warm, code=1)


def test_a_private_daemon_takes_the_remote_cache_from_the_environment(private, valkey):
    command = ("compile", "--shape", "8,8", "--dtype", "int8", "--arch", "sm_90")
    run(private, *command)
    assert valkey.client.keys() == []
    run(private | valkey.env, *command, "--strategy", "tiled")
    assert len(valkey.names("kernels")) == 1


def test_a_hit_does_not_wait_for_the_server_to_look_for_newer_tuning(start, valkey):
    host = start("--tuning-refresh", 0.001, "--remote-timeout", 600, env=valkey.env | MOCK_NVRTC)
    host.get_kernel(gpuModel="GPU")
    valkey.process.send_signal(signal.SIGSTOP)
    assert {host.get_kernel(gpuModel="GPU")["cache"] for _ in range(20)} == {"memory"}


def test_a_failed_read_does_not_put_older_tuning_back(start, valkey):
    problem = {"dtype": "int32", "shape": [64, 1024], "axes": [0, 1]}
    env = valkey.env | MOCK_GPU | MOCK_NVRTC | {"MOCK_CUDA_COPY_BYTES": 64 * 1024 * 4}
    earlier, later = start(env=env), start(env=env)
    for host in (earlier, later):
        assert host.post("Tune", {"problem": problem}).json()["stored"]
    [name] = valkey.names("tuning")
    newest = valkey.client.get(name)
    valkey.client.execute_command("ACL", "SETUSER", "default", "-get")
    assert earlier.get_kernel(problem=problem, gpuModel="Mock GPU")["tuned"]
    valkey.client.execute_command("ACL", "SETUSER", "default", "+get")
    assert valkey.client.get(name) == newest


def test_an_error_that_repeats_the_password_is_cut_short(start, valkey, threads):
    def echo(listener):
        with listener.accept()[0] as connection:
            connection.sendall(
                b"-ERR unknown " + connection.recv(4096).split(b"\r\n")[-2] + b"\r\n"
            )

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threads.submit(echo, listener)
        url = {"PERMUTED_REMOTE_CACHE": "redis://{}:{}".format(*listener.getsockname())}
        [warning] = eventually(start(env=valkey.env | url).warnings)
    assert warning.endswith("it refused AUTH: 'ERR'")


def test_a_server_that_turns_replica_is_connected_to_anew(start, valkey):
    host = start(env=valkey.env | MOCK_NVRTC)
    host.get_kernel(0)

    def ours():
        return {each["id"] for each in valkey.client.client_list()} - {
            str(valkey.client.client_id())
        }

    before = ours()
    with socket.create_server(("127.0.0.1", 0)) as silent_primary:
        valkey.client.execute_command("REPLICAOF", *silent_primary.getsockname())
        assert host.get_kernel(1)["cache"] == "miss"
        eventually(lambda: not before & ours())
    assert before
