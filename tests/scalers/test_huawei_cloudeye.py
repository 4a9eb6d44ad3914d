"""IAM's catalog and Cloud Eye's batch query, behind both signatures that Huawei's SDKs make."""

import asyncio
import hashlib
import hmac
import re
import subprocess
from typing import ClassVar
from urllib.parse import quote

import pytest
from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.support.programs import from_pypi

SECRET = "the-secret"
SDK = """
import sys
from huaweicloudsdkces.v1 import *
from huaweicloudsdkcore.auth.credentials import BasicCredentials
keys = BasicCredentials("AK", sys.argv[2], "p1")
client = CesClient.new_builder().with_credentials(keys).with_endpoint(sys.argv[1]).build()
metric = MetricInfo("SYS.ELB", "qps", [MetricsDimension("lb", "a")])
body = BatchListMetricDataRequestBody([metric], "300", "max", 1, 2)
print(client.batch_list_metric_data(BatchListMetricDataRequest(body)).metrics[0].datapoints[0].max)
"""


async def is_signed(request):
    claim = dict(re.findall(r"(\w+)=([^, ]+)", request.headers.get("Authorization", "")))
    names = claim.get("SignedHeaders", "").split(";")
    if not {"host", "x-sdk-date"} <= set(names) or names != sorted(names):
        return False
    canonical = [request.method, quote(request.path).rstrip("/") + "/", request.query_string]
    canonical += [*(f"{name}:{request.headers[name]}" for name in names), "", ";".join(names)]
    canonical.append(hashlib.sha256(await request.read()).hexdigest())
    # The older form derives a key for a scope. The newer one signs with the secret itself.
    access, _, scope = claim.get("Credential", claim.get("Access", "")).partition("/")
    key = f"SDK{SECRET}".encode() if scope else SECRET.encode()
    for part in scope.split("/") if scope else ():
        key = hmac.digest(key, part.encode(), "sha256")
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    text = "\n".join(
        filter(None, ["SDK-HMAC-SHA256", request.headers["X-Sdk-Date"], scope, digest])
    )
    return (access, hmac.digest(key, text.encode(), "sha256").hex()) == ("AK", claim["Signature"])


class CloudEye(StandIn):
    type = "huawei-cloudeye"
    includes_held = None
    wrong_password: ClassVar = {"SecretKey": "not-the-secret"}
    values = (0,)
    """The newest comes first."""
    catalog_type = "cesv1"
    parity_differences: ClassVar = {
        "only the other fails*Missing input for argument": (
            "KEDA 2.20.2 does not read this type's credentials, so each of its reads fails."
        )
    }

    def metadata(self, port):
        metric = {"namespace": "SYS.ELB", "metricName": "qps", "targetMetricValue": 1.5}
        return metric | {"dimensionName": "lb", "dimensionValue": "a"}

    def parameters(self, port):
        login = {"ProjectID": "p1", "DomainID": "d1", "Domain": "d", "Region": "north"}
        keys = {"AccessKey": "AK", "SecretKey": SECRET}
        return login | keys | {"IdentityEndpoint": f"http://127.0.0.1:{port}/v3"}

    async def add(self, n):
        self.values = (self.values[0] + n, 99)

    async def parity_cases(self):
        window = {"metricPeriod": 1, "metricCollectionTime": 600}
        yield Case("max", window | {"metricFilter": "max", "activationTargetMetricValue": 3})
        self.values = ()
        yield Case("no point", fails=True)

    async def answer(self, request):
        if not await is_signed(request) or request.headers.get("X-Project-Id") != "p1":
            return web.json_response({"error_code": "APIGW.0301"}, status=401)
        if request.path == "/v3/services":
            return {"services": [{"id": "s1", "type": self.catalog_type}], "links": {}}
        if request.path == "/v3/endpoints":
            url = f"http://{request.host}/V1.0/$(tenant_id)s"
            endpoint = {"service_id": "s1", "interface": "public", "region": "north", "url": url}
            return {"endpoints": [endpoint], "links": {}}
        if (request.method, request.path) != ("POST", "/V1.0/p1/batch-query-metric-data"):
            raise web.HTTPNotFound
        asked = await request.json()
        if asked["period"] not in ("1", "60", "300", "1200", "3600", "14400", "86400"):
            raise web.HTTPBadRequest
        points = [
            {asked["filter"]: value, "timestamp": asked["to"] - 60_000 * n}
            for n, value in enumerate(self.values)
        ]
        return {"metrics": [metric | {"datapoints": points} for metric in asked["metrics"]]}


@pytest.fixture
async def eye(stand_in):
    return await stand_in(CloudEye)


async def test_the_newest_point_counts_in_any_order(eye):
    source = eye.source(metricFilter="max")
    await source.read()
    points = [{"max": 7, "timestamp": 1}, {"max": 2.5, "timestamp": 2}]
    eye.next_replies = [{"metrics": [{"datapoints": points}]}]
    assert (await source.read()).count == 2.5


async def test_no_point_and_a_refused_period_are_errors(eye):
    assert "metricPeriod" in str(await eye.error(metricPeriod=7))
    eye.values = ()
    assert "has no point" in str(await eye.error())


async def test_a_service_that_the_catalog_lacks_is_sought_at_its_usual_host(eye):
    eye.catalog_type = "compute"
    error = await eye.error({"Cloud": "cloud.test"}, {"hosts": ["127.0.0.1"]})
    assert "may not be sent to ces.north.cloud.test" in str(error)


@pytest.mark.parametrize("key", ["Region", "Cloud"])
async def test_a_part_of_the_usual_host_cannot_end_it(eye, key):
    error = await eye.error({key: "other.test/"}, {"hosts": ["127.0.0.1"]})
    assert (f"{key}: use the" in str(error), eye.seen) == (True, [])


@pytest.mark.slow
async def test_huaweis_own_client_reads_the_stand_in(eye):
    await eye.add(4)
    command = [from_pypi("huaweicloudsdkces==3.1.219"), "-c", SDK, f"http://127.0.0.1:{eye.port}"]

    def run(secret):
        return subprocess.run([*command, secret], capture_output=True, text=True)

    assert float((await asyncio.to_thread(run, SECRET)).stdout) == 4
    assert "401" in (await asyncio.to_thread(run, "another")).stderr
