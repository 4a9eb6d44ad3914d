"""A front for moto, which checks no signatures itself and does not speak CBOR."""

import json
import re
from datetime import UTC, datetime

import aiohttp
import cbor2
from aiohttp import web

from tests.support.sigv4 import request_fault

SERVICES = {
    "AmazonSQS": "sqs",
    "DynamoDB_20120810": "dynamodb",
    "DynamoDBStreams_20120810": "dynamodb",
    "GraniteServiceVersion20100801": "monitoring",
    "Kinesis_20131202": "kinesis",
    "secretsmanager": "secretsmanager",
    "": "sts",
}


class AwsFront:
    """`answer` passes on what is signed with `keys`, or with keys that STS has issued since."""

    def __init__(self, moto_url, region, keys):
        self.moto_url, self.region, self.keys = moto_url, region, dict(keys)

    async def answer(self, request):
        body, headers = await request.read(), request.headers.copy()
        # CloudWatch also takes Smithy's RPC v2 CBOR, which newer SDKs prefer.
        if cbor := re.search(r"/service/(\w+)/operation/(\w+)$", request.path):
            body = json.dumps(cbor2.loads(body), default=datetime.timestamp).encode()
            for name in ("Content-Length", "Smithy-Protocol", "Accept"):
                headers.popall(name, None)
            headers["X-Amz-Target"] = ".".join(cbor.groups())
            headers["Content-Type"] = "application/x-amz-json-1.0"
        reply = await self._checked(request, body, headers)
        if cbor:
            document = json.loads(reply.text, object_hook=_with_times)
            packed = cbor2.dumps(document, datetime_as_timestamp=True)
            told = {"Smithy-Protocol": "rpc-v2-cbor", "Content-Type": "application/cbor"}
            return web.Response(status=reply.status, body=packed, headers=told)
        return reply

    async def _checked(self, request, body, headers):
        service = SERVICES[headers.get("X-Amz-Target", "").partition(".")[0]]
        expected = {"keys": self.keys, "region": self.region, "service": service}
        needs_none = service == "sts" and b"Action=AssumeRoleWithWebIdentity" in body
        if not needs_none and await request_fault(request, **expected):
            if service != "sts":
                return web.json_response({"__type": "InvalidSignatureException"}, status=400)
            error = "<Error><Code>SignatureDoesNotMatch</Code></Error>"
            return web.Response(status=403, text=f"<ErrorResponse>{error}</ErrorResponse>")
        async with aiohttp.request("POST", self.moto_url, data=body, headers=headers) as got:
            text = await got.text()
        issued = dict(re.findall(r"<(AccessKeyId|SecretAccessKey|SessionToken)>([^<]*)", text))
        if issued:
            self.keys[issued["AccessKeyId"]] = (issued["SecretAccessKey"], issued["SessionToken"])
        return web.Response(status=got.status, text=text)


def _with_times(members):
    if "Timestamps" in members:
        members["Timestamps"] = [datetime.fromtimestamp(at, UTC) for at in members["Timestamps"]]
    return members
