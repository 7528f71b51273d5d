from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import Daemon, Valkey, environment, run


@pytest.fixture
def folder(tmp_path_factory):
    """Its path is short enough for a socket."""
    return tmp_path_factory.mktemp("t")


@pytest.fixture
def start(folder):
    """Starts a daemon with a folder and a cache of its own, as if on another host."""
    daemons = []

    def start(*flags, env=None, wrapper=()):
        daemons.append(Daemon(folder / str(len(daemons)), flags, env or {}, wrapper))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.kill()


@pytest.fixture
def private(folder):
    """An environment in which commands start a private daemon."""
    env = environment(folder)
    yield env
    for socket in (folder / "permuted").glob("*.sock"):
        # One daemon may have two.
        if socket.exists():
            run(env, "stop", "--server", f"unix:{socket}")


@pytest.fixture
def valkey(folder):
    server = Valkey(folder)
    yield server
    server.kill()
    server.holder.close()


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(64)
    yield pool
    pool.shutdown(wait=False, cancel_futures=True)
