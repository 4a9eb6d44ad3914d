import contextlib
import sys

import pytest
from aiohttp import web

from jobtide.triggers import TriggerError
from tests.support.process import free_port
from tests.support.servers import PrometheusServer
from tests.triggers.kit import FakeCredentials, count


def asking(url, query="up", **more):
    return {"serverAddress": url, "query": query, "threshold": 2} | more


@pytest.mark.parametrize(
    ("query", "more", "want"),
    [
        ("vector(3.5)", {}, 3.5),
        ("1 + 2", {}, 3),
        ('label_replace(vector(4), "a", "&é #%20", "", "")', {}, 4),
        ("no_such_metric", {}, 0),
        ("vector(0) / 0", {}, 0),
        ("vector(1) / 0", {"ignoreNullValues": False}, "ignoreNullValues is false"),
        ("no_such_metric", {"ignoreNullValues": False}, "ignoreNullValues is false"),
        ('vector(1) or label_replace(vector(2), "a", "b", "", "")', {}, "query: gives several"),
        ("up[5m]", {}, "query: gives a range"),
        ("sum(", {}, "HTTP 400 Bad Request; check the PromQL"),
    ],
)
async def test_a_query_on_the_real_server(triggers, prometheus_server, query, more, want):
    got = await count(triggers.open("prometheus", asking(prometheus_server.url, query, **more)))
    assert want in got if isinstance(want, str) else got == want


STORE_DOWN = {"warnings": ["receive series from Addr: store:10901: rpc error: code = Unavailable"]}
INFO = "PromQL info: metric might not be a counter, name does not end in _total"
REMARK = "PromQL warning: encountered a mix of histograms and floats for metric name"
PART, NOTHING = "only in part", "may have missed data"


@pytest.mark.parametrize(
    ("more", "wants"),
    [
        pytest.param({"warnings": None, "isPartial": False}, (0, 0, 0, 3, 3), id="whole"),
        pytest.param({"infos": [INFO]}, (0, 0, 0, 3, 3), id="an info"),
        pytest.param(
            {"warnings": [INFO, "2 more annotations omitted"]}, (0, 0, 0, 3, 3), id="older infos"
        ),
        pytest.param({"warnings": [REMARK]}, (NOTHING, NOTHING, 0, 3, 3), id="dropped samples"),
        pytest.param(STORE_DOWN, (NOTHING, NOTHING, NOTHING, PART, 3), id="Thanos"),
        pytest.param({"isPartial": True}, (NOTHING, NOTHING, NOTHING, PART, 3), id="Victoria"),
        pytest.param({"status": "error"}, ("query failed",) * 5, id="an error with data"),
    ],
)
async def test_an_answer_from_part_of_the_data_is_unknown(triggers, serve, more, wants):
    """The cases are no series, NaN, 0, 3, and 3 for one who asked for partial answers."""

    async def answer(request):
        text = request.query["query"]
        result = [] if text == "none" else [{"metric": {}, "value": [0, text]}]
        data = {"resultType": "vector", "result": result}
        return web.json_response({"status": "success", "data": data} | more)

    url, partial = await serve(answer), "partial_response=true"
    cases = [("none", partial), ("NaN", ""), ("0", partial), ("3", ""), ("3", partial)]
    for (query, parameters), want in zip(cases, wants, strict=True):
        metadata = asking(url, query, queryParameters=parameters)
        got = await count(triggers.open("prometheus", metadata))
        assert want in got if isinstance(want, str) else got == want


async def test_a_real_server_whose_remote_store_is_down_gives_no_zero(triggers, tmp_path):
    remote = {"url": f"http://127.0.0.1:{free_port()}/read", "read_recent": True}
    with PrometheusServer(tmp_path, config={"remote_read": [remote]}) as server:
        for query, words in [
            ("sum(jobs)", NOTHING),
            ("sum(jobs) or vector(0)", NOTHING),
            ("sum(jobs or vector(2))", PART),
        ]:
            assert words in str(await triggers.error("prometheus", asking(server.url, query)))


async def test_a_native_histogram_is_not_taken_for_no_value(triggers, serve):
    async def answer(request):
        series = {"metric": {}, "histogram": [0, {"count": "4", "sum": "9"}]}
        return web.json_response({"data": {"resultType": "vector", "result": [series]}})

    error = await triggers.error("prometheus", asking(await serve(answer)))
    assert "query: gives a histogram" in str(error)


class Recorder:
    """Answers as Prometheus does, and as a token endpoint at /token."""

    def __init__(self):
        self.grants = []

    async def answer(self, request):
        if request.path == "/token":
            if "client_secret" not in (form := dict(await request.post())):
                raise web.HTTPUnauthorized
            self.grants.append(form)
            return web.json_response({"access_token": "granted", "expires_in": 3600})
        self.headers, self.query = request.headers, request.query
        return web.json_response({"data": {"resultType": "scalar", "result": [0, "1"]}})


@pytest.fixture
async def server(serve):
    recorder = Recorder()
    recorder.url = await serve(recorder.answer)
    return recorder


@pytest.mark.parametrize(
    ("modes", "parameters", "header", "value"),
    [
        ("bearer", {"token": "t"}, "Authorization", "Bearer t"),
        ("basic", {"username": "a", "password": "é"}, "Authorization", "Basic YTrDqQ=="),
        ("custom", {"customAuthHeader": "X-A", "customAuthValue": "v"}, "X-A", "v"),
        ("apiKey", {"apiKey": "k"}, "X-API-KEY", "k"),
        ("", {"bearerToken": "t"}, "Authorization", None),
    ],
)
async def test_each_mode_sends_its_header(triggers, server, modes, parameters, header, value):
    await triggers.read("prometheus", asking(server.url, authModes=modes), parameters)
    assert server.headers.get(header) == value


async def test_further_parameters_and_headers_are_sent(triggers, server):
    more = {"namespace": "n", "queryParameters": "a=1&2", "customHeaders": "X-Org=o"}
    key = {"authMode": "apiKey", "apiKey": "k", "method": "query"}
    await triggers.read("prometheus", asking(server.url, **more), key)
    assert dict(server.query) == {"query": "up", "a": "1&2", "namespace": "n", "api_key": "k"}
    assert server.headers["X-Org"] == "o"


async def test_an_oauth_token_is_fetched_once(triggers, server):
    client = {"oauthTokenURI": f"{server.url}/token", "clientID": "i", "clientSecret": "s"}
    source = triggers.open(
        "prometheus", asking(server.url, authModes="oauth"), client | {"scopes": "a,b"}
    )
    assert [await count(source), await count(source)] == [1, 1]
    assert server.headers["Authorization"] == "Bearer granted"
    assert [(g["grant_type"], g["scope"]) for g in server.grants] == [("client_credentials", "a b")]


@pytest.mark.parametrize(
    ("cloud", "more", "scope", "header"),
    [
        ("azure", {}, "https://prometheus.monitor.azure.com/.default", "Bearer a-token"),
        *(
            ("azure", {"cloud": name}, f"https://prometheus.monitor.azure.{end}/.default", "Bearer")
            for name, end in [
                ("AzureCloud", "com"),
                ("AzureUSGovernment", "us"),
                ("AzureUSGovernmentCloud", "us"),
                ("AZURECHINACLOUD", "cn"),
            ]
        ),
        ("azure", {"cloud": "private", "azureManagedPrometheusResourceURL": "s"}, "s", "Bearer"),
        ("gcp", {}, "https://www.googleapis.com/auth/monitoring.read", "Bearer a-token"),
        ("aws", {"awsRegion": "eu-west-1"}, "eu-west-1", "/eu-west-1/aps/aws4_request"),
    ],
)
async def test_a_pod_identity_signs_in_to_its_cloud(triggers, server, cloud, more, scope, header):
    credentials = FakeCredentials(identity=cloud)
    await triggers.read("prometheus", asking(server.url, **more), credentials=credentials)
    assert credentials.tokens_asked == [(cloud, scope, "127.0.0.1")]
    assert header in server.headers["Authorization"]


async def test_a_cloud_with_no_managed_prometheus_is_refused(triggers, server):
    metadata, azure = (
        asking(server.url, cloud="AzureGermanCloud"),
        FakeCredentials(identity="azure"),
    )
    error = await triggers.error("prometheus", metadata, credentials=azure)
    assert "cloud: has no managed Prometheus" in str(error)


async def test_signing_for_aws_names_its_extra(triggers, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    error = await triggers.error("prometheus", asking(server.url, awsRegion="eu-west-1"))
    assert "pip install 'jobtide[aws]'" in str(error)


@pytest.mark.parametrize(
    ("more", "without", "complaint"),
    [
        pytest.param({}, (), None, id="a CA and a client certificate"),
        pytest.param({"unsafeSsl": True}, ("ca",), None, id="unsafeSsl needs no CA"),
        pytest.param({}, ("ca",), "certificate is not trusted", id="an unknown CA"),
        pytest.param({}, ("cert", "key"), "127.0.0.1:", id="no client certificate"),
        pytest.param({}, ("key",), "needs both", id="half a client certificate"),
    ],
)
async def test_tls(triggers, serve, authority, more, without, complaint):
    url = await serve(Recorder().answer, authority.server_context(require_client=True))
    own = authority.client()
    parameters = {"authModes": "tls", "ca": authority.ca, "cert": own.cert, "key": own.key}
    parameters |= dict.fromkeys(without, "")
    with pytest.raises(TriggerError, match=complaint) if complaint else contextlib.nullcontext():
        assert (await triggers.read("prometheus", asking(url, **more), parameters)).count == 1
