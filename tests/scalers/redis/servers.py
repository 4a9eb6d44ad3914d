"""Redis with a password: alone, as a cluster of two, and with a replica behind Sentinel."""

import contextlib

from tests.support.process import free_port
from tests.support.servers import RedisServer
from tests.support.waiting import eventually

PASSWORD = "the-password"
SENTINEL_PASSWORD = "the-other-password"


class Guarded(RedisServer):
    def __init__(self, folder, *args):
        super().__init__(folder, "--requirepass", PASSWORD, "--masterauth", PASSWORD, *args)

    def client(self, **options):
        return super().client(password=PASSWORD, **options)

    def run(self, *words):
        with self.client() as client:
            return client.execute_command(*words)


@contextlib.contextmanager
def cluster(folder):
    """Gives two nodes. The second has every slot, so the first always redirects."""
    buses = free_port(), free_port()
    options = ["--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", "--cluster-port"]
    with Guarded(folder, *options, buses[0]) as seed, Guarded(folder, *options, buses[1]) as owner:
        owner.run("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        seed.run("CLUSTER", "MEET", owner.host, owner.port, buses[1])
        eventually(lambda: all("state:ok" in n.run("CLUSTER", "INFO") for n in (seed, owner)))
        yield seed, owner


@contextlib.contextmanager
def sentinel(folder):
    """Gives Sentinel and the master that it calls `main`."""
    with Guarded(folder, "--repl-diskless-sync-delay", "0") as master:
        config = (
            f"requirepass {SENTINEL_PASSWORD}\n"
            f"sentinel monitor main {master.host} {master.port} 1\n"
            f"sentinel auth-pass main {PASSWORD}"
        )
        with RedisServer(folder, "--sentinel", config=config) as watcher:
            yield watcher, master
