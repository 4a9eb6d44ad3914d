import asyncio
import json
import random
import sys
import weakref

import pytest
from aiohttp import web
from yarl import URL

from jobtide.api.cluster import Endpoint
from jobtide.api.policy import Policy
from jobtide.scalers.common.formats import extractor
from jobtide.scalers.common.http import HttpTrigger
from jobtide.scalers.metrics_api.trigger import MetricsApi
from jobtide.triggers import TriggerError
from tests.support.process import free_port
from tests.triggers.kit import FakeCredentials, count

JSON = json.dumps(
    {
        "a": {"b": 1, "dot.ted": 2, "0": 3, "@odata.count": 4},
        "text": {"milli": "500m", "binary": "2Ki", "exponent": "1e3", "word": "many"},
        "yes": True,
        "jobs": [
            {"state": "new", "size": 10, "tags": ["x", "y"], "urgent": True},
            {"state": "done", "size": 20, "tags": ["y"], "urgent": False},
            {"state": "new (a.b|c)", "size": 30, "tags": []},
        ],
    }
)
YAML = "a:\n  list: [1, {b: 2.5}]\n  text: 1k\n"
XML = '<r xmlns="urn:x"><q><n>1</n></q><q><n> 2 </n></q></r>'
SAMPLES = '# TYPE jobs counter\r\njobs_old 9\r\njobs{q="a",z="1"} 1\r\njobs{q="b,\\"}"} 2 170\r\n'
BODIES = {"json": JSON, "yaml": YAML, "xml": XML, "prometheus": SAMPLES}


def value(format, location, body=None):
    return extractor(format, location)((body or BODIES[format]).encode())


@pytest.mark.parametrize(
    ("format", "location", "want"),
    [
        ("json", "a.b", 1),
        ("json", r"a.dot\.ted", 2),
        ("json", "a.0", 3),
        ("json", r"a.@odata\.count", 4),
        ("json", "a.d?t*", 2),
        ("json", "text.milli", 0.5),
        ("json", "text.binary", 2048),
        ("json", "text.exponent", 1000),
        ("json", "jobs.#", 3),
        ("json", "jobs.1.size", 20),
        ("json", "jobs.#.size|2", 30),
        ("json", 'jobs.#(state=="done").size', 20),
        ("json", 'jobs.#(state=="new (a.b|c)").size', 30),
        ("json", "jobs.#( size >= 20 )#|#", 2),
        ("json", 'jobs.#(state%"new*")#|#', 2),
        ("json", 'jobs.#(state!%"new*")#.size|0', 20),
        ("json", 'jobs.#(state="none")#|#', 0),
        ("json", "jobs.#(urgent==false).size", 20),
        ("json", "jobs.#(urgent)#|#", 2),
        ("json", 'jobs.#(tags.#(=="y"))#|#', 2),
        ("json", "jobs.#.tags|@flatten|#", 3),
        ("json", "jobs.@reverse.0.size", 30),
        ("json", "text|@keys|#", 4),
        ("yaml", "a.list.1.b", 2.5),
        ("yaml", "a.text", 1000),
        ("xml", "r.q.n", 1),
        ("xml", "r.q.1.n", 2),
        ("prometheus", "jobs", 1),
        ("prometheus", r'jobs{q="b,\"}"}', 2),
        ("prometheus", "{__name__='jobs', z='1',}", 1),
    ],
)
def test_a_location_finds_its_number(format, location, want):
    assert value(format, location) == want


@pytest.mark.parametrize(
    ("format", "location", "body", "complaint"),
    [
        ("json", "a.missing", None, "has nothing at valueLocation"),
        ("json", "text.word", None, "has no number"),
        ("json", "yes", None, "has no number"),
        ("json", "jobs.#.size", None, "has no number"),
        ("json", "a", "[" * 100_000, "not valid json"),
        ("yaml", "a", "- " * 5_000, "not valid yaml"),
        ("yaml", "a", "#" * 300_000, "is over"),
        ("xml", "r.q.2.n", None, "has nothing"),
        ("xml", "r", '<!DOCTYPE r [<!ENTITY e SYSTEM "n.txt">]><r>&e;</r>', "not valid xml"),
        ("prometheus", 'jobs{q="c"}', None, "has nothing"),
    ],
    ids=lambda text: str(text)[:20],
)
def test_a_reply_without_the_number_is_not_zero(format, location, body, complaint):
    with pytest.raises(TriggerError, match=complaint):
        value(format, location, body)


@pytest.mark.parametrize(
    ("format", "location"),
    [
        ("json", "a..b"),
        ("json", "jobs.#(a"),
        ("json", "[a,b]"),
        ("json", "#(" * 9 + ")" * 9),
        ("json", "a" * 1001),
        ("prometheus", 'jobs{q=~"a"}'),
        ("prometheus", "sum(jobs)"),
    ],
    ids=lambda text: text[:20],
)
def test_a_location_that_cannot_work_is_refused_with_a_fix(format, location):
    with pytest.raises(ValueError, match=r"^(use|close) "):
        extractor(format, location)


@pytest.mark.parametrize("format", BODIES)
def test_any_location_gives_a_number_or_an_error_in_our_own_words(format):
    pieces = [
        *'..|#()"\\*?=!<%{}01² ',
        "#(",
        ")#",
        "==",
        "jobs",
        "size",
        "a",
        "b",
        "r",
        "q",
        "@keys",
    ]
    chance, outcomes = random.Random(7), set()
    for _ in range(4000 if format == "json" else 300):
        location = "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        try:
            outcomes.add(type(value(format, location)))
        except ValueError as error:
            assert str(error).startswith(("use ", "close ", "after ", "write ")), location
        except TriggerError as error:
            assert str(error).endswith("at valueLocation"), location
            outcomes.add(TriggerError)
    assert {TriggerError} <= outcomes <= {float, TriggerError}


@pytest.mark.parametrize(("how", "want"), [("average", 3), ("sum", 6), ("max", 5), ("min", 1)])
async def test_the_pods_of_a_service_that_answer_are_combined(triggers, serve, how, want):
    async def answer(request):
        assert request.path_qs == "/stats?a=1"
        return web.json_response({"n": 1 if request.url.host == "localhost" else 5})

    port = URL(await serve(answer)).port
    source = triggers.open(
        "metrics-api",
        {
            "url": "http://web.shop.svc/stats?a=1",
            "valueLocation": "n",
            "targetValue": 1,
            "aggregateFromKubeServiceEndpoints": True,
            "aggregationType": how,
        },
    )
    assert await count(source) == "web.shop.svc:80: the Service has no ready pod"
    # Three spellings of loopback stand for three pods.
    dead = Endpoint(("LOCALHOST",), (free_port(),))
    pods = triggers.cluster.service_endpoints["shop", "web"] = [dead]
    assert (await count(source)).startswith(f"localhost:{dead.ports[0]}: ")
    pods += [Endpoint(("127.0.0.1",), (port,)), Endpoint(("localhost",), (port,))]
    assert await count(source) == want


def each_pod(how, host="web.shop.svc"):
    each = {"aggregateFromKubeServiceEndpoints": True, "aggregationType": how}
    return {"url": f"http://{host}", "valueLocation": "n", "targetValue": 1} | each


async def answering(serve, number):
    async def answer(request):
        return web.json_response({"n": number})

    return (URL(await serve(answer)).port,)


async def test_a_pod_counts_once_by_the_first_of_its_addresses_that_answers(triggers, serve):
    ports = await answering(serve, 3)
    triggers.cluster.service_endpoints["shop", "web"] = [
        Endpoint(("127.0.0.1", "localhost"), ports),
        Endpoint(("127.0.0.2", "127.0.0.1"), ports),
    ]
    assert (await triggers.read("metrics-api", each_pod("sum"))).count == 6


@pytest.mark.parametrize(
    ("how", "number", "want"),
    [
        ("sum", 1e308, sys.float_info.max),
        ("average", 1e308, 1e308),
        ("max", 10**400, sys.float_info.max),
        ("max", "1e311", sys.float_info.max),
    ],
)
async def test_a_count_too_large_to_hold_is_the_largest(triggers, serve, how, number, want):
    pod = Endpoint(("127.0.0.1",), await answering(serve, number))
    triggers.cluster.service_endpoints["shop", "web"] = [pod, pod]
    assert (await triggers.read("metrics-api", each_pod(how))).count == want


@pytest.mark.parametrize(
    ("host", "allowed", "want"),
    [
        ("web.shop.svc", "web.shop.svc", 3),
        ("web.shop.svc", "127.0.0.1", 3),
        ("web.shop.corp.test", "web.shop.corp.test", "may not be sent to 127.0.0.1"),
    ],
)
async def test_credentials_for_a_service_go_to_its_pods_alone(triggers, serve, host, allowed, want):
    pod = Endpoint(("127.0.0.1",), await answering(serve, 3))
    triggers.cluster.service_endpoints["shop", "web"] = [pod]
    credentials = FakeCredentials(hosts=[allowed])
    source = triggers.open("metrics-api", each_pod("sum", host), credentials=credentials)
    assert str(want) in str(await count(source))


def test_only_the_part_of_a_reply_that_is_read_is_limited():
    body = b'{"many": [%s0], "a": {"n": 7}}' % (b"0," * 10**6)
    assert extractor("json", "a.n")(body) == 7
    for format, location, text in [("json", "many.#", body), ("xml", "a", b"<a/>" * (10**6 + 1))]:
        with pytest.raises(TriggerError, match="over 1,000,000 values"):
            extractor(format, location)(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_entities_are_never_expanded(encoding):
    with pytest.raises(TriggerError, match="not valid xml"):
        extractor("xml", "a")('<!DOCTYPE a [<!ENTITY n "1">]><a>&n;</a>'.encode(encoding))


@pytest.mark.parametrize("location", ["n", "missing"])
async def test_the_replies_of_many_pods_keep_to_the_budget(triggers, serve, monkeypatch, location):
    async def answer(request):
        return web.json_response({"n": 1, "more": "x" * 2**20})

    async def request(self, url):
        reply = await HttpTrigger.request(self, url)
        replies.append(weakref.ref(reply))
        alive.append(sum(each() is not None for each in replies))
        await asyncio.sleep(0.01)
        return reply

    replies, alive = [], []
    monkeypatch.setattr(MetricsApi, "request", request)
    triggers.policy = Policy(timeout_s=60, max_bytes_in_flight=2**20)
    pod = Endpoint(("127.0.0.1",), (URL(await serve(answer)).port,))
    triggers.cluster.service_endpoints["shop", "web"] = [pod] * 20
    told = await count(triggers.open("metrics-api", each_pod("sum") | {"valueLocation": location}))
    assert told == 20 if location == "n" else "nothing at valueLocation" in told
    assert max(alive) <= 4
