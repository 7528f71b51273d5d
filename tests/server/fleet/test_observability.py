"""Metrics, the log and the status command."""

import json
import os
import shlex
import subprocess
import xml.etree.ElementTree as ET

import pytest
from processes import (
    MOCK_GPU,
    MOCK_NVRTC,
    ROOT,
    SERVICE,
    TOKEN,
    eventually,
    kernel,
    run,
)

HOSTILE = 'a"\\\n} 1 level=error <b>&*/\x1b[0m\u2028'


def test_metrics_count_requests_latency_and_tiers(start):
    daemon = start(env=MOCK_NVRTC)
    daemon.get_kernel(0)
    daemon.restart()
    assert [daemon.get_kernel(n)["cache"] for n in (0, 0, 0, 1)][-1] == "miss"
    daemon.post("GetKernel", {}).error(400, "invalid_argument")
    daemon.post("Execute", {}, tcp=True).error(401, "unauthenticated")
    daemon.request("GET", "/healthz")
    assert daemon.metric("requests_total") == 6
    assert daemon.metric("requests_total", method="GetKernel", code="ok") == 4
    assert daemon.metric("requests_total", method="GetKernel", code="invalid_argument") == 1
    assert daemon.metric("requests_total", method="Execute", code="unauthenticated") == 1
    assert daemon.metric("request_duration_seconds_bucket", method="GetKernel", le="+Inf") == 5
    assert (
        daemon.metric("request_duration_seconds_sum") > daemon.metric("compile_seconds_total") > 0
    )
    assert [daemon.metric("cache_hits_total", tier=t) for t in ("memory", "disk")] == [2, 1]
    assert daemon.metric("compiles_total") == daemon.metric("workers") == 1


def test_the_manual_lists_every_metric(start):
    text = start().request("GET", "/metrics").body.decode()
    names = [line.split()[2] for line in text.splitlines() if line.startswith("# TYPE")]
    manual = (ROOT / "docs/operation.md").read_text()
    assert len(names) > 15
    assert [name for name in names if f"`{name.removeprefix('permuted_')}`" not in manual] == []


def test_over_tcp_only_the_probes_need_no_token(start):
    daemon = start()
    for path, status in [("/healthz", 200), ("/readyz", 200), ("/metrics", 401)]:
        assert daemon.request("GET", path, tcp=True).status == status
        headers = {"Authorization": f"Bearer {TOKEN}"}
        assert daemon.request("GET", path, headers=headers, tcp=True).status == 200
        assert daemon.request("GET", path, headers=headers | {"Origin": "x"}).status == 403


def calls_in(daemon):
    return [line for line in daemon.settled_log() if line["message"] == "call"]


def test_a_call_is_logged_with_the_id_that_its_reply_has(start):
    daemon = start("--log-level", "debug", env=MOCK_NVRTC)
    replies = [
        daemon.post("GetKernel", kernel()),
        daemon.post("GetKernel", kernel(), {"X-Request-Id": "job-7/rank-3"}),
        daemon.post("GetKernel", kernel(), {"X-Request-Id": "x" * 129}, tcp=True),
    ]
    miss, hit, refused = calls = calls_in(daemon)
    ids = [reply.headers["X-Request-Id"] for reply in replies]
    assert [call["request_id"] for call in calls] == ids
    assert [len(ids[0]), ids[1], len(ids[2])] == [16, "job-7/rank-3", 16]
    assert ids[0] != ids[2]
    expected = {"method": "GetKernel", "peer": f"uid:{os.getuid()}", "code": "ok", "cache": "miss"}
    assert miss.items() >= (expected | {"key": replies[0].json()["kernel"]["key"]}).items()
    assert miss["seconds"] > 0
    assert (miss["level"], hit["level"], hit["cache"]) == ("info", "debug", "memory")
    assert (refused["peer"], refused["code"]) == ("127.0.0.1", "unauthenticated")


def test_by_default_a_hit_is_not_logged(start):
    daemon = start(env=MOCK_NVRTC)
    for _ in range(3):
        daemon.get_kernel()
    assert [call["cache"] for call in calls_in(daemon)] == ["miss"]


def test_a_users_text_stays_text(start):
    daemon = start("--log-level", "debug")
    labels = {json.dumps(sample.labels) for sample in daemon.metrics()}
    problem = kernel()["problem"]
    source = {"source": f"#error {HOSTILE}", "fileName": 'x" y=1', "arch": "sm_90"}
    tensor = {"dtype": "int8", "shape": [64, 64], "blockShape": [16, 16]}
    for method, body in [
        ("GetKernel", kernel(problem=problem | {"pattern": f"{HOSTILE} b -> b {HOSTILE}"})),
        ("GetKernel", kernel(problem=problem | {"sizes": {HOSTILE: 2}})),
        ("GetKernel", kernel(problem=problem | {"sourceLayout": HOSTILE})),
        ("Compile", source),
        ("Compile", source | {"defines": {HOSTILE: "1"}}),
        ("PlanTensorMap", {"tensor": tensor, "name": HOSTILE}),
    ]:
        daemon.post(method, body).error(400, "invalid_argument")
    daemon.request("POST", SERVICE + 'x"}%0A\\', b"", {"X-Request-Id": 'a"\\b'})
    named = problem | {"pattern": "asm volatile -> volatile asm"}
    plain, odd = (
        daemon.get_kernel(includeSource=True, **more)["source"]
        for more in ({}, {"problem": named, "gpuModel": HOSTILE})
    )
    assert odd == plain

    calls = calls_in(daemon)
    assert len(calls) == 9
    assert calls[6]["request_id"] == 'a"\\b'
    assert "\n" in calls[3]["error"]
    assert (daemon.folder / "log").read_text().replace("\n", "").isprintable()
    new = [s.labels for s in daemon.metrics() if json.dumps(s.labels) not in labels]
    assert {each["method"] for each in new} == {"GetKernel", "Compile", "PlanTensorMap", "unknown"}


def test_a_picture_holds_no_markup_of_the_users(private, folder):
    run(private, "layout", "Sw<1,0,1> o 0 o (2,2):(2,1)", "--svg", folder / "a.svg")
    assert "(2, 2):(2, 1)" in "".join(ET.parse(folder / "a.svg").getroot().itertext())
    run(private, "layout", "(2,2):(2,1)<script>", "--svg", folder / "b.svg", code=2)
    assert not (folder / "b.svg").exists()


def test_a_private_daemon_logs_in_logfmt_beside_its_socket(private, folder):
    (folder / "bad.cu").write_text('#error one="1"\n#error two')
    run(private, "compile", "--source", folder / "bad.cu", "--arch", "sm_90", code=2)
    run(private, "stop")
    [log] = (folder / "permuted").glob("*.log")
    eventually(lambda: "stopping" in log.read_text())
    lines = [dict(f.split("=", 1) for f in shlex.split(t)) for t in log.read_text().splitlines()]
    assert [line["message"].split()[0] for line in lines] == ["listening", "call", "stopping:"]
    assert 'one="1"' in lines[1]["error"]


def test_a_log_that_nobody_reads_blocks_nothing(start):
    daemon = start()
    daemon.kill()
    daemon.process = subprocess.Popen(daemon.command, env=daemon.env, stderr=subprocess.PIPE)
    with daemon.process.stderr as log:
        assert b"listening" in log.readline()
        for _ in range(3000):
            daemon.post("Missing", {}).error(501, "unimplemented")
        assert daemon.metric("log_lines_dropped_total") > 0
        daemon.process.terminate()
        assert daemon.process.wait(60) == 0


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize(
    ("changes", "words", "is_problem"),
    [
        (MOCK_GPU, "cuda:0     Mock GPU, sm_90", False),
        (MOCK_GPU | {"MOCK_CUDA_INIT": "100"}, "CUDA_VISIBLE_DEVICES", False),
        (MOCK_GPU | {"MOCK_CUDA_INIT": "803"}, "reboot, or reload the module", False),
        ({"PERMUTED_NVRTC": "/nowhere.so"}, "pip install 'permuted[cu13]'", True),
        ({"PERMUTED_NVRTC": "libm.so.6"}, "not NVRTC", True),
        (MOCK_GPU | MOCK_NVRTC | {"MOCK_CUDA_VERSION": "12040"}, "libnvrtc.so.12", True),
        (MOCK_GPU | {"MOCK_CUDA_MAJOR": "6"}, "cuda:0 cannot be used", True),
        (MOCK_GPU | MOCK_NVRTC | {"MOCK_CUDA_MAJOR": "12"}, "cannot compile for cuda:0", True),
    ],
)
def test_status_says_what_is_wrong(private, is_running, changes, words, is_problem):
    env = private | changes
    if is_running:
        run(env, "serve", "--detach")
    text = run(env, "status", code=int(is_problem))
    report = json.loads(run(env, "status", "--json", code=int(is_problem)).splitlines()[0])
    assert words in text
    assert ("PROBLEM" in text, len(report["problems"])) == (is_problem, is_problem)
    assert report["running"] == is_running


def test_with_no_nvrtc_it_lives_but_is_not_ready(start, folder):
    daemon = start("--nvrtc", folder / "libnvrtc.so")
    assert [daemon.request("GET", p, tcp=True).status for p in ("/readyz", "/healthz")] == [
        503,
        200,
    ]
    assert ["NVRTC was not found" in warning for warning in daemon.warnings()] == [True]
    (folder / "libnvrtc.so").symlink_to(MOCK_NVRTC["PERMUTED_NVRTC"])
    assert daemon.request("GET", "/readyz").status == 200
