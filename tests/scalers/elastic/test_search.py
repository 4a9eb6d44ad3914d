import base64
import json

import pytest
from aiohttp import web

from jobtide.api.policy import Policy
from tests.scalers.elastic.stand_ins import API_KEY, NEW, Elasticsearch, OpenSearch
from tests.support import bad_servers
from tests.support.process import free_port
from tests.triggers.kit import count

BY_TEMPLATE = {"query": "", "searchTemplateName": "by.state", "parameters": "a:1; state : x:y;"}
NO_USER = {"username": "", "password": ""}


@pytest.fixture
def kind():
    return Elasticsearch


async def test_a_template_gets_its_parameters_and_names_the_metric(queue):
    await queue.add(2, "x:y")
    source = queue.open(BY_TEMPLATE)
    assert (await source.read()).count == 2
    assert source.metric_name == "s0-elasticsearch-by-state"


async def test_a_total_is_counted_past_the_default_limit_but_not_past_the_users(queue):
    await queue.add(10_000)
    assert (await queue.count(), len(queue.seen)) == (10_000, 1)
    await queue.add(5)
    assert await queue.count() == 10_005
    assert await queue.count(query=json.dumps(NEW | {"track_total_hits": 50})) == 50


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ({"timed_out": True}, "ran out of time"),
        ({"_shards": {"total": 5, "successful": 4, "failed": 1}}, "4 of 5 shards"),
        ({"_shards": {"total": 5, "successful": 4, "failed": 0}}, "4 of 5 shards"),
        ({"_clusters": {"total": 2, "successful": 1, "skipped": 1}}, "1 of 2 clusters"),
    ],
)
async def test_part_of_an_answer_is_unknown(queue, trouble, words):
    queue.trouble = trouble
    assert words in str(await queue.error(ignoreNullValues="true"))


async def test_only_a_whole_answer_with_no_value_is_null(queue):
    nothing = {"valueLocation": "aggregations.sum.value"}
    assert "ignoreNullValues is false" in str(await queue.error(**nothing))
    assert await queue.count(**nothing, ignoreNullValues="true") == 0
    for status in (400, 404, 500, 503, 429):
        queue.next_replies = [web.json_response({"error": {}, "status": status}, status=status)]
        await queue.error(ignoreNullValues="true")


async def test_a_number_may_be_text_and_nothing_else_may(queue):
    assert await queue.count(query="{}", valueLocation="hits.hits.0._source.size") == 2.5
    for location in ("hits.total", "hits.total.relation", "timed_out"):
        assert "metadata.valueLocation" in str(await queue.error(valueLocation=location))


async def test_indexes_stay_one_segment_and_may_come_escaped(queue):
    queue.indexes["<logs-{now/d}>"] = [{"state": "new"}]
    await queue.add(2)
    for name in ("<logs-{now/d}>", "%3Clogs-%7Bnow%2Fd%7D%3E"):
        assert await queue.count(index=f"{queue.name}; {name}") == 3
    assert "404" in str(await queue.error(index=f"{queue.name}/_delete_by_query?x="))
    assert queue.seen[-1].rel_url.raw_parts[2:] == ("_search",)


async def test_a_redirect_is_not_followed_without_the_query(queue):
    queue.next_replies = [web.Response(status=302, headers={"Location": f"/{queue.name}/_search"})]
    assert "302" in str(await queue.error())


async def test_a_cloud_id_names_the_host_for_an_api_key(queue, authority):
    port = await queue.listen(authority.server_context())
    await queue.add(2)
    for text in (f"0.0.1:{port}$127$kibana", f"0.0.1:1$127:{port}"):
        cloud_id = "name:" + base64.b64encode(text.encode()).decode()
        login = NO_USER | {"cloudID": cloud_id, "apiKey": API_KEY, "ca": authority.ca}
        assert await queue.count(login, addresses="") == 2
        assert queue.given.named_hosts == {"127.0.0.1"}


async def test_reads_move_to_a_node_that_answers_and_stay_there(queue):
    queue.triggers.policy = Policy(timeout_s=0.4)
    await queue.add(2)
    with bad_servers.silent() as first, bad_servers.silent() as second:
        down, up = (f"http://127.0.0.1:{port}" for port in (free_port(), queue.port))
        source = queue.source(addresses=",".join([down, first.url, second.url, up]))
        assert 2 in [await count(source) for _ in range(3)]
        asked = first.connections + second.connections
        assert await count(source) == 2
        assert first.connections + second.connections == asked


async def test_only_an_outage_is_a_reason_to_ask_another_node(queue):
    both = f"http://127.0.0.1:{queue.port},http://127.0.0.1:{await queue.listen()}"
    queue.next_replies = [web.Response(status=503)]
    assert (await queue.count(addresses=both), len(queue.seen)) == (0, 2)
    await queue.error(queue.wrong_password, addresses=both)
    assert len(queue.seen) == 3


async def test_every_node_must_be_allowed(queue):
    both = f"http://127.0.0.1:{queue.port},http://127.0.0.2:{queue.port}"
    error = await queue.error(None, {"hosts": ["127.0.0.1"]}, addresses=both)
    assert "may not be sent to 127.0.0.2" in str(error)


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("addresses", {"addresses": ""}),
        ("addresses", {"addresses": "127.0.0.1:1"}),
        ("cloudID", {"cloudID": "a:YSRi"}),
        ("cloudID", {"addresses": "", "cloudID": "a:b"}),
        ("apiKey", {"apiKey": "k"}),
        ("index", {"index": "_scripts"}),
        ("index", {"index": "%2E%2E"}),
        ("index", {"index": ";"}),
        ("query", {"query": ""}),
        ("query", {"searchTemplateName": "t"}),
        ("parameters", BY_TEMPLATE | {"parameters": "a"}),
        ("valueLocation", {"valueLocation": "a.#(b"}),
    ],
)
async def test_bad_settings_are_refused_before_any_request(queue, key, changes):
    assert f"metadata.{key}" in await count(queue.open(changes))
    assert not queue.seen


async def test_opensearch_signs_in_with_either_the_certificate_or_the_user(stand_in, authority):
    queue, client = await stand_in(OpenSearch), authority.client()
    port = await queue.listen(authority.server_context(require_client=True))
    keys = {"caCert": authority.ca, "clientCert": client.cert, "clientKey": client.key}
    assert await queue.count(keys, addresses=f"https://127.0.0.1:{port}", enableTLS="true") == 0
    assert "Authorization" not in queue.seen[-1].headers
    await queue.error(keys, addresses=f"https://127.0.0.1:{port}")
    plain = f"https://127.0.0.1:{await queue.listen(authority.server_context())}"
    assert await queue.count(keys, addresses=plain) == 0
    assert "not trusted" in str(await queue.error(addresses=plain))
    assert "metadata.clientCert" in str(await queue.error(enableTLS="true"))


async def test_a_pause_holds_only_for_its_own_certificate(stand_in, authority):
    queue = await stand_in(OpenSearch)
    port = await queue.listen(authority.server_context(require_client=True))
    queue.next_replies, counts = [web.Response(status=429)], []
    for client in (authority.client(), authority.client()):
        keys = {"caCert": authority.ca, "clientCert": client.cert, "clientKey": client.key}
        source = queue.source(keys, addresses=f"https://127.0.0.1:{port}", enableTLS="true")
        counts.append(await count(source))
    assert ("rate limit" in counts[0], counts[1]) == (True, 0)
