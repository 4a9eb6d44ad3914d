import runpy
import time
from pathlib import Path
from typing import ClassVar

import pytest

from tests.scalers.harness import Case
from tests.scalers.json_api import OnRealServer, basic_header, call
from tests.support.process import Server, free_port
from tests.support.programs import from_apt

pytestmark = pytest.mark.slow

LOGIN = ("graphite", "the-password")


class GraphiteServer(Server):
    def __init__(self, folder):
        self.port, self.folder = free_port(), folder
        root = from_apt("graphite-web", "python3-whisper")
        libraries = root / "usr/lib/python3/dist-packages"
        self.whisper = runpy.run_path(libraries / "whisper.py")
        folders = dict.fromkeys(("STORAGE_DIR", "WHISPER_DIR", "LOG_DIR", "CONF_DIR"), str(folder))
        settings = folders | {"SECRET_KEY": "any", "CARBONLINK_HOSTS": [], "TIME_ZONE": "UTC"}
        (folder / "settings_of_test.py").write_text(f"globals().update({settings!r})")
        env = {
            "PYTHONPATH": f"{folder}:{libraries}",
            "LD_LIBRARY_PATH": ":".join(map(str, root.glob("usr/lib/*-linux-*"))),
            "GRAPHITE_SETTINGS_MODULE": "settings_of_test",
        }
        app = Path(__file__).with_name("graphite_app.py")
        url = f"http://127.0.0.1:{self.port}/render?format=json&target=none"
        super().__init__(
            ["/usr/bin/python3", "-P", app, self.port, basic_header(*LOGIN)],
            log=folder / "log",
            env=env,
            ready=lambda: call("GET", url, login=LOGIN),
        )

    def write(self, series, value, age_s=0):
        file = self.folder / f"{series}.wsp"
        if not file.exists():
            self.whisper["create"](str(file), [(10, 360)])
        self.whisper["update"](str(file), value, int(time.time()) - age_s)


class Graphite(OnRealServer):
    type = "graphite"
    marks = (pytest.mark.slow,)
    server = staticmethod(GraphiteServer)
    wrong_password: ClassVar = {"password": "not-the-password"}
    total = 0

    def metadata(self, port):
        query = {"query": f'alias({self.name}, "a&b")', "queryTime": "-10Minutes"}
        return query | {"serverAddress": f"http://127.0.0.1:{port}", "authMode": "basic"}

    def parameters(self, port):
        return {"username": LOGIN[0], "password": LOGIN[1]}

    async def add(self, n):
        self.total += n
        self.server.write(self.name, self.total)

    async def parity_cases(self):
        yield Case("activation", {"activationThreshold": 3, "threshold": 1.5})
        yield Case("no authMode", {"authMode": None})
        yield Case("several series", {"query": f"group({self.name},{self.name})"}, fails=True)
        self.server.write(f"old{self.name}", 1, age_s=1000)
        yield Case("only nulls", {"query": f"old{self.name}"}, fails=True)


@pytest.fixture
def kind():
    return Graphite


async def test_the_newest_value_counts_and_a_series_with_none_is_unknown(queue):
    queue.server.write(queue.name, 9, age_s=400)
    queue.server.write(queue.name, 2.5, age_s=200)
    reading = await queue.read(authMode="")
    assert (reading.count, reading.target) == (2.5, 100)
    assert 200 <= reading.stale_s < 400
    assert "raise that" in str(await queue.error(queryTime="-1min"))


async def test_a_series_that_does_not_exist_is_zero_and_says_so(queue):
    assert "no series" in (await queue.read()).blind_spot
    await queue.add(0)
    reading = await queue.read()
    assert (reading.count, reading.blind_spot, reading.stale_s >= 60) == (0, "", True)


async def test_several_series_are_refused(queue):
    for suffix, value in (("a", 1), ("b", 2)):
        queue.server.write(queue.name + suffix, value, age_s=30)
    assert "several series" in str(await queue.error(query=f"{queue.name}*"))
    assert await queue.count(query=f"sumSeries({queue.name}*)") == 3


async def test_a_mistake_is_an_error(queue):
    assert "HTTP" in str(await queue.error(query="noSuchFunction(a)"))
    assert "metadata.queryTime" in str(await queue.error(queryTime="-5min&until=-1min"))
    assert "metadata.username" in str(await queue.error({"username": ""}))
