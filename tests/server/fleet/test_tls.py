"""TLS for the daemon, the library and the remote cache. Every socket here is on loopback."""

import json
import signal
import socket
import ssl
import subprocess

import grpc
import numpy as np
import pytest
from grpc_clients import BEARER, OPTIONS, Client, fails_with
from processes import (
    MOCK_NVRTC,
    SERVICE,
    TOKEN,
    Authority,
    Valkey,
    copy_of,
    environment,
    eventually,
    run,
)


@pytest.fixture
def ours(folder):
    return Authority(folder / "ours")


@pytest.fixture
def other(folder):
    return Authority(folder / "other")


def command(daemon, *arguments, code=0, **variables):
    settings = {f"PERMUTED_{name.upper()}": str(value) for name, value in variables.items()}
    return run(daemon.env | {"PERMUTED_SERVER": daemon.url} | settings, *arguments, code=code)


def over_tls(daemon, authority, certificate=None, key=None):
    files = (path and path.read_bytes() for path in (authority.certificate, key, certificate))
    credentials = grpc.ssl_channel_credentials(*files)
    return Client(daemon, grpc.secure_channel(daemon.authority, credentials, OPTIONS))


def test_the_library_and_grpc_move_large_data(start, ours, folder):
    daemon = start(*ours.flags())
    array = np.random.default_rng(0).random((1000, 1500))
    np.save(folder / "in.npy", array)
    command(daemon, "run", folder / "in.npy", folder / "out.npy", server_ca=ours.certificate)
    assert np.array_equal(np.load(folder / "out.npy"), array.T)
    reply = over_tls(daemon, ours)("Execute", copy_of(array.tobytes()), metadata=BEARER)
    assert reply.destination == array.tobytes()
    assert daemon.metric("requests_total", method="Execute", code="ok") == 2


@pytest.mark.parametrize("version", ["1.1", "2"])
@pytest.mark.parametrize("size", [3, 3 << 20])
def test_connect_works_over_either_http(start, ours, version, size):
    daemon, request = start(*ours.flags()), copy_of(bytes(size))

    def curl(path, *flags, body=None):
        shown = ["--write-out", "%{stderr}%{http_version} %{http_code}"]
        words = ["curl", "-sS", f"--http{version}", "--cacert", ours.certificate, *shown, *flags]
        return subprocess.run(
            [*words, daemon.url + path], input=body, capture_output=True, text=True
        )

    post = [SERVICE + "Execute", "-H", "Content-Type: application/json", "--data-binary", "@-"]
    result = curl(*post, "--oauth2-bearer", TOKEN, body=json.dumps(request))
    assert result.stderr == f"{version} 200"
    assert json.loads(result.stdout)["destination"] == request["inlineData"]["source"]
    assert curl(*post, body="{}").stderr == f"{version} 401"
    assert curl("/readyz").stdout == "ready\n"


def test_the_library_verifies_the_server_and_its_name(start, ours, other):
    daemon = start(*ours.flags("DNS:localhost"), env=MOCK_NVRTC)
    named = daemon.url.replace("127.0.0.1", "localhost")
    assert "IP address mismatch" in command(daemon, "status", code=1, server_ca=ours.certificate)
    for trust in [{}, {"server_ca": other.certificate}]:
        assert "certificate is refused" in command(daemon, "status", code=1, server=named, **trust)
    assert daemon.metric("requests_total", method="GetStatus") == 0
    command(daemon, "status", server=named, server_ca=ours.certificate)
    misnamed = start(*ours.flags("DNS:elsewhere.test"))
    named = misnamed.url.replace("127.0.0.1", "localhost")
    refusal = command(misnamed, "status", code=1, server=named, server_ca=ours.certificate)
    assert "hostname mismatch" in refusal


def test_a_wrong_scheme_is_named(start, ours):
    secure, clear = start(*ours.flags()), start("--header-timeout", 1)
    assert "https://" in command(secure, "status", code=1, server=f"http://{secure.authority}")
    with fails_with("FAILED_PRECONDITION", "TLS"):
        Client(secure, grpc.insecure_channel(secure.authority))("GetStatus", {}, metadata=BEARER)
    assert "clear text" in command(clear, "status", code=1, server=f"https://{clear.authority}")


def test_client_certificates(start, ours, other):
    daemon = start(*ours.flags(), "--tls-client-ca", ours.certificate, env=MOCK_NVRTC)

    def status(certificate="", key="", **more):
        files = {"client_certificate": certificate, "client_key": key}
        return command(daemon, "status", server_ca=ours.certificate, **files, **more)

    assert "certificate required" in status(code=1)
    assert "unknown ca" in status(*other.sign("client"), code=1)
    with fails_with("UNAVAILABLE"):
        over_tls(daemon, ours)("GetStatus", {}, metadata=BEARER)
    assert any("TLS" in str(line) for line in daemon.settled_log() if line.get("peer"))
    known = ours.sign("client")
    assert "token" in status(*known, token="wrong", code=1)
    status(*known)
    assert over_tls(daemon, ours, *known)("GetStatus", {}, metadata=BEARER).version


def test_sighup_reads_the_files_again_and_keeps_good_ones(start, ours, other):
    _, certificate, _, key = flags = ours.flags()
    daemon = start(*flags, env=MOCK_NVRTC)
    earlier = over_tls(daemon, ours)
    earlier("GetStatus", {}, metadata=BEARER)
    new_certificate, new_key = other.sign("daemon")
    new_certificate.replace(certificate)
    daemon.process.send_signal(signal.SIGHUP)
    assert "keeping" in eventually(lambda: daemon.messages("warning"))[0]
    command(daemon, "status", server_ca=ours.certificate)
    new_key.replace(key)
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "read the TLS files again" in daemon.messages("info"))
    command(daemon, "status", server_ca=other.certificate)
    assert earlier("GetStatus", {}, metadata=BEARER).version


def test_a_stalled_handshake_or_head_is_dropped(start, ours):
    daemon = start(*ours.flags(), "--header-timeout", 0.5)
    host, port = daemon.authority.split(":")
    with socket.create_connection((host, port)) as stalled:
        stalled.sendall(b"\x16\x03")
        assert stalled.recv(1) == b""
    context = ssl.create_default_context(cafile=ours.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with context.wrap_socket(socket.create_connection((host, port)), server_hostname=host) as slow:
        slow.sendall(b"GET /healthz HTTP/1.1\r\n")
        assert b"--header-timeout" in slow.recv(1000)


def test_files_as_people_save_them(start, ours, folder):
    certificate, key = ours.sign("daemon")
    both = folder / "both in one.pem"
    both.write_text("\ufeff" + key.read_text() + "\n" + certificate.read_text(), newline="\r\n")
    daemon = start("--tls-certificate", both, env=MOCK_NVRTC)
    command(daemon, "status", server_ca=ours.certificate)


def test_bad_settings_are_refused_before_it_listens(ours, other, folder):
    certificate, key = ours.sign("daemon")
    locked = folder / "locked.key"
    encrypt = ["openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", locked]
    subprocess.run(encrypt, check=True)
    env = environment(folder, {"PERMUTED_TOKEN": TOKEN, "PERMUTED_REMOTE_KEY": "key"})
    for words, *flags in [
        ("No such file", "--tls-certificate", folder / "missing"),
        ("a PEM certificate", "--tls-certificate", key),
        ("mismatch", "--tls-certificate", certificate, "--tls-key", other.key),
        ("passphrase", "--tls-certificate", certificate, "--tls-key", locked),
        ("need --tls-certificate", "--tls-client-ca", certificate),
        ("needs --tls-certificate", "--listen", "https://127.0.0.1:0"),
        ("--allow-cleartext", "--listen", "0.0.0.0:0"),
        ("--allow-cleartext", "--listen", "http://[::]:0", *ours.flags()),
    ]:
        assert words in run(env, "serve", "--listen", "127.0.0.1:0", *flags, code=2)


def test_clear_text_beyond_loopback_needs_a_setting(start, valkey, folder):
    # It reaches loopback, but is not spelt as such.
    host = "127.1"
    daemon = start(env=MOCK_NVRTC)
    server = daemon.url.replace("127.0.0.1", host)
    for allowed in ["", "0"]:
        refusal = command(daemon, "status", code=2, server=server, allow_cleartext=allowed)
        assert "PERMUTED_ALLOW_CLEARTEXT" in refusal
    command(daemon, "status", server=server, allow_cleartext=1)
    env = valkey.env | MOCK_NVRTC | {"PERMUTED_REMOTE_CACHE": f"redis://{host}:{valkey.port}"}
    assert "rediss://" in run(environment(folder, env), "serve", code=2)
    start("--allow-cleartext", "--listen", f"{host}:0", env=env).get_kernel()
    eventually(lambda: valkey.names("kernels"))


def test_the_remote_cache(start, ours, other, folder):
    certificate, key = ours.sign("valkey")
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    valkey = Valkey(folder, tls=[*files, "--tls-ca-cert-file", ours.certificate])
    env = valkey.env | MOCK_NVRTC
    own = ["--remote-tls-certificate", certificate, "--remote-tls-key", key, "--remote-tls-ca"]
    try:
        assert start(*own, ours.certificate, env=env).get_kernel()["cache"] == "miss"
        assert start(*own, ours.certificate, env=env).get_kernel()["cache"] == "remote"
        wary = start(*own, other.certificate, env=env)
        assert wary.get_kernel()["cache"] == "miss"
        assert "certificate is refused" in wary.warnings()[0]
    finally:
        valkey.kill()
