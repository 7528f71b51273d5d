"""Each file in deploy/ passes its own tool's check, and a real daemon runs with its settings."""

import json
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from processes import MOCK_NVRTC, PROGRAM, ROOT, TOKEN, Authority, Valkey, environment, run

DEPLOY = ROOT / "deploy"
SECRETS = {
    "PERMUTED_TOKEN": TOKEN,
    "PERMUTED_REMOTE_PASSWORD": Valkey.PASSWORD,
    "PERMUTED_REMOTE_KEY": "key",
}


def tool(*command, env=None):
    if not shutil.which(command[0]):
        pytest.skip(f"there is no {command[0]}")
    return subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)


def output_of(*command, env=None):
    """A warning fails too, since that is how an unknown key is reported."""
    result = tool(*command, env=env)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


def image_settings():
    return dict(re.findall(r"(PERMUTED_\w+)=(\S+)", (DEPLOY / "Containerfile").read_text()))


@pytest.fixture
def start_with(start, folder, valkey):
    """Starts a daemon with these variables, but the test's own addresses and folders."""

    def start_with(settings):
        flags = re.findall(r"--([a-z-]+)", run(environment(folder), "serve", "--help"))
        known = {"PERMUTED_" + flag.upper().replace("-", "_") for flag in flags}
        assert settings.keys() - known - SECRETS.keys() <= {"PERMUTED_SERVER"}
        own = {"PERMUTED_CACHE_DIR": folder / "cache"} | MOCK_NVRTC
        if "PERMUTED_REMOTE_CACHE" in settings:
            own |= {name: text for name, text in valkey.env.items() if name not in SECRETS}
        daemon = start(env=settings | own)
        assert daemon.get_kernel()["cache"] == "miss"
        assert daemon.socket.stat().st_mode & 0o777 == 0o660
        return daemon

    return start_with


def test_the_systemd_unit(folder, start_with):
    text = (DEPLOY / "systemd/permuted.service").read_text()
    unit = folder / "permuted.service"
    unit.write_text(text.replace("/usr/local/bin/permuted", str(PROGRAM)))
    assert output_of("systemd-analyze", "verify", unit) == ""
    # From 0 to 100. Of what is left, it needs the network, the devices and /proc.
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    (folder / "etc").mkdir()
    made = tool("systemd-sysusers", "--dry-run", "--root", folder, DEPLOY / "systemd/sysusers.conf")
    assert f"Creating user '{re.search('^User=(.*)', text, re.MULTILINE)[1]}'" in made.stderr
    start_with(dict(re.findall(r"^Environment=(\w+)=(.*)", text, re.MULTILINE)))


def test_the_compose_file(folder, start_with, valkey):
    command = ["docker-compose", "--env-file", "/dev/null", "-f", DEPLOY / "compose.yaml", "config"]
    assert "deploy/.env" in tool(*command, env=environment(folder)).stderr
    text = output_of(*command, "--format", "json", env=environment(folder, SECRETS))
    service = json.loads(text)["services"]["permuted"]
    assert ROOT / service["build"]["dockerfile"] == DEPLOY / "Containerfile"
    daemon = start_with(image_settings() | service["environment"])
    assert len(valkey.names("kernels")) == 1
    daemon.run(*service["healthcheck"]["test"][2:])


def test_the_kubernetes_manifests(start_with, valkey, folder):
    objects = list(yaml.safe_load_all(output_of("kubectl", "kustomize", DEPLOY / "kubernetes")))
    example = yaml.safe_load((DEPLOY / "kubernetes/example-pod.yaml").read_text())
    for each in [*objects, example]:
        kubernetes_validate.validate(each, "1.33", strict=True)

    (pod,) = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "DaemonSet")
    user = "USER {runAsUser}:{runAsGroup}\n".format_map(pod["securityContext"])
    assert user in (DEPLOY / "Containerfile").read_text()
    groups = example["spec"]["securityContext"]["supplementalGroups"]
    assert groups == [pod["securityContext"]["runAsGroup"]]

    (container,) = pod["containers"]
    settings = {
        each["name"]: each.get("value") or SECRETS[each["valueFrom"]["secretKeyRef"]["key"]]
        for each in container["env"]
        if each["name"].startswith("PERMUTED_")
    }
    assert settings["PERMUTED_LISTEN"].endswith(f":{container['ports'][0]['containerPort']}")
    authority = Authority(folder / "tls")
    for name, path in zip(("CERTIFICATE", "KEY"), authority.sign("daemon"), strict=True):
        assert settings[f"PERMUTED_TLS_{name}"].startswith(
            container["volumeMounts"][-1]["mountPath"]
        )
        settings[f"PERMUTED_TLS_{name}"] = path
    daemon = start_with(image_settings() | settings)
    assert len(valkey.names("kernels")) == 1
    for probe in (container[name]["httpGet"] for name in ("readinessProbe", "livenessProbe")):
        url = f"{probe['scheme']}://{daemon.authority}{probe['path']}"
        output_of("curl", "-sS", "--fail", "--cacert", authority.certificate, url)
