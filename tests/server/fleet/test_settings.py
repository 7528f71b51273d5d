"""Flags, variables and the settings file."""

import json

import pytest
from processes import MOCK_NVRTC, environment, run


def body_limit(daemon):
    message = daemon.post("GetStatus", b" " * 5000).error(429, "resource_exhausted")
    return int(message.split("limit of ")[1].split()[0])


def test_a_flag_goes_before_a_variable_and_that_before_the_file(start, folder):
    (file := folder / "permuted.toml").write_text("max-body = 1000\n")
    variable = {"PERMUTED_MAX_BODY": "2KB"}
    assert body_limit(start("--config", file)) == 1000
    assert body_limit(start(env=variable | {"PERMUTED_CONFIG": file})) == 2000
    assert body_limit(start("--config", file, "--max-body", 3000, env=variable)) == 3000


def test_a_file_as_an_editor_saves_it(private, folder):
    sockets = [f"unix:{folder}/permuted/{name}.sock" for name in "ab"]
    (folder / "permuted").mkdir(mode=0o700)
    lines = [
        "\ufeff# Ours",
        f'listen = ["{sockets[0]}", "{sockets[1]}"]',
        "",
        f'cache_dir = "{folder}/with space"  # Either spelling will do.',
        "share-with-group = true",
        "detach = true",
    ]
    (folder / "permuted.toml").write_text("\r\n".join(lines))
    del private["PERMUTED_CACHE_DIR"]
    run(private, "serve", "--config", folder / "permuted.toml")
    status = json.loads(run(private, "status", "--json", "--server", sockets[1]))
    assert (status["addresses"], status["cache"]["directory"]) == (sockets, f"{folder}/with space")
    assert (folder / "permuted/a.sock").stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n"])
@pytest.mark.parametrize(
    ("value", "name"),
    [
        ('"{}/a#b" # Not this.', "a#b"),
        ('"{}/caf\\u00e9 \\"x\\""', 'caf\xe9 "x"'),
        ("'{}/a\\b'", "a\\b"),
        ('"""\n{}/a\\\n  b"""', "ab"),
        ('"{}/a,b = [c]"', "a,b = [c]"),
    ],
)
def test_a_file_means_what_toml_says(private, folder, line_end, value, name):
    text = f"""# A comment first.
        cache-size = "1GiB"
        listen = [
            "unix:{folder}/a.sock",  # [sic]
        ]
        max-body = 1_000
        "cache-dir" = {value.format(folder)}
    """
    (folder / "a.toml").write_text(text, newline=line_end)
    env = private | {"PERMUTED_CONFIG": str(folder / "a.toml"), "PERMUTED_CACHE_DIR": ""}
    assert f"{folder}/{name} holds" in run(env, "cache", "list")


def test_a_variable_may_list_addresses(private, folder):
    sockets = [f"unix:{folder}/permuted/{name}.sock" for name in "ab"]
    (folder / "permuted").mkdir(mode=0o700)
    run(private | {"PERMUTED_LISTEN": ",".join(sockets), "PERMUTED_DETACH": "1"}, "serve")
    assert (
        json.loads(run(private, "status", "--json", "--server", sockets[0]))["addresses"] == sockets
    )


def test_secrets_come_from_files_without_the_line_end(start, valkey, folder):
    secrets = {"token": "from a file", "remote-password": valkey.PASSWORD, "remote-key": "key"}
    flags = []
    for name, secret in secrets.items():
        (folder / name).write_text(secret + "\n")
        flags += [f"--{name}-file", folder / name]
    first = start(*flags, env=valkey.env | MOCK_NVRTC | {"PERMUTED_REMOTE_PASSWORD": None})
    second = start(env=valkey.env | MOCK_NVRTC | {"PERMUTED_REMOTE_KEY": "key"})
    assert [host.get_kernel()["cache"] for host in (first, second)] == ["miss", "remote"]
    assert first.post("GetStatus", {}, {"Authorization": "Bearer from a file"}, tcp=True).json()


@pytest.mark.parametrize(
    ("flags", "variables", "file", "words"),
    [
        (["--cache-size", "lots"], {}, "", "--cache-size: 'lots'"),
        (["--max-inline", "2GiB"], {}, "", "--max-inline: '2GiB' is over 1.0 GiB"),
        (["--token-file", "/nowhere"], {}, "", "--token-file: /nowhere"),
        (["--token-file", "/dev/null"], {}, "", "is empty"),
        (["--config", "/nowhere"], {}, "", "/nowhere"),
        (["--keep-alive", "1", "--keep-alive", "2"], {}, "", "--keep-alive"),
        ([], {"PERMUTED_KEEP_ALIVE": "2m"}, "", "PERMUTED_KEEP_ALIVE: '2m'"),
        ([], {"PERMUTED_REMOTE_LEASE": "0"}, "", "PERMUTED_REMOTE_LEASE: '0'"),
        ([], {"PERMUTED_COMPILE_WORKERS": "0"}, "", "must be from 1"),
        ([], {"PERMUTED_DETACH": "maybe"}, "", "PERMUTED_DETACH: 'maybe'"),
        ([], {}, 'log-level = "loud"', "settings: log-level: 'loud' is not one of debug"),
        ([], {}, "cache-sise = 1", "settings: 'cache-sise' is not a setting"),
        ([], {}, "[serve]\ncache-size = 1", "in no section"),
        ([], {}, "cache-size = 1\ncache-size = 2", "line 2"),
        ([], {}, "cache-size = 1GiB", "straight quotes"),
        ([], {}, "cache-dir = \u201c/tmp/cache\u201d", "straight quotes"),
        ([], {}, 'cache-dir =\xa0"/tmp/cache"', "plain spaces"),
        ([], {}, '\ncache-dir = "open', "settings, line 2"),
        ([], {}, 'cache-dir = "C:\\queue"', "escape"),
        ([], {}, "cache-size = [[1]]", "must be a string"),
        ([], {}, "a\0=\0b\0", "UTF-16"),
    ],
)
def test_a_bad_setting_is_named_where_it_was_given(folder, flags, variables, file, words):
    (folder / "settings").write_text(file)
    env = environment(folder, variables | {"PERMUTED_CONFIG": folder / "settings"})
    assert words in run(env, "serve", *flags, code=2)


def test_other_commands_read_the_settings_too(private, folder):
    (folder / "other").mkdir()
    (folder / "a.toml").write_text(f'cache-dir = "{folder}/other"\nnvrtc = "/nowhere.so"')
    env = private | {"PERMUTED_CONFIG": str(folder / "a.toml"), "PERMUTED_CACHE_DIR": ""}
    assert f"{folder}/other holds" in run(env, "cache", "list")
    assert "/nowhere.so" in run(env, "status", code=1)
    env = private | {"PERMUTED_REMOTE_CACHE": "redis://127.0.0.1:1"}
    assert "no daemon can start" in run(env, "status", code=1)


def test_a_misspelt_variable_is_warned_of(start):
    daemon = start(env={"PERMUTED_CACHE_SISE": "1GiB", "PERMUTED_REMOTE_KEY": "k"})
    assert daemon.warnings() == ["ignoring PERMUTED_CACHE_SISE, which is not a setting"]


def test_it_does_not_detach_with_nowhere_to_log(private):
    env = private | {"PERMUTED_TOKEN": "t"}
    assert "unix:PATH" in run(env, "serve", "--detach", "--listen", "127.0.0.1:0", code=2)
