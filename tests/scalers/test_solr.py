import base64
import hashlib
import json
import os
from typing import ClassVar

import pytest

from tests.scalers.harness import Case
from tests.scalers.json_api import OnRealServer, call
from tests.support.process import Server, free_port
from tests.support.programs import from_conda_forge

pytestmark = pytest.mark.slow

LOGIN = ("solr", "the-password")
CONFIG = """<config>
  <luceneMatchVersion>10.0</luceneMatchVersion>
  <schemaFactory class="ClassicIndexSchemaFactory"/>
  <requestHandler name="/select" class="solr.SearchHandler" useParams="tuning">
    <lst name="defaults"><str name="omitHeader">true</str><str name="minExactCount">1</str></lst>
  </requestHandler>
</config>"""
SCHEMA = """<schema name="work" version="1.7">
  <fieldType name="text" class="solr.StrField"/>
  <field name="id" type="text"/><field name="state" type="text"/><uniqueKey>id</uniqueKey>
</schema>"""


class SolrServer(Server):
    def __init__(self, folder):
        self.port = free_port()
        prefix = from_conda_forge("apache-solr=10.0.0", "openjdk=21.0.10")
        self.home = folder / "home"
        self.home.mkdir()
        digest = hashlib.sha256(hashlib.sha256(b"salt" + LOGIN[1].encode()).digest()).digest()
        hashed = b" ".join(map(base64.b64encode, (digest, b"salt"))).decode()
        plugin = {"class": "solr.BasicAuthPlugin", "credentials": {LOGIN[0]: hashed}}
        (self.home / "security.json").write_text(json.dumps({"authentication": plugin}))
        command = [prefix / "bin/solr", "start", "-f", "--user-managed", "-p", self.port]
        command += ["--solr-home", self.home, *["--force"] * (os.geteuid() == 0)]
        env = {
            "SOLR_JAVA_HOME": str(prefix / "lib/jvm"),
            "SOLR_HOST_BIND": "127.0.0.1",
            "STOP_PORT": str(free_port()),
            "SOLR_LOGS_DIR": str(folder),
            "SOLR_PID_DIR": str(folder),
            "SOLR_OPTS": "-XX:TieredStopAtLevel=1",
        }
        super().__init__(
            command,
            log=folder / "log",
            env=env,
            ready=lambda: self.call("admin/cores"),
            timeout=170,
        )

    def call(self, path, body=None):
        url = f"http://127.0.0.1:{self.port}/solr/{path}"
        return call("GET" if body is None else "POST", url, body, login=LOGIN)


class Solr(OnRealServer):
    type = "solr"
    marks = (pytest.mark.slow,)
    server = staticmethod(SolrServer)
    wrong_password: ClassVar = {"password": "not-the-password"}
    parity_differences: ClassVar = {
        "only jobtide sends ?rows=0": "Counting needs no documents.",
        (
            "only jobtide sends ?minExactCount",
            "only jobtide sends ?omitHeader",
        ): "The count is exact, and a partial one is noticed.",
        "bad query: only jobtide fails": "An error is unknown, and not 0.",
    }

    async def start(self):
        await super().start()
        conf = self.server.home / self.name / "conf"
        conf.mkdir(parents=True)
        (conf / "solrconfig.xml").write_text(CONFIG)
        (conf / "schema.xml").write_text(SCHEMA)
        self.server.call(f"admin/cores?action=CREATE&name={self.name}")
        await self.add(2, "done")

    def metadata(self, port):
        server = {"host": f"http://127.0.0.1:{port}", "collection": self.name}
        return server | {"query": 'state:"new & a+b"', "targetQueryValue": 1}

    def parameters(self, port):
        return {"username": LOGIN[0], "password": LOGIN[1]}

    async def add(self, n, state="new & a+b"):
        docs = [{"id": os.urandom(8).hex(), "state": state} for _ in range(n)]
        self.server.call(f"{self.name}/update?commit=true", docs)

    async def parity_cases(self):
        yield Case("activation", {"activationTargetQueryValue": 3, "targetQueryValue": 1.5})
        yield Case("default query", {"query": None})
        yield Case("login in metadata", self.parameters(0), {"username": None, "password": None})
        yield Case("bad query", {"query": "missing:1"}, fails=True)


@pytest.fixture
def kind():
    return Solr


async def test_it_counts_every_match_and_by_default_every_document(queue):
    await queue.add(3000)
    assert (await queue.count(), await queue.count(query="")) == (3000, 3002)


async def test_a_search_that_was_cut_short_is_unknown(queue):
    await queue.add(30)
    queue.server.call(f"{queue.name}/config/params", {"set": {"tuning": {"maxHitsAllowed": 5}}})
    assert "only in part" in str(await queue.error(query="{!cache=false}state:new*"))


async def test_a_mistake_is_an_error_that_names_its_key(queue):
    assert "metadata.query" in str(await queue.error(query="missing:1"))
    for name in ("other", ".."):
        assert "metadata.collection" in str(await queue.error(collection=name))


async def test_a_collection_cannot_name_another_handler(queue):
    await queue.error(collection=f"{queue.name}/select?q=*:*&omitHeader=false&x=")
