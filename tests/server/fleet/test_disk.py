"""Faults of the cache directory, a read-only one, and the cache command."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from processes import MOCK_NVRTC, PROGRAM, eventually, kernel, run

OWN_MOUNTS = ["unshare", "--mount", "--map-root-user"]
COMPILE = ("compile", "--shape", "64,64", "--dtype", "int8", "--arch", "sm_90", "--json")


def after_mount(*arguments):
    """A wrapper that runs a command in a mount namespace of its own."""
    if subprocess.run([*OWN_MOUNTS, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    return [*OWN_MOUNTS, "sh", "-c", f'mount {" ".join(map(str, arguments))} && exec "$@"', "sh"]


def problem(number):
    """Each of the first twenty has a class kernel of its own."""
    return {"dtype": f"bits{8 << number // 4}", "shape": [1 << 24, 2 + number % 4]}


def warm(env, folder, count=3, code=0):
    cases = [json.dumps(problem(n)) for n in range(count)]
    (folder / "cases.jsonl").write_text("\n".join(cases))
    return run(env, "warm", folder / "cases.jsonl", "--arch", "sm_90", code=code)


def listed(env):
    return [json.loads(line) for line in run(env, "cache", "list", "--json").splitlines()]


def test_a_warmed_cache_serves_from_a_read_only_mount(start, private, folder):
    warm(private, folder)
    cache = folder / "cache"
    daemon = start("--cache-dir", cache, wrapper=after_mount("--bind -o ro", cache, cache))
    warmed = [daemon.get_kernel(problem=problem(n), tier="class") for n in range(3)]
    assert [reply["cache"] for reply in warmed] == ["disk"] * 3
    assert daemon.metric("compiles_total") == 0
    assert daemon.warnings() == []
    assert [daemon.get_kernel(n)["cache"] for n in (3, 4, 3)] == ["miss", "miss", "memory"]
    [warning] = daemon.warnings()
    assert "Read-only file system" in warning
    status = daemon.run("status")
    assert "(read-only)" in status
    assert daemon.metric("cache_faulty") == 0


def test_a_full_disk_is_a_miss_and_one_warning(start, folder):
    (small := folder / "small").mkdir()
    wrapper = after_mount("-t tmpfs -o size=8k,mode=755 none", small)
    daemon = start("--cache-dir", small, env=MOCK_NVRTC, wrapper=wrapper)
    assert {daemon.get_kernel(n)["cache"] for n in range(10)} == {"miss"}
    assert daemon.get_kernel(9)["cache"] == "memory"
    [warning] = daemon.warnings()
    assert "No space left" in warning
    assert daemon.metric("cache_faulty", tier="disk") == 1
    assert "PROBLEM    nothing reaches the disk" in daemon.run("status", code=1)


def test_a_directory_that_vanishes_is_a_miss_until_it_is_back(start, folder):
    daemon = start("--cache-dir", folder / "disk/cache", env=MOCK_NVRTC)
    daemon.get_kernel(0)
    shutil.rmtree(folder / "disk")
    assert {daemon.get_kernel(n)["cache"] for n in range(1, 6)} == {"miss"}
    assert len(daemon.warnings()) == 1
    (folder / "disk").mkdir()
    daemon.get_kernel(6)
    assert len(list(folder.glob("disk/cache/kernels/*/*"))) == 1
    assert daemon.metric("cache_faulty", tier="disk") == 0


def test_entries_that_others_can_write_are_not_used(start):
    daemon = start(env=MOCK_NVRTC)
    for n in range(3):
        daemon.get_kernel(n)
    for entry in daemon.cache.glob("kernels/*/*"):
        entry.chmod(0o666)
    daemon.restart()
    assert [daemon.get_kernel(n)["cache"] for n in range(3)] == ["miss"] * 3
    [warning] = daemon.warnings()
    assert "others can write" in warning
    daemon.cache.chmod(0o777)
    daemon.restart()
    assert daemon.get_kernel(0)["cache"] == "miss"


def test_kills_in_mid_write_leave_only_whole_entries(start):
    daemon = start("--compile-workers", 4, env=MOCK_NVRTC)
    for round_number in range(10):
        daemon.status()
        calls = [daemon.begin("GetKernel", kernel(10 * round_number + n)) for n in range(10)]
        calls[0].recv(1)
        daemon.restart()
        for call in calls:
            call.close()
    report = json.loads(daemon.run("cache", "verify", "--json"))
    assert report["sound"] >= 10
    assert report["bad"] == []


def test_a_kill_in_mid_write_leaves_the_old_output_and_nothing_else(private, folder):
    np.lib.format.open_memmap(folder / "in.npy", "w+", "u1", (20001, 20003))
    np.save(folder / "out.npy", [7])
    process = subprocess.Popen([PROGRAM, "run", "in.npy", "out.npy"], cwd=folder, env=private)
    maps = folder / f"/proc/{process.pid}/maps"
    eventually(lambda: any("rw-s" in line for line in maps.read_text().splitlines()))
    process.kill()
    assert process.wait() < 0
    assert np.load(folder / "out.npy") == [7]
    assert sorted(path.name for path in folder.iterdir()) == ["in.npy", "out.npy"]


def test_list_verify_and_clear(private, folder):
    assert listed(private) == []
    key = json.loads(run(private, *COMPILE))["key"]
    entry = folder / "cache/kernels" / key[:2] / key
    [line] = listed(private)
    assert line.items() >= {"key": key, "kind": "kernel", "target": "sm_90", "fault": ""}.items()
    assert line["bytes"] == entry.stat().st_size
    assert "Bad: 0" in run(private, "cache", "verify")

    used = entry.stat().st_mtime_ns
    warm(private, folder)
    run(private, "cache", "verify")
    assert entry.stat().st_mtime_ns == used, "to look is not to use"
    assert listed(private)[-1]["key"] == key
    entry.write_bytes(entry.read_bytes()[:-1])
    assert f"{entry}: it is damaged" in run(private, "cache", "verify", code=1)
    assert "BAD" in run(private, "cache", "list")
    assert "Removed: 1" in run(private, "cache", "verify", "--remove")
    assert len(listed(private)) == 3

    (foreign := entry.parent / "notes.txt").write_text("mine")
    (record := folder / "cache/tuning/00" / ("0" * 64)).parent.mkdir(parents=True)
    record.touch()
    assert json.loads(run(private, "cache", "clear", "--json"))["kernels"] == 3
    assert json.loads(run(private, *COMPILE))["cache"] == "miss", "the daemon forgets too"
    assert record.exists()
    run(private, "cache", "clear", "--tuning")
    assert listed(private) == []
    assert foreign.exists()


def test_the_cache_command_says_what_is_wrong_with_a_directory(private, folder):
    assert "not a directory" in run(private, "cache", "list", "--cache-dir", folder / "no", code=2)
    (folder / "open").mkdir()
    (folder / "open").chmod(0o777)
    assert "chmod go-w" in run(private, "cache", "verify", "--cache-dir", folder / "open", code=1)


def test_warm_puts_back_what_is_only_in_memory(private, folder):
    warm(private, folder)
    shutil.rmtree(folder / "cache/kernels")
    assert "Compiled now: 0" in warm(private, folder)
    assert len(listed(private)) == 3


def test_warm_fails_if_the_cache_cannot_keep_its_kernels(private, folder):
    env = private | MOCK_NVRTC | {"PERMUTED_CACHE_SIZE": "64KiB"}
    assert "Kernels ready: 4" in warm(env, folder, 4)
    assert "--cache-size" in warm(env, folder, 20, code=1)


def test_verify_removes_only_what_is_damaged(private, folder):
    warm(private, folder)
    later, open_to_all, _ = entries = list((folder / "cache").glob("kernels/*/*"))
    later.write_bytes(b"PERMUTED\2" + later.read_bytes()[9:])
    open_to_all.chmod(0o666)
    said = run(private, "cache", "verify", "--remove", code=1)
    assert ["later format" in said, "Bad: 2. Removed: 0" in said] == [True, True]
    assert all(entry.exists() for entry in entries)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_may_verify_the_cache_of_a_service(private, folder):
    warm(private, folder)
    subprocess.run(["chown", "-R", "7433", folder / "cache"], check=True)
    assert ": 3. Bad: 0" in run(private, "cache", "verify", "--remove")
