import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import ClassVar

import pytest

from tests.scalers.elastic.stand_ins import (
    BY_TEMPLATE,
    NEW,
    NO_PING,
    TEMPLATE,
    WHOLE_TOTAL,
    Elasticsearch,
)
from tests.scalers.harness import Case
from tests.scalers.json_api import OnRealServer, call
from tests.support.process import Server, free_port
from tests.support.programs import from_conda_forge
from tests.triggers.kit import count

pytestmark = pytest.mark.slow


class OpenSearchServer(Server):
    def __init__(self, folder):
        self.port = free_port()
        prefix = from_conda_forge("opensearch=3.5.0", "openjdk=21.0.10")
        # It writes into its home, and refuses to be root, whose folders nobody else may enter.
        self._home = home = Path(tempfile.mkdtemp(prefix="opensearch-"))
        shutil.copytree(prefix / "libexec/opensearch", home, dirs_exist_ok=True)
        (home / "plugins").mkdir()
        settings = {
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }
        (home / "config/opensearch.yml").write_text(json.dumps(settings))
        if user := "nobody" if os.geteuid() == 0 else None:
            for path in (home, *home.rglob("*")):
                shutil.chown(path, user)
        env = {
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
            "OPENSEARCH_TMPDIR": str(home / "logs"),
        }
        script = {"script": {"lang": "mustache", "source": TEMPLATE}}
        super().__init__(
            [home / "bin/opensearch"],
            log=folder / "log",
            env=env,
            ready=lambda: self.call("PUT", "_scripts/by.state", script),
            timeout=170,
            user=user,
            cwd=home,
        )

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._home)

    def call(self, method, path, body=None):
        return call(method, f"http://127.0.0.1:{self.port}/{path}", body)


class RealOpenSearch(OnRealServer):
    type = "opensearch"
    marks = (pytest.mark.slow,)
    server = staticmethod(OpenSearchServer)
    parity_differences: ClassVar = WHOLE_TOTAL | NO_PING
    metadata = Elasticsearch.metadata
    parameters = Elasticsearch.parameters

    async def start(self):
        await super().start()
        self.server.call("PUT", self.name, {"settings": {"number_of_replicas": 0}})
        await self.add(2, "done")

    async def add(self, n, state="new"):
        lines = f'{{"index": {{}}}}\n{{"state": "{state}"}}\n' * n
        self.server.call("POST", f"{self.name}/_bulk?refresh=true", lines.encode())

    async def parity_cases(self):
        yield Case("template", BY_TEMPLATE | {"query": None})
        await self.add(10_000)
        yield Case("over 10,000")


@pytest.fixture
def kind():
    return RealOpenSearch


@pytest.mark.parametrize("type", ["opensearch", "elasticsearch"])
async def test_queries_templates_and_aggregations_count_past_ten_thousand(queue, type):
    queue.type = type
    await queue.add(10_005)
    assert await queue.count() == 10_005
    assert await count(queue.open(BY_TEMPLATE)) == 10_005
    limited = {"lang": "mustache", "source": '{"track_total_hits": 10000}'}
    queue.server.call("PUT", "_scripts/limited", {"script": limited})
    assert await queue.count(query="", searchTemplateName="limited") == 10_000
    query = json.dumps({"size": 0, "aggs": {"by": {"terms": {"field": "state.keyword"}}}})
    location = 'aggregations.by.buckets.#(key=="done").doc_count'
    assert await queue.count(query=query, valueLocation=location) == 2


async def test_a_shard_that_fails_makes_the_count_unknown(queue):
    await queue.add(3)
    mappings = {"properties": {"state": {"type": "long"}}}
    queue.server.call("PUT", f"{queue.name}-numbers", {"mappings": mappings})
    assert queue.server.call("POST", f"{queue.name}*/_search", NEW)["hits"]["total"]["value"] == 3
    assert "1 of 2 shards" in str(await queue.error(index=f"{queue.name}*"))


async def test_a_shard_that_has_no_node_makes_the_count_unknown(queue):
    nowhere = {"settings": {"routing.allocation.require._name": "none"}}
    queue.server.call("PUT", f"{queue.name}-lost?wait_for_active_shards=0", nowhere)
    assert "1 of 2 shards" in str(await queue.error(index=f"{queue.name}*"))


async def test_date_math_finds_its_index_and_a_pattern_may_find_none(queue):
    await queue.add(3)
    queue.server.call("PUT", f"{queue.name}/_alias/{queue.name}-x")
    assert await queue.count(index=f"<{queue.name}-{{now/d{{'x'}}}}>") == 3
    assert await queue.count(index="none-*") == 0


async def test_a_mistake_names_its_key(queue):
    assert "metadata.index" in str(await queue.error(index="none", ignoreNullValues="true"))
    assert "metadata.query" in str(await queue.error(query='{"nonsense": 1}'))
    await queue.error(index=f"{queue.name}/_delete_by_query?x=", query='{"query":{"match_all":{}}}')
    assert await queue.count(query="{}") == 2
