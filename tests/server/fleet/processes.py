"""Real daemons and a real Valkey, spoken to with nothing of the product's own."""

import base64
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import redis
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[3]
BUILD = Path(os.environ.get("PERMUTED_BUILD", ROOT / "build"))
PROGRAM = BUILD / "permuted"
SERVICE = "/permuted.v1.KernelService/"
TOKEN = "test-token"
# It only bounds a test that fails.
PATIENCE = int(os.environ.get("TEST_PATIENCE", "120"))

MOCK_GPU = {"LD_LIBRARY_PATH": str(BUILD / "mock")}
# For tests that do not look at cubins. It compiles at once.
MOCK_NVRTC = {"PERMUTED_NVRTC": str(BUILD / "mock/libnvrtc_old.so")}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.005)
    return result


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def environment(folder, changes=None):
    """With no GPU and no settings but `changes`, in which None removes a variable."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PERMUTED_")}
    own = {
        "XDG_RUNTIME_DIR": str(folder),
        "PERMUTED_CACHE_DIR": str(folder / "cache"),
        "CUDA_VISIBLE_DEVICES": "-1",
    }
    return {k: str(v) for k, v in (inherited | own | (changes or {})).items() if v is not None}


def kernel(number=0, **more):
    """A GetKernel request. Each number up to 100 has a kernel of its own."""
    problem = {"dtype": "float16", "shape": [1 << 22, 3 + 2 * number]}
    return {"problem": problem, "arch": "sm_90", "tier": "exact"} | more


def copy_of(data, **more):
    """An Execute request whose result is its data."""
    problem = {"dtype": "uint8", "shape": [len(data)]}
    return {"problem": problem, "inlineData": {"source": base64.b64encode(data).decode()}} | more


COPY_ON_GPU = copy_of(b"data", device="cuda:0")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def of(cls, response):
        return cls(response.status, response.headers, response.read())

    @classmethod
    def read_from(cls, connection):
        response = http.client.HTTPResponse(connection)
        response.begin()
        return cls.of(response)

    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    def error(self, status, code):
        """Returns the message."""
        assert (self.status, json.loads(self.body).get("code")) == (status, code), self.body[:300]
        return json.loads(self.body)["message"]


class Daemon:
    """It listens on a Unix socket and a loopback port. `wrapper` goes before its command."""

    def __init__(self, folder, flags, env, wrapper=()):
        folder.mkdir()
        self.folder = folder
        self.socket = folder / "daemon.sock"
        self.env = environment(folder, {"PERMUTED_TOKEN": TOKEN} | env)
        self.cache = Path(self.env.get("PERMUTED_CACHE_DIR", folder))
        listen = ["--listen", f"unix:{self.socket}", "--listen", "127.0.0.1:0"]
        self.command = [*wrapper, PROGRAM, "serve", *listen, "--log-format", "json", *flags]
        self.start()

    def start(self):
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(list(map(str, self.command)), env=self.env, stderr=log)

        def url():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return next((m.split()[-1] for m in self.messages("info") if "on http" in m), None)

        self.url = eventually(url)
        self.authority = self.url.partition("//")[2]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self.socket))
        connection.settimeout(PATIENCE)
        return connection

    def request(self, verb, path, body=None, headers=None, tcp=False):
        connection = http.client.HTTPConnection(self.authority, timeout=PATIENCE)
        try:
            if not tcp:
                connection.sock = self.connect()
            connection.request(verb, path, body, headers or {})
            return Reply.of(connection.getresponse())
        finally:
            connection.close()

    def post(self, method, body, headers=None, tcp=False):
        body = json.dumps(body) if isinstance(body, dict) else body
        headers = {"Content-Type": "application/json"} | (headers or {})
        return self.request("POST", SERVICE + method, body, headers, tcp)

    def begin(self, method, body, length=None):
        """Sends a request, or with a greater `length` its start, and returns the connection."""
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        head = f"POST {SERVICE}{method} HTTP/1.1\r\nContent-Type: application/json\r\n"
        connection = self.connect()
        connection.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)
        return connection

    def get_kernel(self, number=0, **more):
        return self.post("GetKernel", kernel(number, **more)).json()

    def status(self):
        return self.post("GetStatus", {}).json()

    def worker(self, role="compile"):
        return next(w["pid"] for w in self.status()["workers"] if w["role"] == role)

    def freeze_compiler(self):
        """With --compile-workers 1, compiles then hang. Returns what lets them go on."""
        worker = self.worker()
        os.kill(worker, signal.SIGSTOP)
        return lambda: os.kill(worker, signal.SIGCONT)

    def metrics(self):
        text = self.request("GET", "/metrics").body.decode()
        return [s for family in text_string_to_metric_families(text) for s in family.samples]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        series = [s for s in self.metrics() if s.name == "permuted_" + name]
        assert series, name
        return sum(s.value for s in series if labels.items() <= s.labels.items())

    def log(self):
        return [json.loads(line) for line in (self.folder / "log").read_text().split("\n")[:-1]]

    def messages(self, level):
        return [line["message"] for line in self.log() if line["level"] == level]

    def settled_log(self):
        """Another thread writes the log, in order. So a line of our own shows that it is done."""
        mark = self.post("Mark", {}).headers["X-Request-Id"]
        eventually(lambda: any(line.get("request_id") == mark for line in self.log()))
        return [line for line in self.log() if line.get("request_id") != mark]

    def warnings(self):
        return [line["message"] for line in self.settled_log() if line["level"] == "warning"]

    def run(self, *arguments, code=0):
        """A command of the program, against this daemon."""
        env = self.env | {"PERMUTED_SERVER": f"unix:{self.socket}"}
        return run(env, *arguments, code=code)


def run(env, *arguments, code=0):
    """Returns what it printed, on either stream."""
    command = [PROGRAM, *map(str, arguments)]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


class Valkey:
    PASSWORD = "open sesame"

    def __init__(self, folder, tls=()):
        """`tls` has the flags that name its files."""
        self.folder = folder
        self.tls = tls
        self.program = shutil.which("valkey-server") or shutil.which("redis-server")
        assert self.program, "there is no valkey-server or redis-server; ./dev test installs one"
        # Bound but not listening, it keeps others from taking the port while the server is down.
        self.holder = socket.socket()
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.holder.bind(("127.0.0.1", 0))
        self.port = self.holder.getsockname()[1]
        self.client = redis.Redis("127.0.0.1", self.port, password=self.PASSWORD)
        self.env = {
            "PERMUTED_REMOTE_CACHE": f"{'rediss' if tls else 'redis'}://127.0.0.1:{self.port}",
            "PERMUTED_REMOTE_PASSWORD": self.PASSWORD,
            "PERMUTED_REMOTE_KEY": "the fleet's key",
            # A busy test machine must not pass for a slow server.
            "PERMUTED_REMOTE_TIMEOUT": "30",
            "PERMUTED_REMOTE_CONNECT_TIMEOUT": "30",
        }
        self.start()

    def start(self):
        port = ["--port", "0", *self.tls, "--tls-port"] if self.tls else ["--port"]
        options = ["--bind", "127.0.0.1", *port, str(self.port), "--save", ""]
        command = [self.program, *options, "--requirepass", self.PASSWORD]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)

        def is_up():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        eventually(is_up)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def names(self, kind):
        return self.client.keys(f"permuted:*:{kind}:*")


class Authority:
    """It signs certificates, which last two days."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.certificate, self.key = self.make("authority")

    def make(self, name, *more):
        certificate, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        kind = [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-noenc",
            "-days",
            "2",
        ]
        files = ["-subj", f"/CN={name} of {self.folder.name}", "-out", certificate, "-keyout", key]
        subprocess.run(
            ["openssl", "req", "-x509", *kind, *files, *more], check=True, capture_output=True
        )
        return certificate, key

    def sign(self, name, hosts="IP:127.0.0.1"):
        facts = ["-addext", f"subjectAltName={hosts}", "-addext", "basicConstraints=CA:FALSE"]
        return self.make(name, "-CA", self.certificate, "-CAkey", self.key, *facts)

    def flags(self, hosts="IP:127.0.0.1"):
        certificate, key = self.sign("daemon", hosts)
        return "--tls-certificate", certificate, "--tls-key", key
