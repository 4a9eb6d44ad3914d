"""The tests' verifier against AWS's examples, and jobtide's signatures against the verifier."""

import base64
import string
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from yarl import URL

from jobtide.auth.credentials import AwsKeys
from jobtide.scalers.common.aws import msk_token
from tests.support.sigv4 import fault, request_fault
from tests.triggers.kit import FakeCredentials, count

# The keys, time and signatures of AWS's Signature Version 4 test suite.
SUITE = {
    "keys": {"AKIDEXAMPLE": ("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", "")},
    "region": "us-east-1",
    "service": "service",
    "now": datetime(2015, 8, 30, 12, 36, tzinfo=UTC),
}
CREDENTIAL = "AKIDEXAMPLE/20150830/us-east-1/service/aws4_request"
VANILLA = "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"
HOST = ("Host", "example.amazonaws.com")
UNRESERVED = f"-._~{string.digits}{string.ascii_uppercase}{string.ascii_lowercase}"
FORM = [
    ("Content-Type", "application/x-www-form-urlencoded"),
    ("Content-Length", "13"),
    ("x-amz-content-sha256", "9095672bbd1f56dfc5b65f3e153adc8731a4a654192329106275f4c7b24d0b6e"),
]


def example(signature=VANILLA, target="/", more=(), method="GET", body=b""):
    headers = [HOST, ("X-Amz-Date", "20150830T123600Z"), *more]
    names = ";".join(sorted({name.lower() for name, _ in headers}))
    claim = f"Credential={CREDENTIAL}, SignedHeaders={names}, Signature={signature}"
    headers.append(("Authorization", f"AWS4-HMAC-SHA256 {claim}"))
    return {"method": method, "target": target, "headers": headers, "body": body}


EXAMPLES = {
    "get-vanilla": example(),
    "get-relative-relative": example(target="/example1/example2/../.."),
    "get-slashes": example(
        "9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84", "//example//"
    ),
    "get-space": example(
        "652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741", "/example space/"
    ),
    "get-vanilla-query-order-encoded": example(
        "371d3713e185cc334048618a97f809c9ffe339c62934c032af5a0e595648fcac",
        "/?Param-3=Value3&Param=Value2&%E1%88%B4=Value1",
    ),
    "get-vanilla-query-unreserved": example(
        "9c3e54bfcdf0b19771a7f523ee5669cdf59bc7cc0884027167c21bb143a40197",
        f"/?{UNRESERVED}={UNRESERVED}",
    ),
    "get-vanilla-utf8-query": example(
        "2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04", "/?ሴ=bar"
    ),
    "get-header-value-trim": example(
        "acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736",
        more=[("My-Header1", " value1"), ("My-Header2", ' "a   b   c"')],
    ),
    "get-header-key-duplicate": example(
        "c9d5ea9f3f72853aea855b47ea873832890dbdd183b4468f858259531a5138ea",
        more=[("My-Header1", value) for value in ("value2", "value2", "value1")],
    ),
    "post-x-www-form-urlencoded": example(
        "d3875051da38690788ef43de4db0d8f280229d82040bfac253562e56c3f20e0b",
        more=FORM,
        method="POST",
        body=b"Param1=value1",
    ),
    "get-vanilla-query-order-key-case, presigned": {
        "method": "GET",
        "target": "/?Param2=value2&Param1=value1&X-Amz-Algorithm=AWS4-HMAC-SHA256"
        f"&X-Amz-Credential={CREDENTIAL.replace('/', '%2F')}&X-Amz-Date=20150830T123600Z"
        "&X-Amz-SignedHeaders=host&X-Amz-Expires=3600"
        "&X-Amz-Signature=86012e2c9ad4d77369f5d81c11f75158aae4f895a085212cc6d3f923d300bed5",
        "headers": [HOST],
        "body": b"",
    },
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_verifier_accepts_awss_examples(name):
    assert fault(**EXAMPLES[name], **SUITE) is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"method": "POST"}, "does not match"),
        ({"target": "/a"}, "does not match"),
        ({"target": "/?a=b"}, "does not match"),
        ({"body": b"a"}, "does not match"),
        ({"keys": {"AKIDEXAMPLE": ("another", "")}}, "does not match"),
        ({"keys": {"AKIDEXAMPLE": ("another", "a-token")}}, "unknown key or token"),
        ({"keys": {}}, "unknown key or token"),
        ({"headers": [*example()["headers"], ("X-Amz-Target", "a")]}, "wrong headers"),
        ({"headers": [HOST]}, "no signature"),
        ({"region": "eu-west-1"}, "wrong scope"),
        ({"service": "sqs"}, "wrong scope"),
        ({"now": SUITE["now"] + timedelta(minutes=6)}, "expired"),
    ],
)
def test_the_verifier_refuses_a_changed_example(change, words):
    assert words in fault(**example() | SUITE | change)


@pytest.fixture
async def amazon(serve, triggers):
    """Reads from a stand-in for Amazon's Prometheus, which answers with the query's length."""

    async def answer(request):
        keys = {"AKIDEXAMPLE": ("a-token", "")}
        if "Authorization" not in request.headers:
            raise web.HTTPUnauthorized
        if await request_fault(request, keys=keys, region="eu-west-1", service="aps"):
            raise web.HTTPForbidden
        value = [0, str(len(request.query["query"]))]
        return web.json_response({"data": {"resultType": "scalar", "result": value}})

    url = await serve(answer)

    def read(path="/workspaces/ws-1", credentials=None, **more):
        metadata = {"serverAddress": url + path, "query": "up", "threshold": 1} | more
        return count(triggers.open("prometheus", metadata, credentials=credentials))

    return read


@pytest.mark.parametrize(
    "query",
    [
        "sum(jobs)",
        'sum by (a, b) (rate(jobs:total{c!~"d/.*"}[5m])) * 2 + 1',
        f"a {string.punctuation} \t\n%20 %zz é ሴ 🙂",
    ],
)
async def test_amazons_prometheus_takes_any_query(amazon, query):
    assert await amazon(awsRegion="eu-west-1", query=query) == len(query)


@pytest.mark.parametrize(
    "more",
    [
        {"queryParameters": "z=(1),a b=,a=2*,a-b=é,a=1", "namespace": "n:/"},
        {"customHeaders": "X-Amz-Meta=a  b,X-Org=o"},
        {"path": "/a b/(é)/%7E%2f/../c/"},
    ],
    ids=lambda more: next(iter(more)),
)
async def test_the_signature_covers_the_rest_of_the_request(amazon, more):
    assert await amazon(awsRegion="eu-west-1", **more) == 2


async def test_the_stand_in_refuses_another_key(amazon):
    assert "403" in await amazon(awsRegion="eu-west-1", credentials=FakeCredentials(token="other"))


KEYS = {"awsAccessKeyID": "id", "awsSecretAccessKey": "key"}
UNSIGNED, NO_REGION = "HTTP 401", "metadata.awsRegion: is required"


@pytest.mark.parametrize(
    ("given", "metadata", "with_region", "without"),
    [
        ({"identity": "aws"}, {}, 2, NO_REGION),
        ({"parameters": KEYS}, {}, 2, UNSIGNED),
        ({"parameters": {"awsRoleArn": "arn"}}, {}, 2, UNSIGNED),
        ({}, {"identityOwner": "operator"}, 2, UNSIGNED),
        ({}, {"awsAccessKeyIDFromEnv": "ID"}, 2, UNSIGNED),
        ({}, {}, UNSIGNED, UNSIGNED),
        ({"identity": "azure", "parameters": KEYS}, {}, "HTTP 403", "HTTP 403"),
    ],
)
async def test_the_operators_region_serves_for_aws_credentials_without_one(
    amazon, monkeypatch, given, metadata, with_region, without
):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    for region, want in (("eu-west-1", with_region), ("", without)):
        monkeypatch.setenv("AWS_REGION", region)
        got = await amazon(credentials=FakeCredentials(**given), **metadata)
        assert got == want or want in got


@pytest.mark.parametrize("session_token", ["", "a+b/c=="])
def test_msks_token_is_a_valid_presigned_url(session_token):
    token = msk_token(AwsKeys("id", "secret", session_token), "eu-west-1")
    url = URL(base64.urlsafe_b64decode(f"{token}==").decode(), encoded=True)
    # The broker sets this parameter aside.
    target = url.raw_path_qs.removesuffix("&User-Agent=jobtide")
    expected = {"region": "eu-west-1", "service": "kafka-cluster"}
    keys = {"id": ("secret", session_token)}
    assert fault("GET", target, [("Host", url.host)], b"", keys=keys, **expected) is None
