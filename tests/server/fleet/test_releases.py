"""What any release sent, answered or stored still works. See tests/data/README.md."""

import base64
import json
import re

import pytest
from google.protobuf import json_format
from processes import BUILD
from releases import RELEASES, Schema, current_schema, public_surface

# What a later version must answer alike. It may choose another kernel, and word things better.
SETTLED = {
    "GetKernel": ["resultShape", "kernel.arch", "tuned"],
    "LookupKernel": ["cubin"],
    "Execute": ["destination", "destinationOffset", "resultShape", "device", "parts"],
    "GetQuantizeKernel": ["parts", "kernel.arch"],
    "Explain": ["resultShape", "arch"],
    "PlanTensorMap": ["arguments", "swizzleBytes", "boxes", "sharedLayout", "brokenRules.rule"],
    "Compile": ["loweredNames", "arch"],
    "GetStatus": [],
}
# A recipe's other fields were only ever for our own library, and are gone.
KEPT = {"version", "entry", "threads", "sharedBytes", "details"}
PRIVATE = re.compile(
    r"permuted\.v1\.(ProblemClass|Recipe\.(?!(version|entry|threads|shared_bytes) ))"
)
SETTLED_BY_TUNING = ["strategy", "kernel.recipe.threads", "launch.blocks"]


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def release(request):
    return request.param


def calls_of(release):
    return [json.loads(line) for line in (release / "calls.jsonl").read_text().splitlines()]


def value_at(value, path):
    if isinstance(value, list) and path:
        return [value_at(each, path) for each in value]
    name, _, rest = path.partition(".")
    return value_at(value.get(name), rest) if path and value else value


def replay(daemon, release, encoding):
    """Sends each stored request, and reads the reply as a client of that release would."""
    schema = Schema((release / "schema.pb").read_bytes())
    for call in calls_of(release):
        method, stored = call["method"], call["reply"]
        body = base64.b64decode(call["request_proto"]) if encoding == "proto" else call["request"]
        answer = daemon.post(method, body, {"Content-Type": f"application/{encoding}"})
        if call["status"] != 200:
            answer.error(call["status"], stored["code"])
            continue
        assert answer.status == 200, (call["request"], answer.body)
        reply = schema.types_of(method)[1]()
        if encoding == "proto":
            reply.ParseFromString(answer.body)
        else:
            json_format.Parse(answer.body, reply, ignore_unknown_fields=True)
        fresh = json_format.MessageToDict(reply)
        for path in SETTLED[method] + (SETTLED_BY_TUNING if stored.get("tuned") else []):
            assert value_at(fresh, path) == value_at(stored, path), (call["request"], path)


@pytest.mark.parametrize("encoding", ["proto", "json"])
def test_requests_get_the_same_answers_from_a_stored_cache(release, start, folder, encoding):
    # A checkout's modes follow the umask, and an entry that the group can write is not trusted.
    entries = [path for path in (release / "cache").rglob("*") if path.is_file()]
    for path in entries:
        copy = folder / path.relative_to(release)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(path.read_bytes())
        copy.chmod(0o644)
    (folder / "cache").chmod(0o755)
    daemon = start("--cache-dir", folder / "cache")
    listed = daemon.run("cache", "list", "--cache-dir", folder / "cache", "--json")
    assert {json.loads(line)["key"] for line in listed.splitlines()} == {p.name for p in entries}
    daemon.run("cache", "verify", "--cache-dir", folder / "cache")
    replay(daemon, release, encoding)


def test_and_from_a_stored_remote_cache(release, start, valkey):
    remote = json.loads((release / "remote.json").read_text())
    valkey.client.mset({name: base64.b64decode(text) for name, text in remote["entries"].items()})
    daemon = start(env=valkey.env | {"PERMUTED_REMOTE_KEY": remote["key"]})
    lookups = [c for c in calls_of(release) if c["method"] == "LookupKernel" and c["status"] == 200]
    assert {daemon.post("LookupKernel", c["request"]).json()["cache"] for c in lookups} == {
        "remote"
    }
    replay(daemon, release, "proto")
    assert daemon.metric("cache_rejected_total") == 0


def test_stored_replies_mean_the_same_in_both_encodings(release):
    schema = Schema(current_schema())
    for call in (call for call in calls_of(release) if call["status"] == 200):
        reply = schema.types_of(call["method"])[1].FromString(base64.b64decode(call["reply_proto"]))
        stored = call["reply"]
        if recipe := stored.get("kernel", {}).get("recipe"):
            stored["kernel"]["recipe"] = {name: recipe[name] for name in recipe.keys() & KEPT}
        assert json_format.MessageToDict(reply) == stored


def test_the_schema_only_grows(release):
    promised = Schema((release / "schema.pb").read_bytes()).promises()
    assert len(promised) > 200
    promised = {line for line in promised if not PRIVATE.match(line)}
    assert promised - Schema(current_schema()).promises() == set()


@pytest.mark.skipif(not (BUILD / "python").exists(), reason="this build has no Python package")
def test_flags_and_functions_only_grow(release):
    """0.2.0 was recorded without its grouped flags and Python's options. A second file has them."""
    files = release.glob("surface*.txt")
    promised = {line for path in files for line in path.read_text().splitlines()}
    assert len(promised) > 400
    assert promised - public_surface() == set()
